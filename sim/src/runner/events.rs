//! Questions about a trace.

use std::collections::BTreeMap;

use crate::model::{Event, EventKind, Tag};

/// The position of a step in a trace, which need not begin at step 0.
pub(crate) fn position(events: &[Event], step: u64) -> Option<usize> {
    events.binary_search_by_key(&step, |event| event.step).ok()
}

/// For each event, the position of the one that answers it: an operation's end, a fault's heal, a message's arrival.
/// A crash answers the operations that it cut short.
pub(crate) fn answers(events: &[Event]) -> Vec<Option<usize>> {
    let mut answers = vec![None; events.len()];
    let mut begun: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, event) in events.iter().enumerate() {
        let asked = match event.kind {
            EventKind::Begin => {
                begun.entry(&event.node).or_default().push(at);
                continue;
            }
            EventKind::Fault if event.tag == Some(Tag::Crash) => begun.remove(event.node.as_str()).unwrap_or_default(),
            EventKind::End | EventKind::Idle | EventKind::Heal | EventKind::Receive => {
                Vec::from_iter(event.link.and_then(|step| position(events, step)))
            }
            // Any other link is a cause.
            _ => continue,
        };
        for asked in asked {
            answers[asked].get_or_insert(at);
        }
    }
    answers
}

/// The name of the latest operation that was under way on a node just before a step.
pub(crate) fn operation_at<'a>(events: &'a [Event], node: &str, step: u64) -> Option<&'a str> {
    let before = &events[..events.partition_point(|event| event.step < step)];
    let mut begun = before.iter().zip(answers(before)).filter(|(event, _)| event.kind == EventKind::Begin);
    begun.rfind(|(event, end)| event.node == node && end.is_none()).map(|(event, _)| event.text.as_str())
}

/// How many steps two traces share before they differ.
pub(crate) fn shared_steps(first: &[Event], second: &[Event]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}
