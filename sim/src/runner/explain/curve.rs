//! The chance of failure along a run, measured at as few places as will show where it rises.
//!
//! Place `i` is the moment before the run's `i`th decision, and the last place is its end.

use std::collections::btree_map::{BTreeMap, Entry};

/// How many continuations are drawn at each place. The count of failures then has a standard deviation below 3.
pub(super) const DRAWS: u32 = 32;
/// A smaller rise than this, about two standard deviations, is within the noise of so few draws.
const NOTABLE: u32 = DRAWS / 5;
/// How many places may be spent on narrowing down rises. Each halves a stretch, so this finds two rises among 4,000
/// decisions. Finding the place of certainty is not counted.
const BUDGET: usize = 24;
/// Above this count the failure is all but certain. No notable rise fits there, so any rise counts.
const NEARLY_ALL: u32 = DRAWS - 2;
/// Added to both counts of a ratio, so that a rise from 0 to 1 does not look infinite, nor outrank one from 8 to 32.
const PSEUDOCOUNT: u32 = 3;

/// How many continuations failed, at each place that was tried.
pub(super) struct Curve(pub BTreeMap<usize, u32>);

/// A decision that made the failure more likely.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rise {
    pub place: usize,
    pub before: u32,
    pub after: u32,
}

impl Rise {
    /// By what factor it multiplied the chance.
    pub fn factor(&self) -> f64 {
        f64::from(self.after + PSEUDOCOUNT) / f64::from(self.before + PSEUDOCOUNT)
    }
}

impl Curve {
    /// Tries the start and both sides of each suspect, then bisects toward certainty and toward each rise.
    pub fn measure<E>(
        decisions: usize,
        suspects: &[usize],
        mut failures: impl FnMut(usize) -> Result<u32, E>,
    ) -> Result<Curve, E> {
        let mut curve = Curve(BTreeMap::new());
        for place in suspects.iter().flat_map(|&place| [place, place + 1]).chain([0, decisions]) {
            if let Entry::Vacant(entry) = curve.0.entry(place) {
                entry.insert(failures(place)?);
            }
        }
        let mut budget = BUDGET;
        loop {
            let wide = || curve.stretches().filter(|(rise, end)| end - rise.place > 1);
            let to_certainty = wide().find(|&(_, end)| Some(end) == curve.certain());
            let steepest = wide().filter(|(rise, _)| budget > 0 && rise.after >= rise.before + NOTABLE);
            let steepest = steepest.max_by_key(|(rise, _)| rise.after - rise.before);
            let Some((rise, end)) = to_certainty.or(steepest) else { return Ok(curve) };
            budget -= usize::from(to_certainty.is_none());
            let middle = rise.place.midpoint(end);
            curve.0.insert(middle, failures(middle)?);
        }
    }

    /// The first place from which every continuation failed.
    pub fn certain(&self) -> Option<usize> {
        self.0.iter().rev().take_while(|&(_, &failed)| failed == DRAWS).last().map(|(&place, _)| place)
    }

    /// The single decisions that raised the chance notably, or to near certainty, where little room is left to rise.
    pub fn rises(&self) -> Vec<Rise> {
        let single = self.stretches().filter(|(rise, end)| end - rise.place == 1).map(|(rise, _)| rise);
        let telling = |rise: &Rise| rise.after >= rise.before + NOTABLE || rise.after > rise.before.max(NEARLY_ALL);
        single.filter(telling).collect()
    }

    /// The change between each two neighbouring places, and the later place.
    fn stretches(&self) -> impl Iterator<Item = (Rise, usize)> {
        let pairs = self.0.iter().zip(self.0.iter().skip(1));
        pairs.map(|((&place, &before), (&end, &after))| (Rise { place, before, after }, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(decisions: usize, failures: impl Fn(usize) -> u32) -> Curve {
        Curve::measure(decisions, &[], |place| Ok::<_, ()>(failures(place))).unwrap()
    }

    #[test]
    fn two_rises_among_many_decisions_are_both_found() {
        let curve = measure(100_000, |place| match place {
            0..=700 => 1,
            701..=61_234 => 16,
            _ => DRAWS,
        });
        let rises = curve.rises();
        assert_eq!(
            rises,
            [Rise { place: 700, before: 1, after: 16 }, Rise { place: 61_234, before: 16, after: DRAWS }]
        );
        assert!(rises[0].factor() > rises[1].factor());
        assert_eq!(curve.certain(), Some(61_235));
        assert!(curve.0.len() < 40);
    }

    #[test]
    fn a_slow_climb_still_ends_in_a_rise() {
        assert_eq!(
            measure(32, |place| place as u32).rises().last(),
            Some(&Rise { place: 31, before: 31, after: DRAWS })
        );
    }

    #[test]
    fn a_run_that_was_always_going_to_fail_has_no_rise() {
        let curve = measure(50, |_| DRAWS);
        assert_eq!((curve.certain(), curve.rises()), (Some(0), vec![]));
    }
}
