//! Records a store's calls inside a simulation, and judges whether they are linearizable.

use rerace::{Operation, OperationId, Sim, fail, operation};
use rerace_check::linearizable::{History, Model, Pending, Verdict};

use crate::shared::Shared;

/// A [`History`] that every node can record into. Each call is also an operation in the story and the timeline.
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
pub struct StoreHistory<M: Model> {
    sim: Sim,
    /// The history, and the operation of each of its calls.
    recorded: Shared<(History<M>, Vec<OperationId>)>,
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
        Self { sim: sim.clone(), recorded: Shared::new((history, Vec::new())) }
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
        let (operation, node) = (operation(format_args!("{call:?}")), self.sim.current_node());
        let pending = self.recorded.with(|(history, operations)| {
            operations.push(operation.id());
            history.begin(node.name(), self.sim.now(), call)
        });
        StoreCall { history: self.clone(), pending, operation }
    }

    /// Judges all that has been recorded, in no simulated time and with no choice. It may be called at any moment.
    ///
    /// A violation fails the check `linearizable`, and its operations are marked in the report. A history that is too
    /// hard for its budget fails `linearizability-unknown`.
    pub fn check(&self) {
        match self.recorded.with(|(history, _)| history.check()) {
            Verdict::Linearizable => {}
            Verdict::Violated(violation) => {
                for &index in &violation.operations {
                    self.sim.mark_evidence(self.recorded.with(|(_, operations)| operations[index]));
                }
                fail!("linearizable", "{violation}")
            }
            Verdict::Unknown(reason) => fail!("linearizability-unknown", "{reason}"),
        }
    }
}

impl<M: Model> StoreCall<M> {
    /// Records the reply.
    pub fn end(self, reply: M::Reply) {
        let StoreHistory { sim, recorded } = self.history;
        self.operation.end(format_args!("{reply:?}"));
        recorded.with(|(history, _)| history.end(self.pending, sim.now(), reply));
    }

    /// Records that the call certainly had no effect, as when no connection could be made.
    pub fn discard(self) {
        self.operation.idle("no effect");
        self.history.recorded.with(|(history, _)| history.discard(self.pending));
    }
}

impl<M: Model> Clone for StoreHistory<M> {
    fn clone(&self) -> Self {
        Self { sim: self.sim.clone(), recorded: self.recorded.clone() }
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
