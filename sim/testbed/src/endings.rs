//! Every way in which a run can go wrong.

use std::hint::black_box;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use rerace::{Scenario, Sim, ms, secs};

/// Fails on odd seeds only, which shows that a sweep goes on afterwards.
fn ending(name: &str, end: fn(Sim)) -> Scenario {
    Scenario::blocking(format!("ending/{name}"), move |sim| {
        if sim.seed() % 2 == 1 {
            end(sim);
        }
    })
}

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        ending("check", |_| rerace::always!("sums-agree", 1 + 1 == 3, "one and one is not three")),
        ending("thread-panic", |_| drop(thread::spawn(|| panic!("in a thread")).join())),
        ending("task-panic", |sim| {
            sim.node("a").spawn(async { drop(tokio::spawn(async { panic!("in a task") })) });
            thread::sleep(secs(1));
        }),
        ending("panic-under-own-hook", |_| {
            std::panic::set_hook(Box::new(|_| eprintln!("my own report")));
            drop(thread::spawn(|| panic!("hidden")).join());
        }),
        ending("program-error", |sim| {
            sim.node("a").start(|| async { Err("no disk") });
            thread::sleep(secs(1));
        }),
        ending("deadlock", |_| deadlock()),
        ending("livelock", |sim| {
            let spinner = sim.node("spinner").thread(|| {
                loop {
                    thread::yield_now();
                }
            });
            spinner.wait().unwrap()
        })
        .max_steps(2000),
        ending("abort", |_| {
            eprintln!("giving up");
            std::process::abort()
        }),
        ending("exit", |_| std::process::exit(7)),
        ending("stack-overflow", |sim| assert_ne!(sim.node("deep").thread(|| recurse(0)).wait(), Ok(0))),
        ending("out-of-memory", |_| drop(black_box(vec![1_u8; 64 << 20]))).max_memory(16 << 20),
        ending("endless-loop", |_| {
            (0..u64::MAX).for_each(|turn| _ = black_box(turn));
        })
        .timeout(secs(1)),
        ending("stuck-real-io", |_| rerace::real_io("the printer", || thread::sleep(secs(3600)))).timeout(secs(1)),
        Scenario::blocking("ending/error", |sim| if sim.seed() % 2 == 1 { Err("bad news") } else { Ok(()) }),
    ]
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { recurse(depth + 1) + black_box([depth; 64])[7] }
}

fn deadlock() {
    let shared = Arc::new(([Mutex::new(()), Mutex::new(())], Barrier::new(2)));
    let take_both = |name: &str, first: usize| {
        let shared = shared.clone();
        let body = move || {
            let _first = shared.0[first].lock();
            shared.1.wait();
            thread::sleep(ms(1));
            let _second = shared.0[1 - first].lock();
        };
        thread::Builder::new().name(name.to_owned()).spawn(body).unwrap()
    };
    for thread in [take_both("left", 0), take_both("right", 1)] {
        thread.join().unwrap();
    }
}
