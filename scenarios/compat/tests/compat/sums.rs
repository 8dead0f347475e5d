//! The fixtures, and the code that they depend on, are as they were frozen.

use std::collections::BTreeMap;
use std::fs;

use sha2::{Digest, Sha256};

use crate::{files, in_crate};

#[test]
fn nothing_frozen_was_changed_added_or_removed() {
    let sums = fs::read_to_string(in_crate("SHA256SUMS")).unwrap();
    let lines = sums.lines().map(|line| line.split_once("  ").unwrap());
    let mut listed: BTreeMap<_, _> = lines.map(|(sum, path)| (in_crate(path), sum)).collect();
    for path in ["fixtures", "src/api", "src/scenarios"].into_iter().flat_map(|folder| files(&in_crate(folder))) {
        let sum = format!("{:x}", Sha256::digest(fs::read(&path).unwrap()));
        assert_eq!(listed.remove(&path), Some(&*sum), "{} is frozen; see scenarios/compat/README.md", path.display());
    }
    assert!(listed.is_empty(), "these frozen files are gone: {:?}", listed.keys());
}
