//! A race whose chance under each strategy can be worked out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use rerace::{Scenario, always, ms};

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::blocking("race/one-thread-finishes-first", |_| one_thread_finishes_first())]
}

/// Keeps the bookkeeping from being a place to switch, so that only priorities and allocations count.
fn unswitched(operation: impl FnOnce() -> usize) -> usize {
    rerace::real_io("a counter", operation)
}

/// Four threads wake together and each makes 40 allocations. The bug needs the last of them to finish before any other
/// has begun. That is one ordering constraint, so by priorities its chance is 1 in 4, less the seeds in which a change
/// point falls within those 40 steps. Preemption at random, once in 20 allocations, gives it about 1 in 20.
fn one_thread_finishes_first() {
    let begun = Arc::new(AtomicUsize::new(0));
    let start = |id: usize| {
        let begun = begun.clone();
        thread::spawn(move || {
            thread::sleep(ms(1));
            unswitched(|| begun.fetch_add(1, SeqCst));
            for step in 0..40 {
                std::hint::black_box(Box::new(step));
            }
            always!("others-have-begun", id != 3 || unswitched(|| begun.load(SeqCst)) > 1);
        })
    };
    for thread in (0..4).map(start).collect::<Vec<_>>() {
        thread.join().unwrap();
    }
}
