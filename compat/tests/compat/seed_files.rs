//! A released seed file makes the run that it made when it was saved.

use std::fs;
use std::path::Path;

use crate::{driver, files, fixture};

/// Replays each file under `path`, and demands the failure that it expects. Returns those whose fingerprint changed.
#[track_caller]
fn changed_runs(path: &Path) -> Vec<String> {
    let ran = driver().run_on("replay --json", [path]);
    let report = ran.json();
    let runs = report["runs"].as_array().unwrap_or_else(|| panic!("{report}"));
    assert_eq!(runs.len(), files(path).len());
    let mut changed = Vec::new();
    for run in runs {
        let file = run["file"].as_str().unwrap();
        let saved: toml::Table = fs::read_to_string(file).unwrap().parse().unwrap();
        assert_eq!(run["check"].as_str(), saved["check"].as_str(), "{run:#}");
        // A call that is not simulated is never green, whatever the file expects.
        assert_eq!(run["as_expected"], run["kind"] != "unsupported", "{run:#}");
        if run["fingerprint"].as_str() != saved["fingerprint"].as_str() {
            changed.push(file.to_owned());
        }
    }
    changed
}

#[track_caller]
fn runs_are_unchanged(folder: &str) {
    let changed = changed_runs(&fixture(folder));
    assert!(changed.is_empty(), "these no longer make the run that was saved; see compat/README.md: {changed:#?}");
}

#[test]
fn scripted_files_make_the_same_runs() {
    runs_are_unchanged("scripted");
}

#[test]
fn drawn_files_make_the_same_runs() {
    runs_are_unchanged("drawn");
}

#[test]
fn files_that_switch_threads_at_allocations_make_the_same_runs() {
    runs_are_unchanged("allocations");
}

#[test]
fn files_of_built_in_scenarios_make_the_same_runs() {
    runs_are_unchanged("built-in");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn files_from_postgres_make_the_same_runs() {
    runs_are_unchanged("postgres");
}

/// The scenario has one more step than it had when this file was saved, which shows that the turn's renewals fail. So
/// the fingerprint differs, and only the failure is demanded.
#[test]
fn the_order_is_still_charged_twice() {
    let run = driver().run_on("replay --json", [fixture("exactly-once/sqlite.toml")]).exits(0).json()["runs"][0].take();
    assert_eq!((run["check"].as_str(), run["unused"].as_u64()), (Some("charged-once"), Some(0)), "{run:#}");
}

#[test]
fn a_run_that_differs_in_one_choice_is_noticed() {
    let driver = driver();
    let (text, path) = (fs::read_to_string(fixture("scripted/endings/error.toml")).unwrap(), driver.folder());
    fs::write(path.join("later.toml"), text.replace("80ms 808us", "80ms 809us")).unwrap();
    assert_eq!(changed_runs(path).len(), 1);
}
