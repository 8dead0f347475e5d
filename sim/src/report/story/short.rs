//! The short story of a failure report.

use super::plot::Plot;
use super::table::{Columns, DIM};
use super::wording::{clip, describe};
use crate::model::{Event, EventKind, Failure, FailureKind, Outcome, Tag};
use crate::report::text::{self, escape};
use crate::runner::words::count;

/// The lines that the sentence and the table share. The rest of a report has to fit in what is left of 30.
const LINES: usize = 21;
const SENTENCE_LINES: usize = 8;
const TEXT_WIDTH: usize = 110;

/// The broken rule. A divergence is a table, and is shown whole.
pub(crate) fn broken_rule(failure: &Failure) -> String {
    match failure.kind {
        FailureKind::Diverged => format!("diverged: {}", text::block(&failure.message)),
        _ => sentence(failure),
    }
}

/// The events that led to the failure and then its backtraces, set off by empty lines.
pub(crate) fn account(outcome: &Outcome) -> String {
    let detail = outcome.failure.iter().flat_map(|failure| failure.detail.lines());
    let detail = detail.map(|line| format!("  {}\n", escape(line))).collect();
    let parts = [tell(outcome), detail].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| format!("\n{part}")).collect()
}

/// The broken rule as `check: message`, escaped, in a few lines at most and with no final newline.
pub(super) fn sentence(failure: &Failure) -> String {
    let mut lines: Vec<String> = failure.message.lines().map(|line| escape(line).into_owned()).collect();
    if lines.len() > SENTENCE_LINES {
        let rest = lines.drain(SENTENCE_LINES - 1..).count();
        lines.push(format!("({rest} more lines; --trace shows them)"));
    }
    format!("{}: {}", escape(&failure.check), lines.join("\n  | "))
}

/// The events that led to the end of a run, as a table. Together with the [`sentence`] it takes at most 21 lines.
pub(super) fn tell(outcome: &Outcome) -> String {
    let plot = Plot::new(&outcome.events);
    let rows: Vec<&Event> = chosen(&plot, outcome).into_iter().map(|at| &outcome.events[at]).collect();
    if rows.is_empty() {
        return String::new();
    }
    let columns = Columns::fit(rows.iter().copied(), 3);
    let mut text = columns.header("event");
    for event in &rows {
        let words = match (event.kind, &outcome.failure) {
            (EventKind::Failure, Some(failure)) => format!("{}  <- failure", clip(&failure.check, TEXT_WIDTH)),
            (EventKind::Fault, _) => format!("{}  <- fault", clip(&event.text, TEXT_WIDTH)),
            _ if event.tag == Some(Tag::Evidence) => format!("{}  <- evidence", clip(&describe(event), TEXT_WIDTH)),
            _ => clip(&describe(event), TEXT_WIDTH),
        };
        text += &columns.row(event, &words);
    }

    let mut remarks = Vec::new();
    if outcome.steps > rows.len() as u64 {
        remarks.push(format!("{} of {}", rows.len(), count(outcome.steps, "step")));
    }
    let polls = outcome.events.iter().filter(|event| event.kind == EventKind::Idle).count();
    if polls > 0 {
        remarks.push(format!("{} folded", count(polls as u64, "idle poll")));
    }
    if outcome.truncated {
        remarks.push("the trace outgrew its buffer and stops early".to_owned());
    }
    if !remarks.is_empty() {
        text += &format!("{DIM}  ({}){DIM:#}\n", remarks.join("; "));
    }
    text
}

/// The positions of the story's events, in order.
pub(super) fn chosen(plot: &Plot<'_>, outcome: &Outcome) -> Vec<usize> {
    let sentence_lines = outcome.failure.as_ref().map_or(0, |failure| sentence(failure).lines().count());
    let message = outcome.failure.as_ref().map_or("", |failure| &failure.message);
    // The table has a header and a footer.
    plot.choose(message, LINES - sentence_lines - 2)
}
