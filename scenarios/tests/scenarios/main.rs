//! The `rerace` binary on the built-in duroxide scenarios, and on every committed seed.

mod lease;
mod runtime;
mod seeds;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

fn rerace_in(folder: &Path, arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_rerace")).current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

/// Runs in an empty folder, so that no saved seed is read or left behind.
fn rerace(arguments: &str) -> Output {
    rerace_in(tempfile::tempdir().unwrap().path(), arguments)
}

#[track_caller]
fn json(output: &Output, exit: i32) -> Value {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(exit), "{stdout}\n{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

/// One report for each scenario.
#[track_caller]
fn sweep(arguments: &str, exit: i32) -> Vec<Value> {
    json(&rerace(&format!("sweep --json --no-shrink {arguments}")), exit)["scenarios"].as_array().unwrap().clone()
}

/// Each failure as `scenario: check`.
fn failures(reports: &[Value]) -> Vec<String> {
    let mut found = BTreeSet::new();
    for report in reports {
        for failure in report["failures"].as_array().unwrap() {
            found.insert(format!("{}: {}", report["name"].as_str().unwrap(), failure["check"].as_str().unwrap()));
        }
    }
    Vec::from_iter(found)
}
