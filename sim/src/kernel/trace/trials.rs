//! Counting a run's faults, and the points at which it did or did not hold anyone.

use std::collections::BTreeMap;
use std::mem::take;

use rustc_hash::FxHashMap;

use crate::model::source::shape;
use crate::model::{Family, MOST_POINTS, Secrets, Tried};

#[derive(Default)]
pub(in crate::kernel) struct Trials {
    faults: BTreeMap<Family, u64>,
    /// By the hash of a name: the first that had it, and whether anyone has been held there.
    points: FxHashMap<u64, (String, bool)>,
}

impl Trials {
    pub fn count_fault(&mut self, family: Family) {
        *self.faults.entry(family).or_default() += 1;
    }

    pub fn pass_point(&mut self, hash: u64, name: &str, is_held: bool) {
        if let Some((_, was_held)) = self.points.get_mut(&hash) {
            *was_held |= is_held;
        } else if self.points.len() < MOST_POINTS {
            self.points.insert(hash, (name.to_owned(), is_held));
        }
    }

    pub fn hand_over(&mut self, secrets: &Secrets, tried: &mut Tried) {
        tried.faults = take(&mut self.faults);
        tried.points = Vec::from_iter(self.points.drain().map(|(_, (mut name, is_held))| {
            secrets.hide(&mut name);
            (String::from_utf8_lossy(&shape(&name)).into_owned(), is_held)
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::source::name_hash;

    #[test]
    fn points_that_differ_only_in_numbers_are_one() {
        let (mut trials, mut tried) = (Trials::default(), Tried::default());
        [("job 17 SET a = $12", false), ("job 3 SET a = $12", true)]
            .iter()
            .for_each(|it| trials.pass_point(name_hash(it.0), it.0, it.1));
        trials.hand_over(Secrets::none(), &mut tried);
        assert_eq!(tried.points, [("job # SET a = $12".to_owned(), true)]);
    }
}
