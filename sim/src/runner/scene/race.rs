//! Telling a switch: who stopped where, and who touched the same words meanwhile.
//!
//! A race needs a window: a thread does one thing, is stopped, and then does another that rests on the first. So the
//! words that count are those that it touched just before and just after the switch.

use super::record::Record;
use super::{AROUND, frames};
use crate::model::{Action, Event, Origin, Passage, Recording, Remark, Touch, Watch};

/// How many atomic operations on each side of a switch may be part of its window.
const NEAR: usize = 48;
/// How many lines of other threads are told for each word.
const LINES_PER_WORD: usize = 2;
/// How many switches are told. A shrunk run seldom needs more.
const MOST: usize = 3;
/// How many threads' last waits are looked at, if there is no switch.
const MOST_WAITS: usize = 8;

/// A thread, or a task, that was kept from running while others ran.
struct Window<'a> {
    record: &'a Record<'a>,
    /// The observation at which it stops, and its next one after others have run.
    stop: usize,
    resume: usize,
    /// Its operations, the nearest to the switch first.
    before: Vec<(usize, Touch)>,
    after: Vec<(usize, Touch)>,
    /// Those of the others, in order.
    meanwhile: Vec<(usize, Touch)>,
}

/// The passages of these switches, and of the latest polls that were put off, in order.
pub(super) fn passages(record: &Record<'_>, switches: &[&Event]) -> Vec<Passage> {
    let switches = Vec::from_iter(switches.iter().filter(|switch| record.of_step(switch.step).is_some()));
    let stops = switches.iter().filter_map(|switch| record.of_step(switch.step)).map(|at| {
        let is_at_atomic = at + 1 < record.all().end && matches!(record[at + 1].action, Action::StopsBefore(_));
        at + usize::from(is_at_atomic)
    });
    let put_off = record.all().rev().filter(|&at| record[at].action == Action::PutOff).take(MOST);
    let mut told = Vec::from_iter(stops.chain(put_off).map(|stop| (stop, Window::at(record, stop).tell())));
    // A seed file has the switch under its label.
    for ((_, (passage, _)), switch) in told.iter_mut().zip(&switches) {
        passage.title += &format!(": {}", switch.text.rsplit_once(" #").map_or(&*switch.text, |(label, _)| label));
    }
    // Those with more than the stop to tell come first, and then the latest.
    told.sort_by_key(|(stop, (_, has_rivals))| std::cmp::Reverse((*has_rivals, *stop)));
    // A loop that is stopped on each turn is told once.
    let gist = |remark: &Remark| (remark.words.clone(), remark.frames.clone());
    told.dedup_by_key(|(_, (passage, _))| Vec::from_iter(passage.remarks.iter().map(gist)));
    told.truncate(MOST);
    told.sort_by_key(|(stop, _)| *stop);
    // The earlier switches mostly just set the stage for the last.
    let last = told.iter().rposition(|(_, (_, has_rivals))| *has_rivals);
    let mut passages = Vec::from_iter(told.into_iter().map(|(_, (passage, _))| passage));
    for (_, passage) in passages.iter_mut().enumerate().filter(|(at, _)| last.is_some_and(|last| last != *at)) {
        passage.remarks.iter_mut().for_each(|remark| remark.rank += 2);
    }
    passages
}

/// Adds the moments that [`without_a_switch`] looks at.
pub(super) fn widen(recording: &Recording, watch: &mut Watch) {
    let mut waits = Vec::from_iter(recording.threads.iter().filter_map(|thread| thread.left_at));
    waits.sort_unstable();
    // One thread has none to race with.
    for &clock in waits.iter().rev().take(if recording.threads.len() > 1 { MOST_WAITS } else { 0 }) {
        watch.add(clock.saturating_sub(AROUND)..clock + 1);
    }
}

