//! Sweeping a scenario from the caller's own code, which gets data back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::{slice, thread};

use super::entry;
use super::settings::{self, Reader};
use crate::api::Scenario;
use crate::model::{Seeds, Shard, Strategy};
use crate::runner::process::{self, Entry};
use crate::runner::sweep::{self, Group, Scope, Tally};
use crate::runner::{Observer, Pools, catalog};

/// Runs a scenario under many seeds, and returns what they showed.
///
/// It runs every seed, whether or not some fail. It prints nothing, reads and saves no seed file, and shrinks nothing.
///
/// ```standalone_crate
/// use rerace::{Scenario, Sweep, always};
///
/// let dice = Scenario::blocking("dice", |sim| always!("not-six", sim.number("roll", 1..7) != 6));
/// let report = Sweep::new(dice).seeds(0..200).run()?;
/// assert_eq!(report.passed + report.failed, 200);
/// assert_eq!(report.failures[0].check, "not-six");
/// # Ok::<(), rerace::SweepError>(())
/// ```
#[derive(Debug)]
#[must_use = "a sweep does nothing until it is run"]
pub struct Sweep {
    scenario: Scenario,
    seeds: Option<Range<u64>>,
    params: Vec<(String, String)>,
    jobs: Option<usize>,
}

/// What a [`Sweep`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a sweep returns `Ok` even if seeds failed"]
pub struct SweepReport {
    /// How many seeds passed.
    pub passed: u64,
    /// How many seeds failed.
    pub failed: u64,
    /// One for each check and place that failed, in the order of their first seeds. A known failure is among them.
    pub failures: Vec<SweepFailure>,
    /// Limits on the usual promises, which the reader of the result should be shown.
    pub notices: Vec<String>,
}

/// The seeds that failed one check in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SweepFailure {
    /// The name given to [`always!`](crate::always), or what else went wrong, such as `panic` or `deadlock`.
    pub check: String,
    /// What tells it from others of its check: where a panic was, or who returned an error and its leading words.
    pub place: Option<String>,
    /// The lowest of the seeds.
    pub seed: u64,
    /// What that seed's failure said.
    pub message: String,
    /// How many seeds there were.
    pub count: u64,
}

/// Why a [`Sweep`] could not make its runs. A seed that fails is not an error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SweepError(String);

impl Sweep {
    /// A sweep of the scenario's own count of seeds, with the default of each parameter.
    pub fn new(scenario: Scenario) -> Sweep {
        Sweep { scenario, seeds: None, params: Vec::new(), jobs: None }
    }

    /// Runs these seeds.
    pub fn seeds(mut self, seeds: Range<u64>) -> Sweep {
        self.seeds = Some(seeds);
        self
    }

    /// Gives a [parameter](Scenario::param) one of its values.
    pub fn set(mut self, key: &str, value: &str) -> Sweep {
        self.params.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Runs this many seeds at once, and at least one. The default is one for each core. No result depends on it.
    pub fn jobs(mut self, jobs: usize) -> Sweep {
        self.jobs = Some(jobs);
        self
    }

    /// Makes the runs. Call it once, on the thread of `main` or of a `#[test]`.
    ///
    /// Each job starts the binary again, with none of its arguments, and runs `main` or the test up to this call. So
    /// build the same scenario every time, and do nothing before it that must not be repeated.
    ///
    /// # Errors
    /// If there are no seeds, a parameter or its value is unknown, this test has already run a sweep, or a run cannot
    /// be started, as when a fixture fails.
    pub fn run(self) -> Result<SweepReport, SweepError> {
        let scenario = process::serve_if_launched(vec![self.scenario]).remove(0);
        let entry = current_entry().map_err(SweepError)?;
        catalog::validate(slice::from_ref(&scenario)).map_err(SweepError)?;
        let mut target = catalog::Target::with_defaults(&scenario);
        self.params.iter().try_for_each(|(key, value)| target.set(key, value)).map_err(SweepError)?;
        target.check_needs().map_err(SweepError)?;
        let seeds = self.seeds.unwrap_or(0..scenario.seeds);
        if seeds.is_empty() {
            return Err(SweepError(format!("the range {seeds:?} has no seeds, so it would test nothing")));
        }
        entry::claim(&entry).map_err(SweepError)?;
        let scope = Scope {
            seeds: Seeds { start: seeds.start, end: Some(seeds.end) },
            exhaust: None,
            strategy: Strategy::Default,
            shard: Shard::WHOLE,
            keep_going: true,
            require_reached: false,
        };
        let pools = Pools::new(&entry, self.jobs, Arc::new(Silent));
        let mut tally = Tally::new(target, &scope, BTreeSet::new(), false);
        let result = sweep::advance(&pools.first, &mut [(&mut tally, u64::MAX)], None, &|_, _| ());
        result.map_err(|error| SweepError(error.to_string()))?;
        tally.conclude();
        let summary = tally.summary;
        let failure = |Group { check, first_seed, place, message, count, .. }| SweepFailure {
            check,
            place,
            seed: first_seed,
            message,
            count,
        };
        Ok(SweepReport {
            passed: summary.passed,
            failed: summary.failed,
            failures: summary.failures.into_iter().map(failure).collect(),
            notices: summary.notices.into_iter().chain(settings::unheeded(Reader::Library)).collect(),
        })
    }
}

struct Silent;

impl Observer for Silent {}

/// How a new launch reaches this call.
fn current_entry() -> Result<Entry, String> {
    // libtest names a test's thread after it.
    match thread::current().name() {
        Some("main") => Ok(Entry::Main),
        Some(test) => Ok(Entry::Test(test.to_owned())),
        None => Err("a sweep must run on the thread of `main` or of a test, so that its jobs can reach it".into()),
    }
}
