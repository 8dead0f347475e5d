//! The committed seed files.

use std::path::{Path, PathBuf};

use rerace_providers::sqlite::Flaw;

use crate::{repository, rerace};

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect()
}

#[test]
fn every_seed_file_does_what_it_expects() {
    // Those of Redis and of PostgreSQL have tests of their own, which need the servers installed.
    let folders = ["lease", "mint", "rollout", "runtime"].map(|group| repository().join("seeds").join(group));
    let report = rerace().run_on("replay --json", folders).exits(0).json();
    let runs = report["runs"].as_array().unwrap();
    let others = ["seeds/redis", "seeds/failover"].map(|folder| files(&repository().join(folder)).len());
    assert_eq!(runs.len() + others.iter().sum::<usize>(), files(&repository().join("seeds")).len());
    for run in runs.iter().filter(|run| run["scenario"].as_str().unwrap().starts_with("lease/")) {
        assert!(run["choices"].as_u64().unwrap() <= 5, "not shrunk: {run}");
    }
}

#[test]
fn every_lease_flaw_has_a_seed_file() {
    let texts = files(&repository().join("seeds/lease")).into_iter().map(|path| std::fs::read_to_string(path).unwrap());
    let pinned: Vec<_> = texts.filter(|text| text.contains("expect = \"fail\"")).collect();
    for flaw in Flaw::ALL {
        assert!(pinned.iter().any(|text| text.contains(&format!("flaw = \"{}\"", flaw.name()))), "{flaw:?}");
    }
}
