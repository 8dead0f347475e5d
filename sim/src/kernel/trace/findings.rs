//! What a run finds out besides its verdict: reached labels, measures, notices, its workload and its cancellations.

use std::collections::BTreeMap;
use std::mem::take;
use std::panic::Location;

use crate::model::{Cancellation, Failure, Histogram, Outcome, WorkloadStep, short_path};

/// How many of the latest awaits have their stacks kept.
const KEPT_AWAITS: usize = 4096;

#[derive(Default)]
pub(crate) struct Findings {
    reached: BTreeMap<String, bool>,
    measures: BTreeMap<String, Histogram>,
    began: BTreeMap<&'static Location<'static>, bool>,
    notices: Vec<String>,
    /// By the numbers of its steps.
    pub workload: BTreeMap<u64, WorkloadStep>,
    /// How many times a cancellable future has taken its waker, and the stacks of the latest by their numbers.
    awaits: (u64, BTreeMap<u64, Vec<u32>>),
    cancellations: Vec<Cancellation>,
    /// How the run fails if its body returns now. One that has been met is `None`.
    pub obligations: Vec<Option<Failure>>,
    /// See [`Outcome::was_busy`].
    pub was_busy: bool,
    /// See [`Outcome::has_random_addresses`].
    pub has_random_addresses: bool,
    /// See [`Outcome::is_invariant`].
    pub is_invariant: bool,
    /// See [`Outcome::has_checkpoint`].
    pub has_checkpoint: bool,
}

impl Findings {
    pub fn sometimes(&mut self, label: &str, reached: bool) {
        match self.reached.get_mut(label) {
            Some(before) => *before |= reached,
            None => drop(self.reached.insert(label.to_owned(), reached)),
        }
    }

    /// Notes that work was handed over at this place, or that it has begun.
    pub fn work(&mut self, place: &'static Location<'static>, has_begun: bool) {
        *self.began.entry(place).or_default() |= has_begun;
    }

    /// The value must be finite.
    pub fn measure(&mut self, label: &str, value: f64) {
        self.measures.entry(label.to_owned()).or_default().record(value);
    }

    /// Tells the user, once, of a limit on the usual promises.
    pub fn notice(&mut self, text: &str) {
        if !self.notices.iter().any(|known| known == text) {
            self.notices.push(text.to_owned());
        }
    }

    /// Numbers an await, from 1. Only a traced run has its stack.
    pub fn note_await(&mut self, stack: Option<Vec<u32>>) -> u64 {
        let (count, stacks) = &mut self.awaits;
        *count += 1;
        stacks.extend(stack.map(|stack| (*count, stack)));
        if stacks.len() > KEPT_AWAITS {
            stacks.pop_first();
        }
        *count
    }

    /// `found` is the number of the future's latest await, and whether that was in its last poll.
    pub fn note_cancellation(&mut self, step: u64, found: Option<(u64, bool)>, marked_at: &Location<'_>) {
        let stack = found.and_then(|(number, _)| self.awaits.1.get(&number)).cloned().unwrap_or_default();
        let (is_sure, marked_at) = (found.is_some_and(|it| it.1), (marked_at.file().to_owned(), marked_at.line()));
        self.cancellations.push(Cancellation { step, stack, is_sure, marked_at });
    }

    pub(in crate::kernel) fn hand_over(&mut self, outcome: &mut Outcome) {
        outcome.workload = take(&mut self.workload).into_values().collect();
        outcome.cancellations = take(&mut self.cancellations);
        (outcome.reached, outcome.measures) = (take(&mut self.reached), take(&mut self.measures));
        let named = |(place, began): (&Location<'_>, bool)| {
            (format!("{}:{}:{}", short_path(place.file()), place.line(), place.column()), began)
        };
        outcome.began = take(&mut self.began).into_iter().map(named).collect();
        (outcome.notices, outcome.was_busy) = (take(&mut self.notices), self.was_busy);
        outcome.has_random_addresses = self.has_random_addresses;
        (outcome.is_invariant, outcome.has_checkpoint) = (self.is_invariant, self.has_checkpoint);
    }
}
