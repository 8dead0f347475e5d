//! Running many seeds of a scenario, and counting what they show.

mod explored;
mod finding;
mod problems;
pub(crate) mod sites;
mod summary;
mod verify;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

pub(crate) use explored::Explored;
use explored::Variety;
pub(crate) use finding::{Finding, FirstFailure, Reduction, reduce, uses_addresses};
pub(crate) use problems::Problem;
pub(crate) use summary::{Group, Measure, Mode, Outside, Summary};
pub(crate) use verify::verify;

use crate::model::{Outcome, Request, Seeds, Shard, Strategy};
use crate::runner::Error;
use crate::runner::catalog::Target;
use crate::runner::pool::Pool;
use crate::runner::search::{Coverage, Exhaust, Simulator, Workers};

/// A sweep of at least so many seeds is remarked on if this share of them made one run.
const ENOUGH_TO_COMPARE: u64 = 50;
const NEARLY_ALL: f64 = 0.95;
/// How many seeds, and how many CPU seconds, are spent in looking for one that passes.
const SEEKING: (u64, f64) = (100, 10.0);

/// Which runs a sweep makes, and what it demands of them.
pub(crate) struct Scope {
    pub seeds: Seeds,
    /// How long to go on starting seeds of one scenario.
    pub time: Option<Duration>,
    pub exhaust: Option<Exhaust>,
    pub strategy: Strategy,
    pub shard: Shard,
    pub keep_going: bool,
    pub require_reached: bool,
    /// While every seed has failed it goes on for a little, to tell a race from a test that cannot pass.
    pub seeks_a_pass: bool,
}

impl Scope {
    /// The summary of a sweep that has run nothing yet. `labels` are those that it should reach.
    pub fn empty_summary(&self, target: &Target<'_>, labels: BTreeSet<String>) -> Summary {
        let (mode, range) = match (&self.exhaust, self.time) {
            (Some(_), _) => (Mode::Exhaust, self.seeds.or_count(1)),
            (None, Some(_)) => (Mode::Sweep, self.seeds),
            (None, None) => (Mode::Sweep, self.seeds.or_count(target.scenario.seeds)),
        };
        let mut summary = Summary::new(target, self.strategy, mode, range, self.shard);
        (summary.unreached, summary.require_reached) = (labels, self.require_reached);
        summary.update_covered();
        summary
    }
}

/// Counts new runs into a summary from [`Scope::empty_summary`], and returns the first run of each of its groups of
/// failures. After an error or an interrupt, both still hold whatever was found.
pub(crate) fn sweep(
    pool: &Pool,
    target: &Target<'_>,
    scope: &Scope,
    summary: &mut Summary,
) -> (Vec<FirstFailure>, Result<(), Error>) {
    let (mut firsts, mut runs) = (Vec::new(), Variety::default());
    let result = explore(pool, target, scope, summary, &mut firsts, &mut runs);
    summary.stopped_early |= result.is_err();
    summary.update_covered();
    summary.notices.extend(shortfalls(scope, summary, &runs));
    (firsts, result)
}

