//! Making a failure's script short: drop choices, then lower the rest.
//!
//! Dropping is delta debugging (Zeller and Hildebrandt, 2002) with two departures. It only ever removes a chunk, and
//! never keeps one alone. And it runs on whole classes and labels first, since a first failure has thousands of
//! latencies and thread switches that rarely matter.
//!
//! The steps:
//!
//! 1. It drops whole classes, from Preemption up to Hold, then whole labels, then ever shorter stretches of choices.
//! 2. It lowers each remaining number and duration by bisection, and drops again until nothing changes.
//! 3. If choices of the network or the schedule remain, it tries up to 200 single holds in place of all but the scenario's
//!    own choices. If preemptions still remain, it tries up to 200 single choices of other classes in their place.
//! 4. If preemptions or more than five choices still remain, it draws up to 200 fresh runs of the seed, shrinks up to four
//!    that fail the check, and keeps the best. A script with no preemption beats any that has one.
//! 5. A workload then loses steps, clients and calls, with fresh schedules for each smaller one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Found, Probe, workload};
use crate::model::{Choice, Class, Plan, Value};

/// A script this short, with no preemption in it, is not worth a search for a better one.
const SHORT: usize = 5;
/// How many fresh runs of the seed may be drawn in that search, over all restarts. It bounds what a rare failure costs.
const FRESH_RUNS: u64 = 200;
/// How many of their failures are shrunk. Each costs as much as the first did, so it bounds what a common one costs.
const RESTARTS: usize = 4;
/// The steps in which a duration is lowered, in nanoseconds: the first that fits. A reader can take in `3ms`, and
/// bisecting to the nanosecond would take twenty more runs.
const ROUND_UNITS: [u64; 2] = [1_000_000, 1_000];

impl Probe<'_> {
    /// The simplest run that could be found to fail the same check, or to panic on the same line.
    pub fn shrink(&mut self, found: Found) -> Found {
        self.place = found.outcome.failure.as_ref().and_then(|failure| failure.place.clone());
        let best = self.minimise(found);
        let mut best = self.with_simple_schedule(best);
        // Dropping a choice renumbers later ones, so a script can be stuck long where another failure would not be.
        let (seed, mut salt) = (best.seed, 0);
        for _ in 0..RESTARTS {
            if matches!(cost(&best), (_, false, ..=SHORT)) {
                break;
            }
            let fresh = (salt..FRESH_RUNS).map(|salt| (seed, Plan::Branch { script: Vec::new(), step: 0, salt }));
            let Some((place, other)) = self.first(fresh) else { break };
            salt += place as u64 + 1;
            best = std::cmp::min_by_key(best, self.minimise(other), cost);
        }
        if workload::calls(&best.outcome.choices) > 0 {
            best = self.shrink_workload(best);
            best = self.with_simple_schedule(best);
        }
        best
    }

    fn with_simple_schedule(&mut self, best: Found) -> Found {
        self.simplify_schedule(&best).map_or(best, |simpler| self.minimise(simpler))
    }

    pub(super) fn minimise(&mut self, mut best: Found) -> Found {
        self.drop_groups(&mut best, |_| ());
        self.drop_groups(&mut best, |choice| choice.class);
        self.drop_groups(&mut best, |choice| choice.key.label.clone());
        self.drop_groups(&mut best, |choice| (choice.key.label.clone(), choice.key.node.clone()));
        while !self.cut_short {
            let before = best.outcome.choices.len();
            self.drop_groups(&mut best, |choice| choice.key.clone());
            if best.outcome.choices.len() >= before && !self.lower_values(&mut best) {
                break;
            }
        }
        best
    }

    /// Drops runs of groups, halving their length down to one. It works from the end, where the least telling
    /// choices stand, and the latest, whose loss renumbers nothing.
    fn drop_groups<G: Ord>(&mut self, best: &mut Found, group: impl Fn(&Choice) -> G) {
        let (mut ranks, mut groups) = rank(&best.outcome.choices, &group);
        let (mut size, mut end) = (groups.div_ceil(2), groups);
        while size > 0 && !self.cut_short {
            let ends = (1..=end).rev().step_by(size);
            let scripts = ends.map(|end| {
                let dropped = end.saturating_sub(size)..end;
                let kept = best.outcome.choices.iter().zip(&ranks).filter(|(_, rank)| !dropped.contains(rank));
                kept.map(|(choice, _)| choice.clone()).collect()
            });
            if let Some((place, smaller)) = self.first_script(best.seed, scripts) {
                *best = smaller;
                (ranks, groups) = rank(&best.outcome.choices, &group);
                end = end.saturating_sub((place + 1) * size).min(groups);
            } else {
                size = if size == 1 { 0 } else { size.min(groups).div_ceil(2) };
                end = groups;
            }
        }
    }

    /// Bisects each number and duration toward its floor, in round steps. True if any moved.
    fn lower_values(&mut self, best: &mut Found) -> bool {
        let mut moved = false;
        for Choice { key, value, floor, .. } in best.outcome.choices.clone() {
            let Some(ladder) = floor.and_then(|floor| Ladder::between(&floor, &value)) else { continue };
            let (mut passes, mut fails) = (0, ladder.rungs);
            // The lowest rung goes first, since most values matter only in being above the floor.
            let mut rung = 1;
            while rung > passes && rung < fails {
                let mut script = best.outcome.choices.clone();
                let Some(choice) = script.iter_mut().find(|choice| choice.key == key) else { break };
                choice.value = ladder.value(rung);
                match self.first_script(best.seed, [script].into_iter()) {
                    Some((_, lower)) => (*best, fails, moved) = (lower, rung, true),
                    None if self.cut_short => return moved,
                    None => passes = rung,
                }
                rung = passes + (fails - passes) / 2;
            }
        }
        moved
    }
}

