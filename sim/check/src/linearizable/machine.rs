//! One key's operations and the model's states, as numbers. The search then needs no type of the model's.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{History, Model, Moment, Operation};

/// A state's number. The model starts in state 0.
pub(super) type State = u32;

/// What the search knows of an operation.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    /// The operation's number in its machine.
    pub operation: usize,
    pub begun: Moment,
    /// The moment by which it has taken effect, if it ever does.
    pub ended: Option<Moment>,
    /// Whether it must take effect. Only one that has ended must.
    pub required: bool,
    /// Whether it must give its recorded reply if it takes effect.
    pub checked: bool,
}

/// A model and its operations, as the search sees them.
pub(super) trait Machine {
    /// The state after the operation, unless its reply is checked and would not be the recorded one.
    fn step(&mut self, state: State, span: &Span) -> Option<State>;
    fn only_reads(&self, span: &Span) -> bool;
    fn same_call(&self, one: &Span, other: &Span) -> bool;
}

pub(super) struct Numbered<'a, M: Model> {
    history: &'a History<M>,
    /// Each operation's place in the history.
    indices: Vec<usize>,
    states: Vec<Rc<M::State>>,
    numbers: FxHashMap<Rc<M::State>, State>,
    /// An operation, and the reply to check it against in place of the recorded one.
    pub supposed: Option<(usize, M::Reply)>,
    /// An operation, and the first few replies that the model has given it since it was named here.
    pub watched: Option<(usize, Vec<M::Reply>)>,
}

/// The most replies that are kept for a watched operation.
pub(super) const MOST_WATCHED: usize = 12;

impl<'a, M: Model> Numbered<'a, M> {
    pub fn new(history: &'a History<M>, indices: Vec<usize>) -> Self {
        let numbers = FxHashMap::default();
        let mut machine = Self { history, indices, states: Vec::new(), numbers, supposed: None, watched: None };
        machine.number(history.model.start());
        machine
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn index(&self, operation: usize) -> usize {
        self.indices[operation]
    }

    pub fn operation(&self, operation: usize) -> &'a Operation<M::Call, M::Reply> {
        &self.history.operations[self.indices[operation]]
    }

    /// Every operation as it was recorded, in the order of their numbers.
    pub fn spans(&self) -> Vec<Span> {
        let span = |operation| {
            let Operation { begun, ended, .. } = self.operation(operation);
            let ended = ended.as_ref().map(|&(moment, _)| moment);
            Span { operation, begun: *begun, ended, required: ended.is_some(), checked: ended.is_some() }
        };
        (0..self.len()).map(span).collect()
    }

    fn expected(&self, span: &Span) -> Option<&M::Reply> {
        match &self.supposed {
            Some((operation, reply)) if *operation == span.operation => Some(reply),
            _ => self.operation(span.operation).ended.as_ref().filter(|_| span.checked).map(|(_, reply)| reply),
        }
    }

    fn number(&mut self, state: M::State) -> State {
        let (state, next) = (Rc::new(state), self.states.len() as State);
        let number = *self.numbers.entry(state.clone()).or_insert(next);
        self.states.extend((number == next).then_some(state));
        number
    }
}

impl<M: Model> Machine for Numbered<'_, M> {
    fn step(&mut self, state: State, span: &Span) -> Option<State> {
        let (before, call) = (&*self.states[state as usize], &self.operation(span.operation).call);
        let mut after = before.clone();
        let reply = self.history.model.step(&mut after, call);
        let fits = self.expected(span).is_none_or(|expected| *expected == reply);
        let unchanged = fits && after == *before;
        assert!(
            !fits || unchanged || !self.only_reads(span),
            "the model says that {call:?} only reads, but it changed the state and gave {reply:?}"
        );
        if let Some((operation, replies)) = &mut self.watched
            && *operation == span.operation
            && replies.len() < MOST_WATCHED
            && !replies.contains(&reply)
        {
            replies.push(reply);
        }
        fits.then(|| if unchanged { state } else { self.number(after) })
    }

    fn only_reads(&self, span: &Span) -> bool {
        self.history.model.only_reads(&self.operation(span.operation).call, self.expected(span))
    }

    fn same_call(&self, one: &Span, other: &Span) -> bool {
        self.operation(one.operation).call == self.operation(other.operation).call
    }
}
