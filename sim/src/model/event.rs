//! One step of a trace.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Class, Family};

/// What a step of the trace records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A thread was given the processor.
    Run,
    /// A choice other than the quiet one.
    Choice,
    /// A named point was passed.
    Point,
    /// An SQL statement began.
    Sql,
    /// A line of the story, from [`note!`](crate::note).
    Note,
    /// An [operation](crate::operation) began.
    Begin,
    /// An operation ended.
    End,
    /// An operation ended with nothing to do.
    Idle,
    /// A deadline was declared.
    Deadline,
    /// A [lease](crate::Sim::lease) was taken, renewed or given up.
    Lease,
    /// A fault began: a hold, a pause, a partition, a crash and so on.
    Fault,
    /// A fault ended.
    Heal,
    /// A message left a node.
    Send,
    /// A message reached a node.
    Receive,
    /// A `tracing` event.
    Log,
    /// A line on standard output or standard error.
    Output,
    /// The run failed. Always the last step.
    Failure,
}

/// What sets a step apart from others of its kind, so that no reader has to go by its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tag {
    /// A `Choice` of this class.
    Choice(Class),
    /// A `Choice` that sent a task to the back of its runtime's queue.
    PutOff,
    /// A `Choice` that ended a wait, or failed an operation, for no reason.
    Spurious,
    /// A `Fault` that killed its node, and so ended the node's operations.
    Crash,
    /// A `Fault` that is in force until it heals. Any other that has no `Heal` is over at once.
    Lasting,
    /// A `Fault` of the small, routine kind that every run is full of.
    Jitter,
    /// A `Log` at the level of a warning or an error.
    Warning,
    /// An `Sql` that is the error which the statement before it met.
    Refusal,
    /// An `Sql` that is just a call of a function or a procedure.
    Call,
    /// An `Sql` that is known to have found or changed no row.
    NoRows,
    /// The `Begin` or the end of an operation that the failure rests on.
    Evidence,
}

/// One step. Its text may come from the code under test, so every output escapes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Event {
    pub step: u64,
    /// Simulated time since the run began.
    pub time: Duration,
    pub node: String,
    /// The node's name and the thread's ordinal on it, as in `a.1`. Empty when no thread of the node acted.
    pub thread: String,
    pub kind: EventKind,
    pub tag: Option<Tag>,
    /// For a `Fault`, unless it is jitter or only the effect of another.
    pub family: Option<Family>,
    /// For `Begin`, the operation's name. For `End` and `Idle`, `name -> result`. For `Deadline` and `Lease`,
    /// its name.
    pub text: String,
    /// The step that this one answers: the `Send` of a `Receive`, the `Begin` of an `End` or `Idle`, the `Fault` of a
    /// `Heal`. On any other kind it is a cause, as the write is that a fault has lost.
    pub link: Option<u64>,
    /// For a `Run`, the latest step before the thread was started or woken, unless a timer woke it.
    pub woken_after: Option<u64>,
    /// The instant that a `Deadline` names, or at which a `Lease` ends.
    pub until: Option<Duration>,
}

impl Event {
    /// Whether it is the choice to switch threads in the midst of the program's code.
    pub fn is_switch(&self) -> bool {
        matches!(self.tag, Some(Tag::Choice(Class::Atomic | Class::Preemption)))
    }

    /// Whether it is a fault, and not jitter.
    pub fn is_injected(&self) -> bool {
        self.kind == EventKind::Fault && self.tag != Some(Tag::Jitter)
    }

    /// Whether two faults are of one kind. Those that have no family of ours are told apart by their first words.
    pub fn is_like(&self, other: &Event) -> bool {
        let [one, another] = [self, other].map(|it| it.text.split(|c: char| !c.is_alphabetic()).next());
        self.family == other.family && (self.family.is_some_and(|it| it != Family::Custom) || one == another)
    }
}
