//! Whose code a frame is, what a stack is doing, and which of its frames are worth showing.
//!
//! A frame is judged by its file, or without debug information by the name of its function.

use std::path::Path;

use crate::model::{Frame, Instruction, Origin, Shown};

/// The ranks of frames, after the one that a remark cannot do without.
const KEY: u8 = 1;
const NEW_FILE: u8 = 2;
pub(super) const NEARBY: u8 = 3;
const FAR: u8 = 5;
const MOST_FRAMES: usize = 10;

pub(super) const TAKES_A_LOCK: &str = "takes a lock";

/// Crates that do for a program what the standard library does.
const STANDARD: [&str; 12] = [
    "std",
    "core",
    "alloc",
    "hashbrown",
    "parking_lot",
    "parking_lot_core",
    "lock_api",
    "tracing",
    "tracing_core",
    "tracing_subscriber",
    "scoped_tls",
    "log",
];
const SIMULATOR: [&str; 5] = ["rerace", "rerace_hooks", "rerace_kit", "rerace_postgres", "backtrace"];
/// Modules of tokio's.
const TOKIO_STANDARD: [&str; 2] = ["loom", "macros"];
const TOKIO_RUNTIME: [&str; 4] = ["runtime", "task", "util", "future"];

/// A frame, and whose it is.
pub(super) type Stack = [(Frame, Origin)];

pub(super) fn origin(frame: &Frame) -> Origin {
    let of_crate = |name: &str, module: &str, otherwise| match name {
        _ if SIMULATOR.contains(&name) => Origin::Simulator,
        _ if STANDARD.contains(&name) => Origin::Standard,
        "tokio" if TOKIO_STANDARD.contains(&module) => Origin::Standard,
        "tokio" if TOKIO_RUNTIME.contains(&module) => Origin::Runtime,
        "tokio" => Origin::Tokio,
        "mio" => Origin::Runtime,
        _ => otherwise,
    };
    let Some((file, _)) = &frame.line else {
        let mut path = frame.function.split("::");
        return match (path.next(), path.next()) {
            (Some(name), Some(module)) if name.starts_with(char::is_alphabetic) => of_crate(name, module, Origin::Own),
            // The entry points that stand in for libc, and C code.
            _ => Origin::Standard,
        };
    };
    let within_ours = file.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap_or_default();
    if ["/src/", "/hooks/src/", "/kit/src/", "/postgres/src/"].iter().any(|folder| within_ours.starts_with(folder)) {
        return Origin::Simulator;
    }
    if ["/rustc/", "/rust/deps/", "/rustlib/src/", "/usr/include/"].iter().any(|part| file.contains(part)) {
        return Origin::Standard;
    }
    let Some(within) = within_a_dependency(file) else {
        return if file.contains("/git/checkouts/") { Origin::Library } else { Origin::Own };
    };
    let mut parts = within.split('/');
    let name = parts.next().unwrap_or_default().split('-').take_while(|part| !part.contains('.'));
    let module = parts.nth(1).unwrap_or_default().trim_end_matches(".rs");
    of_crate(&Vec::from_iter(name).join("_"), module, Origin::Library)
}

/// The path of a registry's or a vendored crate's file, from the crate's folder on, as in `tokio-1.52.0/src/sync/mutex.rs`.
fn within_a_dependency(file: &str) -> Option<&str> {
    if let Some((_, within)) = file.split_once("/registry/src/") {
        return Some(within.split_once('/')?.1);
    }
    // `cargo vendor` takes any folder, and leaves this file in each crate's.
    let is_vendored = |folder: &&Path| {
        folder.parent().is_some_and(|it| it.ends_with("vendor")) || folder.join(".cargo-checksum.json").exists()
    };
    let mut crates = file.rmatch_indices("/src/").map(|(end, _)| Path::new(&file[..end]));
    let parent = crates.find(is_vendored)?.parent()?;
    Path::new(file).strip_prefix(parent).ok()?.to_str()
}

/// What the frames of one library have in common.
pub(super) fn library((frame, origin): &(Frame, Origin)) -> Option<&str> {
    let (file, _) = frame.line.as_ref().filter(|_| *origin == Origin::Library)?;
    Some(file.rsplit_once("/src/")?.0)
}

/// The last part of its name that is not a closure's.
pub(super) fn short_name(frame: &Frame) -> &str {
    frame.function.rsplit("::").find(|part| !part.starts_with('{')).unwrap_or_default()
}