/// A smaller workload wins. After that, a script that survives a rebuild beats any that does not.
fn cost(found: &Found) -> (u64, bool, usize) {
    let choices = &found.outcome.choices;
    (workload::calls(choices), choices.iter().any(|choice| choice.class == Class::Preemption), choices.len())
}

/// The place of each choice's group, by class and then by first appearance, and the number of groups.
fn rank<G: Ord>(choices: &[Choice], group: impl Fn(&Choice) -> G) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..choices.len()).collect();
    order.sort_by_cached_key(|&at| choices[at].class);
    let (mut groups, mut ranks) = (BTreeMap::new(), vec![0; choices.len()]);
    for at in order {
        let next = groups.len();
        ranks[at] = *groups.entry(group(&choices[at])).or_insert(next);
    }
    (ranks, groups.len())
}

/// Round values above a floor. Rung 0 is the floor, and rung `rungs` is the first that is not below the value.
struct Ladder {
    floor: Value,
    unit: u64,
    rungs: u64,
}

impl Ladder {
    fn between(floor: &Value, value: &Value) -> Option<Ladder> {
        let (span, unit) = match (floor, value) {
            (Value::Number(floor), Value::Number(value)) => (value.checked_sub(*floor)?, 1),
            (Value::Duration(floor), Value::Duration(value)) => {
                let span = u64::try_from(value.checked_sub(*floor)?.as_nanos()).ok()?;
                (span, ROUND_UNITS.into_iter().find(|&unit| span >= unit).unwrap_or(1))
            }
            _ => return None,
        };
        Some(Ladder { floor: floor.clone(), unit, rungs: span.div_ceil(unit) })
    }

    fn value(&self, rung: u64) -> Value {
        match &self.floor {
            Value::Number(floor) => Value::Number(floor + rung),
            Value::Duration(floor) => Value::Duration(*floor + Duration::from_nanos(rung * self.unit)),
            other => other.clone(),
        }
    }
}
