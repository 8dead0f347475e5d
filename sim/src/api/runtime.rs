//! The stock tokio runtime that a node's async code runs on.

use std::mem::ManuallyDrop;

use tokio::runtime::Builder;
use tokio::task::LocalSet;

use crate::integrations::engines::madsim;

/// Runs an async scenario's body.
pub(super) fn run_body<F: Future>(body: F) -> F::Output {
    madsim::block_on(body, |body| block_on(None, body))
}

/// Runs a future on a new runtime, which is multi-threaded if it is given workers.
pub(super) fn block_on<F: Future>(workers: Option<usize>, future: F) -> F::Output {
    let mut builder = workers.map_or_else(Builder::new_current_thread, |workers| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
        builder
    });
    // The run ends when its body does. Dropping the runtime would first wait for every blocking task.
    let runtime = ManuallyDrop::new(builder.enable_all().build().expect("simulated descriptors never run out"));
    ManuallyDrop::new(LocalSet::new()).block_on(&runtime, future)
}
