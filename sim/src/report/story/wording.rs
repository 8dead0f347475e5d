//! The words for one event.

use std::time::Duration;

use super::logs;
use crate::model::{Event, EventKind};
use crate::report::text::escape;

/// The room that a row of a story has for most events.
pub(super) const TEXT_WIDTH: usize = 110;

/// Escapes the text and cuts it to at most `width` characters.
pub(crate) fn clip(text: &str, width: usize) -> String {
    let text = escape(text);
    if text.chars().count() <= width {
        return text.into_owned();
    }
    text.chars().take(width.saturating_sub(3)).chain("...".chars()).collect()
}

/// Likewise, but it keeps the end too.
pub(super) fn clip_middle(text: &str, width: usize) -> String {
    let text = Vec::from_iter(escape(text).chars());
    if text.len() <= width {
        return String::from_iter(text);
    }
    let half = width.saturating_sub(3) / 2;
    format!("{}...{}", String::from_iter(&text[..half]), String::from_iter(&text[text.len() - half..]))
}

/// A simulated time, cut to this many decimals, from 1 to 9.
pub(crate) fn seconds(time: Duration, decimals: usize) -> String {
    let fraction = format!("{:09}", time.subsec_nanos());
    format!("{}.{} s", time.as_secs(), &fraction[..decimals])
}

/// What happened, in words that make sense without the event's kind beside them. Not yet escaped.
pub(crate) fn describe(event: &Event) -> String {
    let text = &event.text;
    match (event.kind, event.until) {
        (EventKind::Run, _) if text.is_empty() => format!("thread {} runs", event.thread),
        (EventKind::Run, _) => format!("thread {} ({text}) runs", event.thread),
        (EventKind::Choice, _) if super::plot::puts_off_a_task(event) => {
            format!("runs other tasks before one that was ready first ({})", text.trim_end_matches(" = yes"))
        }
        (EventKind::Choice, _) => format!("chose {text}"),
        (EventKind::Point, _) => format!("at {text}"),
        (EventKind::Begin, _) => format!("{text} begins"),
        (EventKind::Deadline, Some(until)) => format!("sets a deadline for {}: {text}", seconds(until, 3)),
        (EventKind::Lease, Some(until)) if until == event.time => format!("{text} is given up"),
        (EventKind::Lease, Some(until)) => format!("{text} until {}", seconds(until, 3)),
        (EventKind::Send, _) => format!("sends {text}"),
        (EventKind::Receive, _) => format!("receives {text}"),
        (EventKind::Log, _) => logs::brief(text, TEXT_WIDTH),
        (EventKind::Output, _) => format!("prints {}", logs::brief(text, TEXT_WIDTH - "prints ".len())),
        _ => text.clone(),
    }
}

/// Every kind, under the name that `--kind` and the outputs use.
pub(super) const KINDS: [(&str, EventKind); 17] = [
    ("run", EventKind::Run),
    ("choice", EventKind::Choice),
    ("point", EventKind::Point),
    ("sql", EventKind::Sql),
    ("note", EventKind::Note),
    ("begin", EventKind::Begin),
    ("end", EventKind::End),
    ("idle", EventKind::Idle),
    ("deadline", EventKind::Deadline),
    ("lease", EventKind::Lease),
    ("fault", EventKind::Fault),
    ("heal", EventKind::Heal),
    ("send", EventKind::Send),
    ("receive", EventKind::Receive),
    ("log", EventKind::Log),
    ("output", EventKind::Output),
    ("failure", EventKind::Failure),
];

pub(super) fn kind_name(kind: EventKind) -> &'static str {
    KINDS.iter().find(|(_, known)| *known == kind).map_or("event", |(name, _)| name)
}
