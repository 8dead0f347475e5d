//! How much a sweep explored: its distinct schedules and kinds of choice, its faults, and where it held anyone.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::{MOST_POINTS, Outcome, Tried};

/// Up to this many distinct values are counted exactly, and more to within about 3%.
const SAMPLED: usize = 1024;

/// Counts distinct values in bounded room, in a way that shards can be merged by: it keeps the least hashes (Bar-Yossef
/// and others, 2002), each with how often it came up.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Variety(BTreeMap<u32, u64>);

impl Variety {
    pub fn record(&mut self, value: u64) {
        self.add(xxh3_64(&value.to_le_bytes()) as u32, 1);
    }

    fn add(&mut self, hash: u32, times: u64) {
        let known = self.0.entry(hash).or_default();
        *known = known.saturating_add(times);
        // One beyond the sample shows that it is only a sample.
        if self.0.len() > SAMPLED + 1 {
            self.0.pop_last();
        }
    }

    pub fn is_exact(&self) -> bool {
        self.0.len() <= SAMPLED
    }

    fn distinct(&self) -> f64 {
        match self.0.last_key_value() {
            Some((&last, _)) if !self.is_exact() => SAMPLED as f64 * f64::from(u32::MAX) / f64::from(last.max(1)),
            _ => self.0.len() as f64,
        }
    }

    /// How often the commonest value of the sample came up.
    pub fn commonest(&self) -> u64 {
        self.0.values().copied().max().unwrap_or(0)
    }

    /// The chance that one more run brings a new value. It is the count of those that came up in one run only, over the
    /// count of runs (Good, 1953). Where a run has several values that errs on the high side.
    fn chance_of_new(&self, runs: u64) -> f64 {
        let once = self.0.values().filter(|&&times| times == 1).count() as f64 / self.0.len().max(1) as f64;
        (once * self.distinct() / runs.max(1) as f64).min(1.0)
    }

    fn merge(&mut self, other: &Variety) {
        other.0.iter().for_each(|(&hash, &times)| self.add(hash, times));
    }

    /// Hashes, each with `*` and its count if that is not one.
    fn write(&self) -> String {
        let entry =
            |(hash, &times): (&u32, &u64)| if times == 1 { format!("{hash:x}") } else { format!("{hash:x}*{times}") };
        Vec::from_iter(self.0.iter().map(entry)).join(" ")
    }

