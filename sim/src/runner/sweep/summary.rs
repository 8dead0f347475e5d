//! What a sweep of one scenario found, as the data behind `--json`. Later releases must still read it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Explored;
use crate::model::{Failure, FailureKind, Histogram, Identity, Outcome, Seeds, Shard, Strategy, Stride};
use crate::runner::Status;
use crate::runner::catalog::{Params, Target};
use crate::runner::replay::Run;
use crate::runner::scene::Lines;
use crate::runner::words::truncate;

/// How much of a failure's message a summary keeps.
const MESSAGE_BYTES: usize = 4000;
/// How many places of one check get a group, each of which is shrunk and saved. The rest share one more.
const MOST_PLACES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Sweep,
    Verify,
    Exhaust,
}

/// What a test did outside the simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outside {
    Passes,
    Fails,
    /// It was stopped before it had ended.
    Hangs,
}

/// The result for one scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub name: String,
    #[serde(serialize_with = "crate::runner::catalog::write_without_secrets")]
    pub params: Params,
    pub strategy: Strategy,
    pub mode: Mode,
    /// The seeds that were asked for, over all shards.
    pub range: Seeds,
    pub shard: Shard,
    /// The seeds that were run. Empty for an enumeration.
    pub covered: Vec<Stride>,
    /// The number of runs, which in an enumeration share their seeds.
    pub seeds: u64,
    pub passed: u64,
    pub failed: u64,
    pub steps: u64,
    pub simulated_s: f64,
    pub cpu_s: f64,
    /// Reports of the first release lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explored: Option<Explored>,
    /// Empty unless `--untried` asked for them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lines: Lines,
    pub exhausted: bool,
    /// It ended at its first undeclared failure, or at an interrupt.
    pub stopped_early: bool,
    /// It is a plain test in which only addresses depend on the seed, so it gets few.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub makes_no_choice: bool,
    /// It failed in each of enough seeds to be taken for a test that cannot pass, and not for a race.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_always: bool,
    /// If it failed in every seed that was asked for, a later one in which it passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passing_seed: Option<u64>,
    /// Only reports that name no release have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<Outside>,
    pub reached: BTreeMap<String, u64>,
    pub unreached: BTreeSet<String>,
    pub require_reached: bool,
    pub measures: BTreeMap<String, Measure>,
    pub known_failure: Option<String>,
    /// In the order of their first seeds.
    pub failures: Vec<Group>,
    /// The saved runs that came before the new seeds.
    pub seed_files: Vec<Run>,
    /// The files in its folder that were not run, since they were saved with other parameters.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub files_left_out: BTreeSet<String>,
    pub notices: BTreeSet<String>,
    /// See [`Outcome::began`]. Only runs that passed count, since the others ended early.
    #[serde(skip)]
    pub began: BTreeMap<String, bool>,
}

/// The runs that failed one check in one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub kind: FailureKind,
    pub check: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Of the first seed, before it was shrunk.
    pub message: String,
    /// The lines of source and the backtraces of the run that was saved, where there are any.
    pub detail: String,
    pub count: u64,
    pub first_seed: u64,
    pub file: Option<String>,
    /// The command that shows it again.
    pub replay: String,
    /// Whether it is a plain test's, and a thread stalls for some time even in the shrunk run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_stall: bool,
    /// Likewise, whether a server does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_server_stall: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Quantiles", into = "Quantiles")]
pub(crate) struct Measure(pub Histogram);

#[derive(Serialize, Deserialize)]
struct Quantiles {
    min: f64,
    median: f64,
    p95: f64,
    max: f64,
    histogram: BTreeMap<String, u64>,
}

impl From<Measure> for Quantiles {
    fn from(Measure(it): Measure) -> Quantiles {
        Quantiles { min: it.min, median: it.quantile(0.5), p95: it.quantile(0.95), max: it.max, histogram: it.counts }
    }
}

impl From<Quantiles> for Measure {
    fn from(Quantiles { min, max, histogram, .. }: Quantiles) -> Measure {
        Measure(Histogram { min, max, counts: histogram })
    }
}

