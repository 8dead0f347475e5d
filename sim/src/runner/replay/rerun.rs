//! Making a run again, to confirm it or to fetch its trace a bounded part at a time.

use std::ops::Range;

use crate::api::Scenario;
use crate::model::{Failure, FailureKind, Keep, Outcome, Request};
use crate::runner::{Error, Pools};

/// The most steps that are in memory at once. A livelock has ten times as many.
const PAGE: u64 = 200_000;
/// How much of a run's end to keep when a page of it is too large.
const TAIL: u64 = 2_000;
/// How often two launches are compared in the hope of seeing a divergence again.
pub(crate) const ATTEMPTS: usize = 4;
/// The line that stands before the backtrace of a panic that would not have escaped.
pub(crate) const MIGHT_BE_HANDLED: &str = "  If the program handles this panic itself, set allow_panics = true.";

/// A run that was made again.
pub(crate) enum Rerun {
    Same(Box<Outcome>),
    Diverged(Box<Divergence>),
}

impl From<Outcome> for Rerun {
    fn from(outcome: Outcome) -> Rerun {
        Rerun::Same(Box::new(outcome))
    }
}

/// Two runs that should have been one.
pub(crate) struct Divergence {
    pub seen: [Outcome; 2],
    /// Two more runs, with the page of steps in which they part. `None` if every further pair agreed.
    pub parting: Option<[Outcome; 2]>,
}

fn keeping(request: &Request, events: Range<u64>) -> Request {
    Request { keep: Keep { events, ..Keep::default() }, ..request.clone() }
}

/// Makes a known run again.
pub(crate) fn confirm(pools: &Pools, scenario: &Scenario, request: &Request, known: &Outcome) -> Result<Rerun, Error> {
    compare(pools, scenario, request, known, pools.first.run(scenario, request)?)
}

/// Makes a known run again with its last page of steps.
pub(crate) fn trace(pools: &Pools, scenario: &Scenario, request: &Request, known: &Outcome) -> Result<Rerun, Error> {
    // The end is bounded too, since a run that diverges may be far longer.
    let last = |steps: u64| keeping(request, known.steps.saturating_sub(steps)..known.steps + TAIL);
    let mut traced = pools.first.run(scenario, &last(PAGE))?;
    if traced.truncated {
        traced = pools.first.run(scenario, &last(TAIL))?;
    }
    if known.timed_out() && !traced.timed_out() {
        return Ok(known.clone().into());
    }
    if let Some(failure) = traced.failure.as_mut()
        && might_be_handled(pools, scenario, request, failure)?
    {
        failure.detail.insert_str(0, &format!("{MIGHT_BE_HANDLED}\n"));
    }
    compare(pools, scenario, request, known, traced)
}

/// Whether this is a panic that would not have escaped as it is, had it been left to unwind.
fn might_be_handled(pools: &Pools, scenario: &Scenario, request: &Request, failure: &Failure) -> Result<bool, Error> {
    if failure.kind != FailureKind::Panic || scenario.settings.allows_panics {
        return Ok(false);
    }
    let unwound = pools.first.run(scenario, &Request { allows_panics: true, ..keeping(request, 0..0) })?;
    Ok(unwound.failure.as_ref().map(Failure::identity) != Some(failure.identity()))
}

fn compare(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    known: &Outcome,
    again: Outcome,
) -> Result<Rerun, Error> {
    if known.differs_from(&again) {
        return Ok(Rerun::Diverged(divergence(pools, scenario, request, [known, &again])?));
    }
    Ok(again.into())
}

/// Looks for the place where two runs of one request part.
pub(crate) fn divergence(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    seen: [&Outcome; 2],
) -> Result<Box<Divergence>, Error> {
    Ok(Box::new(Divergence { seen: seen.map(Outcome::clone), parting: parting(pools, scenario, request)? }))
}

fn parting(pools: &Pools, scenario: &Scenario, request: &Request) -> Result<Option<[Outcome; 2]>, Error> {
    for _ in 0..ATTEMPTS {
        for start in (0..).map(|page| page * PAGE) {
            let page = keeping(request, start..start + PAGE);
            let (first, second) = (pools.first.run(scenario, &page)?, pools.second.run(scenario, &page)?);
            if !first.differs_from(&second) {
                break;
            }
            if first.events != second.events || first.steps < start + PAGE {
                return Ok(Some([first, second]));
            }
        }
    }
    Ok(None)
}

/// Gives `take` the `wanted` steps of a run that came from [`trace`], a page at a time.
pub(crate) fn each_page(
    pools: &Pools,
    scenario: &Scenario,
    request: &Request,
    traced: &Outcome,
    wanted: Range<u64>,
    mut take: impl FnMut(&Outcome),
) -> Result<(), Error> {
    if traced.events.len() as u64 >= traced.steps || traced.events.is_empty() {
        take(traced);
        return Ok(());
    }
    let mut start = wanted.start;
    while start < wanted.end {
        let mut page =
            pools.first.run(scenario, &keeping(request, start..wanted.end.min(start.saturating_add(PAGE))))?;
        let Some(last) = page.events.last().map(|event| event.step) else { break };
        // The next page goes on from wherever this one stopped.
        page.truncated = false;
        take(&page);
        start = last + 1;
    }
    Ok(())
}

impl Outcome {
    pub fn timed_out(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Timeout)
    }

    /// Whether two runs that should be one are not. A timeout is the machine's doing, and proves nothing.
    pub fn differs_from(&self, other: &Outcome) -> bool {
        let [one, two] = [self, other].map(|it| (it.fingerprint, it.failure.as_ref().map(Failure::identity)));
        !self.timed_out() && !other.timed_out() && one != two
    }
}