/// Whether its function, or the end of its file's path, has this lower-case word.
fn mentions(frame: &Frame, word: &str) -> bool {
    let file = frame.line.as_ref().map_or("", |(file, _)| file);
    file.rsplit('/').take(2).any(|part| part.contains(word)) || frame.function.to_ascii_lowercase().contains(word)
}

/// The frames within the innermost that is at least so telling, without the simulator's.
fn within(stack: &Stack, least: Origin) -> impl Iterator<Item = &Frame> + Clone {
    let inner = stack.iter().take_while(move |(_, origin)| *origin < least);
    let start = inner.clone().position(|(_, origin)| *origin != Origin::Simulator).unwrap_or(0);
    inner.skip(start).filter(|(_, origin)| *origin != Origin::Simulator).map(|(frame, _)| frame)
}

/// The innermost frame that is at least so telling.
pub(super) fn innermost(stack: &Stack, least: Origin) -> Option<&Frame> {
    stack.iter().find(|(_, origin)| *origin >= least).map(|(frame, _)| frame)
}

/// Whether the runtime is at its own business here, whoever may have called it.
pub(super) fn is_in_runtime(stack: &Stack) -> bool {
    stack.iter().find(|(_, origin)| *origin >= Origin::Runtime).is_none_or(|(_, origin)| *origin == Origin::Runtime)
}

/// Whether the code only seeds a hasher, which every thread does on one word.
pub(super) fn is_seeding(stack: &Stack) -> bool {
    let is_of = |frame: &Frame, name: &str| {
        frame.function.starts_with(name)
            || frame.line.as_ref().is_some_and(|(file, _)| file.contains(&format!("/{name}-")))
    };
    innermost(stack, Origin::Runtime).is_some_and(|frame| ["foldhash", "ahash"].iter().any(|name| is_of(frame, name)))
}

/// Whether the code wakes a task, or looks for one to wake.
pub(super) fn is_waking(stack: &Stack) -> bool {
    within(stack, Origin::Library).any(|frame| mentions(frame, "wake"))
}

/// Whether a thread is in the runtime's loop that waits for a future of its own.
pub(super) fn is_blocked_on_a_future(stack: &Stack) -> bool {
    within(stack, Origin::Tokio).any(|frame| short_name(frame) == "block_on")
}

/// Whether a thread waits for others to finish, which is no race.
pub(super) fn is_joining(stack: &Stack) -> bool {
    within(stack, Origin::Runtime).any(|frame| ["join", "scope"].contains(&short_name(frame)))
}

/// Whether the code is inside such a future, and is more than tokio's.
pub(super) fn is_inside_block_on(stack: &Stack) -> bool {
    let outer = stack.iter().rposition(|(frame, origin)| *origin < Origin::Tokio && short_name(frame) == "block_on");
    outer.is_some_and(|outer| !is_blocked_on_a_future(stack) && innermost(&stack[..outer], Origin::Library).is_some())
}

/// Whether the code is a future that is being asked whether it is ready.
pub(super) fn is_polling(stack: &Stack) -> bool {
    within(stack, Origin::Own).any(|frame| short_name(frame).starts_with("poll"))
}

/// Whether one of the runtime's futures, such as a timer, is being dropped.
pub(super) fn is_dropping_a_future(stack: &Stack) -> bool {
    is_in_runtime(stack)
        && !is_polling(stack)
        && within(stack, Origin::Library).any(|frame| short_name(frame).contains("drop"))
}

/// How many of their outermost frames two stacks have in common.
fn shared(one: &Stack, other: &Stack) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
}

/// Whether two operations of one poll belong to one wait, as the branches of a `select!` do. If the stacks part in an
/// async function, its earlier `await` is over.
pub(super) fn are_in_one_wait(one: &Stack, other: &Stack) -> bool {
    let shared = shared(one, other);
    let parting = |stack: &'_ Stack| stack.len().checked_sub(shared + 1);
    let Some((a, b)) = parting(one).zip(parting(other)) else { return true };
    let is_called_by_poll_fn = one.get(a + 1).is_some_and(|(frame, _)| mentions(frame, "poll_fn"));
    one[a].0.function != other[b].0.function || short_name(&one[a].0).starts_with("poll") || is_called_by_poll_fn
}

/// What a stack is doing to a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Locking {
    Takes,
    Releases,
}

/// `None` unless the frames within the first of origin `least` are those of a lock.
pub(super) fn locking(stack: &Stack, least: Origin) -> Option<Locking> {
    let frames = within(stack, least);
    let mut locks = frames.clone().filter(|frame| is_of_a_lock(frame));
    let is_other =
        |frame: &Frame| ["condvar", "mpsc", "mpmc", "barrier", "notify"].iter().any(|it| mentions(frame, it));
    if locks.clone().next().is_none() || frames.clone().any(is_other) {
        return None;
    }
    Some(if locks.any(releases) { Locking::Releases } else { Locking::Takes })
}

