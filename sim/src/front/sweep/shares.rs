//! Sharing time out among tests, so that it goes where seeds differ and are cheap.

use crate::runner::sweep::Summary;

/// So many seeds show whether a test's schedules vary.
const SAMPLE: u64 = 16;
/// With no time given, the most seeds for a test whose schedules no longer vary, and for any other. The first kind may
/// still depend on its entropy, as through the order of a hash map.
const MOST_SEEDS: [u64; 2] = [100, 1000];
/// Schedules vary while a seed has this chance of a new one. Even a test with one thread has some, as it starts and ends.
const VARIES: f64 = 0.1;
/// The time that each of those kinds gets, beside the other.
const WEIGHTS: [f64; 2] = [0.1, 1.0];

/// What one test could use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    seeds: u64,
    /// The most of those to run before it is asked again whether its schedules vary.
    at_once: u64,
    /// The CPU seconds of a seed.
    cost: f64,
    /// The CPU seconds that it has had.
    spent: f64,
    weight: f64,
}

impl Demand {
    /// `wanted` is the rest of its range, and `is_capped` says that the user has left the number of seeds to us.
    pub fn of(summary: &Summary, wanted: u64, cost: f64, is_capped: bool) -> Demand {
        let (had, explored) = (summary.seeds, summary.explored.as_ref());
        let varies = usize::from(had < SAMPLE || explored.is_some_and(|it| it.chance_of_new_schedule() >= VARIES));
        let most = if is_capped { MOST_SEEDS[varies] } else { u64::MAX };
        let at_once = match had {
            ..SAMPLE => SAMPLE - had,
            _ if is_capped => (4 * had).max(MOST_SEEDS[0]) - had,
            _ => u64::MAX,
        };
        let seeds = wanted.min(most.saturating_sub(had));
        Demand { seeds, at_once, cost: cost.max(1e-6), spent: summary.cpu_s, weight: WEIGHTS[varies] }
    }

    fn seeds_at(&self, level: f64) -> u64 {
        self.seeds.min(((level * self.weight - self.spent) / self.cost) as u64)
    }
}

/// The seeds that each gets of `cpu` more seconds. All come to have had the same time by weight, and what one cannot use
/// goes to the rest.
pub(super) fn share_out(demands: &[Demand], cpu: f64) -> Vec<u64> {
    let spent = |level| demands.iter().map(|it| it.seeds_at(level) as f64 * it.cost).sum::<f64>();
    let (mut affordable, mut too_much) =
        (0.0, (2.0 * cpu + demands.iter().map(|it| it.spent).sum::<f64>()) / WEIGHTS[0]);
    for _ in 0..48 {
        let level = (affordable + too_much) / 2.0;
        *(if spent(level) <= cpu { &mut affordable } else { &mut too_much }) = level;
    }
    let mut seeds = Vec::from_iter(demands.iter().map(|it| it.seeds_at(affordable)));
    // Tests of one cost all gain a seed at the same level, so some time may be left that is too little for them all.
    let mut left = cpu - spent(affordable);
    for (demand, seeds) in demands.iter().zip(&mut seeds) {
        if demand.seeds_at(too_much) > *seeds && demand.cost <= left {
            (*seeds, left) = (*seeds + 1, left - demand.cost);
        }
        *seeds = demand.at_once.min(*seeds);
    }
    seeds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Scenario;
    use crate::model::{Outcome, Seeds, Shard};
    use crate::runner::catalog::Target;
    use crate::runner::sweep::Mode;

    #[test]
    fn a_test_wants_more_seeds_while_its_schedules_vary() {
        let scenario = Scenario::blocking("a", |_| ());
        let seeds_of = |schedules: u64| {
            let target = Target::with_defaults(&scenario);
            let mut summary = Summary::new(&target, Default::default(), Mode::Sweep, Seeds::default(), Shard::WHOLE);
            while let [more @ (1..)] = share_out(&[Demand::of(&summary, u64::MAX, 1.0, true)], 1e6)[..] {
                for seed in summary.seeds..summary.seeds + more {
                    summary.record(seed, &Outcome { schedule: seed % schedules, ..Outcome::default() });
                }
            }
            summary.seeds
        };
        assert_eq!([1, 150, u64::MAX].map(seeds_of), [100, 400, 1000]);
    }

    #[test]
    fn time_goes_where_seeds_are_cheap_and_differ_and_none_is_wasted() {
        let demand = |seeds, cost, weight| Demand { seeds, at_once: u64::MAX, cost, spent: 0.0, weight };
        let demands = [
            demand(1000, 0.01, 1.0),
            demand(1000, 0.1, 1.0),
            demand(1000, 0.01, 0.1),
            demand(5, 0.01, 1.0),
            demand(1000, 30.0, 1.0),
        ];
        assert_eq!(share_out(&demands, 8.455), [400, 40, 40, 5, 0]);
        assert_eq!(share_out(&demands[..4], 1e6), [1000, 1000, 1000, 5]);
        assert_eq!(share_out(&[demand(9, 1.0, 1.0); 4], 2.5), [1, 1, 0, 0]);

        let cheap = Demand { at_once: 15, ..demand(1000, 0.02, 1.0) };
        let stress = Demand { spent: 8.0, ..demand(1000, 8.0, 1.0) };
        assert_eq!(share_out(&[cheap, cheap, stress], 25.0), [15, 15, 0], "the cheap ones will want that time");
    }
}
