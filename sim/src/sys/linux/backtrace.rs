//! Backtraces cut down to the frames that a user wants.

use std::backtrace::Backtrace;
use std::fmt::Write;

const OURS: [&str; 3] = ["rerace::", "rerace_hooks::", "std::backtrace"];
const LIBRARIES: [&str; 9] =
    ["std::", "core::", "alloc::", "tokio::", "mio::", "parking_lot", "lock_api::", "_", "unknown"];

/// Drops the part of a dependency's path that differs between machines.
pub(super) fn short_path(path: &str) -> &str {
    let within = |marker| path.split_once(marker).and_then(|(_, rest)| rest.split_once('/')).map(|(_, rest)| rest);
    within("/registry/src/").or_else(|| within("/rustc/")).unwrap_or(path)
}

/// The innermost frames of the current stack, one to a line.
pub(super) fn capture(with_libraries: bool, limit: usize) -> String {
    trim(&Backtrace::force_capture().to_string(), with_libraries, limit)
}

/// Whether the place lies in this crate. It may be relative to the working directory, or have been shortened.
fn is_ours(place: &str) -> bool {
    let folder = place.trim_start_matches("./").rsplit_once("/src/");
    folder.is_some_and(|(folder, _)| std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ends_with(folder))
}

fn trim(backtrace: &str, with_libraries: bool, limit: usize) -> String {
    let mut frames: Vec<(&str, &str)> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(place), Some(frame)) => frame.1 = short_path(place),
            _ => frames.push((line.split_once(": ").map_or(line, |(_, function)| function), "")),
        }
    }
    let is_shown = |&&(function, place): &&(&str, &str)| {
        let among = |prefixes: &[&str]| prefixes.iter().any(|p| function.trim_start_matches('<').starts_with(p));
        // With line tables alone, an inlined function has a place but no path in its name.
        let is_library =
            among(&LIBRARIES) || place.starts_with("library/") || !function.contains("::") && !place.contains(".rs");
        !among(&OURS) && !is_ours(place) && (with_libraries || !is_library)
    };
    let mut text = String::new();
    for (function, place) in frames.iter().filter(is_shown).take(limit) {
        let _ = writeln!(text, "  {function}{}{place}", if place.is_empty() { "" } else { " at " });
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_programs_own_frames_are_left() {
        let backtrace = "   0: rerace::sys::suspend\n   1: <std::sync::Mutex<T>>::lock\n      at /rustc/0a1b/library/std/m.rs:1:2\n   \
                         2: bank::transfer\n      at ./src/bank.rs:7:9\n   3: pool::get\n      at /c/registry/src/r/pool-1.0/src/lib.rs:3:1";
        let expected = "  bank::transfer at ./src/bank.rs:7:9\n  pool::get at pool-1.0/src/lib.rs:3:1\n";
        assert_eq!(super::trim(backtrace, false, 9), expected);
    }
}
