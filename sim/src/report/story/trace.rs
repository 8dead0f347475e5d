//! The full trace, and the options that narrow it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;

use clap::builder::PossibleValuesParser;

use super::logs::without_colour;
use super::sources::Sources;
use super::table::Columns;
use super::wording::{KINDS, kind_name, seconds};
use crate::model::{Event, EventKind, Outcome};
use crate::report::text::escape;
use crate::runner::words::count;

// Which steps of a trace to print. A doc comment here would replace the command's own help.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Trace only these nodes
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    node: Vec<String>,
    /// Trace only these kinds of step
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(KINDS.map(|(name, _)| name)))]
    kind: Vec<String>,
    /// Trace only the steps from A up to, but not including, B; either may be left out
    #[arg(long, value_name = "A..B", value_parser = parse_steps)]
    steps: Option<Range<u64>>,
}

impl Filter {
    /// The steps that it could admit.
    pub fn steps(&self) -> Range<u64> {
        self.steps.clone().unwrap_or(0..u64::MAX)
    }

    fn admits(&self, event: &Event) -> bool {
        let among = |names: &[String], name: &str| names.is_empty() || names.iter().any(|known| known == name);
        among(&self.node, &event.node)
            && among(&self.kind, kind_name(event.kind))
            && self.steps.as_ref().is_none_or(|steps| steps.contains(&event.step))
    }
}

fn parse_steps(text: &str) -> Result<Range<u64>, String> {
    let (start, end) = text.split_once("..").ok_or("expected a range such as 100..200")?;
    let bound = |text: &str, open| match text {
        "" => Ok(open),
        _ => text.parse().map_err(|_| format!("{text:?} is not a step number")),
    };
    let steps = bound(start, 0)?..bound(end, u64::MAX)?;
    if steps.is_empty() { Err("the range is empty; A..B leaves out B".into()) } else { Ok(steps) }
}

/// Writes one line for each step that the filter admits.
pub(crate) fn trace(outcome: &Outcome, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    let shown: Vec<&Event> = outcome.events.iter().filter(|event| filter.admits(event)).collect();
    let columns = Columns::fit(shown.iter().copied(), 6);
    let width = shown.iter().map(|event| escape(&event.thread).chars().count()).fold(6, usize::max);
    out.write_all(columns.header(&format!("{:width$}  {:8}  event", "thread", "kind")).as_bytes())?;
    let mut sources = Sources::default();
    for event in &shown {
        let mut rest = format!("{:width$}  {:8}  {}", escape(&event.thread), kind_name(event.kind), whole(event));
        let frames = outcome.scene.sources.get(&event.step).filter(|_| event.is_switch());
        if let Some(frame) = frames.and_then(|frames| frames.first()).filter(|frame| frame.line.is_some()) {
            rest += &format!("  (at {})", sources.place(frame));
        }
        out.write_all(columns.row(event, &rest).as_bytes())?;
    }

    let nodes: BTreeSet<&str> = outcome.events.iter().map(|event| event.node.as_str()).collect();
    for unknown in filter.node.iter().filter(|node| !nodes.contains(node.as_str())) {
        writeln!(
            out,
            "  this run has no node {unknown:?}; it has {}",
            escape(&Vec::from_iter(nodes.clone()).join(", "))
        )?;
    }
    if shown.len() < outcome.events.len() {
        writeln!(out, "  {} of {} shown", shown.len(), count(outcome.events.len() as u64, "step"))?;
    }
    if outcome.truncated {
        writeln!(out, "  the trace outgrew its buffer and stops early; the run took {}", count(outcome.steps, "step"))?;
    }
    out.flush()
}

/// An event's text, with the step and the instant that it refers to.
pub(super) fn whole(event: &Event) -> String {
    let is_logged = matches!(event.kind, EventKind::Log | EventKind::Output);
    let text = if is_logged { without_colour(&event.text) } else { event.text.as_str().into() };
    let text = escape(&text);
    match (event.link, event.until) {
        (Some(step), _) if event.kind == EventKind::Receive => format!("{text}  (sent at step {step})"),
        (Some(step), _) if matches!(event.kind, EventKind::Fault | EventKind::Note) => {
            format!("{text}  (see step {step})")
        }
        (Some(step), _) => format!("{text}  (since step {step})"),
        (None, Some(until)) if event.kind == EventKind::Lease => format!("{text}  (until {})", seconds(until, 6)),
        (None, Some(until)) => format!("{text}  (at {})", seconds(until, 6)),
        (None, None) => text.into_owned(),
    }
}
