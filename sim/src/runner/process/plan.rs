//! Keeping the plan of patches beside a binary that cargo built, since making it decodes the whole executable.
//!
//! nextest starts a process for each test, and each would otherwise pay for that. Whoever can change the kept plan can
//! change the binary too.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::sys;

pub(super) fn of_this_binary() -> &'static [u8] {
    static PLAN: LazyLock<Vec<u8>> = LazyLock::new(|| match place() {
        Ok(Some((path, stamp))) => kept_or_made(&path, &stamp, sys::patch_plan),
        _ => sys::patch_plan(),
    });
    &PLAN
}

/// Where the plan is kept, and what tells this very file from any other. `None` outside a folder of cargo's.
fn place() -> io::Result<Option<(PathBuf, String)>> {
    let (mut path, file) = (env::current_exe()?, fs::metadata("/proc/self/exe")?);
    let is_built = path.ancestors().skip(1).take(2).any(|folder| folder.join(".fingerprint").is_dir());
    path.as_mut_os_string().push(".rerace-plan");
    let stamp = format!("\n{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    Ok(is_built.then_some((path, stamp)))
}

/// The file holds the plan, the stamp, and a checksum of both.
fn kept_or_made(path: &Path, stamp: &str, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let file = fs::read(path).unwrap_or_default();
    let sound = file.split_last_chunk().filter(|(rest, sum)| checksum(rest) == **sum);
    if let Some(plan) = sound.and_then(|(rest, _)| rest.strip_suffix(stamp.as_bytes())) {
        return plan.to_vec();
    }
    let plan = make();
    let mut bytes = [&plan, stamp.as_bytes()].concat();
    bytes.extend(checksum(&bytes));
    // A folder that cannot be written only costs time.
    let _ = overwrite(path, &bytes);
    plan
}

/// No temporary file is made, since a kill would leave it behind, and the checksum gives away a write that was cut short.
/// The file is not emptied first, so processes that write the same plan at once do not spoil it for their readers.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// Each test's process checks some megabytes, in a build that may not be optimised, where a crate's hash is many times slower.
fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mix = |sum: u64, word: u64| (sum ^ sum >> 29 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let ((words, rest), mut sum) = (bytes.as_chunks::<8>(), !(bytes.len() as u64));
    for word in words {
        sum = mix(sum, u64::from_ne_bytes(*word));
    }
    rest.iter().fold(sum, |sum, &byte| mix(sum, byte.into())).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_that_is_damaged_cut_short_or_another_binarys_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let (path, plan) = (folder.path().join("test.rerace-plan"), Vec::from_iter((1..=250).cycle().take(1003)));
        let is_made = |stamp| {
            let mut is_made = false;
            let make = || (is_made = true, plan.clone()).1;
            assert_eq!(kept_or_made(&path, stamp, make), plan);
            is_made
        };
        assert!(is_made("\n1") && !is_made("\n1"));
        let sound = fs::read(&path).unwrap();
        for at in (0..sound.len()).step_by(7) {
            let mut flipped = sound.clone();
            flipped[at] ^= 0x80;
            for damaged in [&flipped, &sound[..at], &[&sound[..], &[0]].concat()] {
                fs::write(&path, damaged).unwrap();
                assert!(is_made("\n1") && !is_made("\n1"), "at {at}");
            }
        }
        assert!(is_made("\n2"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
