//! The one rule for a seed file: if its run does not show its failure, look for that nearby before giving a verdict.
//!
//! A fix, an unrelated edit and a new release all look alike, since after each the file's run may pass.

use std::time::Duration;

use super::{Ending, Expectation, Nearby, Run, SavedFailure};
use crate::api::Scenario;
use crate::model::{Choice, Keep, Outcome, Plan, Request};
use crate::runner::search::{Found, Probe, Workers};
use crate::runner::{Error, Pool, Status};

/// A fixed bug's file costs this many runs in every sweep.
const ROUTINE_RUNS: u64 = 80;
/// A failure that one run in 100 shows is then found 99 times in 100, by the fresh draws alone.
const THOROUGH_RUNS: u64 = 1000;

/// How hard to look.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Thoroughly only if the file must fail, or is of another release.
    Routine,
    /// For at most this much CPU time.
    Thorough(Duration),
}

/// The run by which a seed file, or a bare seed, is judged.
pub(crate) struct Settled {
    /// Its own, or the one nearby that shows its failure.
    pub request: Request,
    pub outcome: Outcome,
    /// The file's choices that did not come up in its own run.
    pub lost: Vec<Choice>,
    pub nearby: Option<Nearby>,
}

impl Settled {
    pub fn judge(&self, file: Option<&Expectation>) -> Run {
        let mut run = Run::judge(&self.request, &self.outcome, file);
        (run.unused, run.nearby) = (self.lost.len() as u64, self.nearby);
        run.fingerprint_changed |= self.nearby.is_some_and(|nearby| nearby.found);
        if run.outcome == Ending::Pass && self.nearby.is_some_and(|nearby| nearby.cut_short) {
            (run.outcome, run.as_expected) = (Ending::Stale, false);
        }
        run
    }
}

/// Makes the run, and if it is a file's and does not show the file's failure, looks for that nearby.
pub(crate) fn settle(
    pool: &Pool,
    scenario: &Scenario,
    request: &Request,
    file: Option<&Expectation>,
    effort: Effort,
) -> Result<Settled, Error> {
    let keep = Keep { choices: effort != Effort::Routine, ..Keep::default() };
    let outcome = pool.run(scenario, &Request { keep, ..request.clone() })?;
    let own = Settled { request: request.clone(), lost: outcome.unused.clone(), outcome, nearby: None };
    let Some(file) = file.filter(|file| needs_search(file, &own.outcome)) else { return Ok(own) };
    let (most, budget) = match effort {
        Effort::Thorough(budget) => (THOROUGH_RUNS, budget),
        Effort::Routine if file.must_fail || file.is_from_another_release => (THOROUGH_RUNS, Duration::MAX),
        Effort::Routine => (ROUTINE_RUNS, Duration::MAX),
    };
    let script = if let Plan::Script(script) = &request.plan { script.as_slice() } else { &[] };
    let (found, runs, cut_short) = probe(pool, scenario, request, &file.failure, budget, "looking nearby", |probe| {
        probe.recover(request.seed, script, &own.lost, most)
    })?;
    let nearby = Some(Nearby { runs, found: found.is_some(), cut_short: cut_short && found.is_none() });
    Ok(match found {
        Some(Found { seed, outcome }) => {
            let request = Request { seed, plan: Plan::Script(outcome.choices.clone()), ..request.clone() };
            Settled { request, outcome, lost: own.lost, nearby }
        }
        None => Settled { nearby, ..own },
    })
}

/// A run that fails in another way is red by itself. But that of another release's file is not the file's doing: a
/// planted flaw often breaks two rules, and today's run may meet the other one first.
fn needs_search(file: &Expectation, outcome: &Outcome) -> bool {
    outcome.failure.as_ref().is_none_or(|failure| {
        let is_trusted = Status::of(failure.kind) != Status::Untrusted;
        is_trusted && !file.failure.is(failure) && file.must_fail && file.is_from_another_release
    })
}

/// The simplest run that shows the same failure, how many runs that took, and whether the search was cut short.
pub(crate) fn reshrink(
    pool: &Pool,
    scenario: &Scenario,
    failing: Settled,
    saved: &SavedFailure,
    budget: Duration,
) -> Result<(Found, u64, bool), Error> {
    let found = Found { seed: failing.request.seed, outcome: failing.outcome };
    probe(pool, scenario, &failing.request, saved, budget, "shrinking", |probe| probe.shrink(found))
}

fn probe<T>(
    pool: &Pool,
    scenario: &Scenario,
    request: &Request,
    saved: &SavedFailure,
    budget: Duration,
    title: &str,
    search: impl FnOnce(&mut Probe<'_>) -> T,
) -> Result<(T, u64, bool), Error> {
    let workers = Workers::begin(pool, scenario, title, None);
    let mut probe = Probe::new(&workers, request, &saved.check, budget);
    let is_saved = |failure: &_| saved.is(failure);
    probe.is_wanted = &is_saved;
    let result = search(&mut probe);
    probe.error.map_or(Ok((result, probe.runs, probe.cut_short)), Err)
}