/// What the call that the program or a library made does to a lock. One of tokio's takes and releases others inside.
pub(super) fn outer_locking(stack: &Stack) -> Option<Locking> {
    locking(stack, Origin::Library)?;
    let outermost = within(stack, Origin::Library).filter(|frame| is_of_a_lock(frame)).last()?;
    Some(if releases(outermost) { Locking::Releases } else { Locking::Takes })
}

fn is_of_a_lock(frame: &Frame) -> bool {
    ["mutex", "rwlock", "semaphore"].iter().any(|word| mentions(frame, word))
}

fn releases(frame: &Frame) -> bool {
    ["unlock", "release", "drop", "add_permits"].iter().any(|word| short_name(frame).contains(word))
}

/// An atomic operation in a user's words: as something done, and as something to stop before.
pub(super) fn operation(stack: &Stack, instruction: Instruction) -> (&'static str, &'static str) {
    let has = |word: &str| within(stack, Origin::Runtime).any(|frame| mentions(frame, word));
    let is_counted = within(stack, Origin::Runtime).any(|frame| {
        let is_in_file = frame.line.as_ref().is_some_and(|(file, _)| file.ends_with("alloc/src/sync.rs"));
        is_in_file || frame.function.starts_with("alloc::sync::")
    });
    let condition = ("uses a condition variable", "using a condition variable");
    match (locking(stack, Origin::Runtime), instruction) {
        (Some(Locking::Takes), _) | (None, Instruction::Lock) => (TAKES_A_LOCK, "taking a lock"),
        (Some(Locking::Releases), _) | (None, Instruction::Unlock) => ("releases a lock", "releasing a lock"),
        (_, Instruction::Condition) => condition,
        _ if has("condvar") => condition,
        _ if has("mpmc") || has("mpsc") => ("uses a channel", "using a channel"),
        (_, Instruction::Read) if !has("atomic") => ("reads memory", "reading memory"),
        (_, Instruction::Write) if !has("atomic") => ("writes memory", "writing memory"),
        (_, Instruction::Load | Instruction::Read) if is_counted => ("reads an Arc's count", "reading an Arc's count"),
        _ if is_counted => ("changes an Arc's count", "changing an Arc's count"),
        (_, Instruction::Load | Instruction::Read) => ("loads an atomic", "loading an atomic"),
        (_, Instruction::Store | Instruction::Write) => ("stores to an atomic", "storing to an atomic"),
        (_, Instruction::Swap) => ("swaps an atomic", "swapping an atomic"),
        // A `fetch_or` is compiled to a loop of these, so the source may have either.
        (_, Instruction::CompareAndSwap | Instruction::Update) => ("updates an atomic", "updating an atomic"),
    }
}

/// The frames to show, innermost first. The first is the innermost of origin `least` or above. The runtime's frames
/// further out are left out. A frame matters more if its function is where the stack parts from `other`, if it is the
/// innermost of the user's or of the library that the user called, or if it is the first in its file.
pub(super) fn pick(stack: &Stack, least: Origin, other: &Stack) -> Vec<Shown> {
    let shared = shared(stack, other);
    let parting = stack.len().checked_sub(shared + 1).filter(|_| shared > 0);
    let called = stack.iter().take_while(|(_, origin)| *origin != Origin::Own).filter_map(library).last();
    let entered = stack.iter().position(|frame| called.is_some() && library(frame) == called);
    let (mut shown, mut is_inner, mut has_own) = (Vec::<Shown>::new(), true, false);
    for (at, (frame, origin)) in stack.iter().enumerate() {
        is_inner &= *origin < Origin::Tokio;
        let is_shown = *origin >= Origin::Tokio || (*origin >= least && is_inner && shown.len() < 4);
        let is_known = |it: &Shown| it.frame == *frame || (frame.line.is_some() && it.frame.line == frame.line);
        if !is_shown || shown.iter().any(is_known) {
            continue;
        }
        let file = |frame: &Frame| frame.line.as_ref().map(|(file, _)| file.clone());
        let rank = match () {
            () if shown.is_empty() || Some(at) == parting => 0,
            () if Some(at) == entered || (*origin == Origin::Own && !has_own) => KEY,
            () if has_own && *origin != Origin::Own => FAR,
            () if shown.len() == 1 || shown.iter().all(|it| file(&it.frame) != file(frame)) => NEW_FILE,
            () if shown.len() < 6 && !has_own => NEARBY,
            () => FAR,
        };
        has_own |= *origin == Origin::Own;
        shown.push(Shown { frame: frame.clone(), rank });
    }
    while shown.len() > MOST_FRAMES {
        let worst = (0..shown.len()).max_by_key(|&at| shown[at].rank).expect("there are frames");
        shown.remove(worst);
    }
    shown
}

