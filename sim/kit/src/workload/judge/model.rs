//! Judges a workload's results against a model, with the linearizability checker.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::Arc;

use rerace::__kit::Unswitched;
use rerace::Sim;
use rerace_check::linearizable::{History, Model};

use super::{Answer, Judge, Shown, effective};
use crate::store_history::enforce;
use crate::workload::Draw;
use crate::workload::journal::{Call, Ending, name_of_client};
use crate::workload::operation::{Manner, Reply, Spec};

type Step<S> = Box<dyn Fn(&mut S, Draw) -> Arc<dyn Reply>>;

/// The kind of a [`Workload`](crate::workload::Workload) whose results are compared with a model's.
pub struct Modelled<S> {
    start: S,
    /// By operation.
    steps: BTreeMap<usize, Step<S>>,
}

impl<S> Modelled<S> {
    pub(in crate::workload) fn new(start: S) -> Self {
        Self { start, steps: BTreeMap::new() }
    }

    #[track_caller]
    pub(in crate::workload) fn add<R: Reply>(
        &mut self,
        at: usize,
        name: &str,
        step: impl Fn(&mut S, Draw) -> R + 'static,
    ) {
        let known = self.steps.insert(at, Box::new(move |state, draw| Arc::new(step(state, draw))));
        assert!(known.is_none(), "the operation {name:?} has two models");
    }
}

#[derive(PartialEq)]
struct Asked<'a> {
    operation: usize,
    client: u64,
    shown: Shown<'a>,
    /// If not, it may have been stopped before it had drawn all its numbers.
    has_returned: bool,
}

impl Debug for Asked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(f)
    }
}

struct Steps<'a, S>(&'a Modelled<S>);

impl<'a, S: Clone + Eq + Hash> Model for Steps<'a, S> {
    type State = S;
    type Call = Asked<'a>;
    type Reply = Answer;

    fn start(&self) -> S {
        self.0.start.clone()
    }

    fn step(&self, state: &mut S, &Asked { operation, client, ref shown, has_returned }: &Asked<'a>) -> Answer {
        let Some(step) = self.0.steps.get(&operation) else { return Answer(None) };
        let (draw, before) = (Draw::repeating(client, None, shown.1), (!has_returned).then(|| state.clone()));
        let reply = step(state, draw.clone());
        if draw.has_overrun() {
            *state = before.unwrap_or_else(|| panic!("the model of {shown:?} draws more numbers than the call did"));
        }
        Answer(Some(reply))
    }
}

impl<T, S: Clone + Eq + Hash> Judge<T> for Modelled<S> {
    const JUDGES: bool = true;

    fn validate(&self, spec: &Spec<T>) {
        for (at, operation) in spec.operations.iter().enumerate() {
            let is_modelled = self.steps.contains_key(&at) || operation.manner == Manner::Alone;
            assert!(is_modelled, "the operation {:?} has no model; follow it with `model`", operation.name);
        }
    }

    async fn judge(self, sim: &Sim, spec: Arc<Spec<T>>, calls: Vec<Call>) {
        let calls = effective(calls);
        let ends = calls.iter().enumerate().filter(|(_, call)| call.has_returned()).map(|(at, call)| (call.ended, at));
        let mut moments = Vec::from_iter(calls.iter().map(|call| call.begun).zip(0..).chain(ends));
        moments.sort_unstable();
        let verdict = Unswitched::new(()).with(|()| {
            let (mut history, mut pending) = (History::new(Steps(&self)), BTreeMap::new());
            for (moment, at) in moments {
                let call @ &Call { operation, client, .. } = &calls[at];
                if let (Some(begun), Ending::Returned(reply)) = (pending.remove(&at), &call.ending) {
                    history.end(begun, moment.time, Answer(reply.clone()));
                } else {
                    let shown = Shown(&spec.operations[operation].name, &call.numbers);
                    let asked = Asked { operation, client, shown, has_returned: call.has_returned() };
                    pending.insert(at, history.begin(&name_of_client(client), moment.time, asked));
                }
            }
            history.check()
        });
        enforce(verdict, |at| calls[at].mark(sim));
    }
}

impl<S> Debug for Modelled<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Modelled").finish_non_exhaustive()
    }
}
