//! The store passes, each planted flaw is caught, and the report points at the calls that prove it.

use rerace_driver::Driver;

fn driver() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_kv"))
}

#[test]
fn the_store_is_linearizable_and_its_runs_repeat() {
    driver().run("verify --seeds 0..10").exits(0);
}

#[test]
fn a_command_that_is_applied_twice_is_caught() {
    let reports = driver().run("sweep --set flaw=no-dedupe --seeds 0..2000 --no-shrink --json").exits(1).scenarios();
    assert_eq!(reports[0]["failures"][0]["check"], "linearizable");
}

#[test]
fn a_log_that_is_not_synced_and_a_file_that_is_rewritten_in_place_are_caught() {
    for flaw in ["no-fsync", "truncate"] {
        driver().run(&format!("sweep --set flaw={flaw} --seeds 0..200 --no-shrink")).exits(1);
    }
}

#[test]
fn a_stale_read_is_caught_and_marked_in_the_story_and_the_timeline() {
    let driver = driver();
    let story = driver.run("sweep --set flaw=stale-read --seeds 0..2000 --no-shrink --save-dir found").exits(1);
    story.says("linearizable: ").says("Yet c").says("'s Get(");
    let marked = story.out.lines().filter(|line| line.ends_with("<- evidence")).count();
    assert!((2..=6).contains(&marked), "{}", story.out);

    let file = driver.folder().join("found/kv/chaos").read_dir().unwrap().next().unwrap().unwrap().path();
    driver.run_on("replay --html page.html", [file]);
    let page = std::fs::read_to_string(driver.folder().join("page.html")).unwrap();
    let (_, rest) = page.split_once("\"evidence\":[").unwrap();
    assert_eq!(rest.split_once(']').unwrap().0.split(',').count(), 2 * marked, "each has a beginning and an end");
}

#[test]
fn the_manual_shows_the_scenario_that_is_tested() {
    let (_, run) = include_str!("../src/scenario.rs").split_once("\nasync fn run").unwrap();
    assert!(include_str!("../../../docs/linearizability.md").contains(run));
}
