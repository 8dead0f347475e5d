//! Shards, reports for CI systems, time limits and interrupts.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use rerace_testbed::driver::Ran;
use serde_json::{Value, json};

use crate::place::Place;

#[test]
fn four_merged_shards_give_the_counts_and_failures_of_one_sweep() {
    let place = Place::new();
    let sweep = "sweep runner/dice --set flaw=loaded --seeds 3..150 --keep-going --json --save-dir";
    for (index, words) in [
        format!("{sweep} 0 --shard 0/4"),
        format!("RERACE_SHARD=1/4 {sweep} 1"),
        format!("JOB_COMPLETION_INDEX=2 RERACE_SHARD_COUNT=4 {sweep} 2"),
        format!("SLURM_ARRAY_TASK_ID=4 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_COUNT=4 {sweep} 3"),
    ]
    .iter()
    .enumerate()
    {
        place.write(&format!("{index}.json"), &place.run(1, words).out);
    }
    let comparable = |mut report: Value| {
        let summary = &mut report["scenarios"][0];
        summary["cpu_s"].take();
        summary["simulated_s"].take();
        for failure in summary["failures"].as_array_mut().unwrap() {
            failure["file"] = place.read(failure["file"].as_str().unwrap()).into();
            failure["replay"].take();
        }
        report
    };
    let merged = place.json(1, "merge 3.json 1.json 0.json 2.json --junit all.xml");
    assert_eq!(merged["scenarios"][0]["seeds"], 147);
    assert_eq!(comparable(merged), comparable(place.run(1, &format!("{sweep} whole")).json()));
    assert!(place.read("all.xml").contains(r#"type="no-rich-five""#));
    place.run(2, "merge 0.json 1.json 3.json").says("shard 2/4 of runner/dice flaw=loaded is missing");
    place.run(2, "merge 0.json 1.json 1.json 2.json 3.json").says("shard 1/4 of runner/dice flaw=loaded is repeated");
}

#[test]
fn a_timed_sweep_from_a_commit_hash_reports_what_it_covered() {
    let report = Place::new().json(0, "sweep runner/dice runner/lease --set edit=fixed --seeds abcdef1.. --for 100ms");
    for summary in report["scenarios"].as_array().unwrap() {
        let (start, seeds) = (0xabc_def1_u64 << 24, summary["seeds"].as_u64().unwrap());
        assert!(seeds > 0);
        assert_eq!(summary["covered"], json!([{"start": start, "end": start + seeds, "step": 1}]));
    }
}

#[test]
fn github_gets_annotations_and_a_summary_without_spoiling_the_json() {
    let place = Place::new();
    place.write("summary.md", "earlier\n");
    let words = "GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary.md sweep runner/dice --set flaw=loaded --json";
    let ran = place.run(1, words);
    ran.says(&format!("\n::error file={},title=", ran.json()["scenarios"][0]["failures"][0]["file"].as_str().unwrap()));
    assert!(place.read("summary.md").starts_with("earlier\n### rerace: failed"));
}

/// Starts a sweep that would not end, and signals it once it has said `cue`.
fn interrupted(place: &Place, words: &str, cue: &str, signal: i32) -> Ran {
    let mut command = place.command(&format!("sweep {words} --seeds 0..+1000000000 --json"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut said, mut err) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !err.contains(cue) {
        assert!(said.read_line(&mut err).unwrap() > 0, "{err}");
    }
    // SAFETY: the process is our own child, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    let output = child.wait_with_output().unwrap();
    said.read_to_string(&mut err).unwrap();
    Ran { code: output.status.code().unwrap(), out: String::from_utf8(output.stdout).unwrap(), err }
}

#[test]
fn an_interrupt_keeps_the_failures_found_and_is_never_a_pass() {
    let place = Place::new();
    let ran =
        interrupted(&place, "runner/dice --set flaw=loaded --keep-going", "found no-rich-five", libc::SIGINT).exits(1);
    let file = ran.json()["scenarios"][0]["failures"][0]["file"].take();
    place.run(1, &format!("replay {}", file.as_str().unwrap())).says("fails no-rich-five");

    let ran = interrupted(&place, "verdict/any-panic --keep-going", "found panic", libc::SIGTERM).exits(143);
    assert_eq!(ran.json()["interrupted"], true);
    place.write("partial.json", &ran.out);
    place.run(1, "merge partial.json").says("some seeds were not run");
}
