//! From a failing seed to the short, traced run that is worth saving.

use std::time::Duration;

use crate::api::Scenario;
use crate::model::{Choice, Class, FailureKind, Keep, Outcome, Plan, Request};
use crate::runner::replay::{self, Rerun};
use crate::runner::search::{Found, Probe, Workers};
use crate::runner::{Error, Pools};

/// How many other places for its memory a run is tried in. Each shows a tie to addresses at least half the time, if
/// the run is no likelier than not.
const RELOCATIONS: u64 = 8;

/// A livelock with more steps, or more units of work, than this is saved as it was drawn. Each of its runs takes a good part
/// of a second, and shrinking needs hundreds. It is a count so that the file is the same on every machine.
const LONG_LIVELOCK: u64 = 1_000_000;

/// The first run of a sweep to fail some check.
#[derive(Clone)]
pub(crate) struct FirstFailure {
    pub request: Request,
    pub outcome: Outcome,
}

/// A failing run as it will be saved.
pub(crate) struct Finding {
    pub request: Request,
    pub run: Rerun,
    pub reduction: Reduction,
    /// See [`uses_addresses`].
    pub uses_addresses: bool,
}

/// What became of a failure's choices.
#[derive(Default)]
pub(crate) struct Reduction {
    /// How many there were, if shrinking changed that.
    pub shrunk_from: Option<u64>,
    /// The budget or an interrupt ended the shrinking.
    pub cut_short: bool,
    /// They cannot be listed, so the run is the one that the strategy draws.
    pub too_many: bool,
}

impl Finding {
    /// The run as the sweep made it, with no trace.
    pub fn as_found(FirstFailure { request, outcome }: FirstFailure) -> Finding {
        Finding { request, run: outcome.into(), reduction: Reduction::default(), uses_addresses: false }
    }
}

/// Confirms a failure, shrinks it for as long as `budget` allows, and traces it. `can_list` says whether a script is
/// small enough to save. If its runs are too slow for an interrupt or a deadline, it stays as it was found.
pub(crate) fn reduce(
    pools: &Pools,
    scenario: &Scenario,
    first: FirstFailure,
    budget: Option<Duration>,
    can_list: fn(&[Choice]) -> bool,
) -> Result<Finding, Error> {
    match try_to_reduce(pools, scenario, first.clone(), budget, can_list) {
        Err(Error::Cancelled) => {
            Ok(Finding { reduction: Reduction { cut_short: true, ..Reduction::default() }, ..Finding::as_found(first) })
        }
        result => result,
    }
}

fn try_to_reduce(
    pools: &Pools,
    scenario: &Scenario,
    FirstFailure { request, outcome: first }: FirstFailure,
    budget: Option<Duration>,
    can_list: fn(&[Choice]) -> bool,
) -> Result<Finding, Error> {
    let (pool, failure) = (&pools.first, first.failure.as_ref().expect("a first failure has failed"));
    let unreduced = |request, run| Ok(Finding { request, run, reduction: Reduction::default(), uses_addresses: false });
    let is_long = failure.kind == FailureKind::Livelock && first.steps.max(first.work) > LONG_LIVELOCK;
    if is_long || !failure.kind.can_be_shrunk() {
        let traced = replay::trace(pools, scenario, &request, &first)?;
        return unreduced(request, traced);
    }
    let again = pool.run(scenario, &Request { keep: Keep { choices: true, ..Keep::default() }, ..request.clone() })?;
    if first.differs_from(&again) {
        let diverged = replay::divergence(pools, scenario, &request, [&first, &again])?;
        return unreduced(request, Rerun::Diverged(diverged));
    }
    if again.timed_out() {
        return unreduced(request, first.into());
    }
    let (mut best, mut reduction) = (Found { seed: request.seed, outcome: again }, Reduction::default());
    if let Some(budget) = budget {
        let workers = Workers::begin(pool, scenario, "shrinking", None);
        let mut probe = Probe::new(&workers, &request, &failure.check, budget);
        best = probe.shrink(best);
        reduction.shrunk_from = Some(first.nonzero).filter(|&before| before != best.outcome.nonzero);
        match &probe.error {
            Some(error) => pool.observer().shrinking_stopped(error),
            None => reduction.cut_short = probe.cut_short,
        }
    }
    let (request, known) = if best.outcome.truncated || !can_list(&best.outcome.choices) {
        reduction = Reduction { too_many: true, ..Reduction::default() };
        (request, first)
    } else {
        (Request { plan: Plan::Script(best.outcome.choices.clone()), ..request }, best.outcome)
    };
    let run = replay::trace(pools, scenario, &request, &known)?;
    let uses_addresses = uses_addresses(pools, scenario, &request, &known)?;
    Ok(Finding { request, run, reduction, uses_addresses })
}

/// Whether a failing run changes when its memory is moved, as it would be by a rebuild. hashbrown's default hasher has
/// that effect. A run that is already tied to its build is not tried.
pub(crate) fn uses_addresses(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    known: &Outcome,
) -> Result<bool, Error> {
    let is_portable =
        matches!(&request.plan, Plan::Script(script) if script.iter().all(|it| it.class != Class::Preemption));
    if is_portable && known.failure.is_some() && !known.was_busy {
        for relocation in 1..=RELOCATIONS {
            let moved = Request { relocation, keep: Keep::default(), ..request.clone() };
            if known.differs_from(&pools.first.run(scenario, &moved)?) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a plain test that fails with no choice made would pass on today's date, as one with a new certificate does.
pub(crate) fn passes_today(pools: &Pools, scenario: &Scenario, request: &Request, known: &Outcome) -> bool {
    let is_judged = known.failure.as_ref().is_some_and(|failure| failure.kind.can_be_shrunk());
    scenario.at_todays_date(&request.params).filter(|_| is_judged && known.nonzero == 0).is_some_and(|params| {
        let today = Request { params, plan: Plan::Script(Vec::new()), keep: Keep::default(), ..request.clone() };
        pools.first.run(scenario, &today).is_ok_and(|outcome| outcome.failure.is_none())
    })
}