/// The ways in which a sweep showed less than its options suggest. `runs` has counted its fingerprints.
fn shortfalls(scope: &Scope, summary: &Summary, runs: &Variety) -> Vec<String> {
    let (name, asked) = (&summary.name, scope.shard.share(summary.range).len());
    let is_bounded = summary.mode == Mode::Sweep && summary.range.end.is_some();
    let out_of_time = (is_bounded && !summary.stopped_early && !summary.makes_no_choice && summary.seeds < asked)
        .then(|| format!("the time ran out after {} of the {asked} seeds of {name}", summary.seeds));
    let no_labels = (scope.require_reached && summary.reached.is_empty() && summary.unreached.is_empty())
        .then(|| format!("{name} has no sometimes! of its own that could be required"));
    let declared: Vec<_> = summary.failures.iter().filter(|group| summary.declares(group)).collect();
    let too_broad = (declared.len() > 1).then(|| {
        let (count, first) = (declared.len(), declared[0].identity().to_string());
        format!(
            "the known failure of {name} covers {count} different failures; to accept only one, declare it as {first:?}"
        )
    });
    let never_began = summary.began.iter().filter(|(_, began)| !**began).map(|(place, _)| {
        format!(
            "the work that {name} gives to a node at {place} never ran in a seed that passed; wait for it in the body"
        )
    });
    // Among many plain tests this is no news, and each one's line says how much it explored.
    let is_monotonous = summary.mode == Mode::Sweep
        && !scope.seeks_a_pass
        && summary.failed == 0
        && summary.seeds >= ENOUGH_TO_COMPARE
        && runs.commonest() as f64 >= NEARLY_ALL * summary.seeds as f64;
    let monotonous = is_monotonous.then(|| {
        format!(
            "nearly every seed of {name} took the same steps, so more seeds show little; seeds differ where threads or \
             tasks race, nodes talk, or the scenario asks for choices or faults"
        )
    });
    [out_of_time, no_labels, too_broad, monotonous].into_iter().flatten().chain(never_began).collect()
}

fn explore(
    pool: &Pool,
    target: &Target<'_>,
    scope: &Scope,
    summary: &mut Summary,
    firsts: &mut Vec<FirstFailure>,
    runs: &mut Variety,
) -> Result<(), Error> {
    let (range, share) = (summary.range, scope.shard.share(summary.range));
    let total = range.end.filter(|_| scope.exhaust.is_none()).map(|_| share.len());
    let workers = Workers::begin(pool, target.scenario, &summary.name, total);
    let deadline = scope.time.and_then(|time| Instant::now().checked_add(time));
    let in_time = move || deadline.is_none_or(|deadline| Instant::now() < deadline);
    let request = |seed| target.request(seed, scope.strategy);
    let mut has_news = false;
    let mut take = |request: Request, outcome: Outcome| {
        let is_news = outcome.failure.as_ref().is_some_and(|it| !summary.declares_failure(it.kind, it.identity()));
        let outcome_may_pass = outcome.failure.as_ref().is_none_or(|it| it.kind.can_be_shrunk());
        has_news |= is_news;
        summary.makes_no_choice = outcome.is_invariant;
        runs.record(outcome.fingerprint);
        if summary.record(request.seed, &outcome) {
            if let Some(group) = summary.failures.last().filter(|_| scope.keep_going) {
                pool.observer().failure_found(&summary.name, &group.identity().to_string(), request.seed);
            }
            firsts.push(FirstFailure { request: Request { keep: Default::default(), ..request }, outcome });
        }
        let may_pass = outcome_may_pass && summary.seeds < SEEKING.0 && summary.cpu_s < SEEKING.1;
        summary.stopped_early =
            has_news && !scope.keep_going && !(scope.seeks_a_pass && summary.passed == 0 && may_pass);
        if summary.stopped_early || summary.makes_no_choice || (scope.exhaust.is_some() && !in_time()) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let Some(exhaust) = &scope.exhaust else {
        let seeds = share.seeds().take_while(|&seed| seed == share.start || in_time());
        return workers.stream(&mut seeds.map(request), &mut take);
    };
    let mut coverage = Coverage::default();
    for seed in Shard::WHOLE.share(range).seeds() {
        if exhaust.run(&workers, &request(seed), scope.shard, &mut coverage, &mut take)?.is_break() {
            break;
        }
    }
    summary.exhausted = !coverage.unfinished;
    summary.notices.insert(exhaust.scope(&coverage));
    summary.notices.extend(exhaust.unvaried(&coverage));
    let sampled = coverage.sampled.into_iter();
    summary
        .notices
        .extend(sampled.map(|label| format!("{label:?} has too many values, so only its ends and middle were tried")));
    Ok(())
}
