//! Races with nothing in their windows but atomic operations and locks.

use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, RwLock, mpsc};
use std::thread;

use rerace::{Scenario, always};

pub(crate) fn scenarios() -> Vec<Scenario> {
    let races: [(&str, fn()); 9] = [
        ("load-then-store", load_then_store),
        ("check-then-act", check_then_act),
        ("lock-order", lock_order),
        ("read-then-write-lock", read_then_write_lock),
        ("parking-lot", parking_lot),
        ("tokio-mutex", tokio_mutex),
        ("empty-then-done", empty_then_done),
        ("torn-snapshot", torn_snapshot),
        ("after-long-work", after_long_work),
    ];
    races.map(|(name, race)| Scenario::blocking(format!("textbook/{name}"), move |_| race())).into()
}

fn two(body: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        scope.spawn(|| body(0));
        scope.spawn(|| body(1));
    });
}

fn load_then_store() {
    let count = AtomicU64::new(0);
    two(|_| count.store(count.load(Acquire) + 1, Release));
    always!("no-lost-update", count.load(SeqCst) == 2);
}

fn check_then_act() {
    let stock = Mutex::new(1);
    two(|_| {
        if *stock.lock().unwrap() > 0 {
            *stock.lock().unwrap() -= 1;
        }
    });
    always!("sold-once", *stock.lock().unwrap() == 0);
}

fn lock_order() {
    let locks = [Mutex::new(()), Mutex::new(())];
    two(|me| {
        let _first = locks[me].lock();
        let _second = locks[1 - me].lock();
    });
}

fn read_then_write_lock() {
    let count = RwLock::new(0);
    two(|_| {
        let seen = *count.read().unwrap();
        *count.write().unwrap() = seen + 1;
    });
    always!("no-lost-update", *count.read().unwrap() == 2);
}

fn parking_lot() {
    let count = parking_lot::Mutex::new(0);
    two(|_| {
        let seen = *count.lock();
        *count.lock() = seen + 1;
    });
    always!("no-lost-update", *count.lock() == 2);
}

fn tokio_mutex() {
    let count = tokio::sync::Mutex::new(0);
    two(|_| {
        let seen = *count.blocking_lock();
        *count.blocking_lock() = seen + 1;
    });
    always!("no-lost-update", *count.blocking_lock() == 2);
}

/// The consumer finds the channel empty, and then finds the producer done.
fn empty_then_done() {
    let ((jobs, inbox), done) = (mpsc::channel(), &AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(move || {
            jobs.send(()).unwrap();
            done.store(true, SeqCst);
        });
        always!("nothing-left-behind", inbox.try_recv().is_ok() || !done.load(SeqCst));
    });
}

/// It needs two switches: the reader between its loads, and the writer between two of its rounds' halves.
fn torn_snapshot() {
    let (sent, received) = (AtomicU64::new(0), AtomicU64::new(0));
    two(|me| {
        if me == 0 {
            let (sent, received) = (sent.load(SeqCst), received.load(SeqCst));
            always!("no-torn-snapshot", (sent, received) != (1, 2));
        } else {
            for _ in 0..3 {
                sent.fetch_add(1, SeqCst);
                received.fetch_add(1, SeqCst);
            }
        }
    });
}

/// The race is two operations among a hundred thousand, and the last two.
fn after_long_work() {
    let shared = AtomicU64::new(0);
    two(|_| (0..50_000).for_each(|_| _ = black_box(shared.fetch_add(1, Relaxed))));
    check_then_act();
}
