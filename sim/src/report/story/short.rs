//! The short story of a failure report.

use std::collections::BTreeSet;

use super::plot::Plot;
use super::table::{Columns, DIM};
use super::wording::{TEXT_WIDTH, clip, clip_middle, describe};
use super::{passages, workload};
use crate::model::{Event, EventKind, Failure, FailureKind, Outcome, Scene, Tag, WORKLOAD};
use crate::report::text::{self, escape};
use crate::runner::replay::MIGHT_BE_HANDLED;
use crate::runner::scene;
use crate::runner::words::count;

/// The lines that the sentence and the table share.
const LINES: usize = 21;
/// The lines that those share with the source lines and the backtraces. The rest of a report fits in what is left of 40.
const ALL_LINES: usize = 30;
const SENTENCE_LINES: usize = 8;
/// The most lines of a workload, with its title.
const WORKLOAD_LINES: usize = 9;
/// The rows that the table keeps, however much else there is to say.
const LEAST_ROWS: usize = 7;
/// A statement's `WHERE` and its values come last, and a message may follow long names.
const LONG_WIDTH: usize = 220;

/// The broken rule. A divergence is a table, and is shown whole.
pub(crate) fn broken_rule(failure: &Failure) -> String {
    match failure.kind {
        FailureKind::Diverged => format!("diverged: {}", text::block(&failure.message)),
        _ => sentence(failure),
    }
}

/// The events that led to the failure, its source lines and its backtraces, set off by empty lines.
pub(crate) fn account(outcome: &Outcome) -> String {
    let plot = Plot::new(&outcome.events);
    let sentence_lines = outcome.failure.as_ref().map_or(0, |failure| sentence(failure).lines().count());
    let mut story = chosen(&plot, outcome);
    let (workload, scene) = (workload::tell(&outcome.workload, Some(WORKLOAD_LINES)), whole_scene(outcome));
    let workload_lines = workload.lines().count() + usize::from(!workload.is_empty());
    // The table has an empty line, a header and a footer, and each other part an empty line.
    let room = |rows: usize| ALL_LINES.saturating_sub(sentence_lines + workload_lines + rows + 4);
    let has_faults = outcome.events.iter().any(Event::is_injected);
    let is_told_by_steps = scene.passages.is_empty() || plot.is_annotated() || has_faults;
    let least = if is_told_by_steps && workload.is_empty() { LEAST_ROWS } else { LEAST_ROWS / 2 };
    let mut left = room(story.len().min(least));

    let mut backtraces = Vec::from_iter(backtraces(outcome).map(|line| format!("  {}\n", escape(line))));
    let scene = passages::tell(&scene, Some(left.saturating_sub(backtraces.len().min(4))));
    left -= scene.lines().count();
    if backtraces.len() > left {
        backtraces.truncate(left.saturating_sub(1));
        backtraces.extend((left > 0).then(|| format!("{DIM}  (the rest of the backtrace is left out){DIM:#}\n")));
    }
    let rest = scene + &backtraces.concat();
    let rows = (room(0) + usize::from(rest.is_empty())).saturating_sub(rest.lines().count());
    if story.len() > rows {
        story = choose(&plot, outcome, rows);
    }
    let parts = [workload, table(outcome, &story), rest].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| format!("\n{part}")).collect()
}

/// The run's scene, after the places at which its futures were dropped.
pub(super) fn whole_scene(outcome: &Outcome) -> Scene {
    let mut whole = outcome.scene.clone();
    whole.passages.splice(..0, scene::cancellations(outcome));
    whole
}

/// The lines of the failure's detail that its scene does not stand in for.
fn backtraces(outcome: &Outcome) -> impl Iterator<Item = &str> {
    let lines = outcome.failure.iter().flat_map(|failure| failure.detail.lines());
    lines.filter(|&line| !outcome.scene.replaces_backtraces || line == MIGHT_BE_HANDLED)
}

/// All the workload, the source lines and the backtraces of a failure, as plain text.
pub(crate) fn detail(outcome: &Outcome) -> String {
    let told = workload::tell(&outcome.workload, None) + &passages::tell(&whole_scene(outcome), None);
    text::plain(&told) + outcome.failure.as_ref().map_or("", |failure| &failure.detail)
}

/// The steps of a run's story.
pub(crate) fn told_steps(outcome: &Outcome) -> Vec<u64> {
    chosen(&Plot::new(&outcome.events), outcome).into_iter().map(|at| outcome.events[at].step).collect()
}

/// The broken rule as `check: message`, escaped, in a few lines at most and with no final newline.
pub(super) fn sentence(failure: &Failure) -> String {
    let mut lines: Vec<String> = failure.message.lines().map(|line| escape(line).into_owned()).collect();
    if lines.len() > SENTENCE_LINES {
        let rest = lines.drain(SENTENCE_LINES - 1..).count();
        lines.push(format!("({rest} more lines; the trace shows them)"));
    }
    format!("{}: {}", escape(&failure.check), lines.join("\n  | "))
}

/// The events at these positions, as a table.
fn table(outcome: &Outcome, story: &[usize]) -> String {
    let mut rows = Vec::from_iter(story.iter().map(|&at| outcome.events[at].clone()));
    // Where one node has several connections, their threads tell them apart.
    let sessions = rows.iter().filter(|it| it.kind == EventKind::Sql && !it.thread.is_empty());
    let sessions = BTreeSet::from_iter(sessions.map(|it| (it.node.clone(), it.thread.clone())));
    for row in rows.iter_mut().filter(|it| !it.thread.is_empty() && it.kind != EventKind::Failure) {
        if sessions.iter().filter(|(node, _)| *node == row.node).count() > 1 {
            row.node.clone_from(&row.thread);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let columns = Columns::fit(&rows, 3);
    let mut text = columns.header("event");
    for event in &rows {
        let words = match (event.kind, &outcome.failure) {
            (EventKind::Failure, Some(failure)) => format!("{}  <- failure", clip(&failure.check, TEXT_WIDTH)),
            (EventKind::Fault, _) => format!("{}  <- fault", clip(&event.text, TEXT_WIDTH)),
            _ if event.tag == Some(Tag::Evidence) => format!("{}  <- evidence", clip(&describe(event), TEXT_WIDTH)),
            (EventKind::Sql, _) => clip_middle(&event.text, LONG_WIDTH),
            (EventKind::Log | EventKind::Output, _) => clip(&describe(event), LONG_WIDTH),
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

/// The positions of the story's events, in order. As a table, together with the [`sentence`], they take at most 21 lines.
pub(super) fn chosen(plot: &Plot<'_>, outcome: &Outcome) -> Vec<usize> {
    let sentence_lines = outcome.failure.as_ref().map_or(0, |failure| sentence(failure).lines().count());
    // The table has a header and a footer.
    choose(plot, outcome, LINES - sentence_lines - 2)
}

fn choose(plot: &Plot<'_>, outcome: &Outcome, rows: usize) -> Vec<usize> {
    let message = outcome.failure.as_ref().map_or("", |failure| &failure.message);
    // Source lines say more than whose turn it was, or than the name of a switch.
    let Scene { passages, .. } = &outcome.scene;
    let is_remarked = |event: &Event| passages.iter().flat_map(|it| &it.remarks).any(|it| it.step == Some(event.step));
    let is_wanted = |event: &Event| match event.kind {
        EventKind::Run => passages.is_empty(),
        EventKind::Choice if event.text.starts_with(WORKLOAD) => false,
        _ => !(event.is_switch() && is_remarked(event)),
    };
    plot.choose(message, rows, is_wanted)
}
