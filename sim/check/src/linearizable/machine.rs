//! One key's operations and the model's states, as numbers. The search then needs no type of the model's.

use super::foresight::{Calls, Effect, Foresight};
use super::states::{State, States};
use super::{History, Model, Moment, Operation};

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
    /// `is_revisit` says that it is worth the cost to recognise a state that has been reached before.
    fn step(&mut self, state: State, span: &Span, is_revisit: bool) -> Option<State>;
    fn only_reads(&self, span: &Span) -> bool;
    fn same_call(&self, one: &Span, other: &Span) -> bool;
    fn effect(&self, span: &Span) -> Effect;
    /// The steps that handling states has cost since this was last asked.
    fn take_work(&mut self) -> u64;
    /// The memory that the states take.
    fn bytes(&self) -> u64;
    /// Frees all states but the first.
    fn forget_states(&mut self);
}

pub(super) struct Numbered<'a, M: Model> {
    history: &'a History<M>,
    /// Each operation's place in the history.
    indices: Vec<usize>,
    states: States<M::State>,
    pub foresight: Foresight,
    /// An operation, and the reply to check it against in place of the recorded one.
    pub supposed: Option<(usize, M::Reply)>,
    /// An operation, and the first few replies that the model has given it since it was named here.
    pub watched: Option<(usize, Vec<M::Reply>)>,
}

/// The most replies that are kept for a watched operation.
pub(super) const MOST_WATCHED: usize = 12;

impl<'a, M: Model> Numbered<'a, M> {
    pub fn new(history: &'a History<M>, indices: Vec<usize>) -> Self {
        let foresight = history.model.__foresee(&Calls(indices.iter().map(|&it| &history.operations[it]).collect()));
        let states = States::new(history.model.start());
        Self { history, indices, states, foresight, supposed: None, watched: None }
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

    /// Whether some reply other than the recorded one is of interest.
    fn is_in_question(&self, operation: usize) -> bool {
        self.supposed.as_ref().is_some_and(|it| it.0 == operation)
            || self.watched.as_ref().is_some_and(|it| it.0 == operation)
    }
}

impl<M: Model> Machine for Numbered<'_, M> {
    fn step(&mut self, state: State, span: &Span, is_revisit: bool) -> Option<State> {
        let (History { model, operations, .. }, call) = (self.history, &self.operation(span.operation).call);
        if let Some((before, expected)) = self.states.peek(state).zip(self.expected(span))
            && !self.is_in_question(span.operation)
            && !model.__may_reply(before, call, expected)
        {
            return None;
        }
        let repeat = |value: &mut M::State, it: usize| drop(model.step(value, &operations[self.indices[it]].call));
        let mut value = self.states.take(state, repeat);
        let reply = model.step(&mut value, call);
        let fits = self.expected(span).is_none_or(|expected| *expected == reply);
        let is_unchanged = if self.states.is_small(state) {
            let is_unchanged = fits && self.states.peek(state) == Some(&value);
            assert!(
                !fits || is_unchanged || !self.only_reads(span),
                "the model says that {call:?} only reads, but it changed the state and gave {reply:?}"
            );
            is_unchanged
        } else {
            model.only_reads(call, Some(&reply))
        };
        if let Some((operation, replies)) = &mut self.watched
            && *operation == span.operation
            && replies.len() < MOST_WATCHED
            && !replies.contains(&reply)
        {
            replies.push(reply);
        }
        if is_unchanged {
            self.states.put_back(state, value);
            return fits.then_some(state);
        }
        fits.then(|| self.states.add(state, span.operation, value, is_revisit))
    }

    fn only_reads(&self, span: &Span) -> bool {
        self.history.model.only_reads(&self.operation(span.operation).call, self.expected(span))
    }

    fn same_call(&self, one: &Span, other: &Span) -> bool {
        self.operation(one.operation).call == self.operation(other.operation).call
    }

    fn effect(&self, span: &Span) -> Effect {
        match self.foresight.effects.get(span.operation) {
            Some(&Effect::SeenBy(observer)) if self.is_in_question(observer) => Effect::Unseen,
            effect => effect.copied().unwrap_or(Effect::Immediate),
        }
    }

    fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.states.work)
    }

    fn bytes(&self) -> u64 {
        self.states.bytes
    }

    fn forget_states(&mut self) {
        self.states = States::new(self.history.model.start());
    }
}
