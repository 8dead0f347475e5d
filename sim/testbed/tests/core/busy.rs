//! Busy threads end, honest work is not charged for, and slow threads race with timers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use rerace::{Scenario, Sweep, ms};
use rerace_testbed::driver;

#[test]
fn busy_programs_end_and_repeat() {
    driver!().run("sweep busy/spin-lock busy/polled-mutex --seeds 0..60").exits(0);
    driver!().run("sweep busy --seeds 14..18").exits(0);
    driver!().run("verify busy --seeds 0..2").exits(0);
}

#[test]
fn honest_work_within_the_allowance_takes_no_time() {
    let ran = driver!().run("sweep honest/clock-reads honest/long-work-allowed --seeds 0..2").exits(0);
    assert!(!(ran.out + &ran.err).contains("free_work"));
}

#[test]
fn work_beyond_it_takes_about_as_long_as_it_really_would_and_the_report_says_so() {
    let ran = driver!().run("sweep honest/long-work --seeds 0..1 --no-shrink").exits(1);
    ran.says("it took 49.").says("so time passes while threads run").says("raise free_work");
}

#[test]
fn threads_that_spin_for_each_other_for_ever_are_a_livelock() {
    let spin = || {
        loop {
            std::hint::spin_loop();
        }
    };
    let scenario = Scenario::blocking("for ever", move |_| -> () {
        std::thread::spawn(spin);
        spin()
    });
    let report = Sweep::new(scenario.max_steps(1000)).seeds(0..2).run().unwrap();
    assert_eq!((report.failed, report.failures[0].check.as_str()), (2, "livelock"));
}

#[rerace::test(seeds = 1, max_steps = 500_000)]
fn threads_that_hand_work_to_and_fro_by_bare_spinning_are_no_livelock() {
    let turn = AtomicU32::new(0);
    let play = |side| {
        for mine in (side..30_000).step_by(2) {
            while turn.compare_exchange(mine, mine + 1, SeqCst, SeqCst).is_err() {}
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
    assert_eq!(turn.into_inner(), 30_000);
}

#[test]
fn a_slow_thread_outlasts_its_lease_and_the_story_shows_where() {
    let driver = driver!();
    driver.run("sweep slow/lease-at-full-speed --seeds 0..200").exits(0);
    let ran = driver.run("sweep slow/lease --seeds 0..200").exits(1);
    ran.says("no-write-after-takeover").says("stalls for 5").says("before Mutex::lock in");
}

#[rerace::test(seeds = 100, slow_threads = ms(50))]
fn a_slow_thread_lets_go_of_a_shared_lock_before_its_node_crashes(sim: rerace::Sim) {
    static SHARED: std::sync::Mutex<u32> = std::sync::Mutex::new(0);
    let node = sim.node("a");
    node.thread(|| (0..20).for_each(|_| *SHARED.lock().unwrap() += 1));
    std::thread::sleep(ms(1));
    node.crash().keep();
    assert!(*SHARED.lock().unwrap() <= 20);
}

#[rerace::test(seeds = 2)]
fn time_passes_in_a_loop_whose_turns_block() {
    let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || asked.iter().for_each(|()| answer.send(()).unwrap()));
    let start = Instant::now();
    while start.elapsed() < ms(10) {
        ask.send(()).unwrap();
        answered.recv().unwrap();
    }
    assert!(start.elapsed() < ms(12));
}

#[rerace::test(seeds = 2)]
fn work_takes_time_in_a_loop_whose_sleeps_are_shorter_than_its_work() {
    let (count, start) = (AtomicU32::new(0), Instant::now());
    for _ in 0..200 {
        (0..10_000).for_each(|_| _ = count.fetch_add(1, SeqCst));
        thread::sleep(std::time::Duration::from_micros(1));
        assert!(start.elapsed() < ms(100));
    }
    assert!(start.elapsed() > ms(20), "{:?}", start.elapsed());
}

#[rerace::test(seeds = 2)]
fn time_passes_in_a_loop_that_only_looks_at_a_file(sim: rerace::Sim) {
    let flag = sim.scratch().join("flag");
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(ms(5));
            std::fs::write(&flag, "").unwrap();
        });
        while !flag.exists() {}
    });
}

#[test]
fn threads_that_poll_a_word_that_never_changes_are_a_livelock_early() {
    static FLAG: AtomicBool = AtomicBool::new(false);
    let poll = || {
        while !FLAG.load(SeqCst) {
            thread::yield_now();
        }
    };
    let scenario = Scenario::blocking("for ever", move |_| {
        thread::spawn(poll);
        poll()
    });
    let message = Sweep::new(scenario).seeds(0..1).run().unwrap().failures.remove(0).message;
    assert!(message.starts_with("still busy after 40") && message.contains("only spins"), "{message}");
}

#[rerace::test(seeds = 1)]
fn threads_that_hand_work_to_and_fro_by_yielding_and_a_long_delay_loop_meet_their_timeout(sim: rerace::Sim) {
    sim.node("watchdog").thread(|| {
        thread::sleep(rerace::secs(1));
        panic!("too slow");
    });
    (0..700_000).for_each(|_| std::hint::spin_loop());
    let turn = AtomicU32::new(0);
    let play = |side| {
        for mine in (side..150_000).step_by(2) {
            while turn.load(SeqCst) != mine {
                thread::yield_now();
            }
            turn.store(mine + 1, SeqCst);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
}

/// Each turn of the loop is counted, and a million units of work would be a hundred thousand of them.
#[rerace::test(seeds = 60, slow_threads = rerace::secs(10))]
fn threads_behind_a_stalled_one_do_not_really_spin() {
    let locked = AtomicBool::new(false);
    let take_turns = || {
        for _ in 0..3 {
            let mut turns = 0;
            while locked.swap(true, SeqCst) {
                std::hint::spin_loop();
                turns += 1;
            }
            locked.store(false, SeqCst);
            assert!(turns < 20_000, "it spun {turns} times");
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(take_turns))));
}
