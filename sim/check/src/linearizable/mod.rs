//! Judges whether a store's recorded calls are linearizable: whether each can be given one instant, between its
//! beginning and its reply, at which a [`Model`] that takes one call at a time would have given that reply.
//!
//! ```
//! use rerace_check::linearizable::{History, Register, RegisterCall, Reply, Verdict};
//! use std::time::Duration;
//!
//! let s = Duration::from_secs;
//! let mut history = History::new(Register::new());
//! for (second, value) in [(0, "old"), (2, "new")] {
//!     let write = history.begin("a", s(second), RegisterCall::Write(value));
//!     history.end(write, s(second + 1), Reply::Done);
//! }
//! let read = history.begin("b", s(4), RegisterCall::Read);
//! history.end(read, s(5), Reply::Value("old"));
//!
//! let Verdict::Violated(violation) = history.check() else { panic!("the read is stale") };
//! assert_eq!(violation.operations, [0, 1, 2]);
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `model` | What a model is |
//! | `objects` | The ready-made models |
//! | `keys` | Splits a history by key |
//! | `foresight` | What a queue's history tells before any search |
//! | `states` | Keeps the model's states in little memory |
//! | `machine` | One key's operations and the model's states, as numbers |
//! | `search` | Looks for an order |
//! | `evidence` | Narrows a history that has no order down to a few operations |
//! | `verdict` | The outcome, and its sentences |

mod evidence;
mod foresight;
mod keys;
mod machine;
mod model;
mod objects;
mod search;
mod states;
mod verdict;

use std::collections::VecDeque;
use std::time::Duration;

use evidence::{Evidence, OtherReplies};
use keys::Part;
use machine::Numbered;
pub use model::Model;
pub use objects::{Lock, LockCall, Map, MapCall, Queue, QueueCall, Register, RegisterCall, Reply};
use search::{Allowance, Progress, Search};
pub use verdict::{Verdict, Violation};

/// The steps that a check may take unless it is told otherwise: a few seconds, and 160 MB.
const DEFAULT_BUDGET: u64 = 5_000_000;
/// The memory that a check may take for each step of its budget, and besides that for each operation.
const BYTES_PER_STEP: u64 = 32;
const BYTES_PER_OPERATION: u64 = 1_000;
/// The memory for explaining a violation, however small the budget is.
const NARROWING_BYTES: u64 = 8 << 20;
/// Up to this many operations, the search tells a violation better than a model's foresight does.
const FEW_OPERATIONS: usize = 8;
/// The steps that one key gets before the next has its turn, so that a hard key hides no violation in an easy one.
const STEPS_PER_TURN: u64 = 2_000;

/// The calls made on one store.
///
/// Times are measured from any one origin on one true clock. What happens at the same time is ordered as it was
/// recorded, so record `begin` before making a call and `end` after its reply.
#[derive(Debug, Clone)]
pub struct History<M: Model> {
    model: M,
    budget: u64,
    operations: Vec<Operation<M::Call, M::Reply>>,
    moments: u64,
}

/// A call that has begun. Dropping it, as a crash or a timeout does, leaves the outcome unknown: the call may take
/// effect at any later time, or never.
#[derive(Debug)]
#[must_use = "a call that never ends has an unknown outcome"]
pub struct Pending(usize);

/// Ordered by time, and then as recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    time: Duration,
    order: u64,
}

#[derive(Debug, Clone)]
struct Operation<C, R> {
    client: String,
    call: C,
    begun: Moment,
    ended: Option<(Moment, R)>,
    discarded: bool,
}

impl<M: Model> History<M> {
    /// An empty history of a store that should behave as this model does.
    pub fn new(model: M) -> Self {
        Self { model, budget: DEFAULT_BUDGET, operations: Vec::new(), moments: 0 }
    }

    /// How many steps [`check`](History::check) may try before its verdict is [`Unknown`](Verdict::Unknown). The
    /// default is five million. It also bounds the check's memory, to about 32 bytes for each step and 1 kB for each
    /// call. Both are counted and not measured, so a verdict is the same on every machine.
    #[must_use]
    pub fn budget(self, steps: u64) -> Self {
        Self { budget: steps, ..self }
    }

