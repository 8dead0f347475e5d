//! Shrinking a saved run again, after finding its failure nearby if it no longer shows.

use std::time::Duration;

use super::SavedFailure;
use crate::api::Scenario;
use crate::model::{Choice, Class, Keep, Outcome, Plan, Request};
use crate::runner::search::{Found, Probe, Workers};
use crate::runner::{Error, Pools};

/// How the search for a better run went.
pub(crate) struct Reshrunk {
    /// `None` if the check failed in no run.
    pub best: Option<Found>,
    pub runs: u64,
    /// The budget ran out or an interrupt came.
    pub cut_short: bool,
}

/// Looks for the simplest run that shows the saved failure. `outcome` is what `request` gives today, with its choices.
pub(crate) fn reshrink(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    outcome: &Outcome,
    saved: &SavedFailure,
    budget: Duration,
) -> Result<Reshrunk, Error> {
    let workers = Workers::begin(&pools.first, scenario, "shrinking", None);
    let mut probe = Probe::new(&workers, request, &saved.check, budget);
    let is_saved = |failure: &_| saved.is(failure);
    probe.is_wanted = &is_saved;
    let found = if outcome.failure.as_ref().is_some_and(is_saved) {
        Some(Found { seed: request.seed, outcome: outcome.clone() })
    } else {
        let script = if let Plan::Script(script) = &request.plan { script.as_slice() } else { &[] };
        probe.recover(request.seed, script, &outcome.unused)
    };
    let best = found.map(|found| probe.shrink(found));
    probe.error.map_or(Ok(Reshrunk { best, runs: probe.runs, cut_short: probe.cut_short }), Err)
}

/// The run to keep for a bug that looks fixed: `passed`, without the choices that would go stale at the next rebuild.
/// `can_list` says whether a script is small enough to save.
pub(crate) fn lasting_run(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    passed: Outcome,
    can_list: fn(&[Choice]) -> bool,
) -> Result<Outcome, Error> {
    let lasting = Vec::from_iter(passed.choices.iter().filter(|choice| choice.class != Class::Preemption).cloned());
    if lasting.len() == passed.choices.len() && can_list(&lasting) {
        return Ok(passed);
    }
    let plan = Plan::Script(if can_list(&lasting) { lasting } else { Vec::new() });
    pools.first.run(scenario, &Request { plan, keep: Keep { choices: true, ..Keep::default() }, ..request.clone() })
}
