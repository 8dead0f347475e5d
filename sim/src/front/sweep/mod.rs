//! The one loop over a command's cases: saved runs first, then new seeds, with each failure told and saved.
//!
//! Each case has a first turn, in order. For most that is their whole sweep. Plain tests are many and their costs unknown,
//! so when time is short their first turn is one seed, and the rest of the time is [shared out](shares) in rounds.

mod failure;
mod options;
mod saved;
mod shares;
mod timetable;
mod turn;

use std::collections::BTreeSet;
use std::rc::Rc;

pub(crate) use options::Options;
pub(crate) use saved::strays;

use self::failure::Stories;
use self::shares::Demand;
use self::timetable::Timetable;
use self::turn::{Entry, Turns};
use super::case::Case;
use super::context::Error;
use super::interrupt;
use crate::report::results::Report;
use crate::runner::catalog::Params;
use crate::runner::sweep::Summary;
use crate::runner::{self, Status};

/// Plain tests of one binary run together, up to about this many seeds, so that no job is idle between two of them.
const SEEDS_TOGETHER: u64 = 2000;

/// Is given each case's result as soon as that is final, and whether its failures have been told in full.
pub(crate) type Tell<'a> = &'a mut dyn FnMut(&Case<'_>, &Summary, bool);

/// A case, the values of its parameters, and the labels that it should reach.
pub(crate) type Chosen<'a> = (Case<'a>, Params, BTreeSet<String>);

/// Sweeps every case. After an error or an interrupt the report still holds whatever was found. Only a seed file that
/// cannot be read gives `Err`, before anything has run.
pub(crate) fn run(chosen: Vec<Chosen<'_>>, options: &Options, tell: Tell<'_>) -> Result<Report, String> {
    let timetable = Timetable::begin(options);
    let entries = chosen.into_iter().map(|chosen| Entry::new(chosen, options, &timetable));
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    let mut turns = Turns::new(options, timetable, Stories::new(options.stories), tell);
    let result = take_turns(&mut entries, &mut turns, options);
    let was_stopped = !matches!(result, Ok(true));
    let mut result = result.map(drop);
    for entry in entries.iter_mut().filter(|entry| !entry.is_done) {
        entry.tally.summary.stopped_early |= was_stopped;
        result = result.and(turns.finish(entry));
    }
    let mut report = Report::new(entries.into_iter().map(|entry| entry.tally.summary).collect());
    report.interrupted = interrupt::requested();
    // The signal may also have reached a process that was starting, or a fixture's server, and ended it.
    let error = result.err().filter(|error| !(report.interrupted && matches!(error, Error::Run(_))));
    report.error = error.map(|error| error.to_string());
    Ok(report)
}

/// False if it has stopped at a failure.
fn take_turns(entries: &mut [Entry<'_>], turns: &mut Turns<'_>, options: &Options) -> Result<bool, Error> {
    let is_rationed = |entry: &Entry<'_>| entry.is_plain && entry.is_timed;
    let mut counts = Vec::from_iter(entries.iter().map(|it| if is_rationed(it) { 1 } else { it.tally.seeds_wanted() }));
    let mut is_first = true;
    loop {
        let mut waiting = entries.len();
        let due = entries.iter_mut().zip(counts).filter(|(entry, count)| is_first || (!entry.is_done && *count > 0));
        let mut due = Vec::from_iter(due);
        // If time runs out, it is the dearest that go short.
        for together in due.chunk_by_mut(|one, next| go_together(one.0, next.0)) {
            together.sort_by(|one, other| one.0.cost.total_cmp(&other.0.cost));
        }
        let mut due = due.into_iter().peekable();
        while let Some(first) = due.next() {
            let mut batch = vec![first];
            while batch.iter().fold(0_u64, |sum, it| sum.saturating_add(it.1)) < SEEDS_TOGETHER
                && let Some(next) = due.next_if(|next| go_together(batch[0].0, next.0))
            {
                batch.push(next);
            }
            if interrupt::requested() {
                return Err(runner::Error::Cancelled.into());
            }
            turns.take(&mut batch, waiting)?;
            waiting -= batch.len();
            for (entry, _) in &mut batch {
                if !is_rationed(entry) || entry.tally.seeds_wanted() == 0 {
                    turns.finish(entry)?;
                }
            }
            if options.fails_fast
                && batch.iter().any(|it| it.0.is_done && it.0.tally.summary.status() != Status::Passed)
            {
                return Ok(false);
            }
        }
        let demand = |it: &Entry<'_>| {
            let wanted = if it.is_done { 0 } else { it.tally.seeds_wanted() };
            Demand::of(&it.tally.summary, wanted, it.cost, options.time.is_none())
        };
        let Some(cpu) = turns.timetable.next_round() else { return Ok(true) };
        (counts, is_first) = (shares::share_out(&Vec::from_iter(entries.iter().map(demand)), cpu), false);
        if counts.iter().all(|&count| count == 0) && !turns.timetable.skip_to_last_round() {
            return Ok(true);
        }
    }
}

fn go_together(one: &Entry<'_>, other: &Entry<'_>) -> bool {
    let contexts = one.case.context().zip(other.case.context());
    one.is_plain && other.is_plain && contexts.is_some_and(|(one, other)| Rc::ptr_eq(one, other))
}
