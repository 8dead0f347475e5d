//! What led up to a failure that needs no switch: what the scenario's choices made the code do, and who last changed
//! what the failing code read.

use std::collections::BTreeSet;

use super::frames;
use super::record::Record;
use crate::model::{Action, Event, Origin, Passage, Remark};

/// How many choices are told, and how many new lines after each.
const MOST_CHOICES: usize = 2;
const MOST_LINES: usize = 3;
/// How many of the failing code's last operations are looked at, and how many of their words are told.
const LAST_TOUCHES: usize = 64;
const MOST_WORDS: usize = 2;

/// The choices after which the code took a way that it had not taken before, with the first lines of that way.
pub(super) fn choices(record: &Record<'_>, choices: &[&Event]) -> Vec<Passage> {
    let tell = |choice: &&Event| {
        let at = record.of_step(choice.step)?;
        let known = BTreeSet::from_iter((0..at).filter_map(|before| record[before].stack));
        // A new stack that only has new callers is no new way.
        let innermost = |at: usize| frames::innermost(&record.stack(at), Origin::Library).cloned();
        let mut told: Vec<usize> = Vec::new();
        for (later, touch) in record.touches(record.turn(at).into_iter().filter(|&later| later > at)) {
            let has_run = || {
                let mut earlier = record.touches(0..at).filter(|(_, it)| it.word == touch.word);
                earlier.any(|(before, _)| innermost(before) == innermost(later))
            };
            if told.len() < MOST_LINES
                && record[later].stack.is_some_and(|stack| !known.contains(&stack))
                && record.is_telling(later)
                && innermost(later).is_some()
                && told.iter().all(|&other| innermost(other) != innermost(later))
                && !has_run()
            {
                told.push(later);
            }
        }
        told.first()?;
        let who = record.name(record[at].actor);
        let frames = frames::pick(&record.stack(at), Origin::Tokio, &[]);
        let mut remarks = vec![record.remark(at, format!("{who} chooses {}", choice.text), frames, 1)];
        remarks.extend(told.into_iter().map(|later| {
            let stack = record.stack(later);
            let start = stack.iter().position(|(_, origin)| *origin >= Origin::Library).unwrap_or(0);
            let frames = frames::pick(&stack[start..], Origin::Tokio, &record.stack(at));
            record.remark(
                later,
                format!("then it runs a line for the first time, and {}", record.action(later)),
                frames,
                1,
            )
        }));
        Some(Passage { title: format!("the choice at step {}", choice.step), remarks })
    };
    let mut passages = Vec::from_iter(choices.iter().rev().filter_map(tell).take(MOST_CHOICES));
    passages.reverse();
    passages
}

/// Where the run failed, and if `with_writers`, who else last wrote the words that the failing code had just touched.
/// `None` if that is no more than a backtrace says. `is_alone` says that no other passage needs the room.
pub(super) fn ending(record: &Record<'_>, with_writers: bool, is_alone: bool) -> Option<Passage> {
    let rank = if is_alone { 1 } else { 5 };
    let end = record.all().last().filter(|&at| record[at].action == Action::Ends)?;
    let actor = record[end].actor;
    let mut writers: Vec<(usize, usize)> = Vec::new();
    let turn = if with_writers { record.turn(end) } else { Vec::new() };
    for (own, touch) in record.touches(turn.into_iter().rev()).filter(|(_, it)| !it.is_routine).take(LAST_TOUCHES) {
        let is_told = writers.iter().any(|&(_, own)| record[own].touch().is_some_and(|it| it.word == touch.word));
        if writers.len() == MOST_WORDS || is_told {
            continue;
        }
        let writes = record.touches((0..own).rev()).filter(|(_, it)| it.word == touch.word && it.writes());
        // With no frame of the program's, it is the simulator that hands back a node's result.
        let is_theirs =
            |at: usize| record.is_telling(at) && frames::innermost(&record.stack(at), Origin::Library).is_some();
        let writer = writes.filter(|&(at, _)| !record[at].actor.is(actor)).take(4).find(|it| is_theirs(it.0));
        writers.extend(writer.filter(|_| record.is_telling(own)).map(|(at, _)| (at, own)));
    }
    writers.sort_unstable();

    let (who, mut remarks) = (record.name(actor), Vec::new());
    let when = |at: usize| format!("at {:.3} s", record[at].time.as_secs_f64());
    for (at, own) in writers {
        let words = format!("{}, {} {}", when(at), record.name(record[at].actor), record.action(at));
        remarks.push(record.remark_on_touch(at, words, None, rank));
        // The first to follow shows how long the change went unseen.
        let word = record[own].touch().map(|touch| touch.word);
        let next = record.touches(at..end).find(|&(next, it)| Some(it.word) == word && record[next].actor.is(actor));
        let next = next.map_or(own, |(next, _)| next);
        let words = format!("{}, {who} next {}, the same one", when(next), record.action(next));
        remarks.push(record.remark_on_touch(next, words, None, rank));
    }
    let frames = frames::pick(&record.stack(end), Origin::Tokio, &[]);
    if frames.iter().any(|shown| shown.frame.line.is_some()) || !(remarks.is_empty() || frames.is_empty()) {
        remarks.push(Remark {
            step: None,
            ..record.remark(end, format!("{who} fails"), frames, if is_alone { 0 } else { 2 })
        });
    }
    (!remarks.is_empty()).then(|| Passage { title: "the end".to_owned(), remarks })
}