impl Summary {
    pub fn new(target: &Target<'_>, strategy: Strategy, mode: Mode, range: Seeds, shard: Shard) -> Summary {
        Summary {
            name: target.scenario.name.clone(),
            params: target.params.clone(),
            strategy,
            mode,
            range,
            shard,
            covered: Vec::new(),
            seeds: 0,
            passed: 0,
            failed: 0,
            steps: 0,
            simulated_s: 0.0,
            cpu_s: 0.0,
            explored: Some(Explored::default()),
            lines: Lines::new(),
            exhausted: false,
            stopped_early: false,
            makes_no_choice: false,
            fails_always: false,
            passing_seed: None,
            outside: None,
            reached: BTreeMap::new(),
            unreached: BTreeSet::new(),
            require_reached: false,
            measures: BTreeMap::new(),
            known_failure: target.scenario.expected_failure(&target.params).map(str::to_owned),
            failures: Vec::new(),
            seed_files: Vec::new(),
            files_left_out: BTreeSet::new(),
            notices: BTreeSet::new(),
            began: BTreeMap::new(),
        }
    }

    /// Counts a run. True if it is the first to fail in its way, and so opens a group.
    pub fn record(&mut self, seed: u64, outcome: &Outcome) -> bool {
        self.seeds += 1;
        self.steps += outcome.steps;
        self.simulated_s += outcome.simulated.as_secs_f64();
        self.cpu_s += outcome.cpu.as_secs_f64();
        self.explored.iter_mut().for_each(|explored| explored.record(outcome));
        for (label, &reached) in &outcome.reached {
            if reached {
                *self.reached.entry(label.clone()).or_default() += 1;
                self.unreached.remove(label);
            } else if !self.reached.contains_key(label) {
                self.unreached.insert(label.clone());
            }
        }
        for (label, histogram) in &outcome.measures {
            self.measures.entry(label.clone()).or_default().0.merge(histogram);
        }
        self.notices.extend(outcome.notices.iter().cloned());
        let Some(failure) = &outcome.failure else {
            self.passed += 1;
            outcome.began.iter().for_each(|(place, began)| *self.began.entry(place.clone()).or_default() |= began);
            return false;
        };
        self.failed += 1;
        self.add_group(Group::new(seed, failure))
    }

    /// How many seeds of its share have not been counted. An open range has all but endless ones.
    pub fn seeds_left(&self) -> u64 {
        self.shard.share(self.range).len().saturating_sub(self.seeds)
    }

    /// Sets `covered` to the seeds that have been counted, which are the first of this shard's share.
    pub(super) fn update_covered(&mut self) {
        if self.mode != Mode::Exhaust {
            self.covered = vec![self.shard.share(self.range).first(self.seeds)];
        }
    }

    /// True if no group had this check and place.
    pub fn add_group(&mut self, mut group: Group) -> bool {
        let is_same = |a: &Group, b: &Group| a.kind == b.kind && a.identity() == b.identity();
        let is_crowded = self.failures.iter().filter(|it| it.check == group.check).count() >= MOST_PLACES;
        if is_crowded && !self.declares(&group) && !self.failures.iter().any(|it| is_same(it, &group)) {
            group.place = None;
        }
        let Some(known) = self.failures.iter_mut().find(|it| is_same(it, &group)) else {
            self.failures.push(group);
            return true;
        };
        let count = known.count.saturating_add(group.count);
        if group.first_seed < known.first_seed {
            *known = group;
        }
        known.count = count;
        false
    }

    /// Whether this is the failure that the scenario is declared to show.
    pub fn declares(&self, group: &Group) -> bool {
        self.declares_failure(group.kind, group.identity())
    }

    pub(super) fn declares_failure(&self, kind: FailureKind, identity: Identity<'_>) -> bool {
        Status::of(kind) != Status::Untrusted && self.known_failure.as_ref().is_some_and(|it| identity.answers_to(it))
    }
}

impl Group {
    pub fn new(seed: u64, failure: &Failure) -> Group {
        let Failure { kind, check, place, message, detail } = failure.clone();
        let message = truncate(&message, MESSAGE_BYTES);
        let (file, replay) = (None, String::new());
        Group {
            kind,
            check,
            place,
            message,
            detail,
            count: 1,
            first_seed: seed,
            file,
            replay,
            needs_stall: false,
            needs_server_stall: false,
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity { check: &self.check, place: self.place.as_deref() }
    }
}
