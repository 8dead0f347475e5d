//! Records a store's calls inside a simulation, and judges whether they are linearizable.

use std::sync::Arc;

use rerace::__kit::Obligation;
use rerace::{Operation, OperationId, Sim, fail, operation};
use rerace_check::linearizable::{History, Model, Pending, Verdict};

use crate::NOTHING_ANSWERED;
use crate::shared::Shared;

/// A [`History`] that every node can record into. Each call is also an operation in the story and the timeline.
///
/// It is [checked](StoreHistory::check) once more when its last clone is dropped. When the scenario's body returns, the
/// seed fails as `nothing-answered` if no call has been, and as `never-checked` if no reply has been judged.
///
/// ```
/// # async fn scenario(sim: rerace::Sim, get: impl Future<Output = std::io::Result<Option<u64>>>) {
/// use rerace_kit::StoreHistory;
/// use rerace_kit::linearizable::{Register, RegisterCall, Reply};
///
/// let history = StoreHistory::new(&sim, Register::new());
/// history.record(RegisterCall::Read, async { get.await.ok().map(Reply::from) }).await;
/// history.check();
/// # }
/// ```
pub struct StoreHistory<M: Model>(Arc<Inner<M>>);

struct Inner<M: Model> {
    sim: Sim,
    recorded: Shared<Recorded<M>>,
    answered: Obligation,
    checked: Obligation,
}

struct Recorded<M: Model> {
    history: History<M>,
    /// The operation of each of its calls.
    operations: Vec<OperationId>,
    /// Whether anything has come since the last check that could change its verdict.
    has_news: bool,
}

/// A call that has begun. Dropping it, as a timeout or a crash does, leaves its outcome unknown.
#[must_use = "a call that never ends has an unknown outcome"]
pub struct StoreCall<M: Model> {
    history: StoreHistory<M>,
    pending: Pending,
    operation: Operation,
}

impl<M: Model> StoreHistory<M> {
    /// An empty history of a store that should behave as this model does.
    pub fn new(sim: &Sim, model: M) -> Self {
        Self::from_history(sim, History::new(model))
    }

    /// Records into an empty history that has settings of its own, such as a [budget](History::budget).
    ///
    /// # Panics
    /// If it is not empty.
    #[track_caller]
    pub fn from_history(sim: &Sim, history: History<M>) -> Self {
        assert!(history.is_empty(), "a StoreHistory starts from an empty history");
        Self(Arc::new(Inner {
            sim: sim.clone(),
            recorded: Shared::new(Recorded { history, operations: Vec::new(), has_news: false }),
            answered: Obligation::new(NOTHING_ANSWERED, "no call of a StoreHistory was answered, so it shows nothing"),
            checked: Obligation::new(
                "never-checked",
                "a StoreHistory's replies were never judged; end with its `check`",
            ),
        }))
    }

    /// Records a call of the current node around `reply`, which makes it. `None` is an unknown outcome.
    pub async fn record(&self, call: M::Call, reply: impl Future<Output = Option<M::Reply>>) -> Option<M::Reply>
    where
        M::Reply: Clone,
    {
        let call = self.begin(call);
        let reply = reply.await;
        match &reply {
            Some(reply) => call.end(reply.clone()),
            None => call.operation.end("unknown"),
        }
        reply
    }

    /// Records that the current node is about to make a call. This is the form for code that blocks.
    pub fn begin(&self, call: M::Call) -> StoreCall<M> {
        let Inner { sim, recorded, .. } = &*self.0;
        let (operation, node) = (operation(format_args!("{call:?}")), sim.current_node());
        let pending = recorded.with(|recorded| {
            recorded.operations.push(operation.id());
            recorded.history.begin(node.name(), sim.now(), call)
        });
        StoreCall { history: self.clone(), pending, operation }
    }

    /// Judges all that has been recorded, in no simulated time and with no choice. It may be called at any moment.
    ///
    /// A violation fails the check `linearizable`, and its operations are marked in the report. A history that is too
    /// hard for its budget fails `linearizability-unknown`.
    pub fn check(&self) {
        self.0.check();
    }
}

impl<M: Model> Inner<M> {
    /// A history with no reply may still get one, so that is judged at the end of the run.
    fn check(&self) {
        let verdict = self.recorded.with(|Recorded { history, has_news, .. }| {
            (std::mem::take(has_news) && history.has_reply()).then(|| history.check())
        });
        if let Some(verdict) = verdict {
            self.checked.meet();
            enforce(verdict, |at| self.sim.mark_evidence(self.recorded.with(|recorded| recorded.operations[at])));
        }
    }
}

impl<M: Model> Drop for Inner<M> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.check();
        }
    }
}

/// Fails the seed unless the verdict is a pass. `mark` points the report at the call that has this place in the history.
pub(crate) fn enforce(verdict: Verdict, mark: impl Fn(usize)) {
    match verdict {
        Verdict::Linearizable => {}
        Verdict::Violated(violation) => {
            violation.operations.iter().copied().for_each(mark);
            fail!("linearizable", "{violation}")
        }
        Verdict::Unknown(reason) => fail!("linearizability-unknown", "{reason}"),
    }
}

impl<M: Model> StoreCall<M> {
    /// Records the reply.
    pub fn end(self, reply: M::Reply) {
        let Inner { sim, recorded, answered, .. } = &*self.history.0;
        self.operation.end(format_args!("{reply:?}"));
        recorded.with(|recorded| {
            recorded.history.end(self.pending, sim.now(), reply);
            recorded.has_news = true;
        });
        answered.meet();
    }

    /// Records that the call certainly had no effect, as when no connection could be made.
    pub fn discard(self) {
        self.operation.idle("no effect");
        self.history.0.recorded.with(|recorded| {
            recorded.history.discard(self.pending);
            recorded.has_news = true;
        });
    }
}

impl<M: Model> Clone for StoreHistory<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Model> std::fmt::Debug for StoreHistory<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StoreHistory").finish_non_exhaustive()
    }
}

impl<M: Model> std::fmt::Debug for StoreCall<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("StoreCall").field(&self.pending).finish()
    }
}
