//! Picks, from a trace of any length, the few events that led to its end.
//!
//! Nothing here knows what the events mean. It goes by three signs: an event is close to the failure, it names
//! something that the failure's message names, or it is a fault, or was cut across by one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Class, Event, EventKind, Tag};
use crate::runner::events::answers;

/// A trace with fewer headlines than this is told through its lesser events as well.
const FEW_HEADLINES: usize = 3;
/// How many lesser events stand in for missing headlines.
const LESSER_EVENTS: usize = 8;

/// A trace, indexed for telling. Events are referred to by position.
pub(super) struct Plot<'a> {
    events: &'a [Event],
    answers: Vec<Option<usize>>,
    /// For each event, the beginning of the latest operation under way on its node.
    inside: Vec<Option<usize>>,
    /// Notes and operations, without idle polls, and without the beginning of an operation that nothing interrupted.
    /// Code that has hardly any is told through its log and its output.
    headlines: Vec<usize>,
}

impl<'a> Plot<'a> {
    pub fn new(events: &'a [Event]) -> Plot<'a> {
        let answers = answers(events);
        let mut plot = Plot { events, inside: inside(events, &answers), answers, headlines: Vec::new() };
        let busy = |at: usize| match events[at].kind {
            EventKind::Note | EventKind::End => true,
            EventKind::Begin => plot.answers[at].is_none_or(|end| events[end].kind != EventKind::Idle),
            _ => false,
        };
        let all: Vec<usize> = (0..events.len()).filter(|&at| busy(at)).collect();
        let ends_at_once = |i: usize| plot.answers[all[i]].is_some_and(|end| all.get(i + 1) == Some(&end));
        plot.headlines = (0..all.len()).filter(|&i| !ends_at_once(i)).map(|i| all[i]).collect();
        if plot.headlines.len() < FEW_HEADLINES {
            let spoken = |&at: &usize| matches!(events[at].kind, EventKind::Log | EventKind::Output);
            plot.headlines.extend((0..events.len()).filter(spoken));
            plot.headlines.sort_unstable();
        }
        plot
    }

    /// At most `rows` events, in order.
    pub fn choose(&self, message: &str, rows: usize) -> Vec<usize> {
        let mut chosen = BTreeSet::new();
        for at in self.by_importance(message, rows) {
            if chosen.len() == rows {
                break;
            }
            chosen.insert(at);
        }
        chosen.into_iter().collect()
    }

    /// Everything worth telling, the most telling first, with repeats.
    fn by_importance(&self, message: &str, rows: usize) -> Vec<usize> {
        let subjects = self.subjects(message);
        let is_named = |at: usize| words(&self.events[at].text).any(|word| subjects.contains(word));
        // What an operation did says more than that it began.
        let results = || self.headlines.iter().rev().copied().filter(|&at| self.events[at].kind != EventKind::Begin);
        let named: Vec<usize> = results().filter(|&at| is_named(at)).collect();
        // The message names what the story is about, and the story starts where that first comes up.
        let start = named.last().copied().filter(|_| named.len() > 1 && self.headlines.len() > rows);

        let mut faults: Vec<usize> = self.latest(|event| event.kind == EventKind::Fault).collect();
        faults.retain(|&fault| self.answers[fault].is_none_or(|healed| Some(healed) > start));
        faults.sort_by_cached_key(|&fault| {
            let cut = self.interrupted(fault);
            Reverse((cut.iter().any(|&at| is_named(at)), !cut.is_empty()))
        });
        let mut names = BTreeSet::new();
        let deadlines = self.latest(|event| event.kind == EventKind::Deadline);
        let deadlines = deadlines.filter(|&at| names.insert(&self.events[at].text)).take(2);

        let mut order: Vec<usize> = self.latest(|event| event.kind == EventKind::Failure).collect();
        order.extend(self.evidence());
        order.extend(results().take(2));
        order.extend(faults.iter().take(1).flat_map(|&fault| self.scene(fault)));
        order.extend(named.iter().take(5).chain(named.last()));
        order.extend(faults.iter().skip(1).take(4));
        order.extend(self.latest(is_warning).take(2));
        order.extend(&named);
        order.extend(faults.iter().take(5).filter_map(|&fault| self.answers[fault]));
        order.extend(results().take(4));
        if start.is_none() {
            order.extend(faults.iter().skip(1).take(1).flat_map(|&fault| self.scene(fault)));
            order.extend(deadlines);
            order.extend(self.headlines.iter().rev());
            order.extend(faults);
        }
        if self.headlines.len() < FEW_HEADLINES {
            order.extend(self.latest(is_lesser).take(LESSER_EVENTS));
        }
        if order.len() <= 1 {
            order.extend(self.latest(|_| true).take(LESSER_EVENTS));
        }
        order
    }

    /// The ends of the operations that a checker has marked, and the faults in force from the first to the last.
    fn evidence(&self) -> Vec<usize> {
        let is_told = |&at: &usize| self.events[at].kind != EventKind::Begin || self.answers[at].is_none();
        let mut told: Vec<usize> = self.latest(|event| event.tag == Some(Tag::Evidence)).filter(is_told).collect();
        if let (Some(&last), Some(&first)) = (told.first(), told.last()) {
            let in_force = |&at: &usize| at < last && self.answers[at].is_none_or(|healed| healed > first);
            told.extend(self.latest(|event| event.kind == EventKind::Fault).filter(in_force).take(4));
        }
        told
    }

    /// A fault, the operation that it cut across, what the other nodes did meanwhile, and its end.
    fn scene(&self, fault: usize) -> Vec<usize> {
        let healed = self.answers[fault].unwrap_or(self.events.len());
        let elsewhere = |&at: &usize| {
            let event = &self.events[at];
            (fault..healed).contains(&at) && event.node != self.events[fault].node && event.kind != EventKind::Begin
        };
        let meanwhile = || self.headlines.iter().copied().filter(elsewhere);
        let mut scene = vec![fault];
        scene.extend(self.interrupted(fault));
        scene.extend(meanwhile().take(1).chain(meanwhile().rev().take(2)));
        scene.extend(self.answers[fault]);
        scene
    }

    /// The beginning and end of the latest operation that was under way on a fault's node.
    fn interrupted(&self, fault: usize) -> Vec<usize> {
        self.inside[fault].into_iter().flat_map(|begin| [Some(begin), self.answers[begin]]).flatten().collect()
    }

    /// The words of the message that look like names, such as `t1` or `job-7`, and that set some headlines apart.
    fn subjects<'m>(&self, message: &'m str) -> BTreeSet<&'m str> {
        let is_name = |word: &&str| word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic);
        let mut uses: BTreeMap<&str, usize> = words(message).filter(is_name).map(|word| (word, 0)).collect();
        for word in self.headlines.iter().flat_map(|&at| words(&self.events[at].text)) {
            if let Some(count) = uses.get_mut(word) {
                *count += 1;
            }
        }
        let common = (self.headlines.len() / 2).max(8);
        uses.into_iter().filter(|&(_, count)| count <= common).map(|(word, _)| word).collect()
    }

    fn latest(&self, wanted: impl Fn(&Event) -> bool) -> impl Iterator<Item = usize> {
        (0..self.events.len()).rev().filter(move |&at| wanted(&self.events[at]))
    }

    /// The first `rows` events worth telling after the one at `start`.
    pub fn after(&self, start: usize, rows: usize) -> Vec<usize> {
        let told = |&at: &usize| {
            self.events[at].kind == EventKind::Fault
                || self.headlines.binary_search(&at).is_ok()
                || (self.headlines.len() < FEW_HEADLINES && is_lesser(&self.events[at]))
        };
        (start + 1..self.events.len()).filter(told).take(rows).collect()
    }
}

fn inside(events: &[Event], answers: &[Option<usize>]) -> Vec<Option<usize>> {
    let mut begun: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let latest_open = |at: usize| {
        let begun = begun.entry(&events[at].node).or_default();
        while begun.pop_if(|begin| answers[*begin].is_some_and(|end| end < at)).is_some() {}
        let open = begun.last().copied();
        begun.extend((events[at].kind == EventKind::Begin).then_some(at));
        open
    };
    (0..events.len()).map(latest_open).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_')
}

fn is_warning(event: &Event) -> bool {
    event.tag == Some(Tag::Warning)
}

fn is_lesser(event: &Event) -> bool {
    match event.kind {
        EventKind::Choice => event.tag != Some(Tag::Choice(Class::Network)),
        EventKind::Point | EventKind::Sql | EventKind::Log | EventKind::Output => true,
        EventKind::Send | EventKind::Receive => true,
        _ => false,
    }
}
