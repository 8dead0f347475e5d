//! How much a sweep explored: its distinct schedules, and the faults that took effect.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::Outcome;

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Figures", into = "Figures")]
pub(crate) struct Explored {
    runs: u64,
    pub schedules: Variety,
    pub faults: u64,
    pub runs_with_faults: u64,
}

impl Explored {
    pub fn record(&mut self, outcome: &Outcome) {
        self.runs += 1;
        self.schedules.record(outcome.schedule);
        self.faults += outcome.faults;
        self.runs_with_faults += u64::from(outcome.faults > 0);
    }

    /// The numbers come from files, so they may be anything.
    pub fn merge(&mut self, other: &Explored) {
        self.runs = self.runs.saturating_add(other.runs);
        other.schedules.0.iter().for_each(|(&hash, &times)| self.schedules.add(hash, times));
        self.faults = self.faults.saturating_add(other.faults);
        self.runs_with_faults = self.runs_with_faults.saturating_add(other.runs_with_faults);
    }

    pub fn distinct_schedules(&self) -> u64 {
        (self.schedules.distinct().round() as u64).min(self.runs)
    }

    /// The chance that one more run has a new schedule. It is the share of runs whose schedule came up only once (Good,
    /// 1953).
    pub fn chance_of_new(&self) -> f64 {
        let Variety(sample) = &self.schedules;
        let once = sample.values().filter(|&&times| times == 1).count() as f64 / sample.len().max(1) as f64;
        once * self.distinct_schedules() as f64 / self.runs.max(1) as f64
    }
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
    /// For `merge`: hashes, each with `*` and its count if that is not one.
    sample: String,
}

impl From<Explored> for Figures {
    fn from(it: Explored) -> Figures {
        let entry =
            |(hash, &times): (&u32, &u64)| if times == 1 { format!("{hash:x}") } else { format!("{hash:x}*{times}") };
        Figures {
            runs: it.runs,
            schedules: it.distinct_schedules(),
            exact: it.schedules.is_exact(),
            chance_of_new: (it.chance_of_new() * 1e4).round() / 1e4,
            faults: it.faults,
            runs_with_faults: it.runs_with_faults,
            sample: Vec::from_iter(it.schedules.0.iter().map(entry)).join(" "),
        }
    }
}

impl From<Figures> for Explored {
    fn from(Figures { runs, faults, runs_with_faults, sample, .. }: Figures) -> Explored {
        let mut schedules = Variety::default();
        for (hash, times) in sample.split(' ').map(|entry| entry.split_once('*').unwrap_or((entry, "1"))) {
            if let (Ok(hash), Ok(times)) = (u32::from_str_radix(hash, 16), times.parse()) {
                schedules.add(hash, times);
            }
        }
        Explored { runs, schedules, faults, runs_with_faults }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explored(schedules: impl Iterator<Item = u64>) -> Explored {
        let mut explored = Explored::default();
        schedules.for_each(|schedule| explored.record(&Outcome { schedule, ..Outcome::default() }));
        explored
    }

    #[test]
    fn few_schedules_are_counted_and_many_are_estimated() {
        let few = explored((0..100).map(|seed| seed % 7).chain([7, 8]));
        assert_eq!((few.distinct_schedules(), few.schedules.is_exact()), (9, true));
        assert!((few.chance_of_new() - 2.0 / 102.0).abs() < 1e-9);
        let many = explored((0..60_000).map(|seed| seed % 40_000));
        assert!(many.distinct_schedules().abs_diff(40_000) < 4_000 && !many.schedules.is_exact());
        assert!((many.chance_of_new() - 1.0 / 3.0).abs() < 0.06);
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
