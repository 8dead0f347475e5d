//! Classic races, found in code that carries no annotation.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use rerace_testbed::driver;

#[rerace::test(seeds = 1000, known_failure = "panic")]
fn check_then_act_between_two_uncontended_locks() {
    let seat: Mutex<Option<String>> = Mutex::new(None);
    let book = |guest: u32| {
        let free = seat.lock().unwrap().is_none();
        if free {
            let ticket = format!("guest {guest}");
            *seat.lock().unwrap() = Some(ticket);
        }
        free
    };
    let booked = thread::scope(|scope| [1, 2].map(|guest| scope.spawn(move || book(guest))).map(|t| t.join().unwrap()));
    assert_ne!(booked, [true, true]);
}

#[rerace::test(seeds = 1000, known_failure = "deadlock")]
fn lost_wake_up() {
    let (ready, lock, changed) = (AtomicBool::new(false), Mutex::new(Vec::new()), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            if !ready.load(SeqCst) {
                let waiter = String::from("consumer");
                let mut waiters = lock.lock().unwrap();
                waiters.push(waiter);
                drop(changed.wait(waiters));
            }
        });
        scope.spawn(|| {
            let _waiters = lock.lock().unwrap();
            ready.store(true, SeqCst);
            changed.notify_all();
        });
    });
}

#[rerace::test(seeds = 1000, known_failure = "deadlock")]
fn lock_order_deadlock() {
    let ledgers = [Mutex::new(Vec::new()), Mutex::new(Vec::new())];
    let transfer = |from: usize| {
        let mut source = ledgers[from].lock().unwrap();
        source.push(-1);
        ledgers[1 - from].lock().unwrap().push(1);
    };
    thread::scope(|scope| {
        scope.spawn(|| transfer(0));
        scope.spawn(|| transfer(1));
    });
}

#[rerace::test(seeds = 1000, known_failure = "panic")]
fn tasks_on_a_multi_thread_runtime_run_out_of_order() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let log = Arc::new(Mutex::new(Vec::new()));
    let tasks = ["create", "update"].map(|step| {
        let log = log.clone();
        runtime.spawn(async move {
            let entry = step.to_owned();
            log.lock().unwrap().push(entry);
        })
    });
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    assert_eq!(*log.lock().unwrap(), ["create", "update"]);
}

#[rerace::test(seeds = 1000, known_failure = "panic")]
async fn reorder_reaches_the_reverse_order_on_one_thread(sim: rerace::Sim) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let tasks = [0, 1, 2, 3].map(|id| {
        let (sim, log) = (sim.clone(), log.clone());
        tokio::spawn(async move {
            sim.reorder("start").await;
            log.lock().unwrap().push(id);
        })
    });
    for task in tasks {
        task.await.unwrap();
    }
    assert_ne!(*log.lock().unwrap(), [3, 2, 1, 0]);
}

#[test]
fn pct_finds_a_bug_of_depth_one_about_once_in_as_many_seeds_as_threads() {
    let failed = |strategy: &str| {
        let sweep = format!(
            "sweep race/one-thread-finishes-first --seeds 0..600 --keep-going --no-shrink --json --strategy {strategy}"
        );
        driver!().run(&sweep).exits(1).json()["scenarios"][0]["failed"].as_u64().unwrap()
    };
    let (pct, uniform) = (failed("pct"), failed("uniform"));
    // A quarter of 600, less the third or so of seeds with a change point in the way.
    assert!((80..=170).contains(&pct), "pct failed {pct}");
    assert!(uniform < pct / 2, "uniform failed {uniform}, and pct {pct}");
}
