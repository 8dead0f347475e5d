//! The `rerace` binary on the built-in duroxide scenarios, and on every committed seed.

#![forbid(unsafe_code)]

mod failover;
mod lease;
mod redis;
mod runtime;
mod seeds;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rerace_driver::Driver;
use serde_json::Value;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// It runs in an empty folder, so that no saved seed is read or left behind.
fn rerace() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_rerace"))
}

/// One report for each scenario.
#[track_caller]
fn sweep(arguments: &str, exit: i32) -> Vec<Value> {
    rerace().run(&format!("sweep --json --no-shrink {arguments}")).exits(exit).scenarios()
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
