//! Each released form of `#[rerace::test]`, and its variables. Those tests start this binary again for the specimen.

use rerace::{Sim, always, secs, sometimes};
use rerace_driver::{Driver, Ran};

#[rerace::test]
fn a_plain_function_needs_no_argument() {
    assert!(rerace::is_simulated());
}

#[rerace_macros::test(seeds = 2, about = "", max_steps = 1000, timeout = secs(60), param = ("key", ["value"]),)]
async fn an_argument_calls_the_scenarios_method(sim: Sim) {
    assert_eq!(sim.param("key"), "value");
}

#[rerace::test(seeds = 1, known_failure = "error")]
fn an_error_fails_the_seed(sim: Sim) -> Result<(), u64> {
    Err(sim.seed())
}

#[rerace::test(seeds = 1, known_failure = "panic")]
async fn a_panic_fails_the_seed() {
    panic!("on purpose");
}

#[rerace::test(seeds = 3)]
async fn specimen(sim: Sim) {
    println!("seed {} ran", sim.seed());
    sometimes!("never", false);
    always!("small-seed", sim.seed() < 1000);
}

fn this_binary() -> Driver {
    Driver::new(std::env::current_exe().unwrap().to_str().unwrap().to_owned().leak())
}

/// Runs the specimen with these `NAME=value` words, each after `RERACE_`.
#[track_caller]
fn specimen_with(driver: &Driver, variables: &str, passes: bool) -> Ran {
    let mut command = driver.command("--exact attribute::specimen --nocapture");
    for (name, value) in variables.split(' ').map(|word| word.split_once('=').unwrap()) {
        command.env(format!("RERACE_{name}"), value);
    }
    Ran::of(&mut command).exits(if passes { 0 } else { 101 })
}

#[test]
fn the_variables_select_runs() {
    let driver = this_binary();
    specimen_with(&driver, "SEEDS=0..28 SHARD=1/4 JOBS=1 STRATEGY=pct FOR=1h", true).says("7 seeds");
    specimen_with(&driver, "SEED=7", true).says("seed 7 ran");
    specimen_with(&driver, "REQUIRE_REACHED=1", false).says("never");
    for name in ["FOR", "JOBS", "STRATEGY", "KEEP_GOING", "NO_SHRINK", "TRACE"] {
        specimen_with(&driver, &format!("{name}=nonsense"), false).says(&format!("RERACE_{name}"));
    }
}

#[test]
fn the_variables_save_replay_and_shrink_a_failure() {
    let driver = this_binary();
    specimen_with(&driver, "SEEDS=1000..1003 KEEP_GOING=1 NO_SHRINK=1 SAVE_DIR=found", false).says("3 failed");
    let file = "found/compat/attribute/specimen/small-seed-1000.toml";
    specimen_with(&driver, &format!("REPLAY={file} TRACE=1 HTML=page.html"), false).says("seed 1000 ran");
    assert!(driver.folder().join("page.html").exists());
    specimen_with(&driver, &format!("SHRINK={file}"), false).says("small-seed");
}
