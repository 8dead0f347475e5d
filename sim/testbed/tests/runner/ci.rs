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

/// The annotations of a failing sweep's report, once `edit` has changed its list of failures.
fn annotations(edit: impl FnOnce(&mut Vec<Value>)) -> Vec<String> {
    let place = Place::new();
    let mut report = place.json(1, "sweep runner/dice --set flaw=loaded");
    edit(report["scenarios"][0]["failures"].as_array_mut().unwrap());
    place.write("report.json", &report.to_string());
    let ran = place.run(1, "GITHUB_ACTIONS=true merge report.json");
    ran.out.lines().filter(|line| line.starts_with("::error ")).map(str::to_owned).collect()
}

#[test]
fn github_gets_no_more_than_the_ten_annotations_that_it_keeps() {
    let lines = annotations(|failures| {
        for number in 1..12 {
            let mut other = failures[0].clone();
            other["check"] = format!("check-{number}").into();
            failures.push(other);
        }
    });
    assert_eq!(lines.len(), 10, "{lines:?}");
    assert!(lines[9].contains("3 more problems"), "{}", lines[9]);
}

#[test]
fn a_long_annotation_keeps_its_replay_command_within_githubs_limit() {
    // The second grows when its control characters are spelt out.
    for words in ["a long story\n", "\u{1b}[31mred\u{1b}[0m\n"] {
        let lines = annotations(|failures| failures[0]["message"] = words.repeat(1000).into());
        let message = lines[0].splitn(3, "::").nth(2).unwrap().replace("%0A", "\n");
        assert!(message.chars().count() <= 4096, "{message}");
        assert!(message.lines().last().unwrap().starts_with("replay  "), "{message}");
    }
}

#[test]
fn an_annotation_names_its_file_from_the_root_of_the_checkout() {
    let place = Place::new();
    std::fs::create_dir(place.path("member")).unwrap();
    let mut command = place.command("GITHUB_ACTIONS=true sweep runner/dice --set flaw=loaded");
    command.current_dir(place.path("member")).env("GITHUB_WORKSPACE", place.path("").canonicalize().unwrap());
    Ran::of(&mut command).exits(1).says("::error file=member/seeds/runner/dice/");
}

#[test]
fn a_scheduled_job_takes_fresh_seeds_unless_it_names_its_own() {
    let (place, job) = (Place::new(), "GITHUB_EVENT_NAME=schedule GITHUB_RUN_ID=12 sweep runner/dice --json");
    let start = |words: &str| place.run(0, words).scenarios()[0]["covered"][0]["start"].as_u64();
    let words = [job.to_owned(), format!("{job} --seeds 5..9"), job.replace("schedule", "push")];
    assert_eq!(words.map(|words| start(&words)), [1_200_000_000, 5, 0].map(Some));
}

const WORKFLOW: &str = include_str!("../../../../docs/examples/github-workflow.yml");
const KUBERNETES_JOB: &str = include_str!("../../../../docs/examples/kubernetes-job.yml");

#[test]
fn the_example_workflow_uses_no_action_that_runs_on_node_20() {
    let first_on_node_24 = [("checkout", 5), ("upload-artifact", 6), ("download-artifact", 7)];
    for used in WORKFLOW.split("uses: actions/").skip(1) {
        let (action, version) = used.lines().next().unwrap().split_once("@v").unwrap();
        let (_, least) = first_on_node_24.into_iter().find(|(name, _)| *name == action).expect(action);
        assert!(version.parse::<u32>().unwrap() >= least, "{action}@v{version}");
    }
}

#[test]
fn the_examples_let_a_signal_reach_the_sweep_and_retry_an_evicted_shard() {
    assert!(WORKFLOW.contains("exec ./simulator sweep") && KUBERNETES_JOB.contains("exec rerace sweep"));
    assert!(include_str!("../../../../docs/ci.md").contains("--wrap 'exec rerace sweep"));
    let job = Vec::from_iter(KUBERNETES_JOB.split_whitespace()).join(" ");
    assert!(job.contains("podFailurePolicy: rules: - action: Ignore onPodConditions: - type: DisruptionTarget"));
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
    Ran { code: output.status.code().unwrap_or(-1), out: String::from_utf8(output.stdout).unwrap(), err }
}

#[test]
fn an_interrupt_keeps_the_failures_found_and_is_never_a_pass() {
    let place = Place::new();
    // SAFETY: it installs no handler. Under `nohup` the sweep would ignore a hangup, and never end.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
    for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGKILL] {
        let words = format!("runner/dice --set flaw=loaded --keep-going --save-dir {signal}");
        let ran = interrupted(&place, &words, "found no-rich-five", signal);
        assert_eq!(ran.code, if signal == libc::SIGKILL { -1 } else { 1 }, "{}", ran.err);
        let replayed = place.run(1, &format!("replay {signal}"));
        replayed.says("fails no-rich-five");
        assert_eq!(replayed.out.contains("unshrunk"), signal == libc::SIGKILL, "{}", replayed.out);
    }

    let ran = interrupted(&place, "verdict/any-panic --keep-going", "found panic", libc::SIGTERM).exits(143);
    assert_eq!(ran.json()["interrupted"], true);
    place.write("partial.json", &ran.out);
    place.run(1, "merge partial.json").says("some seeds were not run");
}
