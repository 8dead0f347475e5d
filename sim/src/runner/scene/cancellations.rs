//! Tells at which awaits futures were dropped.

use super::frames;
use crate::model::{Cancellation, Frame, Origin, Outcome, Passage, Remark, Shown};

/// How many of the latest cancellations are looked at, and how many different ones are told.
const LATEST: usize = 16;
const MOST_TOLD: usize = 3;
/// The most frames that are shown of a library.
const MOST_OF_LIBRARIES: usize = 3;

/// `None` if a traced run dropped no future.
pub(crate) fn cancellations(traced: &Outcome) -> Option<Passage> {
    let latest = &traced.cancellations[traced.cancellations.len().saturating_sub(LATEST)..];
    latest.first()?;
    let addresses = Vec::from_iter(latest.iter().flat_map(|it| &it.stack).copied());
    let mut resolved = crate::sys::resolve(&addresses, &[]).into_iter();
    let mut remarks: Vec<Remark> = Vec::new();
    for cancellation in latest {
        let remark = remark(cancellation, resolved.by_ref().take(cancellation.stack.len()).flatten().collect());
        remarks.retain(|other| other.frames != remark.frames);
        remarks.push(remark);
    }
    remarks.drain(..remarks.len().saturating_sub(MOST_TOLD));
    Some(Passage { title: "where futures were cancelled".to_owned(), remarks })
}

fn remark(cancellation: &Cancellation, stack: Vec<Frame>) -> Remark {
    // The future's own frames lie between the simulator's waker and the simulator's poll.
    let stack = stack.into_iter().map(|frame| (frames::origin(&frame), frame));
    let within = stack.skip_while(|(origin, _)| *origin <= Origin::Standard);
    let mut awaits = Vec::from_iter(within.take_while(|(origin, _)| *origin != Origin::Simulator));
    awaits.retain(|(origin, _)| *origin >= Origin::Library);
    // The line in a future's own `poll` says less than the line that awaits it.
    let is_an_await = |frame: &Frame| !frames::short_name(frame).starts_with("poll");
    let is_poll = |(_, frame): &(Origin, Frame)| !is_an_await(frame);
    let first_await = awaits.iter().position(|(_, frame)| frame.function.contains('{') && is_an_await(frame));
    awaits.drain(..first_await.or_else(|| awaits.iter().rposition(is_poll)).unwrap_or(0));
    awaits.dedup_by(|a, b| a.1.line.is_some() && a.1.line == b.1.line);

    let own = awaits.iter().position(|(origin, _)| *origin == Origin::Own);
    let rank = |at: usize| match own {
        _ if at == 0 || Some(at) == own => 0,
        Some(own) if at < own && at >= MOST_OF_LIBRARIES => 5,
        _ => 2,
    };
    let shown = awaits.into_iter().enumerate().map(|(at, (_, frame))| Shown { frame, rank: rank(at) });
    let mut frames = Vec::from_iter(shown);
    let place = match frames.is_empty() {
        false if cancellation.is_sure => "at the await in",
        false => "at or after the await in",
        true => {
            frames.push(Shown { frame: cancellation.marked_at(), rank: 0 });
            "inside the call in"
        }
    };
    let words = format!("at step {}, one is dropped {place}", cancellation.step);
    Remark { words, frames, step: Some(cancellation.step), ..Remark::default() }
}
