//! Backtraces cut down to the frames that a user wants.

use std::fmt;
use std::path::Path;

use super::sources;
use super::unwind::{self, Executable};
use crate::model::{self, short_path};
use crate::sys::linux::base::code;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::plain::Plain;

const OURS: [&str; 2] = ["rerace::", "rerace_hooks::"];
const OUR_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
const LIBRARIES: [&str; 8] = ["std::", "core::", "alloc::", "tokio::", "mio::", "parking_lot", "lock_api::", "_"];

/// An unoptimised chain of awaits can be a hundred frames deep.
const DEEPEST: usize = 192;

/// Where a signal has ended the run. Unlike a return address, it lies at the start of its instruction and not after it.
pub(in crate::sys) static INTERRUPTED: Plain<usize> = Plain::new(0);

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
            is_in_this_crate: symbol.filename().is_some_and(|it| it.starts_with(OUR_SOURCES)),
        }
    }

    fn is_among(&self, crates: &[&str]) -> bool {
        crates.iter().any(|prefix| self.function.trim_start_matches('<').starts_with(prefix))
    }

    fn is_shown(&self, with_libraries: bool) -> bool {
        // With line tables alone, an inlined function has a place but no path in its name.
        let is_foreign = !self.function.contains("::") && !self.place.contains(".rs");
        let is_library = self.is_among(&LIBRARIES)
            || self.place.starts_with("library/")
            || ["tokio-1.", "/tokio/src/"].iter().any(|folder| self.place.contains(folder))
            || is_foreign;
        !self.is_among(&OURS) && !self.is_in_this_crate && (with_libraries || !is_library)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The generic arguments of an async function can fill a screen.
        let name = Name::of_plain(&self.function);
        write!(f, "{}{}{}", name.as_str(), if self.place.is_empty() { "" } else { " at " }, self.place)
    }
}

/// The innermost frames of the current stack, one to a line.
pub(in crate::sys) fn capture(with_libraries: bool, limit: usize) -> String {
    frames(with_libraries, limit).iter().take(limit).map(|frame| format!("  {frame}\n")).collect()
}

/// The place of the program's innermost frame, or without debug information, its function.
pub(in crate::sys) fn innermost() -> Option<String> {
    let Frame { function, place, .. } = frames(false, 1).into_iter().next()?;
    Some(if place.is_empty() { function } else { place.trim_start_matches("./").to_owned() })
}

/// The frames of a stack that [`addresses`] gave, one to a line. Libraries are left out unless there is nothing else.
pub(super) fn describe(addresses: &[u32], limit: usize) -> String {
    most_telling(addresses).iter().take(limit).map(|frame| format!("  {frame}\n")).collect()
}

/// The innermost frame of the current stack that is the program's own, whether that is Rust or C.
pub(in crate::sys) fn own_frame() -> Option<String> {
    most_telling(&addresses()).first().map(Frame::to_string)
}

/// The program's own frames, or else those of its libraries.
fn most_telling(addresses: &[u32]) -> Vec<Frame> {
    Some(look_up(addresses, false)).filter(|it| !it.is_empty()).unwrap_or_else(|| look_up(addresses, true))
}

fn look_up(addresses: &[u32], with_libraries: bool) -> Vec<Frame> {
    let working_folder = format!("{}/", std::env::current_dir().unwrap_or_default().display());
    let found = sources::resolve(addresses, &sources::programs()).into_iter().flatten();
    let mut frames = Vec::from_iter(found.map(|model::Frame { function, line }| {
        let is_in_this_crate = line.as_ref().is_some_and(|(file, _)| file.starts_with(OUR_SOURCES));
        let place = line.map(|(file, line)| format!("{}:{line}", short_path(file.trim_start_matches(&working_folder))));
        Frame { function, place: place.unwrap_or_default(), is_in_this_crate }
    }));
    // A node's stack begins with the frames of the walk itself.
    if unwind::of_this_thread().is_none() {
        frames.drain(..frames.iter().position(|it| it.is_in_this_crate || it.is_among(&OURS)).unwrap_or(0));
    }
    frames.retain(|frame| !frame.function.is_empty() && frame.is_shown(with_libraries));
    frames
}

/// At least `limit` of the innermost frames, if there are so many.
#[inline(never)]
fn frames(with_libraries: bool, limit: usize) -> Vec<Frame> {
    let (working_folder, mut frames) = (std::env::current_dir().unwrap_or_default(), Vec::new());
    if let Some((returns, executable)) = unwind::of_this_thread() {
        return look_up(&addresses_in(returns, executable), with_libraries);
    }
    // The walk's own frames are known by where they lie. Their names and files depend on the build.
    let mut is_in_walk = true;
    let walk = (&raw const is_in_walk).addr();
    // SAFETY: a seed's process has one OS thread. The crate's own lock may be held by a thread that was switched away.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            is_in_walk &= frame.sp().addr() <= walk;
            // libc's frames tell a user nothing, and its debug information can take seconds to unpack.
            if is_in_walk || code::of_libc().is_some_and(|libc| libc.contains(&(frame.ip() as usize))) {
                return true;
            }
            backtrace::resolve_frame_unsynchronized(frame, |symbol| {
                frames.extend(Some(Frame::of(symbol, &working_folder)).filter(|frame| frame.is_shown(with_libraries)));
            });
            frames.len() < limit
        });
    }
    frames
}

/// The size of the frame, on the current stack, whose stack pointer is this.
pub(in crate::sys) fn frame_size(stack: usize) -> Option<usize> {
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

/// The return addresses of the current stack that lie in the executable, counted from the start of its image.
pub(in crate::sys) fn addresses() -> Vec<u32> {
    if let Some((returns, executable)) = unwind::of_this_thread() {
        return addresses_in(returns, executable);
    }
    let (mut addresses, code) = (Vec::with_capacity(64), code::of_executable());
    // SAFETY: as in `frames`.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            let address = frame.ip() as usize + usize::from(frame.ip() as usize == INTERRUPTED.get());
            if address >= code.start && address < code.end {
                addresses.push((address - code.start) as u32);
            }
            addresses.len() < DEEPEST
        });
    }
    addresses
}

/// Those of a program's return addresses that lie in its executable, as [`sources`] knows them.
fn addresses_in(returns: impl Iterator<Item = usize>, executable: Option<Executable>) -> Vec<u32> {
    let Some(Executable { start, end, path }) = executable else { return Vec::new() };
    let within = returns.take(DEEPEST).filter(|address| (start..end).contains(address));
    let offsets = within.map(|address| (address - start) as u32);
    offsets.filter_map(|offset| path.map_or(Some(offset), |path| sources::in_program(path, offset))).collect()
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
