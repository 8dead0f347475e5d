//! Thousands of clock reads, busy-waits on a clock and on a flag, and clocks that step and drift.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use rerace::{Sim, ms, note, secs};

fn spin_on_the_clock() -> u64 {
    let (start, mut reads) = (Instant::now(), 0);
    while start.elapsed() < ms(3) {
        reads += 1;
    }
    reads
}

/// How many of the reads saw a new time.
fn read_often() -> usize {
    let mut times: Vec<_> = (0..5000).map(|_| SystemTime::now()).collect();
    times.dedup();
    times.len()
}

pub fn run(sim: Sim) {
    let (a, b, c) = (sim.node("a").clock_skew(ms(0)..ms(500)), sim.node("b"), sim.node("c"));
    let _faults = (b.clock_drift(50_000), b.clock_ahead(secs(1)), c.clock_behind(secs(2)));
    let done = Arc::new(AtomicBool::new(false));
    let spinner = a.thread(spin_on_the_clock);
    let reader = b.thread({
        let (done, nap) = (done.clone(), sim.duration("nap", ms(0)..ms(2)));
        move || {
            let distinct = read_often();
            thread::sleep(nap);
            done.store(true, SeqCst);
            distinct
        }
    });
    let yielder = c.thread(move || {
        let mut yields = 0;
        while !done.load(SeqCst) {
            thread::yield_now();
            yields += 1;
        }
        yields
    });
    note!("{:?} reads, {:?} times, {:?} yields", spinner.wait(), reader.wait(), yielder.wait());
    thread::sleep(secs(10));
    let walls = [a, b, c].map(|node| node.thread(|| SystemTime::now().duration_since(UNIX_EPOCH)).wait());
    let walls = walls.map(|wall| wall.unwrap().unwrap());
    super::conclude(&sim, "clocks-keep-their-order", walls[2] < walls[0] && walls[0] < walls[1], walls);
}
