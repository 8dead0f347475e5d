//! Sweeps of the `mint/` scenarios through the command line.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rerace_driver::Driver;
use serde_json::Value;

/// For each flaw: a scenario in which it shows, and the checks that it must trip there.
const FINDINGS: [(&str, &str, &[&str]); 23] = [
    ("list-in-env-var", "rolling-deploy", &["fleet-agrees"]),
    ("bare-upsert", "rolling-deploy", &["fleet-agrees", "change-is-stamped"]),
    ("orphan-stamp", "canary-drain", &["drain-completes", "saves-are-whole"]),
    ("new-lock-only", "rolling-deploy", &["writes-serialize"]),
    ("unordered-locks", "operators", &["writers-never-deadlock"]),
    ("score-32", "cutover", &["highest-score-wins"]),
    ("unsorted-list", "operators", &["same-value-keeps-stamp"]),
    ("unsorted-ties", "operators", &["order-is-irrelevant"]),
    ("obey-stale-pin", "canary-drain", &["answer-follows-rules", "drain-completes"]),
    ("throw-on-stale-pin", "canary-drain", &["always-answers"]),
    ("guess-on-read-failure", "cutover", &["answer-follows-rules"]),
    ("unbounded-list", "operators", &["answer-follows-rules"]),
    ("modulo-hash", "cutover", &["minimal-movement"]),
    ("restamp-always", "operators", &["same-value-keeps-stamp"]),
    ("prev-is-stored", "late-flip", &["fleet-agrees"]),
    ("writer-clock", "cutover", &["fleet-agrees"]),
    ("short-grace", "cutover", &["fleet-agrees"]),
    ("stamp-at-begin", "operators", &["stamp-not-backdated"]),
    ("caller-stamps", "operators", &["flags-are-protected"]),
    ("page-deletes-locked", "operators", &["flags-are-protected"]),
    ("report-every-time", "canary-drain", &["stale-reported-once"]),
    ("cache-forever", "cutover", &["fleet-converges"]),
    ("silent-failure", "operators", &["writes-end-visibly"]),
];

fn mint() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_rerace-mint"))
}

#[track_caller]
fn passes(line: &str) -> Value {
    mint().run(&format!("{line} --json")).exits(0).json()
}

/// The check at which a sweep of one scenario stops.
fn first_finding(line: &str) -> Option<String> {
    let report = mint().run(&format!("sweep {line} --no-shrink --jobs 1 --json")).json();
    report["scenarios"][0]["failures"][0]["check"].as_str().map(str::to_owned)
}

fn reached(report: &Value, prefix: &str) -> bool {
    let mut labels = report["scenarios"].as_array().unwrap().iter().flat_map(|s| s["reached"].as_object().unwrap());
    labels.any(|(label, count)| label.starts_with(prefix) && count.as_u64() > Some(0))
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn the_accepted_design_passes_and_reaches_every_weak_spot() {
    let report = passes("sweep mint --seeds 0..25");
    for spot in 1..=6 {
        assert!(reached(&report, &format!("weak spot {spot}")), "weak spot {spot} was not reached");
    }
}

#[test]
fn runs_are_the_same_in_separate_launches() {
    passes("verify mint --seeds 0..2");
}

#[test]
fn every_flaw_trips_its_checks() {
    for (flaw, scenario, checks) in FINDINGS {
        for check in checks {
            let found = first_finding(&format!("mint/{scenario} --seeds 0..500 --set flaw={flaw} --set check={check}"));
            assert_eq!(found.as_deref(), Some(*check), "flaw={flaw}");
        }
    }
}

#[test]
fn the_findings_cover_every_flaw_and_every_check() {
    let listed = passes("list mint/cutover");
    let values = |key: &str| -> BTreeSet<&str> {
        let values = listed["scenarios"][0]["params"][key]["values"].as_array().unwrap();
        values[1..].iter().map(|value| value.as_str().unwrap()).collect()
    };
    assert_eq!(values("flaw"), FINDINGS.iter().map(|(flaw, ..)| *flaw).collect());
    assert_eq!(values("check"), FINDINGS.iter().flat_map(|(.., checks)| checks.iter().copied()).collect());
}

#[test]
fn every_flaw_has_a_saved_seed() {
    for (flaw, scenario, checks) in FINDINGS {
        let path = in_crate(&format!("../../seeds/mint/{scenario}/{flaw}.toml"));
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        for value in [flaw, checks[0], "fail"] {
            assert!(text.contains(&format!("= \"{value}\"")), "{} does not name {value}", path.display());
        }
    }
}

#[test]
fn a_late_flip_splits_the_fleet_with_no_fault_unless_the_guard_refuses_it() {
    let line = "mint/late-flip --seeds 0..10 --set faults=none --set guard";
    assert_eq!(first_finding(&format!("{line}=off")).as_deref(), Some("fleet-agrees"));
    assert!(reached(&passes(&format!("sweep {line}=on")), "the guard refused"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_accepted_design_passes_and_repeats_on_postgres() {
    passes("verify mint/operators mint/rolling-deploy --seeds 0..3 --set store=postgres --jobs 1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_deadlocks_on_unordered_locks_and_backdates_a_stamp_taken_at_begin() {
    let report = mint().run_on("replay --json", [in_crate("seeds-postgres")]).exits(0).json();
    let found: BTreeSet<_> = report["runs"].as_array().unwrap().iter().map(|run| run["check"].as_str()).collect();
    assert_eq!(found, [Some("stamp-not-backdated"), Some("writers-never-deadlock")].into());
}
