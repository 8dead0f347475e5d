//! Shrinking a saved run again, after finding its failure nearby if it no longer shows.

use std::time::Duration;

use crate::api::Scenario;
use crate::model::{Outcome, Plan, Request};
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

/// Looks for the simplest run that fails `check`. `outcome` is what `request` gives today, with its choices.
pub(crate) fn reshrink(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    outcome: &Outcome,
    check: &str,
    budget: Duration,
) -> Result<Reshrunk, Error> {
    let workers = Workers::begin(&pools.first, scenario, "shrinking", None);
    let mut probe = Probe::new(&workers, request, check, budget);
    let found = if outcome.failure.as_ref().is_some_and(|failure| failure.check == check) {
        Some(Found { seed: request.seed, outcome: outcome.clone() })
    } else {
        let script = if let Plan::Script(script) = &request.plan { script.as_slice() } else { &[] };
        probe.recover(request.seed, script, &outcome.unused)
    };
    let best = found.map(|found| probe.shrink(found));
    probe.error.map_or(Ok(Reshrunk { best, runs: probe.runs, cut_short: probe.cut_short }), Err)
}
