//! Bugs in threaded and async code of published crates. Each case uses the crate as its docs describe, with nothing put
//! into the race's window. `loop NAME` runs one natively.

mod bb8_extra_connection;
mod crossfire_lost_wake;
mod deadpool_over_max_size;
mod draw;
mod flume_lost_last_message;
mod moka_double_init;
mod native;
mod oneshot_cancelled_receiver;
mod ratelimit_underflow;
mod redb_reader_drop_order;
mod shared_child_wait_race;
mod thingbuf_busy_senders;
mod threadpool_panic_count;
mod tokio_blocking_pool_stall;
mod tokio_mpsc_len_underflow;
mod tokio_permit_release;
mod tokio_util_delayqueue_reset;

use std::process::ExitCode;

use rerace::{Scenario, secs};

/// A case's scenario, and one round of it without a simulation.
type Case = (&'static str, Scenario, Box<dyn Fn() + Send>);

fn blocking(name: &'static str, body: fn()) -> Case {
    (name, Scenario::blocking(name, move |_| body()), Box::new(body))
}

fn asynchronous<F: Future<Output = ()> + 'static>(name: &'static str, body: fn() -> F) -> Case {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    (name, Scenario::new(name, move |_| body()), Box::new(move || runtime().block_on(body())))
}

fn main() -> ExitCode {
    let mut cases = vec![
        asynchronous("bb8-extra-connection", bb8_extra_connection::body),
        blocking("crossfire-lost-wake", crossfire_lost_wake::body),
        asynchronous("deadpool-over-max-size", deadpool_over_max_size::body),
        blocking("flume-lost-last-message", flume_lost_last_message::body),
        blocking("moka-double-init", moka_double_init::body),
        blocking("redb-reader-drop-order", redb_reader_drop_order::body),
        blocking("shared_child-wait-race", shared_child_wait_race::body),
        blocking("thingbuf-busy-senders", thingbuf_busy_senders::body),
        asynchronous("tokio-blocking-pool-stall", tokio_blocking_pool_stall::body),
        blocking("tokio-mpsc-len-underflow", tokio_mpsc_len_underflow::body),
        asynchronous("tokio-permit-release", tokio_permit_release::body),
        asynchronous("tokio-util-delayqueue-reset", tokio_util_delayqueue_reset::body),
    ];
    // These have no release that passes.
    if env!("CARGO_PKG_NAME").ends_with("-buggy") {
        let (name, threadpool, round) = blocking("threadpool-panic-count", threadpool_panic_count::body);
        cases.extend([
            blocking("oneshot-cancelled-receiver", oneshot_cancelled_receiver::body),
            blocking("ratelimit-underflow", ratelimit_underflow::body),
            (name, threadpool.allow_panics(true), round),
        ]);
    }
    if let [command, wanted] = &Vec::from_iter(std::env::args().skip(1))[..]
        && command == "loop"
    {
        let (name, _, round) = cases.into_iter().find(|case| case.0 == wanted).expect("no case has that name");
        // Only this one sleeps for long.
        return native::repeat(round, secs(if name == "tokio-util-delayqueue-reset" { 60 } else { 2 }));
    }
    let seeds = |name| if ["crossfire-lost-wake", "redb-reader-drop-order"].contains(&name) { 5000 } else { 1000 };
    rerace::main(cases.into_iter().map(|(name, scenario, _)| scenario.seeds(seeds(name))).collect())
}