    /// Whether no call has been recorded.
    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Whether some call has been answered. Until then the history shows nothing, and cannot pass.
    pub fn has_reply(&self) -> bool {
        self.operations.iter().any(|operation| operation.ended.is_some())
    }

    /// Records that `client` is about to make a call.
    pub fn begin(&mut self, client: &str, time: Duration, call: M::Call) -> Pending {
        let begun = self.moment(time);
        self.operations.push(Operation { client: client.to_owned(), call, begun, ended: None, discarded: false });
        Pending(self.operations.len() - 1)
    }

    /// Records a call's reply.
    ///
    /// # Panics
    /// If the time is before the call's beginning.
    #[track_caller]
    pub fn end(&mut self, call: Pending, time: Duration, reply: M::Reply) {
        let ended = self.moment(time);
        let operation = &mut self.operations[call.0];
        let Operation { client, call, begun, .. } = operation;
        assert!(*begun < ended, "{client}'s {call:?} began at {:?}, so it cannot end at {time:?}", begun.time);
        operation.ended = Some((ended, reply));
    }

    /// Records that a call certainly had no effect and saw nothing, as when it could not be sent.
    pub fn discard(&mut self, call: Pending) {
        self.operations[call.0].discarded = true;
    }

    /// Judges all that has been recorded. Calls in flight have unknown outcomes, so a violation stays one whatever is
    /// recorded later.
    pub fn check(&self) -> Verdict {
        if !self.has_reply() {
            return Verdict::unanswered(self.operations.len());
        }
        let room = self.budget.saturating_mul(BYTES_PER_STEP);
        let room = room.saturating_add(self.operations.len() as u64 * BYTES_PER_OPERATION);
        let (mut open, mut left, mut used) = (VecDeque::new(), self.budget, 0);
        for Part { key, indices } in keys::split(self) {
            let mut machine = Numbered::new(self, indices);
            if let Some(operations) = machine.foresight.contradiction.take().filter(|_| machine.len() > FEW_OPERATIONS)
            {
                let replies = OtherReplies { allowed: Vec::new(), are_all: false };
                return Verdict::Violated(Violation::new(&machine, &Evidence::foreseen(operations), &replies));
            }
            open.push_back((key, machine, None));
        }
        let mut unknown = None;
        while let Some((key, mut machine, search)) = open.pop_front() {
            if left == 0 {
                return Verdict::out_of_budget(&format!("{} steps", self.budget), key.as_deref(), machine.len());
            }
            used -= search.as_ref().map_or(0, |search: &Search| search.bytes(&machine));
            let mut search = search.unwrap_or_else(|| {
                let spans = machine.spans();
                Search::new(&mut machine, spans)
            });
            let (before, bytes) = (search.steps(), room.saturating_sub(used));
            let progress = search.run(&mut machine, Allowance { steps: left.min(STEPS_PER_TURN), bytes });
            left = left.saturating_sub(search.steps() - before);
            match progress {
                Progress::Ordered => {}
                // Its memory goes to the other keys, which may still have a violation.
                Progress::Unfinished if search.bytes(&machine) > bytes => {
                    let limit = format!("{} MB", room.div_ceil(1_000_000));
                    unknown.get_or_insert(Verdict::out_of_budget(&limit, key.as_deref(), machine.len()));
                }
                Progress::Unfinished => {
                    used += search.bytes(&machine);
                    open.push_back((key, machine, Some(search)));
                }
                Progress::Impossible { culprit } => {
                    let (spans, cost) = (machine.spans(), search.steps());
                    drop((open, search));
                    let evidence = evidence::narrow(&mut machine, &spans, culprit, cost, room.max(NARROWING_BYTES));
                    let replies = evidence::other_replies(&mut machine, &evidence);
                    return Verdict::Violated(Violation::new(&machine, &evidence, &replies));
                }
            }
        }
        unknown.unwrap_or(Verdict::Linearizable)
    }

    fn moment(&mut self, time: Duration) -> Moment {
        self.moments += 1;
        Moment { time, order: self.moments }
    }
}
