//! The seed's scratch folder. The program knows it by a name that is the same in every run.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use super::finish;
use super::mode::{PARENT, privately};
use crate::model::{Failure, FailureKind};

const DESCRIPTOR: i32 = 900;
const ALIAS: &str = "/proc/self/fd/900";

static PLANNED: OnceLock<PathBuf> = OnceLock::new();
/// The folder's real path, once it exists.
static MADE: OnceLock<String> = OnceLock::new();

/// Takes the descriptor's number, so that none of the program's files gets it.
pub(super) fn reserve() -> io::Result<()> {
    occupy(&fs::File::open("/dev/null")?)
}

fn occupy(file: &fs::File) -> io::Result<()> {
    // SAFETY: no other part of the process uses this descriptor number.
    if unsafe { libc::dup2(file.as_raw_fd(), DESCRIPTOR) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn plan(path: PathBuf) {
    PLANNED.get_or_init(|| path);
}

pub(crate) fn scratch() -> &'static Path {
    privately(|| {
        MADE.get_or_init(|| {
            let path = PLANNED.get().expect("a simulation is running");
            PARENT.get().inspect(|parent| parent.scratch_was_made());
            if let Err(error) = fs::create_dir(path).and_then(|()| occupy(&fs::File::open(path)?)) {
                let message = format!("cannot make the scratch folder {}: {error}", path.display());
                finish(Some(Failure::new(FailureKind::Unsupported, message)));
            }
            path.to_string_lossy().into_owned()
        })
    });
    Path::new(ALIAS)
}

pub(super) fn contains(path: &[u8]) -> bool {
    path.strip_prefix(ALIAS.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"))
}

/// Replaces the folder's real name, which a program learns by resolving links.
pub(crate) fn hide_scratch(text: String) -> String {
    match MADE.get() {
        Some(real) if text.contains(real) => text.replace(real, ALIAS),
        _ => text,
    }
}
