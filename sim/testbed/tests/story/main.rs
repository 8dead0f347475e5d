//! Reports, exports, `explain` and `--break-at`, on failures whose cause is known.

mod causes;
mod lines;
mod secrets;

use std::fs;

use rerace_testbed::driver;
use rerace_testbed::driver::{Driver, debug, step_of};

/// Sweeps to the scenario's first failure. Returns the report and the file that it saved.
fn find(driver: &Driver, arguments: &str) -> (String, String) {
    let report = driver.run(&format!("sweep {arguments} --seeds 0..500")).exits(1).out;
    let saved = report.lines().find_map(|line| line.strip_prefix("saved")).expect("a file is saved");
    let file = saved.split_whitespace().next().unwrap().to_owned();
    (report, file)
}

fn explain(scenario: &str) -> String {
    let driver = driver!();
    let (_, file) = find(&driver, scenario);
    driver.run(&format!("explain {file}")).exits(1).out
}

/// Snapshots leave out what depends on which seed failed first, so that tuning a strategy does not change them.
fn table(report: &str) -> String {
    let lines = report.lines().skip(1).take_while(|line| !line.starts_with("saved"));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_report_tells_the_race() {
    let (report, _) = find(&driver!(), "story/stale-commit");
    insta::assert_snapshot!(table(&report));
}

#[test]
fn a_cause_100_000_steps_back_is_still_on_the_screen() {
    let driver = driver!();
    let (_, file) = find(&driver, "story/stale-commit");
    let path = driver.folder().join(&file);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"0\"", "\"60000\"")).unwrap();
    let report = driver.run(&format!("replay {file}")).exits(1).out;
    assert!(report.lines().count() <= 30, "{report}");
    for line in ["ack(t1) begins", "held before commit", "fetch -> token t2", "ack(t1) -> ok", "job 59999"] {
        assert!(report.contains(line), "no {line:?} in\n{report}");
    }
}

#[test]
fn explain_names_the_hold_whatever_the_job_count() {
    let driver = driver!();
    let (_, file) = find(&driver, "story/stale-commit --no-shrink");
    let [one, three] = [1, 3].map(|jobs| driver.run(&format!("explain {file} --json --jobs {jobs}")).exits(1).json());
    assert_eq!(one, three);
    let explanation = &one["explanation"];
    let decisions = explanation["decisions"].as_array().unwrap();
    let decided = decisions.iter().find(|decision| decision["step"] == explanation["decided_at"]).unwrap();
    assert_eq!(decided["inside"], "ack(t1)");
    assert!(decided["choice"].as_str().unwrap().starts_with("hold before commit"), "{decided}");
    assert_eq!(explanation["parts_at"], decided["step"]);
}

#[test]
fn explain_shows_the_passing_run_beside_the_failing_one() {
    let text = table(&explain("story/stale-commit"));
    let drawn = |line: &&str| line.contains(" -> 32 ");
    assert_eq!(text.lines().filter(drawn).count(), 1, "{text}");
    insta::assert_snapshot!(text.lines().filter(|line| !drawn(line)).collect::<Vec<_>>().join("\n"));
}

#[test]
fn explain_can_blame_a_quiet_answer() {
    let text = explain("story/quiet-answer");
    assert!(text.contains("on main: the quiet answer to retry") && text.contains("chose retry #0 = yes"), "{text}");
}

#[test]
fn explain_blames_no_step_when_every_run_fails() {
    let text = explain("story/doomed --no-shrink");
    assert!(text.contains("no step decided it: all 32 runs"), "{text}");
}

#[test]
fn hostile_text_stays_text_in_every_output() {
    let driver = driver!();
    let (report, file) = find(&driver, "story/hostile");
    let traced = driver.run(&format!("replay {file} --trace --perfetto trace.json")).exits(1).out;
    let explained = driver.run(&format!("explain {file} --html page.html")).exits(1).out;
    let [page, export] =
        ["page.html", "trace.json"].map(|name| fs::read_to_string(driver.folder().join(name)).unwrap());
    assert!(!page.contains("<img"));
    for output in [report, traced, explained, page, export] {
        assert!(output.contains("onerror") && output.contains(r"\u{1b}]0;title"), "{output}");
        assert!(!output.contains(['\x1b', '\x07']), "{output}");
    }
}

#[test]
fn each_message_is_a_flow_between_two_nodes() {
    let driver = driver!();
    let trace = driver.run("replay story/echo --seed 1 --kind receive --perfetto trace.json").exits(0).out;
    let export = fs::read_to_string(driver.folder().join("trace.json")).unwrap();
    let export: serde_json::Value = serde_json::from_str(&export).unwrap();
    let ends = |phase: &'static str| export["traceEvents"].as_array().unwrap().iter().filter(move |r| r["ph"] == phase);
    assert_eq!(trace.matches("1 byte from").count(), 6, "{trace}");
    assert_eq!(ends("s").count(), trace.matches("sent at step").count());
    for (start, finish) in ends("s").zip(ends("f")) {
        assert!(start["id"] == finish["id"] && start["pid"] != finish["pid"], "{start} {finish}");
        assert!(start["ts"].as_f64() < finish["ts"].as_f64(), "{start} {finish}");
    }
}

#[test]
#[ignore = "needs gdb"]
fn gdb_finds_the_held_thread_and_the_run_goes_on_unchanged() {
    let driver = driver!();
    let (report, file) = find(&driver, "story/stale-commit");
    let step = step_of(&report, "held before commit");
    let (gdb, debugged) =
        debug(&mut driver.command(&format!("replay {file} --json --break-at {step}")), &["backtrace"]);

    assert!(gdb.out.contains("acknowledge") && !gdb.out.contains("take_over"), "{gdb:?}");
    let undisturbed = driver.run(&format!("replay {file} --json")).exits(1);
    assert_eq!(debugged, undisturbed.out);
}
