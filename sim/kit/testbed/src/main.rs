//! Workloads with planted flaws, whose reports are tested.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rerace::{Scenario, Sim, always, ms};
use rerace_kit::workload::Workload;
use tokio::task::yield_now;
use tokio::time::sleep;

fn main() -> std::process::ExitCode {
    rerace::main(vec![
        Scenario::new("overflow", overflow),
        Scenario::new("large-key", large_key),
        Scenario::new("lost-update", lost_update),
        Scenario::new("leaky-workload", leaky_workload),
        Scenario::new("leaky-future", leaky_future),
        Scenario::new("three-awaits", three_awaits),
        Scenario::new("sound", sound),
        Scenario::new("addresses", addresses),
    ])
}

/// A stack that has room for 69 values.
async fn overflow(sim: Sim) {
    Workload::new(Arc::new(Mutex::new(Vec::new())))
        .operation("push", |stack, _| async move { stack.lock().unwrap().push(()) })
        .operation("pop", |stack, _| async move { stack.lock().unwrap().pop() })
        .check(|stack| async move { always!("fits", stack.lock().unwrap().len() < 70) })
        .run(&sim)
        .await;
}

/// A map that cannot remove a key from 5 on.
async fn large_key(sim: Sim) {
    Workload::new(Arc::new(Mutex::new(BTreeMap::new())))
        .blocking("put", |map, draw| map.lock().unwrap().insert(draw.number(0..12), draw.number(0..1000)))
        .blocking("remove", |map, draw| {
            let key = draw.number(0..12);
            always!("removes", map.lock().unwrap().remove(&key).is_none() || key < 5);
        })
        .run(&sim)
        .await;
}

async fn lost_update(sim: Sim) {
    Workload::linearizable(|| Arc::new(AtomicU64::new(0)))
        .blocking("increment", |count, _| {
            let next = count.load(SeqCst) + 1;
            count.store(next, SeqCst);
            next
        })
        .blocking("read", |count, _| count.load(SeqCst))
        .run(&sim)
        .await;
}

/// It takes its place before it waits, and gives it back only if it is not dropped meanwhile.
async fn borrow(borrowers: Arc<AtomicU64>) {
    yield_now().await;
    borrowers.fetch_add(1, SeqCst);
    sleep(ms(5)).await; // The leak.
    borrowers.fetch_sub(1, SeqCst);
    yield_now().await;
}

async fn leaky_workload(sim: Sim) {
    Workload::new(Arc::new(AtomicU64::new(0)))
        .cancellable("borrow", |borrowers, _| borrow(borrowers))
        .check(|borrowers| async move { always!("none-is-left", borrowers.load(SeqCst) == 0) })
        .run(&sim)
        .await;
}

async fn leaky_future(sim: Sim) {
    let borrowers = Arc::new(AtomicU64::new(0));
    for _ in 0..3 {
        sim.cancellable(borrow(borrowers.clone())).await;
    }
    always!("none-is-left", borrowers.load(SeqCst) == 0);
}

/// Fails under a check that names the await at which it was dropped.
async fn three_awaits(sim: Sim) {
    let mut reached = 0;
    let steps = async {
        for _ in 0..3 {
            reached += 1;
            sleep(ms(1)).await;
        }
    };
    if sim.cancellable(steps).await.is_none() {
        rerace::fail!(["first", "second", "third"][reached - 1], "it was dropped");
    }
}

/// Fails with a message that any difference in the heap would change.
async fn addresses(sim: Sim) {
    sound(sim).await;
    rerace::fail!("address", "{:?}", [8, 24, 100, 700, 3000].map(|size| Vec::leak(vec![0_u8; size]).as_ptr()));
}

/// Every kind of operation, with no flaw.
async fn sound(sim: Sim) {
    Workload::new(Arc::new(tokio::sync::Semaphore::new(3)))
        .operation("count", |permits, _| async move { always!("at-most-three", permits.available_permits() <= 3) })
        .cancellable("borrow", |permits, draw| async move {
            let _held = permits.acquire_many(draw.number(1..4) as u32).await;
            yield_now().await;
        })
        .blocking("try", |permits, _| drop(permits.try_acquire()))
        .alone("look", |permits, _| async move { always!("alone", permits.available_permits() == 3) })
        .run(&sim)
        .await;
}
