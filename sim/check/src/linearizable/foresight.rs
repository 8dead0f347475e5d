//! What a model can tell from a whole history before any search, and how the queue does so.
//!
//! The order of two enqueues shows only when their values come out, so a search would guess at each pair and learn late
//! that it was wrong. Enqueuing in the order in which the dequeues begin needs no second guess, if the values differ.
//! The contradictions are those of Henzinger, Sezgin and Vafeiadis, "Aspect-Oriented Linearizability Proofs" (2013),
//! except for a queue that is kept from being empty by several values in turn, which is left to the search.

use std::hash::Hash;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Moment, Operation, QueueCall, Reply};

/// Operations go by their places in the list that the model was given.
#[derive(Default)]
pub struct Foresight {
    /// For each operation, or for none.
    pub(super) effects: Vec<Effect>,
    /// Operations that rule out every order, given the rest. The last is the one whose reply is wrong.
    pub(super) contradiction: Option<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// It shows at once, or nothing is known of it.
    Immediate,
    /// The reply of this operation shows it. That is a guess if the call was answered, and certain if it was not.
    SeenBy(usize),
    Unseen,
}

/// The operations on one key, as they were recorded.
pub struct Calls<'a, C, R>(pub(super) Vec<&'a Operation<C, R>>);

const NEVER: Moment = Moment { time: Duration::MAX, order: u64::MAX };

/// The enqueues of one value, and the dequeues that returned it, each by their beginning.
#[derive(Default)]
struct Uses {
    enqueues: Vec<usize>,
    dequeues: Vec<usize>,
}

pub(super) fn of_a_queue<V: Eq + Hash>(Calls(calls): &Calls<QueueCall<V>, Reply<V>>) -> Foresight {
    let mut order = Vec::from_iter(0..calls.len());
    order.sort_by_key(|&at| calls[at].begun);
    let mut values: FxHashMap<&V, Uses> = FxHashMap::default();
    let (mut empties, mut first_unanswered) = (Vec::new(), NEVER);
    for at in order {
        match (&calls[at].call, &calls[at].ended) {
            (QueueCall::Enqueue(value), _) => values.entry(value).or_default().enqueues.push(at),
            (QueueCall::Dequeue, Some((_, Reply::Value(value)))) => values.entry(value).or_default().dequeues.push(at),
            (QueueCall::Dequeue, Some(_)) => empties.push(at),
            (QueueCall::Dequeue, None) => first_unanswered = first_unanswered.min(calls[at].begun),
        }
    }
    let ended = |at: usize| calls[at].ended.as_ref().map_or(NEVER, |(moment, _)| *moment);

    let (mut effects, mut contradictions) = (vec![Effect::Immediate; calls.len()], Vec::new());
    // Each value that was certainly inside for a time: its enqueue, and the first moment at which it may have left.
    let mut stays = Vec::new();
    // Each dequeue that needs all to have left that was enqueued before some operation began, and that operation.
    let mut needs = Vec::from_iter(empties.into_iter().map(|dequeue| (dequeue, dequeue)));
    for Uses { enqueues, dequeues } in values.values() {
        for (nth, &enqueue) in enqueues.iter().enumerate() {
            let may_guess = enqueues.len() == 1 || calls[enqueue].ended.is_some();
            effects[enqueue] = dequeues.get(nth).filter(|_| may_guess).map_or(Effect::Unseen, |&it| Effect::SeenBy(it));
        }
        match (&enqueues[..], &dequeues[..]) {
            ([], &[dequeue, ..]) => contradictions.push(vec![dequeue]),
            (&[enqueue], &[dequeue, ..]) if ended(dequeue) < calls[enqueue].begun => contradictions.push(vec![dequeue]),
            (&[_], &[first, second, ..]) => contradictions.push(vec![first, second]),
            (&[enqueue], &[dequeue]) => {
                stays.push((enqueue, calls[dequeue].begun));
                needs.push((dequeue, enqueue));
            }
            (&[enqueue], []) => stays.push((enqueue, first_unanswered)),
            _ => {}
        }
    }
    stays.sort_by_key(|&(enqueue, _)| (ended(enqueue), enqueue));
    let longest = Vec::from_iter(stays.iter().scan(None, |longest: &mut Option<(usize, Moment)>, &stay| {
        *longest = longest.filter(|longest| longest.1 >= stay.1).or(Some(stay));
        *longest
    }));
    for (dequeue, later) in needs {
        let before = stays.partition_point(|&(enqueue, _)| ended(enqueue) < calls[later].begun);
        if let Some(&(ahead, _)) = longest[..before].last().filter(|(_, leaves)| ended(dequeue) < *leaves) {
            let witnesses = [ahead, later].into_iter().filter(|&at| at != dequeue && calls[at].ended.is_some());
            contradictions.push(witnesses.chain([dequeue]).collect());
        }
    }
    Foresight { effects, contradiction: contradictions.into_iter().min_by_key(|it| ended(it[it.len() - 1])) }
}
