//! Two runs that should have been one, shown where they first differ.

use super::table::{BOLD, Columns};
use super::trace::whole;
use super::wording::kind_name;
use crate::model::{Failure, FailureKind, Outcome};
use crate::report::text::{self, escape};
use crate::runner::events::shared_steps;
use crate::runner::replay::{ATTEMPTS, Divergence, Rerun};
use crate::runner::words::count;

/// How many steps to show on each side of the first difference.
const CONTEXT: usize = 4;

/// The run that was made again, or if it was not the same run, a failure that says so.
pub(crate) fn outcome_of(rerun: Rerun) -> Outcome {
    match rerun {
        Rerun::Same(outcome) => *outcome,
        Rerun::Diverged(diverged) => as_failure(&diverged),
    }
}

/// The first of two runs that should have been one, with a failure that shows where they part.
pub(crate) fn as_failure(Divergence { seen, parting }: &Divergence) -> Outcome {
    let [first, second] = seen.each_ref().map(|outcome| {
        let ending = outcome.failure.as_ref().map_or("passed".to_owned(), |it| format!("failed {}", it.check));
        format!("{ending} after {} (fingerprint {:016x})", count(outcome.steps, "step"), outcome.fingerprint)
    });
    let place = match parting {
        Some([first, second]) => text::plain(&divergence(first, second)),
        None => format!(
            "{ATTEMPTS} more pairs of runs agreed, so what leaks into the simulation does so only now and then, or only without a trace\n"
        ),
    };
    let message = format!("{place}one run {first}, and the other {second}");
    Outcome { failure: Some(Failure::new(FailureKind::Diverged, message)), events: Vec::new(), ..seen[0].clone() }
}

/// Names the first step that differs between two traces, and shows both from there.
pub(super) fn divergence(first: &Outcome, second: &Outcome) -> String {
    let same = shared_steps(&first.events, &second.events);
    let Some(parting) = first.events.get(same).or(second.events.get(same)) else {
        let kept = count(same as u64, "step");
        return if first.fingerprint == second.fingerprint {
            format!("the two traces agree in all {kept}\n")
        } else {
            let (a, b) = (first.fingerprint, second.fingerprint);
            format!("the fingerprints differ ({a:016x} and {b:016x}), but the {kept} kept of each trace agree\n")
        };
    };
    let sections = [
        ("both runs", &first.events[same.saturating_sub(CONTEXT)..same]),
        ("first run", &first.events[same..first.events.len().min(same + CONTEXT)]),
        ("second run", &second.events[same..second.events.len().min(same + CONTEXT)]),
    ];
    // Nanoseconds, since the time may be all that differs.
    let columns = Columns::fit(sections.iter().flat_map(|(_, events)| *events), 9);
    let mut text = format!("the runs first differ at step {}\n\n{}", parting.step, columns.header("kind      event"));
    for (title, events) in sections.into_iter().skip(usize::from(same == 0)) {
        text += &format!("{BOLD}{title}{BOLD:#}{}\n", if events.is_empty() { " has no more steps" } else { "" });
        for event in events {
            let thread = if event.thread.is_empty() { String::new() } else { format!("[{}] ", escape(&event.thread)) };
            text += &columns.row(event, &format!("{:8}  {thread}{}", kind_name(event.kind), whole(event)));
        }
    }
    text
}
