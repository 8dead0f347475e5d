//! The examples of `docs/workloads.md`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rerace::{Sim, always};
use rerace_kit::workload::Workload;
use tokio::sync::Semaphore;

#[rerace::test]
async fn a_semaphore_loses_no_permit(sim: Sim) {
    Workload::new(Arc::new(Semaphore::new(3)))
        .cancellable("borrow", |permits, draw| async move {
            let _held = permits.acquire_many(draw.number(1..=3) as u32).await.unwrap();
            tokio::task::yield_now().await;
        })
        .blocking("try", |permits, _| drop(permits.try_acquire()))
        .check(|permits| async move { always!("none-is-lost", permits.available_permits() == 3) })
        .run(&sim)
        .await;
}

#[rerace::test]
async fn a_queue_acts_as_it_does_on_one_thread(sim: Sim) {
    Workload::linearizable(|| Arc::new(Mutex::new(VecDeque::new())))
        .blocking("push", |queue, draw| queue.lock().unwrap().push_back(draw.unique()))
        .blocking("pop", |queue, _| queue.lock().unwrap().pop_front())
        .run(&sim)
        .await;
}

#[rerace::test]
async fn a_channel_is_a_queue(sim: Sim) {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
    Workload::modelled((sender, Arc::new(Mutex::new(receiver))), VecDeque::new())
        .blocking("send", |(sender, _), draw| sender.send(draw.unique()).unwrap())
        .model(|queue, draw| queue.push_back(draw.unique()))
        .blocking("receive", |(_, receiver), _| receiver.lock().unwrap().try_recv().ok())
        .model(|queue, _| queue.pop_front())
        .run(&sim)
        .await;
}
