//! Two runs that should have been one, shown where they first differ.

use super::table::{BOLD, Columns};
use super::text::{count, escape, kind_name};
use super::trace::whole;
use crate::model::{Event, Outcome};

/// How many steps to show on each side of the first difference.
const CONTEXT: usize = 4;

/// How many steps two traces share before they differ.
pub(crate) fn shared(first: &[Event], second: &[Event]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

/// Names the first step that differs between two traces, and shows both from there.
pub(crate) fn divergence(first: &Outcome, second: &Outcome) -> String {
    let same = shared(&first.events, &second.events);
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
