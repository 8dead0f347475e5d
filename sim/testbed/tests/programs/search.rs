//! The search, the hooks and the reports reach inside a program.

use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

#[test]
fn a_race_between_two_atomics_is_found_shown_and_replayed() {
    let driver = driver!();
    let ran = driver.run("sweep program/lost-update").exits(1);
    ran.says("panicked at sim/testbed/src/programs.rs").says("COUNTER.store(COUNTER.load(SeqCst) + 1, SeqCst)");
    driver.run("replay seeds").exits(1).says("left: 1");
}

#[test]
fn a_deadlock_of_two_locks_and_a_reliance_on_the_order_of_tasks_are_found() {
    driver!().run("sweep program/lock-order").exits(1).says("deadlock").says("LOCKS[1 - first].lock()");
    driver!().run("sweep program/task-order").exits(1).says("in-order");
}

#[test]
fn every_hook_works() {
    let ran = driver!().run("sweep program/hooks --keep-going --seeds 0..10").exits(1);
    for text in ["no-fault: told from inside", "the disk is full", "working on 7", "ran inside", "size: min 2.5"] {
        ran.says(text);
    }
    driver!().run("replay program/hooks --seed 0 --trace").says("halfway");
}

#[test]
fn its_own_sqlites_statements_are_points_and_events() {
    driver!().run("replay program/sqlite --seed 1 --trace").exits(0).says("INSERT INTO orders VALUES (42)");
}

#[test]
fn a_seed_makes_one_run_whatever_the_environment() {
    let driver = driver!();
    let verified = driver
        .run("verify program/clocks program/sqlite program/lost-update --seeds 0..8")
        .says("8 seeds twice")
        .out
        .clone();
    assert!(!verified.contains("diverged"), "{verified}");
    let trace = |seed: u64, padding: usize| {
        let mut command = driver.command(&format!("replay program/clocks --trace --seed {seed}"));
        Ran::of(command.env("PADDING", "x".repeat(padding))).exits(0).out
    };
    assert_eq!(trace(1, 0), trace(1, 50_000));
    assert_ne!(trace(1, 0), trace(2, 0));
}
