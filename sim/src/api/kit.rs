//! What `rerace-kit` needs beyond the public API. It must be of the very same version.
//!
//! A kit draws a value from its own distribution, and *proposes* it. A search takes the proposal, and a script overrules
//! it. So the value is a choice like any other, and how it was drawn leaves no trace to be shrunk.

use std::fmt::Display;
use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub use super::cancel::cancellable;
pub use super::setup::checkpoint;
use super::{Node, Task};
use crate::kernel::{NodeId, nanos};
use crate::model::source::Ask;
use crate::model::{Failure, FailureKind, Standing, WORKLOAD, WorkloadStep};
pub use crate::model::{WORKLOAD_CALLS, WORKLOAD_CLIENT, WORKLOAD_HOSTS, WORKLOAD_OPERATION, WORKLOAD_STEP};
use crate::sys::{self, Unpreempted, kernel};

/// A value whose user is never preempted, and so is never paused or crashed while it has the value.
#[derive(Debug, Default)]
pub struct Unswitched<T>(Mutex<T>);

impl<T> Unswitched<T> {
    /// Wraps the value.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// `action` must not block.
    #[inline(never)]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let _whole = Unpreempted::begin();
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Bits to draw proposals from. Nothing else may depend on them, since a script has none.
pub fn random() -> u64 {
    kernel(|kernel| kernel.run.random())
}

/// Draws proposals where the run cannot tell. A script's bits differ, and so would what was allocated. `draw` must be
/// plain computation.
pub fn unseen<R: Copy>(draw: impl FnOnce() -> R) -> R {
    kernel(|_| draw())
}

/// Runs a checker, whose work takes no simulated time and is never preempted. It must be plain computation.
pub fn aside<R>(check: impl FnOnce() -> R) -> R {
    sys::aside("a checker", check)
}

/// Whether [`tell_step`] does anything. Nothing else may depend on it.
pub fn is_traced() -> bool {
    kernel(|kernel| kernel.run.trace.is_kept())
}

/// Whether this run is the one from which others learn where to switch threads. Its verdict counts for nothing.
pub fn is_survey() -> bool {
    kernel(|kernel| kernel.run.surveyor.is_some())
}

/// A workload's choices belong to the node `main`, so that they stay put when a step moves to another client.
fn propose(label: &str, at: Option<u64>, ask: &Ask<'_>, drawn: u64, is_listed: bool) -> u64 {
    kernel(|kernel| {
        let node = if label.starts_with(WORKLOAD) { NodeId::MAIN } else { kernel.current_node() };
        kernel.run.choose_proposed(node, label, at, ask, drawn, is_listed)
    })
}

/// Proposes a number. `at` is the choice's occurrence, if that is not simply the next.
pub fn number(label: &str, at: Option<u64>, range: RangeInclusive<u64>, drawn: u64) -> u64 {
    let (first, last) = range.into_inner();
    first + propose(label, at, &Ask::Number { first, last }, drawn.clamp(first, last) - first, true)
}

/// Proposes a duration.
pub fn duration(label: &str, at: Option<u64>, longest: Duration, drawn: Duration) -> Duration {
    let ask = Ask::Duration { first: 0, last: nanos(longest), aim: None };
    Duration::from_nanos(propose(label, at, &ask, nanos(drawn.min(longest)), true))
}

/// Proposes one of the names. Unless it `is_listed`, an exhaustive search leaves it alone.
pub fn pick(label: &str, at: Option<u64>, names: &[&str], drawn: usize, is_listed: bool) -> usize {
    propose(label, at, &Ask::Pick(names), drawn as u64, is_listed) as usize
}

/// Tells the report what has become of a step so far. The texts are made only in a traced run, so they must run none of
/// the program's code.
#[inline(never)]
pub fn tell_step(number: u64, round: u64, calls: u64, who: &dyn Display, text: &dyn Display) {
    kernel(|kernel| {
        if kernel.run.trace.is_kept() {
            let step = WorkloadStep { round, calls, who: who.to_string(), text: text.to_string() };
            kernel.run.findings.workload.insert(number, step);
        }
    });
}

/// [`Node::thread`], with a name for reports.
#[track_caller]
pub fn thread<T: Send + 'static>(node: &Node, name: &str, body: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    node.named_thread(name, body)
}

/// Says whether [`with_freeze`] may be asked for any. Call it before the threads start.
pub fn expect_freezes(are_expected: bool) {
    kernel(|kernel| kernel.run.freeze().into_iter().for_each(|freeze| freeze.is_expected |= are_expected));
    sys::reconsider();
}

/// Proposes that this thread stalls before the nth atomic operation of its work, until all the others wait. Zero
/// proposes nothing.
pub async fn with_freeze<F: Future>(nth: u64, work: F) -> F::Output {
    kernel(|kernel| {
        let thread = kernel.threads.current();
        kernel.run.freeze().filter(|_| nth > 0).into_iter().for_each(|freeze| freeze.begin(thread, nth));
    });
    sys::reconsider();
    let output = work.await;
    kernel(|kernel| {
        let thread = kernel.threads.current();
        kernel.run.freeze().into_iter().for_each(|freeze| freeze.end(thread));
    });
    output
}

/// Whether the run is still far from its limit on steps.
pub fn has_room() -> bool {
    kernel(|kernel| kernel.run.trace.steps() < kernel.run.settings.max_steps / 8)
}

/// Whether no fault can have stopped a thread in the midst of its work.
pub fn no_thread_is_held_up() -> bool {
    kernel(|kernel| {
        kernel.run.settings.longest_stall.is_zero()
            && kernel.threads.seen(&kernel.run.nodes).iter().all(|thread| thread.standing != Standing::Stopped)
    })
}

/// Fails the run as a deadlock, so that its report says where each thread and task waits.
pub fn deadlock(message: &str) -> ! {
    sys::finish(Some(Failure::new(FailureKind::Deadlock, message)))
}

/// Something that must be done before the scenario's body returns, or else the seed fails.
#[derive(Debug)]
pub struct Obligation(usize);

impl Obligation {
    /// The failure that it would be.
    pub fn new(check: &str, message: &str) -> Obligation {
        Obligation(kernel(|kernel| {
            let failure = Failure { check: check.to_owned(), ..Failure::new(FailureKind::Check, message) };
            kernel.run.findings.obligations.push(Some(failure));
            kernel.run.findings.obligations.len() - 1
        }))
    }

    /// It has been done.
    pub fn meet(&self) {
        kernel(|kernel| kernel.run.findings.obligations[self.0] = None);
    }

    /// Whether one with this check has not been met.
    pub fn is_open(check: &str) -> bool {
        kernel(|kernel| kernel.run.findings.obligations.iter().flatten().any(|failure| failure.check == check))
    }
}

/// Fails the run if an obligation has not been met.
pub(crate) fn judge_obligations() {
    kernel(|kernel| {
        if let Some(failure) = kernel.run.findings.obligations.iter_mut().find_map(Option::take) {
            kernel.run.trace.fail(failure);
        }
    });
}

/// The first and the last number of a range. `None` if it is empty.
pub fn ends(range: impl RangeBounds<u64>) -> Option<(u64, u64)> {
    let first = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let last = match range.end_bound() {
        Bound::Included(&last) => last,
        Bound::Excluded(&end) => end.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (first <= last).then_some((first, last))
}
