//! Records a leased queue's calls inside a simulation, and judges each as it ends.

use std::sync::Arc;

use rerace::__kit::Obligation;
use rerace::{Operation, Sim, fail, operation};
use rerace_check::lease::{Call, History, Pending, Reply, Violation};

use crate::NOTHING_ANSWERED;
use crate::shared::Shared;

/// A [`History`] that every node can record into. Each call is also an operation in the story and the timeline, and a
/// violation fails the seed under its rule's name. If no call has been answered when the scenario's body returns, the
/// seed fails as `nothing-answered`.
///
/// ```
/// # async fn scenario(sim: rerace::Sim, send: impl Future<Output = std::io::Result<()>>) {
/// use rerace_kit::LeaseHistory;
/// use rerace_kit::lease::{Call, History, Reply};
///
/// let history = LeaseHistory::new(&sim, History::new().without_tokens());
/// history.record(Call::enqueue("m1"), async { send.await.ok().map(|()| Reply::Done) }).await;
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct LeaseHistory {
    sim: Sim,
    history: Shared<History>,
    answered: Arc<Obligation>,
}

/// A call that has begun. Dropping it, as a timeout or a crash does, leaves its outcome unknown.
#[derive(Debug)]
#[must_use = "a call that never ends has an unknown outcome"]
pub struct LeaseCall {
    history: LeaseHistory,
    pending: Pending,
    operation: Operation,
}

impl LeaseHistory {
    /// Records into this history, which has the queue's rules and the skew of its clocks.
    pub fn new(sim: &Sim, history: History) -> Self {
        let answered = Obligation::new(NOTHING_ANSWERED, "no call of a LeaseHistory was answered, so it shows nothing");
        Self { sim: sim.clone(), history: Shared::new(history), answered: Arc::new(answered) }
    }

    /// Records a call of the current node around `reply`, which makes it. `None` is [`Reply::Unknown`].
    pub async fn record(&self, call: Call, reply: impl Future<Output = Option<Reply>>) -> Reply {
        let call = self.begin(call);
        let reply = reply.await.unwrap_or(Reply::Unknown);
        call.end(reply.clone());
        reply
    }

    /// Records that the current node is about to make a call. This is the form for code that blocks.
    pub fn begin(&self, call: Call) -> LeaseCall {
        self.begin_as(operation(&call), call)
    }

    pub(crate) fn begin_as(&self, operation: Operation, call: Call) -> LeaseCall {
        let node = self.sim.current_node();
        let pending = self.history.with(|history| history.begin(node.name(), self.sim.now(), call));
        LeaseCall { history: self.clone(), pending, operation }
    }

    /// Judges what only the end can show; see [`History::finish`].
    pub fn finish<S: AsRef<str>>(&self, stored: impl IntoIterator<Item = S>) {
        let stored = Vec::from_iter(stored);
        report(self.history.with(|history| history.clone().finish(&stored)));
    }
}

impl LeaseCall {
    /// Records the reply, and judges it.
    pub fn end(self, reply: Reply) {
        let (LeaseHistory { sim, history, answered }, id) = (self.history, self.operation.id());
        if !matches!(reply, Reply::Unknown) {
            answered.meet();
        }
        match &reply {
            Reply::Empty => self.operation.idle("nothing"),
            Reply::Leased { key, token, messages, .. } if messages.is_empty() => {
                self.operation.end(format_args!("{key}, token {token}"));
            }
            Reply::Leased { token, messages, .. } => {
                self.operation.end(format_args!("{}, token {token}", messages.join(", ")));
            }
            Reply::Done => self.operation.end("ok"),
            Reply::Refused => self.operation.end("refused"),
            _ => self.operation.end("unknown"),
        }
        report(
            history.with(|history| history.end(self.pending, sim.now(), reply)).inspect_err(|_| sim.mark_evidence(id)),
        );
    }
}

fn report(verdict: Result<(), Violation>) {
    if let Err(violation) = verdict {
        fail!(violation.rule.name(), "{}", violation.explanation);
    }
}