/// The frames of a wait or a call. Here the user's line matters most, and then what that line calls.
pub(super) fn pick_outer(stack: &Stack) -> Vec<Shown> {
    let most = stack.iter().map(|(_, origin)| *origin).max().filter(|&most| most >= Origin::Tokio);
    let Some(main) = most.and_then(|most| innermost(stack, most)) else { return Vec::new() };
    let mut shown = pick(stack, Origin::Tokio, &[]);
    let Some(main) = shown.iter().position(|it| it.frame.line == main.line && origin(&it.frame) == origin(main)) else {
        return shown;
    };
    for (at, it) in shown.iter_mut().enumerate() {
        it.rank = match () {
            () if at == main => 0,
            () if at < main && origin(&it.frame) == Origin::Library => it.rank.clamp(NEW_FILE, NEARBY),
            () if at.abs_diff(main) == 1 && origin(&it.frame) > Origin::Tokio => NEARBY,
            () => FAR,
        };
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, file: &str) -> Frame {
        Frame { function: function.to_owned(), line: (!file.is_empty()).then(|| (file.to_owned(), 7)) }
    }

    #[test]
    fn a_frame_is_judged_by_its_file_or_else_by_its_name() {
        for (function, file, wanted) in [
            ("lock", "/rustc/0a1b/library/std/src/sync/mutex.rs", Origin::Standard),
            ("lock", "/c/registry/src/r-1/parking_lot-0.12.5/src/raw_mutex.rs", Origin::Standard),
            ("park", "/c/registry/src/r-1/tokio-1.52.0/src/runtime/park.rs", Origin::Runtime),
            ("recv", "/c/registry/src/r-1/tokio-1.52.0/src/sync/mpsc/chan.rs", Origin::Tokio),
            ("reset", "/c/registry/src/r-1/tokio-util-0.7.18-rc.1/src/time/wheel.rs", Origin::Library),
            ("park", "/home/me/bank/vendor/tokio/src/runtime/park.rs", Origin::Runtime),
            ("recv", "vendor/tokio-1.52.0/src/sync/mpsc/chan.rs", Origin::Tokio),
            ("get", "/home/me/bank/vendor/deadpool/src/lib.rs", Origin::Library),
            ("pay", "/home/me/bank/src/vendor/acme/pay.rs", Origin::Own),
            ("core::ops::FnOnce::call_once", "/home/me/bank/src/main.rs", Origin::Own),
            ("load", "/usr/include/c++/12/bits/atomic_base.h", Origin::Standard),
            ("tokio::runtime::park::park", "", Origin::Runtime),
            ("rerace::sys::suspend", "", Origin::Simulator),
            ("bank::transfer", "", Origin::Own),
            ("epoll_wait", "", Origin::Standard),
        ] {
            assert_eq!(origin(&frame(function, file)), wanted, "{function} in {file}");
        }
    }

    #[test]
    fn a_vendored_crate_is_known_in_any_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (tokio, file) = (folder.path().join("tokio"), folder.path().join("tokio/src/runtime/park.rs"));
        let judged = || origin(&frame("park", file.to_str().unwrap()));
        assert_eq!(judged(), Origin::Own);
        std::fs::create_dir(&tokio).and_then(|()| std::fs::write(tokio.join(".cargo-checksum.json"), "{}")).unwrap();
        assert_eq!(judged(), Origin::Runtime);
    }

    #[test]
    fn a_lock_is_told_from_what_is_built_on_one() {
        let locking_of = |names: &[&str]| {
            let frames = names.iter().chain(&["bank::transfer"]).map(|name| frame(name, ""));
            locking(&Vec::from_iter(frames.map(|frame| (frame.clone(), origin(&frame)))), Origin::Library)
        };
        assert_eq!(locking_of(&["std::sync::Mutex::lock"]), Some(Locking::Takes));
        assert_eq!(locking_of(&["tokio::sync::mutex::MutexGuard::drop"]), Some(Locking::Releases));
        assert_eq!(locking_of(&["std::sys::Mutex::unlock", "std::sync::Condvar::wait"]), None);
        assert_eq!(locking_of(&["core::sync::atomic::atomic_load"]), None);
    }
}