    fn read(text: &str) -> Variety {
        let mut variety = Variety::default();
        for (hash, times) in text.split(' ').map(|entry| entry.split_once('*').unwrap_or((entry, "1"))) {
            if let (Ok(hash), Ok(times)) = (u32::from_str_radix(hash, 16), times.parse()) {
                variety.add(hash, times);
            }
        }
        variety
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Figures", into = "Figures")]
pub(crate) struct Explored {
    runs: u64,
    pub schedules: Variety,
    /// See [`Tried::choices`]. A run counts once for each.
    choices: Variety,
    pub faults: u64,
    pub runs_with_faults: u64,
    pub faults_by_kind: BTreeMap<String, u64>,
    /// See [`Tried::points`]. If there are too many, those that sort first are kept, so shards add up to the whole.
    pub points: BTreeMap<String, bool>,
}

impl Explored {
    pub fn record(&mut self, outcome: &Outcome) {
        let Tried { faults, choices, points } = &outcome.tried;
        self.runs += 1;
        self.schedules.record(outcome.schedule);
        BTreeSet::from_iter(choices).into_iter().for_each(|&kind| self.choices.record(kind));
        self.faults += outcome.tried.fault_count();
        self.runs_with_faults += u64::from(!faults.is_empty());
        faults.iter().for_each(|(family, &count)| self.add_faults(family.name(), count));
        points.iter().for_each(|(name, is_held)| self.add_point(name, *is_held));
    }

    /// The numbers come from files, so they may be anything.
    pub fn merge(&mut self, other: &Explored) {
        self.runs = self.runs.saturating_add(other.runs);
        self.schedules.merge(&other.schedules);
        self.choices.merge(&other.choices);
        self.faults = self.faults.saturating_add(other.faults);
        self.runs_with_faults = self.runs_with_faults.saturating_add(other.runs_with_faults);
        other.faults_by_kind.iter().for_each(|(kind, &count)| self.add_faults(kind, count));
        other.points.iter().for_each(|(name, &is_held)| self.add_point(name, is_held));
    }

    fn add_faults(&mut self, kind: &str, count: u64) {
        let total = self.faults_by_kind.entry(kind.to_owned()).or_default();
        *total = total.saturating_add(count);
    }

    fn add_point(&mut self, name: &str, is_held: bool) {
        match self.points.get_mut(name) {
            Some(was_held) => *was_held |= is_held,
            None => drop(self.points.insert(name.to_owned(), is_held)),
        }
        if self.points.len() > MOST_POINTS {
            self.points.pop_last();
        }
    }

    pub fn distinct_schedules(&self) -> u64 {
        (self.schedules.distinct().round() as u64).min(self.runs)
    }

    pub fn chance_of_new_schedule(&self) -> f64 {
        self.schedules.chance_of_new(self.runs)
    }

    pub fn kinds_of_choice(&self) -> u64 {
        self.choices.distinct().round() as u64
    }

    pub fn chance_of_new_kind(&self) -> f64 {
        self.choices.chance_of_new(self.runs)
    }
}

/// The share of seeds that a failure must stay below, with 95% confidence, to be missed by so many.
pub(crate) fn failure_bound(green_seeds: u64) -> f64 {
    1.0 - 0.05_f64.powf(1.0 / green_seeds as f64)
}

/// As `--json` has it.
#[derive(Serialize, Deserialize)]
struct Figures {
    runs: u64,
    schedules: u64,
    exact: bool,
    chance_of_new: f64,
    faults: u64,
    runs_with_faults: u64,
    /// Of the schedules, for `merge`.
    sample: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    choices: Option<Choices>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    faults_by_kind: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    held_at: BTreeMap<String, bool>,
}

#[derive(Serialize, Deserialize)]
struct Choices {
    kinds: u64,
    chance_of_new: f64,
    sample: String,
}

impl From<Explored> for Figures {
    fn from(it: Explored) -> Figures {
        let round = |chance: f64| (chance * 1e4).round() / 1e4;
        let (kinds, chance_of_new) = (it.kinds_of_choice(), round(it.chance_of_new_kind()));
        Figures {
            runs: it.runs,
            schedules: it.distinct_schedules(),
            exact: it.schedules.is_exact(),
            chance_of_new: round(it.chance_of_new_schedule()),
            faults: it.faults,
            runs_with_faults: it.runs_with_faults,
            sample: it.schedules.write(),
            choices: (kinds > 0).then(|| Choices { kinds, chance_of_new, sample: it.choices.write() }),
            faults_by_kind: it.faults_by_kind,
            held_at: it.points,
        }
    }
}

impl From<Figures> for Explored {
    fn from(figures: Figures) -> Explored {
        let Figures { runs, faults, runs_with_faults, sample, choices, faults_by_kind, held_at: points, .. } = figures;
        let (schedules, choices) = (Variety::read(&sample), choices.map(|it| Variety::read(&it.sample)));
        Explored {
            runs,
            schedules,
            choices: choices.unwrap_or_default(),
            faults,
            runs_with_faults,
            faults_by_kind,
            points,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Family;

    /// Each run also has one of three kinds of choice twice, a hold, and a point at which only the first is held.
    fn explored(schedules: impl Iterator<Item = u64>) -> Explored {
        let mut explored = Explored::default();
        for schedule in schedules {
            let (faults, points) = ([(Family::Hold, 1)].into(), vec![(format!("p{}", schedule % 300), schedule == 0)]);
            let tried = Tried { faults, choices: vec![schedule % 3; 2], points };
            explored.record(&Outcome { schedule, tried, ..Outcome::default() });
        }
        explored
    }

    #[test]
    fn kinds_of_choice_are_used_up_while_schedules_are_not() {
        let [few, many] = [3, 100].map(|runs| explored(0..runs));
        assert_eq!(
            (few.chance_of_new_kind(), many.chance_of_new_kind(), many.chance_of_new_schedule()),
            (1.0, 0.0, 1.0)
        );
        assert!((failure_bound(100) - 0.0295).abs() < 1e-4);
    }

    #[test]
    fn few_schedules_are_counted_and_many_are_estimated() {
        let few = explored((0..100).map(|seed| seed % 7).chain([7, 8]));
        assert_eq!((few.distinct_schedules(), few.schedules.is_exact()), (9, true));
        assert!((few.chance_of_new_schedule() - 2.0 / 102.0).abs() < 1e-9);
        let many = explored((0..60_000).map(|seed| seed % 40_000));
        assert!(many.distinct_schedules().abs_diff(40_000) < 4_000 && !many.schedules.is_exact());
        assert!((many.chance_of_new_schedule() - 1.0 / 3.0).abs() < 0.06);
    }

    #[test]
    fn shards_that_have_been_through_json_add_up_to_the_whole() {
        let shard = |index| {
            let json = serde_json::to_string(&explored((index..9_000).step_by(2).map(|seed| seed % 5_001))).unwrap();
            serde_json::from_str::<Explored>(&json).unwrap()
        };
        let mut merged = shard(0);
        merged.merge(&shard(1));
        assert_eq!(merged, explored((0..9_000).map(|seed| seed % 5_001)));
    }
}
