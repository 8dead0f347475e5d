//! Workloads on recent releases of pools, caches, channels, limiters and stores. Each holds its crate to what its docs
//! promise. Those under `sound/` have found no bug.

mod caches;
mod channels;
mod limiters;
#[path = "../../threads/src/oneshot_cancelled_receiver.rs"]
mod oneshot_cancelled_receiver;
mod pools;
mod sqlx_cancelled_begin;
mod stores;

use rerace::Scenario;

fn main() -> std::process::ExitCode {
    rerace::main(vec![
        Scenario::new("deadpool-resize", |sim| pools::deadpool(sim, true)),
        Scenario::new("flume-lost-wake", channels::flume).seeds(15_000),
        Scenario::new("leaky-bucket-cancelled-waiter", limiters::leaky_bucket).seeds(2000),
        Scenario::blocking("oneshot-freed-early", |_| oneshot_cancelled_receiver::body()).seeds(1000),
        sqlx_cancelled_begin::scenario(),
        Scenario::new("sound/async-channel", channels::async_channel),
        Scenario::new("sound/bb8", pools::bb8),
        Scenario::new("sound/crossfire", channels::crossfire),
        Scenario::new("sound/deadpool", |sim| pools::deadpool(sim, false)),
        Scenario::new("sound/kanal", channels::kanal),
        Scenario::new("sound/moka", caches::moka),
        Scenario::new("sound/quick_cache", caches::quick_cache),
        Scenario::new("sound/ratelimit", limiters::ratelimit),
        Scenario::new("sound/redb", stores::redb),
        Scenario::new("sound/surrealkv", stores::surrealkv),
    ])
}
