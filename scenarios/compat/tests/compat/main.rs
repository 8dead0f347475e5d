//! What was released, against today's code.

#![forbid(unsafe_code)]

mod attribute;
mod command_line;
mod contract;
mod reports;
mod seed_files;
mod sums;

use std::path::{Path, PathBuf};

use rerace_driver::Driver;

fn driver() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_rerace-compat"))
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The commit of each release, oldest first.
const RELEASES: [&str; 2] = ["16377e1", "ce30008"];

/// One of the first release's.
fn fixture(path: &str) -> PathBuf {
    fixture_of(RELEASES[0], path)
}

fn fixture_of(release: &str, path: &str) -> PathBuf {
    in_crate("fixtures").join(release).join(path)
}

/// The file, or every file below the folder.
fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    path.read_dir().unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
}
