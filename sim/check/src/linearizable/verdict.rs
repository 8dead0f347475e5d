//! The outcome of a check, and its sentences.

use std::fmt::{self, Debug};

use super::Model;
use super::evidence::{Evidence, OtherReplies};
use super::machine::Numbered;
use crate::words::seconds;

/// The most witnesses, and the most replies, that the sentences name.
const MOST_WITNESSES: usize = 4;
const MOST_REPLIES: usize = 3;
/// The most characters of a call or a reply that they show.
const LONGEST_VALUE: usize = 80;

/// What a check found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "a check does not panic when it finds a violation"]
pub enum Verdict {
    /// Some order of the calls explains every reply.
    Linearizable,
    /// No order does.
    Violated(Violation),
    /// No call was answered, or the search ran out of its [budget](super::History::budget), as the sentence says. This
    /// is not a pass.
    Unknown(String),
}

/// A reply that no order of the calls explains.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The contradiction, as one sentence to a line.
    pub explanation: String,
    /// The operations that it rests on, numbered from 0 as they were recorded. The last is the one whose reply is wrong.
    pub operations: Vec<usize>,
}

impl Verdict {
    pub(super) fn unanswered(calls: usize) -> Verdict {
        Verdict::Unknown(match calls {
            0 => "no call was recorded, so the history shows nothing".to_owned(),
            _ => format!("no call was answered, of {calls} recorded, so the history shows nothing"),
        })
    }

    /// `limit` is the part of the budget that ran out, as in `100 steps`.
    pub(super) fn out_of_budget(limit: &str, key: Option<&str>, operations: usize) -> Verdict {
        let on_key = key.map(|key| format!(" on the key {key}")).unwrap_or_default();
        Verdict::Unknown(format!(
            "{limit} did not settle whether the {operations} operations{on_key} are linearizable. Raise the \
             budget, spread the calls over more keys, or have fewer that overlap or end without a reply"
        ))
    }
}

impl Violation {
    pub(super) fn new<M: Model>(machine: &Numbered<M>, evidence: &Evidence, others: &OtherReplies<M::Reply>) -> Self {
        let tell = |number: usize| {
            let operation = machine.operation(number);
            let (ended, reply) = operation.ended.as_ref().expect("only an operation with a reply is evidence");
            let (client, call, reply) = (&operation.client, shown(&operation.call), shown(reply));
            format!("{client}'s {call} returned {reply} ({} to {})", seconds(operation.begun.time), seconds(ended.time))
        };
        let Evidence { culprit, witnesses, undecided, origin, .. } = evidence;
        let origin = origin.filter(|origin| !witnesses.contains(origin));
        let left_out = witnesses.len().saturating_sub(MOST_WITNESSES);
        let mut told: Vec<usize> = origin.iter().chain(&witnesses[left_out..]).copied().collect();
        told.sort_by_key(|&number| machine.operation(number).begun);

        let mut lines = Vec::new();
        if left_out + undecided > 0 {
            lines.push(format!("Up to {} more operations play a part.", left_out + undecided));
        }
        lines.extend(told.iter().map(|&number| tell(number) + "."));
        let allowed: Vec<String> = others.allowed.iter().take(MOST_REPLIES).map(shown).collect();
        let instead = match allowed.join(" or ") {
            none if none.is_empty() => "which no order of the calls explains".to_owned(),
            all if others.are_all && allowed.len() == others.allowed.len() => format!("but only {all} was possible"),
            some => format!("which was not possible, unlike {some}"),
        };
        lines.push(format!("{}{}, {instead}.", if told.is_empty() { "" } else { "Yet " }, tell(*culprit)));

        let operations = witnesses[..left_out].iter().chain(&told).chain([culprit]);
        Violation { explanation: lines.join("\n"), operations: operations.map(|&it| machine.index(it)).collect() }
    }
}

/// A long value keeps both its ends, since values that grow differ at the last.
fn shown(value: &impl Debug) -> String {
    let text: Vec<char> = format!("{value:?}").chars().collect();
    if text.len() <= LONGEST_VALUE {
        return text.into_iter().collect();
    }
    let (head, tail) = (&text[..LONGEST_VALUE / 4], &text[text.len() - LONGEST_VALUE * 3 / 4..]);
    head.iter().chain(&['.'; 3]).chain(tail).collect()
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explanation)
    }
}

impl std::error::Error for Violation {}
