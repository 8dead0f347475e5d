//! Events as aligned rows.

use anstyle::{AnsiColor, Style};

use super::wording::{clip, seconds};
use crate::model::{Event, EventKind};

pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BOLD: Style = Style::new().bold();

const WIDEST_NODE: usize = 24;

/// The widths of the step, time and node columns.
pub(super) struct Columns {
    step: usize,
    time: usize,
    node: usize,
    decimals: usize,
}

impl Columns {
    /// Columns that fit these events, with times to this many decimals.
    pub fn fit<'a>(events: impl IntoIterator<Item = &'a Event>, decimals: usize) -> Columns {
        let mut columns = Columns { step: 4, time: 4, node: 4, decimals };
        for event in events {
            columns.step = columns.step.max(event.step.to_string().len());
            columns.time = columns.time.max(seconds(event.time, decimals).len());
            columns.node = columns.node.max(clip(&event.node, WIDEST_NODE).chars().count());
        }
        columns
    }

    pub fn header(&self, rest: &str) -> String {
        let Columns { step, time, node, .. } = *self;
        format!("{DIM}  {:>step$}   {:<time$}   {:<node$}  {rest}{DIM:#}\n", "step", "time", "node")
    }

    /// One line. `rest` is already escaped.
    pub fn row(&self, event: &Event, rest: &str) -> String {
        let Columns { step, time, node, decimals } = *self;
        let (when, who, style) = (seconds(event.time, decimals), clip(&event.node, WIDEST_NODE), style(event.kind));
        format!("  {:>step$}   {when:>time$}   {who:<node$}  {style}{}{style:#}\n", event.step, rest.trim_end())
    }
}

pub(super) fn style(kind: EventKind) -> Style {
    match kind {
        EventKind::Failure => AnsiColor::Red.on_default().bold(),
        EventKind::Fault => AnsiColor::Yellow.on_default(),
        EventKind::Heal => AnsiColor::Green.on_default(),
        EventKind::Choice | EventKind::Deadline | EventKind::Lease => AnsiColor::Cyan.on_default(),
        EventKind::Run | EventKind::Idle => DIM,
        _ => Style::new(),
    }
}
