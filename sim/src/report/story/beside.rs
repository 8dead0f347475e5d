//! A failing run and a passing one side by side, from where they part.

use super::plot::Plot;
use super::short::chosen;
use super::table::{DIM, style};
use super::wording::{clip, describe, seconds};
use crate::model::{Event, EventKind, Outcome};
use crate::runner::events::shared_steps;

const ROWS: usize = 10;
const WIDTH: usize = 66;

/// The events that tell each run after they part: the failing run's first.
pub(super) fn parted<'a>(failing: &'a Outcome, passing: &'a Outcome) -> [Vec<&'a Event>; 2] {
    let same = shared_steps(&failing.events, &passing.events);
    let mut story = chosen(&Plot::new(&failing.events), failing);
    story.retain(|&at| at > same);
    if story.len() >= ROWS {
        story.drain(ROWS / 2..=story.len() - ROWS / 2);
    }
    let sequel = Plot::new(&passing.events).after(same, ROWS - 1);
    [(failing, story), (passing, sequel)]
        .map(|(run, rest)| [same].into_iter().chain(rest).filter_map(|at| run.events.get(at)).collect())
}

pub(crate) fn beside(failing: &Outcome, passing: &Outcome) -> String {
    let [left, right] = parted(failing, passing);
    let widest = |width: fn(&Event) -> usize| left.iter().chain(&right).map(|event| width(event)).max().unwrap_or(0);
    let (time, node) = (widest(|event| seconds(event.time, 3).len()), widest(|event| event.node.chars().count()));
    let cell = |event: Option<&&Event>| {
        let Some(event) = event else { return (String::new(), anstyle::Style::new()) };
        let words = match (event.kind, &failing.failure) {
            (EventKind::Failure, Some(failure)) => format!("{} fails", failure.check),
            _ => describe(event),
        };
        (clip(&format!("{:>time$}  {:node$}  {words}", seconds(event.time, 3), event.node), WIDTH), style(event.kind))
    };
    let width = left.iter().map(|event| cell(Some(event)).0.chars().count()).fold(8, usize::max);
    let mut text = format!("{DIM}  {:width$} | passing run{DIM:#}\n", "this run");
    for row in 0..left.len().max(right.len()) {
        let ((a, a_style), (b, b_style)) = (cell(left.get(row)), cell(right.get(row)));
        let gap = if b.is_empty() { "" } else { " " };
        text += &format!("  {a_style}{a:width$}{a_style:#} |{gap}{b_style}{b}{b_style:#}\n");
    }
    text
}
