//! Every released command, option and exit code, and the variables that the command line reads.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rerace_driver::{Driver, Ran};
use serde_json::Value;

use crate::{driver, fixture};

#[track_caller]
fn sweep(driver: &Driver, arguments: &str, code: i32) -> Value {
    driver.run(&format!("sweep --json {arguments}")).exits(code).json()["scenarios"][0].take()
}

#[track_caller]
fn wrote(driver: &Driver, paths: &[&str]) {
    for path in paths {
        assert!(driver.folder().join(path).exists(), "{path} was not written");
    }
}

fn with_a_seed_file() -> Driver {
    let driver = driver();
    fs::copy(fixture("scripted/lease/shrunk.toml"), driver.folder().join("run.toml")).unwrap();
    driver
}

#[test]
fn sweep_and_verify_select_runs() {
    let driver = driver();
    for (seeds, count) in [("2..5", 3), ("0x10..+2", 2), ("16377e1..+2", 2), ("0..8 --shard 1/4", 2), ("7..", 100)] {
        assert_eq!(sweep(&driver, &format!("frozen/clocks --jobs 1 --seeds {seeds}"), 0)["seeds"], count, "{seeds}");
    }
    for strategy in ["default", "uniform", "pct", "deadline"] {
        let arguments = format!("frozen/clocks -j 2 --for 1h --seeds 0..1 --strategy {strategy}");
        assert_eq!(sweep(&driver, &arguments, 0)["strategy"], strategy);
    }
    assert_eq!(sweep(&driver, "frozen/clocks --exhaust --label nap", 0)["exhausted"], true);
    assert_eq!(sweep(&driver, "frozen/clocks --seeds 0..1 --require-reached", 0)["require_reached"], true);
    driver.run("verify frozen/clocks --seeds 0..2 --strategy pct --set fail=on-bug").exits(0);
    driver.run("sweep frozen/endings --set by=unsupported").exits(3);
    driver.run("sweep frozen/absent").exits(2);
}

#[test]
fn sweep_and_merge_write_their_files() {
    let driver = driver();
    let options = "--seeds 0..3 --keep-going --no-shrink --save-dir found --junit sweep.xml --html-dir pages";
    let ran = driver.run(&format!("sweep frozen/endings --json {options}")).exits(1);
    assert_eq!(ran.json()["scenarios"][0]["failed"], 3);
    fs::write(driver.folder().join("report.json"), ran.out).unwrap();
    driver.run("merge report.json --junit merged.xml").exits(1);
    driver.run("sweep frozen/endings --shrink-for 1m").exits(1);
    let saved = ["found/frozen/endings/error-0.toml", "seeds/frozen/endings/error-0.toml"];
    wrote(&driver, &saved);
    wrote(&driver, &["sweep.xml", "pages", "merged.xml"]);
}

#[test]
fn replay_shrink_and_explain_take_their_options() {
    let driver = with_a_seed_file();
    driver.run("replay frozen/endings --seed 0x1 --set by=deadlock --strategy pct").exits(1).says("deadlock");
    driver.run("replay . --trace --html replay.html --perfetto trace.json").exits(0).says("CREATE TABLE lease");
    let kinds = "run,choice,point,sql,note,deadline,lease,fault,heal,send,receive,log,output,failure";
    driver.run(&format!("replay run.toml --node a,b --kind {kinds} --steps 0..1000")).exits(0).says("BEGIN IMMEDIATE");
    driver.run("shrink run.toml --out short.toml --shrink-for 1m").exits(0);
    driver.run("explain run.toml --html explain.html").exits(0);
    wrote(&driver, &["replay.html", "trace.json", "short.toml", "explain.html"]);
}

#[test]
fn replay_stops_for_a_debugger() {
    let driver = with_a_seed_file();
    let mut replay = driver.command("replay run.toml --break-at 5").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(replay.stderr.take().unwrap()).lines();
    let stopped = lines.any(|line| line.unwrap().contains("gdb"));
    replay.kill().unwrap();
    replay.wait().unwrap();
    assert!(stopped);
}

#[test]
fn the_binary_describes_itself() {
    let driver = driver();
    driver.run("list").exits(0).says("frozen/lease");
    driver.run("--help").exits(0).says("sweep");
    driver.run("--version").exits(0).says("rerace");
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        driver.run(&format!("completions {shell}")).exits(0).says("sweep");
    }
}

#[test]
fn the_environment_picks_a_shard() {
    let slurm = [("ID", "1"), ("COUNT", "4"), ("MIN", "0"), ("MAX", "3"), ("STEP", "1")];
    for variables in [
        vec![("RERACE_SHARD".to_owned(), "1/4")],
        vec![("JOB_COMPLETION_INDEX".to_owned(), "1"), ("RERACE_SHARD_COUNT".to_owned(), "4")],
        slurm.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value)).into(),
    ] {
        let driver = driver();
        let ran = Ran::of(driver.command("sweep frozen/clocks --seeds 0..4 --json").envs(variables));
        assert_eq!(ran.exits(0).json()["scenarios"][0]["shard"], "1/4");
    }
}

#[test]
fn the_environment_names_the_folders_for_scratch_files_and_for_postgres() {
    let driver = with_a_seed_file();
    let mut replay = driver.command("replay run.toml");
    Ran::of(replay.env("RERACE_TMPDIR", driver.folder())).exits(0);
    Ran::of(replay.env("RERACE_TMPDIR", driver.folder().join("run.toml"))).exits(2);
    let mut sweep = driver.command("sweep frozen-postgres");
    Ran::of(sweep.env("RERACE_POSTGRES_BIN", driver.folder())).exits(2).says("RERACE_POSTGRES_BIN");
}
