//! What a run finds out besides its verdict: reached labels, measures and notices.

use std::collections::BTreeMap;
use std::mem::take;
use std::panic::Location;

use crate::model::{Histogram, Outcome, short_path};

#[derive(Default)]
pub(crate) struct Findings {
    reached: BTreeMap<String, bool>,
    measures: BTreeMap<String, Histogram>,
    began: BTreeMap<&'static Location<'static>, bool>,
    notices: Vec<String>,
    /// See [`Outcome::was_busy`].
    pub was_busy: bool,
    /// See [`Outcome::has_random_addresses`].
    pub has_random_addresses: bool,
    /// See [`Outcome::is_invariant`].
    pub is_invariant: bool,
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

    pub(in crate::kernel) fn hand_over(&mut self, outcome: &mut Outcome) {
        (outcome.reached, outcome.measures) = (take(&mut self.reached), take(&mut self.measures));
        let named = |(place, began): (&Location<'_>, bool)| {
            (format!("{}:{}:{}", short_path(place.file()), place.line(), place.column()), began)
        };
        outcome.began = take(&mut self.began).into_iter().map(named).collect();
        (outcome.notices, outcome.was_busy) = (take(&mut self.notices), self.was_busy);
        outcome.has_random_addresses = self.has_random_addresses;
        outcome.is_invariant = self.is_invariant;
    }
}
