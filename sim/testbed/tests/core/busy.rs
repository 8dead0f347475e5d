//! Busy threads end, honest work is not charged for, and slow threads race with timers.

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
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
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
