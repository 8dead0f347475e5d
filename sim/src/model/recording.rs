//! What a recorder saw: the things that a run did between its steps, and where in the code it did them.
//!
//! Watching is slow, so it is done in a run of its own, and only during the parts of it that a [`Watch`] names.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What to watch. None of it changes the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// The readings of the work clock at which everything is seen. In order, and apart.
    pub spans: Vec<Range<u64>>,
    /// The words whose atomic operations are seen throughout the run.
    pub words: Vec<usize>,
    /// The steps that are seen with their stacks, wherever they fall. In order.
    pub steps: Vec<u64>,
    /// From this step on every step is seen, if only to say whose it is.
    pub from_step: u64,
    /// The run is known to hang once it has taken this many steps, so its time may be up soon after that.
    pub hangs_after: Option<u64>,
}

impl Watch {
    /// Whether everything was seen from the one reading to the other.
    pub fn covers(&self, from: u64, to: u64) -> bool {
        self.spans.iter().any(|span| span.start <= from && to < span.end)
    }

    /// Adds a span, and joins those that then meet.
    pub fn add(&mut self, mut new: Range<u64>) {
        self.spans.retain(|old| {
            let meets = old.start <= new.end && new.start <= old.end;
            if meets {
                new = old.start.min(new.start)..old.end.max(new.end);
            }
            !meets
        });
        self.spans.insert(self.spans.partition_point(|old| old.start < new.start), new);
    }
}

/// A thread, or a tokio task while a thread polls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Actor {
    /// Its place in [`Recording::threads`].
    pub thread: u32,
    /// As `tokio::task::id` gives it.
    pub task: Option<u64>,
}

impl Actor {
    /// A task is itself on whichever thread it runs.
    pub fn is(self, other: Actor) -> bool {
        self.task == other.task && (self.task.is_some() || self.thread == other.thread)
    }
}

/// What the instruction at a site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Instruction {
    Load,
    Store,
    Swap,
    CompareAndSwap,
    Update,
    /// Plain accesses. In an optimised build, atomic loads and stores look the same.
    Read,
    Write,
    /// A program's calls to its libc: those that take and release a lock or a semaphore, and any to a condition variable.
    Lock,
    Unlock,
    Condition,
}

/// An operation on a word that threads may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Touch {
    pub word: usize,
    pub instruction: Instruction,
    /// See [`Priority::Routine`](super::Priority::Routine).
    pub is_routine: bool,
}

impl Touch {
    pub fn writes(self) -> bool {
        !matches!(self.instruction, Instruction::Load | Instruction::Read)
    }

    /// Whether the order of the two could matter.
    pub fn conflicts_with(self, other: Touch) -> bool {
        self.word == other.word && (self.writes() || other.writes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Action {
    /// It has taken a step, or several at once.
    Step,
    Touch(Touch),
    /// The thread loses its turn before this operation.
    StopsBefore(Touch),
    /// The thread gives up the processor.
    Waits,
    /// The task's poll begins.
    Polled,
    /// The task's poll is put off.
    PutOff,
    /// It spawns a task, which was or was not ever polled.
    Spawns {
        task: u64,
        began: bool,
    },
    /// The run ends.
    Ends,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observation {
    pub action: Action,
    pub actor: Actor,
    /// The reading of the work clock.
    pub clock: u64,
    /// How many steps had been taken.
    pub steps: u64,
    pub time: Duration,
    /// Its place in [`Recording::stacks`], if it was seen with one.
    pub stack: Option<u32>,
}

impl Observation {
    pub fn touch(&self) -> Option<Touch> {
        if let Action::Touch(touch) = self.action { Some(touch) } else { None }
    }
}

/// What a thread or a task was doing as the run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Running,
    Ready,
    /// Its node is paused or held.
    Stopped,
    Waiting,
    /// It waits for this thread to exit.
    Joining(u32),
    Exited,
    /// Its node crashed.
    Dead,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SeenThread {
    /// As in `a.1`.
    pub label: String,
    /// As in `a.1 (tokio-runtime-w)`.
    pub description: String,
    pub standing: Standing,
    /// The work clock when it last gave up the processor, its exit aside. `None` if it never has.
    pub left_at: Option<u64>,
}

/// A task that has been polled, and has not finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SeenTask {
    /// With the thread that polled it last.
    pub actor: Actor,
    /// The word of its state, which a clone of its waker touches.
    pub word: usize,
    pub standing: Standing,
    /// The work clock at the start and the end of its last poll.
    pub poll: Range<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recording {
    /// In the order in which they happened.
    pub observations: Vec<Observation>,
    /// Return addresses, innermost first, counted from the start of the executable's image.
    pub stacks: Vec<Vec<u32>>,
    /// The other executables that some of those lie in.
    pub programs: Vec<std::path::PathBuf>,
    /// Every thread that the run has had.
    pub threads: Vec<SeenThread>,
    pub tasks: Vec<SeenTask>,
    /// There was too much to keep, so some operations that were to be seen are missing.
    pub has_gaps: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_that_meet_are_joined() {
        let mut watch = Watch::default();
        [40..50, 0..10, 20..30, 10..22].into_iter().for_each(|span| watch.add(span));
        assert_eq!(watch.spans, [0..30, 40..50]);
        assert!(watch.covers(5, 29) && !watch.covers(5, 30) && !watch.covers(25, 45));
    }
}