/// For a run that needs no switch: the latest time that a thread waited, or gave way as busy, in the midst of a window.
pub(super) fn without_a_switch(record: &Record<'_>) -> Option<Passage> {
    let is_last_wait = |&at: &usize| {
        record[at].action == Action::Waits && record.thread(record[at].actor).left_at == Some(record[at].clock)
    };
    let is_in_the_program =
        |&at: &usize| !frames::is_in_runtime(&record.stack(at)) && !frames::is_joining(&record.stack(at));
    let windows = record.all().rev().filter(is_last_wait).take(MOST_WAITS).filter(is_in_the_program);
    let mut windows = windows.map(|at| Window::at(record, at));
    let is_written = |window: &Window<'_>| {
        let before = window.contested(&window.before).filter(|_| window.resume < record.all().end);
        before.is_some_and(|(_, touch)| window.meanwhile.iter().any(|(_, it)| it.word == touch.word && it.writes()))
    };
    windows.find(is_written).map(|window| window.tell().0)
}

impl<'a> Window<'a> {
    fn at(record: &'a Record<'a>, stop: usize) -> Window<'a> {
        let (actor, end) = (record[stop].actor, record.all().end);
        let is_put_off = record[stop].action == Action::PutOff;
        let is_own = |at: &usize| {
            if is_put_off { record[*at].actor.is(actor) } else { record[*at].actor.thread == actor.thread }
        };
        let after_others = (stop..end).skip_while(is_own).find(is_own);
        let resume = match record[stop].action {
            Action::PutOff => (stop..end).find(|at| is_own(at) && record[*at].action == Action::Polled),
            // A stall may end with no other having run.
            Action::StopsBefore(_) => {
                let mut own = (stop..end).take_while(is_own);
                own.find(|&at| matches!(record[at].action, Action::Touch(_))).or(after_others)
            }
            _ => after_others,
        };
        let resume = resume.unwrap_or(end);
        let mut after = Vec::from_iter(record.touches((resume..end).filter(is_own)).take(NEAR));
        if let Action::StopsBefore(touch) = record[stop].action {
            // If it went on, that operation was its first.
            after.splice(..after.len().min(1), [(stop, touch)]);
        }
        let mut before = Vec::from_iter(record.touches((0..stop).rev().filter(is_own)).take(NEAR));
        if record[stop].action == Action::Waits {
            // The window lies around the wait. The words of the wait itself, and of the libraries that the called one
            // waits through, are contested by design.
            let stack = record.stack(stop);
            let mut inner = Vec::from_iter(stack.iter().filter_map(frames::library));
            let called = inner.pop();
            inner.retain(|&library| Some(library) != called);
            let is_apart = |&(at, _): &(usize, Touch)| {
                let is_inner = |frame| frames::library(frame).is_some_and(|library| inner.contains(&library));
                !record.are_on_one_line(at, stop) && !record.stack(at).iter().any(is_inner)
            };
            let earlier = record.touches((0..stop).rev().filter(is_own)).take(8 * NEAR);
            before = earlier
                .filter(|it| !it.1.writes() || record.action(it.0) == frames::TAKES_A_LOCK)
                .filter(is_apart)
                .collect();
            after = record.touches((resume..end).filter(is_own)).take(8 * NEAR).filter(is_apart).collect();
        }
        Window {
            record,
            stop,
            resume,
            before,
            after,
            meanwhile: record.touches((stop..resume).filter(|at| !is_own(at))).collect(),
        }
    }

    /// The nearest of its own operations whose word another touched meanwhile. Bookkeeping counts only at the stop.
    fn contested(&self, own: &[(usize, Touch)]) -> Option<(usize, Touch)> {
        let record = self.record;
        let is_contested = |&(_, touch): &(usize, Touch)| self.meanwhile.iter().any(|it| it.1.conflicts_with(touch));
        let is_in_runtime =
            frames::is_in_runtime(&record.stack(self.stop)) && record[self.stop].action != Action::PutOff;
        own.iter().copied().filter(is_contested).find(|&(at, touch)| {
            at == self.stop || record.is_telling(at) || (is_in_runtime && !touch.is_routine && !record.releases(at))
        })
    }

    /// The others' operations on a word, one for each line. Those that write come first, and then the latest.
    fn rivals(&self, touch: Touch) -> Vec<usize> {
        let mut all = Vec::from_iter(self.meanwhile.iter().rev().filter(|it| it.1.conflicts_with(touch)));
        all.sort_by_key(|(_, touch)| !touch.writes());
        let mut rivals: Vec<usize> = Vec::new();
        for &&(at, _) in all.iter().take(4 * NEAR).filter(|(at, _)| !self.record.releases(*at)) {
            if rivals.len() < LINES_PER_WORD && !rivals.iter().any(|&known| self.record.are_on_one_line(known, at)) {
                rivals.push(at);
            }
        }
        if rivals.is_empty() {
            rivals.extend(all.first().map(|(at, _)| at));
        }
        rivals
    }

    /// The passage, and whether it names a rival.
    fn tell(&self) -> (Passage, bool) {
        let (record, stop) = (self.record, self.stop);
        // An earlier turn of the very same line says less than another line would.
        let others =
            Vec::from_iter(self.before.iter().copied().take(NEAR / 4).filter(|it| !record.are_on_one_line(it.0, stop)));
        let (before, after) = (self.contested(&others).or(self.contested(&self.before)), self.contested(&self.after));
        let who = record.name(record[stop].actor);
        let mut remarks = Vec::new();
        if let Some((at, _)) = before {
            remarks.push(record.remark_on_touch(at, format!("{who} {}", record.action(at)), Some(stop), 0));
        }
        let stops = match record[stop].action {
            Action::StopsBefore(touch) => {
                format!("is stopped before {}", frames::operation(&record.stack(stop), touch.instruction).1)
            }
            Action::PutOff => "is ready, but other tasks run first".to_owned(),
            Action::Waits => "waits, or has to give way".to_owned(),
            _ => "is stopped".to_owned(),
        };
        remarks.push(record.remark_on_touch(stop, format!("{who} {stops}"), before.map(|it| it.0), 0));

        let mut rivals: Vec<(usize, &String, u8)> = Vec::new();
        let is_one_word = before.zip(after).is_some_and(|(a, b)| a.1.word == b.1.word);
        let [same, next, used] =
            ["the same one".to_owned(), format!("which {who} uses next"), format!("which {who} had used")];
        let next = after.map(|(at, touch)| (touch, if at == stop { &same } else { &next }));
        for (touch, which) in next.into_iter().chain(before.filter(|_| !is_one_word).map(|it| (it.1, &used))) {
            rivals.extend(self.rivals(touch).into_iter().zip([0, 3]).map(|(at, rank)| (at, which, rank)));
        }
        rivals.sort_unstable();
        for &(at, which, rank) in &rivals {
            let words = format!("meanwhile {} {}, {which}", record.name(record[at].actor), record.action(at));
            remarks.push(record.remark_on_touch(at, words, None, rank));
        }
        if rivals.is_empty() {
            remarks.push(self.without_rivals());
        }
        match after.filter(|&(at, _)| at != stop) {
            Some((at, _)) => {
                remarks.push(record.remark_on_touch(
                    at,
                    format!("{who} goes on, and {}", record.action(at)),
                    Some(stop),
                    1,
                ));
            }
            None if self.resume == record.all().end => {
                remarks.push(Remark { words: format!("{who} does not run again"), rank: 2, ..Remark::default() });
            }
            None => {}
        }
        let title = match record[stop].action {
            Action::Waits => format!("a wait after step {}", record[stop].steps.saturating_sub(1)),
            _ => format!("the switch at step {}", record[stop].steps.saturating_sub(1)),
        };
        (Passage { title, remarks }, !rivals.is_empty())
    }

    /// The kernel's objects are not watched, nor is all plain memory, so the race may be on those.
    fn without_rivals(&self) -> Remark {
        let record = self.record;
        match self.meanwhile.iter().rev().take(4 * NEAR).find(|(at, _)| record.is_telling(*at)) {
            Some(&(at, _)) => {
                let words = format!("meanwhile {} gets as far as here, by other words", record.name(record[at].actor));
                record.remark(at, words, frames::pick(&record.stack(at), Origin::Tokio, &[]), 2)
            }
            None => {
                Remark { words: "no other is seen to touch the same words".to_owned(), rank: 2, ..Remark::default() }
            }
        }
    }
}
