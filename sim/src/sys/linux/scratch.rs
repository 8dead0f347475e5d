//! The seed's scratch folder. The program knows it by a name that is the same in every run.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::calls;
use super::mode::{PARENT, privately};

const DESCRIPTOR: i32 = 900;
const ALIAS: &str = "/proc/self/fd/900";

static PLANNED: OnceLock<PathBuf> = OnceLock::new();
/// The folder's real path, once it exists.
static MADE: OnceLock<String> = OnceLock::new();

pub(super) fn plan(path: PathBuf) {
    PLANNED.get_or_init(|| path);
}

pub(crate) fn scratch() -> &'static Path {
    privately(|| {
        MADE.get_or_init(|| {
            let path = PLANNED.get().expect("a simulation is running");
            PARENT.get().inspect(|parent| parent.scratch_was_made());
            match fs::create_dir(path).and_then(|()| fs::File::open(path)) {
                // SAFETY: no other part of the process uses this descriptor number.
                Ok(folder) if unsafe { libc::dup2(folder.as_raw_fd(), DESCRIPTOR) } == DESCRIPTOR => {}
                Ok(_) => calls::refuse("a limit of fewer than 1024 open files"),
                Err(error) => calls::refuse(&format!("a scratch folder that cannot be made ({error})")),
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
