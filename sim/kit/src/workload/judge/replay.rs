//! Judges a workload's results against the same calls, made by one thread on a fresh value.
//!
//! The idea is that of Burckhardt and others, "Line-Up" (PLDI 2010), and of Lincheck. A value can be neither copied nor
//! compared, so the checker's search does not apply. This one goes depth first, and goes back by starting again.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use rerace::{__kit, EventKind, Sim, fail};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::{Answer, Judge, Shown, effective};
use crate::workload::Draw;
use crate::workload::client::Host;
use crate::workload::draw::Locker;
use crate::workload::journal::{Call, Ending, name_of_client};
use crate::workload::operation::{Action, Manner, Spec};

/// The most calls that a search repeats.
const BUDGET: u64 = 1_000_000;

/// The kind of a [`Workload`](crate::workload::Workload) whose results are compared with those of one thread.
pub struct Sequential<T>(Box<dyn Fn() -> T + Send + Sync>);

impl<T> Sequential<T> {
    pub(in crate::workload) fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self(Box::new(make))
    }
}

/// A value, and the calls that have been made on it. The states go before the value.
struct Subject<T> {
    lockers: BTreeMap<u64, Locker>,
    value: Option<T>,
    made: Vec<usize>,
}

struct Search<T> {
    sim: Sim,
    judge: Sequential<T>,
    spec: Arc<Spec<T>>,
    runtime: Handle,
    /// By their beginning.
    calls: Vec<Call>,
    subject: Option<Subject<T>>,
    /// The order so far, and for each call whether it is in that.
    order: Vec<usize>,
    is_placed: Vec<bool>,
    repeated: u64,
    /// The call that no order has got past yet: how many results fit before it, the call, and what one thread got.
    furthest: Option<(usize, usize, String)>,
}

impl<T: Clone> Search<T> {
    /// `None` if the call waits, which on one thread it would do for ever.
    fn make(&mut self, subject: &mut Subject<T>, at: usize) -> Option<Answer> {
        let Call { operation, client, ref numbers, .. } = self.calls[at];
        let operation = &self.spec.operations[operation];
        self.repeated += 1;
        if self.repeated.is_multiple_of(1024) {
            self.sim.event(EventKind::Point, "the workload's calls are still being repeated");
        }
        subject.made.push(at);
        if matches!(operation.action, Action::Replace(_)) {
            subject.lockers.clear();
        }
        let draw = Draw::repeating(client, Some(subject.lockers.entry(client).or_default().clone()), numbers);
        let value = || subject.value.clone().expect("only a replacement takes it, and puts another back");
        let limit = if operation.manner == Manner::Waiting { self.spec.longest_wait() } else { self.spec.patience };
        match &operation.action {
            Action::Blocking(call) => Some(Answer(call(value(), draw))),
            Action::Async(call) => {
                self.runtime.block_on(timeout(limit, call(value(), draw))).ok().flatten().map(Answer)
            }
            Action::Replace(call) => {
                subject.value = subject.value.take().map(|old| self.runtime.block_on(call(old, draw)));
                Some(Answer(None))
            }
        }
    }

    /// What the call gives after the order so far.
    fn try_next(&mut self, at: usize) -> Option<Answer> {
        let mut subject = self.subject.take().filter(|subject| self.order.starts_with(&subject.made));
        let mut subject = subject.take().unwrap_or_else(|| Subject {
            lockers: BTreeMap::new(),
            value: Some((self.judge.0)()),
            made: Vec::new(),
        });
        while let Some(&earlier) = self.order.get(subject.made.len()) {
            self.make(&mut subject, earlier);
        }
        let answer = self.make(&mut subject, at);
        self.subject = Some(subject);
        answer
    }

    /// Whether the order so far can be completed. `fitted` counts its calls that have results.
    fn extend(&mut self, fitted: usize) -> bool {
        let open = || (0..self.calls.len()).filter(|&at| !self.is_placed[at]);
        let Some(due) = open().filter(|&at| self.calls[at].has_returned()).min_by_key(|&at| self.calls[at].ended)
        else {
            return true;
        };
        let mut candidates = Vec::from_iter(open().take_while(|&at| self.calls[at].begun < self.calls[due].ended));
        candidates.sort_by_key(|&at| (!self.calls[at].has_returned(), self.calls[at].ended));
        for at in candidates {
            if self.repeated > BUDGET {
                return false;
            }
            let fits = match (self.try_next(at), &self.calls[at].ending) {
                (Some(answer), Ending::Returned(reply)) if answer == Answer(reply.clone()) => true,
                (answer, Ending::Returned(_)) => {
                    if at == due && self.furthest.as_ref().is_none_or(|furthest| furthest.0 < fitted) {
                        let got = answer.map_or("waits for ever".to_owned(), |answer| format!("gets {answer:?}"));
                        self.furthest = Some((fitted, at, got));
                    }
                    false
                }
                (answer, _) => answer.is_some(),
            };
            if fits {
                self.order.push(at);
                self.is_placed[at] = true;
                if self.extend(fitted + usize::from(self.calls[at].has_returned())) {
                    return true;
                }
                self.is_placed[at] = false;
                self.order.pop();
            }
        }
        false
    }

    fn enforce(mut self) {
        if self.extend(0) {
            return;
        }
        let count = self.calls.len();
        let Some((fitted, at, got)) = self.furthest.take().filter(|_| self.repeated <= BUDGET) else {
            fail!(
                "linearizability-unknown",
                "{BUDGET} repeated calls did not settle whether the workload's {count} are linearizable; lower \
                 `max_calls`, or give it a model"
            )
        };
        let call @ Call { ending: Ending::Returned(reply), .. } = &self.calls[at] else { unreachable!("it was due") };
        call.mark(&self.sim);
        fail!(
            "linearizable",
            "no order of the {count} calls gives their results on one thread.\n{}'s {:?} returned {:?}, but one thread \
             {got}, in an order that explains {fitted} of the others.",
            name_of_client(call.client),
            Shown(&self.spec.operations[call.operation].name, &call.numbers),
            Answer(reply.clone()),
        );
    }
}

impl<T: Clone + Send + Sync + 'static> Judge<T> for Sequential<T> {
    const JUDGES: bool = true;

    async fn judge(self, sim: &Sim, spec: Arc<Spec<T>>, calls: Vec<Call>) {
        let (calls, runtime) = (effective(calls), Handle::current());
        // A survey is of the workload's calls, and their repeats would drown them out.
        if __kit::is_survey() {
            return;
        }
        let search = Search {
            sim: sim.clone(),
            judge: self,
            spec,
            runtime: runtime.clone(),
            is_placed: vec![false; calls.len()],
            calls,
            subject: None,
            order: Vec::new(),
            repeated: 0,
            furthest: None,
        };
        let judge = move || Host::on_this_thread(runtime, async |_| search.enforce());
        __kit::thread(&sim.current_node(), "one thread", judge).await.expect("its node is the one that waits for it");
    }
}

impl<T> Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequential").finish_non_exhaustive()
    }
}
