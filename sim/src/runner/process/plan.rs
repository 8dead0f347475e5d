//! Keeping the plan of patches beside a binary that cargo built, since making it decodes the whole executable.
//!
//! nextest starts a process for each test, and each would otherwise pay for that. Whoever can change the kept plan can
//! change the binary too.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::sys;

pub(super) fn of_this_binary() -> &'static [u8] {
    static PLAN: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let Ok(Some((path, stamp))) = place() else { return sys::patch_plan() };
        let kept = fs::read(&path).ok().and_then(|file| Some(file.strip_suffix(stamp.as_bytes())?.to_vec()));
        kept.unwrap_or_else(|| {
            let plan = sys::patch_plan();
            // A folder that cannot be written only costs time.
            let _ = keep(path, &[&plan, stamp.as_bytes()].concat());
            plan
        })
    });
    &PLAN
}

/// Where the plan is kept, and what ends one that was made for this very file. `None` outside a folder of cargo's.
fn place() -> io::Result<Option<(PathBuf, String)>> {
    let (mut path, file) = (env::current_exe()?, fs::metadata("/proc/self/exe")?);
    let is_built = path.ancestors().skip(1).take(2).any(|folder| folder.join(".fingerprint").is_dir());
    path.as_mut_os_string().push(".rerace-plan");
    let stamp = format!("\n{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    Ok(is_built.then_some((path, stamp)))
}

/// The file appears whole or not at all.
fn keep(path: PathBuf, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().expect("the binary is in a folder"))?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}
