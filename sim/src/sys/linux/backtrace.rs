//! Backtraces cut down to the frames that a user wants.

use std::fmt;
use std::path::Path;

use crate::model::short_path;

const OURS: [&str; 3] = ["rerace::", "rerace_hooks::", "backtrace::"];
const LIBRARIES: [&str; 8] = ["std::", "core::", "alloc::", "tokio::", "mio::", "parking_lot", "lock_api::", "_"];

/// A function on the stack, inlined or not.
struct Frame {
    function: String,
    /// Its file, line and column. Empty without debug information.
    place: String,
    is_in_this_crate: bool,
}

impl Frame {
    fn of(symbol: &backtrace::Symbol, working_folder: &Path) -> Frame {
        let place = symbol.filename().zip(symbol.lineno()).map(|(file, line)| {
            let relative = file.strip_prefix(working_folder).map(|file| Path::new(".").join(file));
            let file = relative.as_deref().unwrap_or(file).to_string_lossy();
            let column = symbol.colno().map(|column| format!(":{column}")).unwrap_or_default();
            format!("{}:{line}{column}", short_path(&file))
        });
        Frame {
            function: symbol.name().map(|name| format!("{name:#}")).unwrap_or_default(),
            place: place.unwrap_or_default(),
            is_in_this_crate: symbol
                .filename()
                .is_some_and(|it| it.starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))),
        }
    }

    fn is_among(&self, crates: &[&str]) -> bool {
        crates.iter().any(|prefix| self.function.trim_start_matches('<').starts_with(prefix))
    }

    fn is_shown(&self, with_libraries: bool) -> bool {
        // With line tables alone, an inlined function has a place but no path in its name.
        let is_foreign = !self.function.contains("::") && !self.place.contains(".rs");
        let is_library = self.is_among(&LIBRARIES) || self.place.starts_with("library/") || is_foreign;
        !self.is_among(&OURS) && !self.is_in_this_crate && (with_libraries || !is_library)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.function, if self.place.is_empty() { "" } else { " at " }, self.place)
    }
}

/// The innermost frames of the current stack, one to a line.
pub(super) fn capture(with_libraries: bool, limit: usize) -> String {
    frames(with_libraries, limit).iter().take(limit).map(|frame| format!("  {frame}\n")).collect()
}

/// The place of the program's innermost frame, or without debug information, its function.
pub(super) fn innermost() -> Option<String> {
    let Frame { function, place, .. } = frames(false, 1).into_iter().next()?;
    Some(if place.is_empty() { function } else { place.trim_start_matches("./").to_owned() })
}

/// At least `limit` of the innermost frames, if there are so many.
fn frames(with_libraries: bool, limit: usize) -> Vec<Frame> {
    let (working_folder, mut frames) = (std::env::current_dir().unwrap_or_default(), Vec::new());
    // SAFETY: a seed's process has one OS thread. The crate's own lock may be held by a thread that was switched away.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            backtrace::resolve_frame_unsynchronized(frame, |symbol| {
                frames.extend(Some(Frame::of(symbol, &working_folder)).filter(|frame| frame.is_shown(with_libraries)));
            });
            frames.len() < limit
        });
    }
    frames
}

/// The size of the frame, on the current stack, whose stack pointer is this.
pub(super) fn frame_size(stack: usize) -> Option<usize> {
    let mut size = None;
    // SAFETY: as in `frames`.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            size = frame.sp().addr().checked_sub(stack).filter(|&size| size > 0);
            size.is_none()
        });
    }
    size
}

/// The innermost line that is not std's, of the call that returns to this address. It needs debug information.
pub(super) fn source_line(address: usize) -> Option<String> {
    let (working_folder, mut line) = (std::env::current_dir().unwrap_or_default(), None);
    // SAFETY: as in `frames`.
    unsafe {
        backtrace::resolve_unsynchronized(address as _, |symbol| {
            let Frame { place, .. } = Frame::of(symbol, &working_folder);
            line = line.take().or(Some(place).filter(|place| !place.is_empty() && !place.starts_with("library/")));
        });
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_own_frames_are_left() {
        let frames = [
            ("rerace::sys::suspend", ""),
            ("<std::sync::Mutex<T>>::lock", "/rustc/0a1b/library/std/m.rs:1:2"),
            ("bank::transfer", "./src/bank.rs:7:9"),
            ("pool::get", "/c/registry/src/r/pool-1.0/src/lib.rs:3:1"),
            ("start_thread", ""),
        ];
        let frames = frames.map(|(function, place)| Frame {
            function: function.to_owned(),
            place: short_path(place).to_owned(),
            is_in_this_crate: false,
        });
        let shown: Vec<_> = frames.iter().filter(|frame| frame.is_shown(false)).map(Frame::to_string).collect();
        assert_eq!(shown, ["bank::transfer at ./src/bank.rs:7:9", "pool::get at pool-1.0/src/lib.rs:3:1"]);
    }
}
