//! A failure in the terms of the source code: who was where, and who touched what.

use std::collections::BTreeMap;

/// Whose code a frame is, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Simulator,
    /// The standard library, and the crates that stand in for its locks or carry log lines.
    Standard,
    /// The scheduler, timers and I/O driver of tokio.
    Runtime,
    /// The rest of tokio.
    Tokio,
    /// Any other crate from a registry or a repository.
    Library,
    /// The user's, or for lack of debug information, perhaps a library's.
    Own,
}

/// A function on a stack, inlined or not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    /// Without generic arguments. With line tables alone, an inlined function has no path.
    pub function: String,
    /// Its file and line, which is 0 for code that belongs to no one line. `None` without debug information.
    pub line: Option<(String, u32)>,
}

/// A frame that is worth showing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shown {
    pub frame: Frame,
    /// Where room is short, those of the highest rank go first. Invariant: each [`Remark`] with frames has at least one of 0.
    pub rank: u8,
}

/// One thing that a thread or a task did, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remark {
    /// Not yet escaped.
    pub words: String,
    /// Innermost first.
    pub frames: Vec<Shown>,
    /// If it takes a lock, the line of the first frame's file at which it lets go.
    pub until_line: Option<u32>,
    /// As for a frame, to whose rank this is added.
    pub rank: u8,
    /// The latest step that had been taken.
    pub step: Option<u64>,
}

/// Remarks that belong together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Passage {
    /// Not yet escaped.
    pub title: String,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scene {
    pub passages: Vec<Passage>,
    /// They say all that the failure's backtraces do.
    pub replaces_backtraces: bool,
    /// By step: the task that took it, and the frames that a user would want of it.
    pub tasks: BTreeMap<u64, u64>,
    pub sources: BTreeMap<u64, Vec<Frame>>,
}
