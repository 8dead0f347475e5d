//! Released JSON reports still merge, and today's have every key that they had.

use std::fs;

use serde_json::Value;

use crate::{RELEASES, driver, fixture_of};

fn released(release: &str, name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture_of(release, &format!("reports/{name}.json"))).unwrap()).unwrap()
}

/// Demands every value of `old` in `new`, which may have more keys.
#[track_caller]
fn keeps_values(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let path = format!("{path}.{key}");
                keeps_values(old, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| keeps_values(old, new, path));
        }
        // A sum of seconds may round differently.
        (Value::Number(old), Value::Number(new)) if old.is_f64() => {
            assert!((old.as_f64().unwrap() - new.as_f64().unwrap()).abs() < 1e-6, "{path}: {old} became {new}");
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// Demands every key of `old` in `new`, with a value of the same type. A seed number may search differently in each
/// release, so the values, the notices, the lengths of lists and a histogram's buckets may differ.
#[track_caller]
fn keeps_keys(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(_), Value::Object(_)) if path.ends_with(".histogram") => {}
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let path = format!("{path}.{key}");
                keeps_keys(old, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert!(old.is_empty() || !new.is_empty() || path.ends_with(".notices"), "{path} is empty");
            old.iter().zip(new).for_each(|(old, new)| keeps_keys(old, new, path));
        }
        (Value::Null, _) => {}
        (_, Value::Null) if path.ends_with(".inside") => {}
        _ => assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{path}: {old} became {new}"),
    }
}

#[test]
fn released_shards_merge_as_they_did() {
    for release in RELEASES {
        for mode in ["sweep", "verify", "exhaust"] {
            let shards = [0, 1].map(|shard| fixture_of(release, &format!("reports/{mode}-{shard}.json")));
            let merged = driver().run_on("merge --json", shards).exits(1).json();
            keeps_values(&released(release, &format!("{mode}-merged")), &merged, mode);
        }
    }
}

#[test]
fn a_released_report_of_plain_tests_opens_whole() {
    let merged =
        driver().run_on("merge --json", [fixture_of(RELEASES[1], "reports/cargo-rerace.json")]).exits(1).json();
    keeps_values(&released(RELEASES[1], "cargo-rerace"), &merged, "cargo rerace");
}

#[test]
fn each_command_keeps_its_keys() {
    for (name, command, code) in [
        ("list", "list frozen", 0),
        ("sweep-0", "sweep frozen/workload frozen/clocks --seeds 0..200 --keep-going --shard 0/2", 1),
        ("exhaust-merged", "sweep frozen/lease --exhaust=1 --keep-going", 1),
        ("verify-0", "verify frozen/workload --seeds 0..100", 1),
        ("replay", "replay run.toml", 0),
        ("explain", "explain run.toml", 0),
        ("shrink", "shrink run.toml", 0),
        ("error", "replay absent.toml", 2),
    ] {
        let driver = driver();
        fs::copy(fixture_of(RELEASES[1], "scripted/lease/shrunk.toml"), driver.folder().join("run.toml")).unwrap();
        let report = driver.run(&format!("{command} --json")).exits(code).json();
        RELEASES.into_iter().for_each(|release| keeps_keys(&released(release, name), &report, name));
    }
}
