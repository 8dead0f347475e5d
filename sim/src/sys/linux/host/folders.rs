//! The folders that a seed has to itself: one for temporary files, the scratch folder, and each node's disk.
//!
//! All lie in a root whose real name differs in each launch. The program knows the root as a descriptor in `/proc`,
//! which every call accepts, even those inside libc. The calls that resolve links [hide](hide) the real name.

use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs, io};

use crate::model::{Failure, FailureKind};
use crate::sys::linux::base::mode::privately;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::finish;

/// The name of the temporary folder in the root, which the worker's owner makes and empties.
pub(crate) const TEMPORARY: &str = "tmp";

const ROOT_FD: RawFd = 899;
pub(in crate::sys) const ROOT: &str = "/proc/self/fd/899";
const SCRATCH: &str = "/proc/self/fd/899/scratch";

static REAL_ROOT: OnceLock<String> = OnceLock::new();
static HAS_SCRATCH: Plain<bool> = Plain::new(false);

pub(in crate::sys) fn prepare(root: &Path) -> io::Result<()> {
    occupy(ROOT_FD, root)?;
    REAL_ROOT.get_or_init(|| root.to_string_lossy().into_owned());
    // SAFETY: the only other thread, if there is one, is libtest's, which is waiting for this one.
    unsafe { env::set_var("TMPDIR", Path::new(ROOT).join(TEMPORARY)) };
    Ok(())
}

fn occupy(descriptor: RawFd, path: &Path) -> io::Result<()> {
    let file = fs::File::open(path)?;
    // SAFETY: no other part of the process uses this descriptor number.
    if unsafe { libc::dup2(file.as_raw_fd(), descriptor) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(in crate::sys) fn real_root() -> &'static str {
    REAL_ROOT.get().expect("the worker has been prepared")
}

pub(in crate::sys) fn scratch() -> &'static Path {
    if !HAS_SCRATCH.get() {
        HAS_SCRATCH.set(true);
        privately(|| {
            if let Err(error) = fs::create_dir_all(SCRATCH) {
                let message = format!("cannot make the scratch folder in {}: {error}", real_root());
                finish(Some(Failure::new(FailureKind::Unsupported, message)));
            }
        });
    }
    Path::new(SCRATCH)
}

/// What follows a folder's name in a path that is the folder or lies in it.
fn below<'a>(folder: &str, path: &'a [u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder.as_bytes()).filter(|rest| matches!(rest, [] | [b'/', ..]))
}

/// Whether a path, as the program knows it, lies in the seed's own folders.
pub(in crate::sys) fn contains(path: &[u8]) -> bool {
    below(ROOT, path).is_some_and(|rest| !rest.is_empty())
}

/// Whether this is one of the links that lead to the root. To a program that walks a path they must look like folders.
pub(in crate::sys) fn leads_to_root(path: &[u8]) -> bool {
    path == ROOT.as_bytes() || path == b"/proc/self"
}

/// A real path as the program must know it. It allocates, so it is for the simulator's own mode.
pub(in crate::sys) fn hide(path: &[u8]) -> Vec<u8> {
    below(real_root(), path).map_or_else(|| path.to_vec(), |rest| [ROOT.as_bytes(), rest].concat())
}

/// Replaces the root's real name in text for the trace.
pub(crate) fn hide_scratch(text: String) -> String {
    match REAL_ROOT.get() {
        Some(real_root) if text.contains(real_root) => text.replace(real_root, ROOT),
        _ => text,
    }
}
