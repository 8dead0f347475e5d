//! Plain threads on two nodes: locks, a condition variable, a channel, yields, timeouts and allocations.

use std::hint::black_box;
use std::sync::{Arc, Barrier, Condvar, Mutex, RwLock, mpsc};
use std::thread;

use rerace::{Sim, ms, note};

#[derive(Default)]
struct Shared {
    counter: Mutex<u32>,
    changed: Condvar,
    log: RwLock<Vec<u32>>,
}

pub fn run(sim: Sim) {
    let (shared, barrier) = (Arc::new(Shared::default()), Arc::new(Barrier::new(4)));
    let (sender, receiver) = mpsc::sync_channel(1);
    let workers = [("a", 0), ("a", 1), ("b", 2), ("b", 3)].map(|(node, worker)| {
        let (shared, barrier, sender) = (shared.clone(), barrier.clone(), sender.clone());
        sim.node(node).thread(move || {
            barrier.wait();
            for round in 0..3 {
                let read = *shared.counter.lock().unwrap();
                let written = black_box(Box::new(read + 1));
                *shared.counter.lock().unwrap() = *written;
                shared.changed.notify_all();
                shared.log.write().unwrap().push(worker);
                match (worker + round) % 3 {
                    0 => thread::yield_now(),
                    1 => thread::sleep(ms(1)),
                    _ => sender.send(worker).unwrap(),
                }
            }
        })
    });
    drop(sender);
    let watcher = thread::spawn({
        let shared = shared.clone();
        move || {
            let counter = shared.counter.lock().unwrap();
            let (counter, wait) = shared.changed.wait_timeout_while(counter, ms(1), |count| *count < 8).unwrap();
            (*counter, wait.timed_out())
        }
    });
    note!("received {:?}", Vec::from_iter(receiver));
    for worker in workers {
        worker.wait().unwrap();
    }
    let watched = watcher.join().unwrap();
    note!("watched {watched:?}, in the order {:?}", shared.log.read().unwrap());
    let count = *shared.counter.lock().unwrap();
    super::conclude(&sim, "no-lost-update", count == 12, count);
}
