//! A thief reads from a buffer that the owner has replaced, so one task comes out twice and another never.
//!
//! RUSTSEC-2021-0093. Buggy: 0.8.0. Fixed: 0.8.1.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crossbeam_deque::Worker;
use rerace::{Sim, always};
use rerace_kit::workload::Workload;

pub async fn body(sim: Sim) {
    let (worker, taken) = (Worker::new_lifo(), Arc::new(Mutex::new(BTreeSet::new())));
    let take = move |task: u64| always!("comes-out-once", taken.lock().unwrap().insert(task), "{task} came out twice");
    Workload::new((worker.stealer(), Arc::new(Mutex::new(worker)), take))
        .blocking("push", |(_, worker, _), draw| worker.lock().unwrap().push(draw.unique()))
        .blocking("pop", |(_, worker, take), _| worker.lock().unwrap().pop().map(take))
        .blocking("steal", |(stealer, _, take), _| stealer.steal().success().map(take))
        .blocking("steal a batch", |(stealer, _, take), _| {
            let own = Worker::new_lifo();
            let _ = stealer.steal_batch(&own);
            std::iter::from_fn(|| own.pop()).for_each(take);
        })
        .finally(|(_, worker, take)| async move { std::iter::from_fn(|| worker.lock().unwrap().pop()).for_each(take) })
        .run(&sim)
        .await;
}
