//! A task is left in the queue of a thread that has stopped running the executor, and no other thread is woken for it.
//!
//! smol-rs/async-executor #103. Buggy: 1.9.0. Fixed: 1.9.1.

use std::sync::Arc;

use async_executor::Executor;
use futures_lite::future::{block_on, pending, yield_now};
use rerace::Sim;
use rerace_kit::workload::Workload;

pub async fn body(sim: Sim) {
    let executor = Arc::new(Executor::new());
    let worker = executor.clone();
    std::thread::spawn(move || block_on(worker.run(pending::<()>())));
    Workload::new(executor)
        .blocking("spawn", |executor, _| executor.spawn(yield_now()).detach())
        .blocking("spawn and wait", |executor, _| block_on(executor.spawn(yield_now())))
        .blocking("spawn and help", |executor, _| block_on(executor.run(executor.spawn(yield_now()))))
        .run(&sim)
        .await;
}
