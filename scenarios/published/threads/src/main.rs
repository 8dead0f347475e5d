//! Bugs in threaded and async code of published crates. Each case was written after reading the fix, and uses the
//! crate as its docs describe, with nothing put into the race's window.

mod bb8_extra_connection;
mod deadpool_over_max_size;
mod flume_lost_last_message;
mod moka_double_init;
mod redb_reader_drop_order;
mod threadpool_panic_count;
mod tokio_blocking_pool_stall;
mod tokio_mpsc_len_underflow;
mod tokio_permit_release;
mod tokio_util_delayqueue_reset;

use std::process::ExitCode;

use rerace::Scenario;

fn main() -> ExitCode {
    let mut cases = vec![
        Scenario::new("bb8-extra-connection", bb8_extra_connection::body),
        Scenario::new("deadpool-over-max-size", deadpool_over_max_size::body),
        Scenario::blocking("flume-lost-last-message", |_| flume_lost_last_message::body()),
        Scenario::blocking("moka-double-init", |_| moka_double_init::body()),
        Scenario::blocking("redb-reader-drop-order", |_| redb_reader_drop_order::body()),
        Scenario::new("tokio-blocking-pool-stall", tokio_blocking_pool_stall::body),
        Scenario::blocking("tokio-mpsc-len-underflow", |_| tokio_mpsc_len_underflow::body()),
        Scenario::new("tokio-permit-release", tokio_permit_release::body),
        Scenario::new("tokio-util-delayqueue-reset", tokio_util_delayqueue_reset::body),
    ];
    // This has no fixed release.
    if env!("CARGO_PKG_NAME").ends_with("-buggy") {
        cases.push(Scenario::blocking("threadpool-panic-count", |_| threadpool_panic_count::body()).allow_panics(true));
    }
    rerace::main(cases.into_iter().map(|case| case.seeds(1000)).collect())
}
