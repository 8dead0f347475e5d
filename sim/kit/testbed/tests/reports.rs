//! A failing workload shrinks and is printed, and a cancelled future's await is named.

#![forbid(unsafe_code)]

use rerace_driver::{Driver, Ran};

fn driver() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_kit-testbed"))
}

fn report(scenario: &str) -> Ran {
    driver().run(&format!("sweep {scenario} --seeds 0..1000 --jobs 1")).exits(1)
}

/// The lines of the printed workload, each without the word that places it among the others.
fn workload(report: &Ran) -> Vec<&str> {
    let lines = report.out.lines().skip_while(|line| !line.starts_with("  the workload, of ")).skip(1);
    lines.take_while(|line| !line.is_empty()).map(|line| &line[11..]).collect()
}

/// The innermost line that the report gives for a cancellation.
fn first_await(report: &Ran) -> &str {
    report.out.lines().skip_while(|line| !line.ends_with("dropped at the await in")).nth(1).unwrap_or_default()
}

fn line_of_the_leak() -> String {
    let line = include_str!("../src/main.rs").lines().position(|line| line.ends_with("// The leak.")).unwrap();
    format!("src/main.rs:{}", line + 1)
}

#[test]
fn a_burst_shrinks_to_the_fewest_calls_of_one_client() {
    let report = report("overflow");
    assert_eq!(workload(&report), ["client 1, a task: 70 x push"], "{}", report.out);
}

#[test]
fn numbers_that_must_be_equal_shrink_together() {
    let report = report("large-key");
    assert_eq!(workload(&report), ["client 1, a thread: put(5, 0); remove(5)"], "{}", report.out);
}

#[test]
fn a_race_shrinks_to_two_calls_and_its_file_replays() {
    let driver = driver();
    let report = driver.run("sweep lost-update --seeds 0..1000 --jobs 1 --save-dir found").exits(1);
    let expected = ["client 1, a thread: increment -> 1", "client 2, a thread: increment -> 1"];
    assert_eq!(workload(&report), expected, "{}", report.out);
    report.says("increment returned 1, but one thread gets 2");
    assert!(report.out.lines().count() <= 40, "{}", report.out);
    assert_eq!(workload(&driver.run("replay found").exits(1)), expected);
}

#[test]
fn a_cancelled_call_is_shown_with_its_await() {
    let report = report("leaky-workload");
    assert_eq!(workload(&report), ["client 1, a task: borrow cancelled"], "{}", report.out);
    assert!(first_await(&report).contains(&line_of_the_leak()), "{}", report.out);
}

#[test]
fn a_cancellation_shrinks_to_one_choice() {
    let report = report("leaky-future");
    report.says("(1 choice").says("cancelled a future at its pending poll 2");
    assert!(first_await(&report).contains(&line_of_the_leak()), "{}", report.out);
}

#[test]
fn an_exhaustive_search_drops_a_future_at_each_await_in_each_way() {
    let swept = driver().run("sweep three-awaits --exhaust=1 --keep-going --no-shrink --json").exits(1).scenarios();
    let failures = swept[0]["failures"].as_array().unwrap().iter();
    let counts = Vec::from_iter(failures.map(|it| (it["check"].as_str().unwrap(), it["count"].as_u64().unwrap())));
    assert_eq!(counts, [("first", 3), ("second", 3), ("third", 3)]);
    driver().run("sweep leaky-workload --exhaust=2 --no-shrink").exits(1);
}

#[test]
fn a_workloads_runs_repeat() {
    driver().run("verify sound --seeds 0..40 --jobs 1").exits(0);
}

/// A search and its script draw differently, and neither the heap nor a count of allocations may show that.
#[test]
fn a_drawn_workload_and_its_script_make_the_same_run() {
    for seed in 0..4 {
        driver()
            .run(&format!("sweep addresses --seeds {seed}..{} --no-shrink", seed + 1))
            .exits(1)
            .says("address: [0x");
    }
}
