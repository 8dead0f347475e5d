//! What a fault that lasts has let happen in a database: the transaction that it cut across, what others wrote meanwhile to
//! the same tables, and what the programs said. Events are referred to by position.

use std::collections::BTreeSet;
use std::ops::Range;

use super::causes::{first_word, mentions_data, mentions_table, shape, written_table};
use super::logs;
use crate::model::{Event, EventKind, Tag};

/// The most statements of the transaction, of the others' writes and reads, and of log lines.
const OWN: usize = 4;
const RIVALS: usize = 4;
const READS: usize = 2;
const LINES: usize = 3;

/// The most telling first. Empty unless a statement was under way, or about to begin, where the fault struck.
pub(super) fn story(events: &[Event], fault: usize, healed: usize) -> Vec<usize> {
    let is_own = |at: usize| {
        let (event, struck) = (&events[at], &events[fault]);
        event.node == struck.node
            && (event.thread == struck.thread || event.thread.is_empty() || struck.thread.is_empty())
    };
    let is_sql = |&at: &usize| events[at].kind == EventKind::Sql && events[at].tag != Some(Tag::Refusal);
    let session = Vec::from_iter((0..events.len()).filter(is_sql).filter(|&at| is_own(at)));
    let all = &session[transaction(events, &session, fault)];
    let (Some(&first), Some(&last)) = (all.first(), all.last()) else { return Vec::new() };
    let mut own = Vec::from_iter(all.iter().copied().filter(|&at| mentions_data(&events[at].text)));
    // What it decided on is as telling as what it was doing, so the middle goes first.
    own.drain(own.len().min(OWN / 2)..own.len().saturating_sub(OWN / 2).max(own.len().min(OWN / 2)));

    // A call of a function names no table, so it is taken to meet any other call.
    let is_call = |at: usize| events[at].tag == Some(Tag::Call);
    let meets = |at: usize| match written_table(&events[at].text) {
        Some(table) => all.iter().any(|&mine| is_call(mine) || mentions_table(&events[mine].text, &table)),
        None if is_call(at) => all.iter().any(|&mine| is_call(mine) || written_table(&events[mine].text).is_some()),
        None => false,
    };
    let reads_its_write = |at: usize| {
        let mut written = all.iter().filter_map(|&mine| written_table(&events[mine].text));
        written.any(|table| mentions_table(&events[at].text, &table))
    };
    // Its last statement is under way until it has been answered. What others did before the fault comes last.
    let answered = (last..events.len()).find(|&at| events[at].kind == EventKind::Send && is_own(at)).unwrap_or(last);
    let window = || (fault..healed.max(answered).min(events.len())).chain(first..fault);
    let others = || window().filter(is_sql).filter(|&at| !is_own(at));
    let writes = others().filter(|&at| events[at].tag != Some(Tag::NoRows) && meets(at));
    let rivals = first_of_each_shape(writes, |at| shape(&events[at].text), RIVALS);
    let reads = others().filter(|&at| written_table(&events[at].text).is_none() && reads_its_write(at));
    let reads = first_of_each_shape(reads, |at| shape(&events[at].text), READS);
    let lines =
        (fault..healed.min(events.len())).filter(|&at| matches!(events[at].kind, EventKind::Log | EventKind::Output));
    let lines = first_of_each_shape(lines, |at| shape(&logs::message(&events[at].text)), LINES);

    let current = own.iter().rev().find(|&&at| at < fault).or(own.first());
    let parts = [current.into_iter().chain(rivals.first()).copied().collect(), rivals, own, lines, reads];
    parts.concat()
}

/// The places, among a session's statements, of the transaction that was open at this position. If none was, those of the
/// statement before it and the one after.
fn transaction(events: &[Event], session: &[usize], at: usize) -> Range<usize> {
    let is = |place: usize, words: &[&str]| words.contains(&&*first_word(&events[session[place]].text));
    let (begins, ends) = (|place| is(place, &["begin", "start"]), |place| is(place, &["commit", "end", "rollback"]));
    let next = session.partition_point(|&statement| statement < at);
    match (0..next).rev().find(|&place| begins(place) || ends(place)) {
        // A commit has its gates after it has been read.
        Some(place) if ends(place) && place + 1 == next => (0..place).rfind(|&it| begins(it)).unwrap_or(place)..next,
        Some(place) if begins(place) => {
            place..(next..session.len()).find(|&it| ends(it)).map_or(session.len(), |it| it + 1)
        }
        _ => next.saturating_sub(1)..session.len().min(next + 1),
    }
}

fn first_of_each_shape(among: impl Iterator<Item = usize>, shape: impl Fn(usize) -> String, most: usize) -> Vec<usize> {
    let mut shapes = BTreeSet::new();
    among.filter(|&at| shapes.insert(shape(at))).take(most).collect()
}
