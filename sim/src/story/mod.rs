//! Everything that shows a trace to a person.
//!
//! The text outputs hold ANSI styles, so print them through `anstream`, which drops those off a terminal.

mod beside;
mod divergence;
mod page;
mod perfetto;
mod plot;
#[cfg(test)]
mod sample;
mod short;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod trace;

use std::collections::BTreeMap;

pub(crate) use beside::beside;
pub(crate) use divergence::{divergence, shared};
pub(crate) use page::html;
pub(crate) use perfetto::perfetto;
pub(crate) use plot::operation_at;
pub(crate) use short::{sentence, tell};
pub(crate) use table::{BOLD, DIM};
pub(crate) use text::{clip, escape};
pub(crate) use trace::{Filter, trace};

use crate::model::{Event, EventKind, Tag};

/// The position of a step in a trace, which need not begin at step 0.
fn position(events: &[Event], step: u64) -> Option<usize> {
    events.binary_search_by_key(&step, |event| event.step).ok()
}

/// For each event, the position of the one that answers it: an operation's end, a fault's heal, a message's arrival.
/// A crash answers the operations that it cut short.
fn answers(events: &[Event]) -> Vec<Option<usize>> {
    let mut answers = vec![None; events.len()];
    let mut begun: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, event) in events.iter().enumerate() {
        let asked = match event.kind {
            EventKind::Begin => {
                begun.entry(&event.node).or_default().push(at);
                continue;
            }
            EventKind::Fault if event.tag == Some(Tag::Crash) => begun.remove(event.node.as_str()).unwrap_or_default(),
            _ => Vec::from_iter(event.link.and_then(|step| position(events, step))),
        };
        for asked in asked {
            answers[asked].get_or_insert(at);
        }
    }
    answers
}
