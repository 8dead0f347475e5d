//! Picks, from a trace of any length, the few events that led to its end.
//!
//! Nothing here knows what the events mean. It goes by four signs: an event is close to the failure, it names something
//! that the failure's message names, it is a fault or was cut across by one, or it is among the causes of such an event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::causes::{Causes, mentions_data, mentions_table, shape, written_table};
use super::{across, logs};
use crate::model::{Class, Event, EventKind, Tag, short_path};
use crate::runner::events::{answers, position};

/// A trace with fewer headlines than this is told through its lesser events as well.
const FEW_HEADLINES: usize = 3;
/// How many lesser events stand in for missing headlines.
const LESSER_EVENTS: usize = 8;
/// How many log lines, statements and jitters a story has at most, beside its headlines.
const MOST_OF_A_KIND: usize = 4;
/// How far a chain of causes is followed, and how many of the latest log lines and statements are weighed.
const REACH: usize = 4_000;
/// A word of the failure's message is rare if no more headlines than this have it.
const RARE: usize = 3;

/// A trace, indexed for telling. Events are referred to by position.
pub(super) struct Plot<'a> {
    events: &'a [Event],
    answers: Vec<Option<usize>>,
    causes: Causes,
    is_annotated: bool,
    /// For each event, the beginning of the latest operation under way on its node.
    inside: Vec<Option<usize>>,
    /// Notes and operations, without idle polls, and without the beginning of an operation that nothing interrupted.
    /// Code that has hardly any is told through its log and its output.
    headlines: Vec<usize>,
}

impl<'a> Plot<'a> {
    pub fn new(events: &'a [Event]) -> Plot<'a> {
        let answers = answers(events);
        let (inside, causes) = (inside(events, &answers), Causes::new(events));
        let mut plot = Plot { events, inside, answers, causes, is_annotated: false, headlines: Vec::new() };
        let busy = |at: usize| match events[at].kind {
            EventKind::Note | EventKind::End => true,
            EventKind::Begin => plot.answers[at].is_none_or(|end| events[end].kind != EventKind::Idle),
            _ => false,
        };
        let all: Vec<usize> = (0..events.len()).filter(|&at| busy(at)).collect();
        let ends_at_once = |i: usize| plot.answers[all[i]].is_some_and(|end| all.get(i + 1) == Some(&end));
        plot.headlines = (0..all.len()).filter(|&i| !ends_at_once(i)).map(|i| all[i]).collect();
        plot.is_annotated = plot.headlines.len() >= FEW_HEADLINES;
        if !plot.is_annotated {
            let message = events.last().filter(|it| is_failure(it)).map_or("", |failure| &failure.text);
            let is_news = |at: usize| !is_echo(events, at) && !adds_nothing(&events[at], message);
            plot.headlines.extend((0..events.len()).filter(|&at| is_logged(&events[at]) && is_news(at)));
            plot.headlines.sort_unstable();
        }
        plot
    }

    /// Whether the run has enough notes and operations to be told through them.
    pub fn is_annotated(&self) -> bool {
        self.is_annotated
    }

    /// At most `rows` events, in order.
    pub fn choose(&self, message: &str, rows: usize, is_wanted: impl Fn(&Event) -> bool) -> Vec<usize> {
        let (mut chosen, mut shapes) = (BTreeSet::new(), BTreeMap::new());
        let is_told = |&at: &usize| is_wanted(&self.events[at]) && !adds_nothing(&self.events[at], message);
        for at in self.by_importance(message, rows).into_iter().filter(is_told) {
            if chosen.len() == rows {
                break;
            }
            if is_logged(&self.events[at]) && !chosen.contains(&at) {
                let told: &mut usize = shapes.entry(shape(&logs::message(&self.events[at].text))).or_default();
                *told += 1;
                if *told > MOST_OF_A_KIND {
                    continue;
                }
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

        let (failure, evidence, echoed) = (self.latest(is_failure).next(), self.evidence(), self.echoed(message));
        let keys = failure.iter().chain(evidence.iter().take(2)).chain(&echoed).chain(named.iter().take(2));
        let paths = BTreeSet::from_iter(keys.flat_map(|&key| self.causes.of(key).take(REACH)));
        let path_nodes = BTreeSet::from_iter(paths.iter().map(|&at| &self.events[at].node));

        let mut faults: Vec<usize> = self.latest(|event| event.kind == EventKind::Fault).collect();
        faults.retain(|&fault| self.answers[fault].is_none_or(|healed| Some(healed) > start));
        faults.sort_by_cached_key(|&fault| {
            let (event, cut) = (&self.events[fault], self.interrupted(fault));
            let cuts_named = cut.iter().any(|&at| is_named(at));
            Reverse((event.is_injected(), cuts_named, !cut.is_empty(), path_nodes.contains(&event.node)))
        });
        faults.truncate(faults.partition_point(|&fault| self.events[fault].is_injected()) + MOST_OF_A_KIND);
        // A fault inside an operation that the message names tells the story, so only what its node did afterwards is added.
        let is_told_by_a_fault = faults.first().is_some_and(|&fault| self.interrupted(fault).into_iter().any(is_named));
        let marked = || evidence.iter().copied().filter(|&at| self.events[at].tag == Some(Tag::Evidence));
        let from = named.last().copied().filter(|_| named.len() > 1).or(marked().min()).unwrap_or(0);
        let closing = match marked().max().or(named.first().copied()).filter(|_| !is_told_by_a_fault) {
            Some(last) => self.last_statements(last),
            None => Vec::new(),
        };
        let spoken = if self.is_annotated { self.logged(from, &paths, &is_named) } else { Vec::new() };
        let statements = match named.first().filter(|_| is_told_by_a_fault) {
            Some(&last) => self.statements(last, &paths, Some(&self.events[faults[0]].node)),
            None => self.statements(from, &paths, None),
        };

        // Where no operation tells what a fault cut across, the statements do.
        let lasts = |&&fault: &&usize| self.events[fault].tag == Some(Tag::Lasting) && self.inside[fault].is_none();
        let across = faults.iter().take(2).filter(lasts);
        let across = across.map(|&fault| across::story(self.events, fault, self.answers[fault].unwrap_or(usize::MAX)));
        let across = Vec::from_iter(across.flatten().filter(|&at| !is_echo(self.events, at)));
        let (closing, statements) = if across.is_empty() { (closing, statements) } else { Default::default() };

        let mut names = BTreeSet::new();
        let deadlines = self.latest(|event| event.kind == EventKind::Deadline);
        let deadlines = deadlines.filter(|&at| names.insert(&self.events[at].text)).take(2);

        let mut order = Vec::from_iter(failure);
        order.extend(evidence);
        order.extend(faults.first().filter(|&&fault| self.events[fault].is_injected()));
        order.extend(echoed.iter().flat_map(|&at| [Some(at), self.trigger(at)]).flatten());
        order.extend(across.iter().take(2).copied().chain(self.quoting(message)).chain(across.iter().copied()));
        order.extend(results().take(2));
        order.extend(faults.iter().take(1).flat_map(|&fault| self.scene(fault)));
        order.extend(closing);
        order.extend(named.iter().take(5).chain(named.last()));
        order.extend(faults.iter().skip(1).take(4));
        order.extend(faults.iter().take(3).filter_map(|&fault| self.linked(fault)));
        order.extend(self.latest(is_warning).take(if self.is_annotated { 0 } else { 2 }));
        order.extend(self.refused());
        order.extend(self.latest(puts_off_a_task).take(if self.is_annotated { 0 } else { 2 }));
        order.extend(spoken.iter().take(2).chain(statements.iter().take(2)));
        order.extend(spoken.iter().chain(&statements));
        order.extend(&named);
        order.extend(faults.iter().take(5).filter_map(|&fault| self.answers[fault]));
        order.extend(results().take(4));
        if start.is_none() {
            order.extend(faults.iter().skip(1).take(1).flat_map(|&fault| self.scene(fault)));
            order.extend(deadlines);
            order.extend(self.headlines.iter().rev());
            order.extend(faults);
        }
        if self.headlines.len() < FEW_HEADLINES && across.is_empty() {
            // The choices that are left after shrinking are needed, and a message matters if the failure followed from it.
            let is_cause = |at: &usize| self.events[*at].kind == EventKind::Choice || paths.contains(at);
            // Statements say more than the bytes that carry them.
            let has_sql = self.latest(|event| event.kind == EventKind::Sql).next().is_some();
            let is_told = |it: &Event| {
                is_lesser(it)
                    && !adds_nothing(it, message)
                    && !(has_sql && matches!(it.kind, EventKind::Send | EventKind::Receive))
            };
            let causes = self.latest(is_told).filter(is_cause);
            let lesser = self.before_crash().into_iter().chain(causes).chain(self.latest(is_told));
            let mut seen = BTreeSet::new();
            order.extend(lesser.filter(|&at| seen.insert(at)).take(LESSER_EVENTS));
        }
        if order.len() <= 1 {
            order.extend(self.latest(|_| true).take(LESSER_EVENTS));
        }
        order
    }

    /// The last points of the node that crashed last, which are the work that was cut short.
    fn before_crash(&self) -> Vec<usize> {
        let Some(crash) = self.latest(|event| event.tag == Some(Tag::Crash)).next() else { return Vec::new() };
        let points = self.latest(|event| event.kind == EventKind::Point && event.node == self.events[crash].node);
        points.filter(|&at| at < crash).take(LESSER_EVENTS / 2).collect()
    }

    /// The ends of the operations that a checker has marked, and the faults in force from the first to the last.
    fn evidence(&self) -> Vec<usize> {
        let is_told = |&at: &usize| self.events[at].kind != EventKind::Begin || self.answers[at].is_none();
        let mut told: Vec<usize> = self.latest(|event| event.tag == Some(Tag::Evidence)).filter(is_told).collect();
        if let (Some(&last), Some(&first)) = (told.first(), told.last()) {
            let in_force = |&at: &usize| at < last && self.answers[at].is_none_or(|healed| healed > first);
            told.extend(self.latest(Event::is_injected).filter(in_force).take(4));
        }
        told
    }

    /// The headlines that the failure's message all but quotes. Each has a rare word of it, and one of its numbered
    /// things, such as `rollout 1`.
    fn echoed(&self, message: &str) -> Vec<usize> {
        let terms = |text: &str| {
            let words = Vec::from_iter(words(text).filter(|word| !word.is_empty()));
            let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
            let numbered = words.windows(2).filter(|pair| !is_number(pair[0]) && is_number(pair[1]));
            let long = words.iter().filter(|word| word.len() > 4).map(|word| (*word).to_owned());
            BTreeSet::from_iter(numbered.map(|pair| pair.join(" ")).chain(long))
        };
        let wanted = terms(message);
        if !wanted.iter().any(|term| term.contains(' ')) {
            return Vec::new();
        }
        let shared = |&at: &usize| (at, &terms(&self.events[at].text) & &wanted);
        let shared = Vec::from_iter(self.headlines.iter().rev().take(REACH).map(shared));
        let mut uses: BTreeMap<&String, usize> = BTreeMap::new();
        shared.iter().flat_map(|(_, terms)| terms).for_each(|term| *uses.entry(term).or_default() += 1);
        let quotes = |terms: &BTreeSet<String>| {
            terms.iter().any(|term| term.contains(' ')) && terms.iter().any(|it| !it.contains(' ') && uses[it] <= RARE)
        };
        shared.iter().filter(|(_, terms)| quotes(terms)).map(|(at, _)| *at).take(2).collect()
    }

    /// The program's latest lines that have one of the message's fields, such as `no=2`.
    fn quoting(&self, message: &str) -> Vec<usize> {
        let fields = |text: &str| {
            let words = text.split(|c: char| c.is_whitespace() || ",;(){}".contains(c));
            BTreeSet::from_iter(words.filter(|word| word.trim_matches('=').contains('=')).map(str::to_owned))
        };
        let wanted = fields(message);
        let quotes = |&at: &usize| !fields(&logs::without_colour(&self.events[at].text)).is_disjoint(&wanted);
        let lines = self.latest(is_logged).take(if wanted.is_empty() { 0 } else { REACH });
        lines.filter(|&at| !is_echo(self.events, at)).filter(quotes).take(MOST_OF_A_KIND).collect()
    }

    /// The headline or fault that led straight to an event, with no timer in between.
    fn trigger(&self, at: usize) -> Option<usize> {
        let is_timer = |&at: &usize| self.events[at].kind == EventKind::Run && self.events[at].woken_after.is_none();
        let mut chain = self.causes.of(at).take(REACH).take_while(|cause| !is_timer(cause));
        chain.find(|cause| self.events[*cause].kind == EventKind::Fault || self.headlines.binary_search(cause).is_ok())
    }

    /// The latest error of a database's, with the statement that met it.
    fn refused(&self) -> Vec<usize> {
        let is_error = |event: &Event| event.kind == EventKind::Sql && event.tag == Some(Tag::Refusal);
        let Some(error) = self.latest(is_error).next() else { return Vec::new() };
        let is_its_statement = |event: &Event| event.kind == EventKind::Sql && event.node == self.events[error].node;
        [error].into_iter().chain(self.events[..error].iter().rposition(is_its_statement)).collect()
    }

    /// The step that a fault names as its cause, such as the write that it lost.
    fn linked(&self, fault: usize) -> Option<usize> {
        position(self.events, self.events[fault].link?)
    }

    /// The program's own lines from this position on that are worth a row: warnings, those that name a subject, and those
    /// among the causes. One of each shape is told, and the rarest first.
    fn logged(&self, from: usize, paths: &BTreeSet<usize>, is_named: &dyn Fn(usize) -> bool) -> Vec<usize> {
        let lines = self.latest(is_logged).filter(|&at| !is_echo(self.events, at)).take(REACH);
        let weight =
            |at: usize| (is_warning(&self.events[at]), at >= from && is_named(at), at >= from && paths.contains(&at));
        let shapes = lines.map(|at| (shape(&logs::message(&self.events[at].text)), at));
        rarest(shapes, |at| Some(weight(at)).filter(|&it| it != (false, false, false)))
    }

    /// The statements from this position on that wrote to a table which the causes then used. One of each shape is told,
    /// and the rarest first, since what is done all the time seldom explains what happened once.
    fn statements(&self, from: usize, paths: &BTreeSet<usize>, node: Option<&str>) -> Vec<usize> {
        let is_sql = |event: &Event| event.kind == EventKind::Sql;
        let mut used = BTreeMap::new();
        for &at in paths.iter().filter(|&&at| is_sql(&self.events[at])) {
            used.insert(shape(&self.events[at].text), at);
        }
        let is_used =
            |table: &str, at: usize| used.values().any(|&by| by >= at && mentions_table(&self.events[by].text, table));
        let writes = self.latest(is_sql).take(REACH).filter(|&at| written_table(&self.events[at].text).is_some());
        rarest(writes.map(|at| (shape(&self.events[at].text), at)), |at| {
            (at >= from && node.is_none_or(|node| node == self.events[at].node))
                .then(|| written_table(&self.events[at].text).is_some_and(|table| is_used(&table, at)))
        })
    }

    /// The statement that led to an event on its own node, the writes that came of it, and those that left the tables as the
    /// failure found them.
    fn last_statements(&self, event: usize) -> Vec<usize> {
        let is_statement = |it: &Event| it.kind == EventKind::Sql && mentions_data(&it.text);
        let own = self.events[..event].iter().rposition(|it| is_statement(it) && it.node == self.events[event].node);
        let mut shapes = BTreeSet::from_iter(own.map(|at| shape(&self.events[at].text)));
        let writes = |&at: &usize| is_statement(&self.events[at]) && written_table(&self.events[at].text).is_some();
        let next = (event..self.events.len()).take(REACH).filter(writes).take(2);
        let writes = next.chain(self.latest(is_statement).take(REACH).filter(writes));
        own.into_iter().chain(writes.filter(|&at| shapes.insert(shape(&self.events[at].text))).take(3)).collect()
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

/// Takes events with their shapes, the latest first. Returns the weightiest of each shape, by weight and then by rarity.
fn rarest<W: Ord + Copy>(
    shapes: impl Iterator<Item = (String, usize)>,
    weight: impl Fn(usize) -> Option<W>,
) -> Vec<usize> {
    let mut kinds: BTreeMap<String, (usize, Option<(W, usize)>)> = BTreeMap::new();
    for (shape, at) in shapes {
        let (count, best) = kinds.entry(shape).or_default();
        *count += 1;
        *best = (*best).max(weight(at).map(|weight| (weight, at)));
    }
    let ranked = kinds.into_values().filter_map(|(count, best)| best.map(|(weight, at)| (weight, Reverse(count), at)));
    BTreeSet::from_iter(ranked).into_iter().rev().take(MOST_OF_A_KIND).map(|(.., at)| at).collect()
}

fn is_failure(event: &Event) -> bool {
    event.kind == EventKind::Failure
}

pub(super) fn puts_off_a_task(event: &Event) -> bool {
    event.tag == Some(Tag::PutOff)
}

fn is_logged(event: &Event) -> bool {
    matches!(event.kind, EventKind::Log | EventKind::Output)
}

/// Whether the event is the program's own subscriber printing the `tracing` event before it.
fn is_echo(events: &[Event], at: usize) -> bool {
    let before = at.checked_sub(1).map(|before| &events[before]).filter(|before| before.kind == EventKind::Log);
    events[at].kind == EventKind::Output
        && before.is_some_and(|before| logs::message(&before.text) == logs::message(&events[at].text))
}

/// Whether the event is an empty line of output, or a program's own print of the panic that the failure's message tells.
fn adds_nothing(event: &Event, message: &str) -> bool {
    let is_of_the_panic = || match event.text.split_once(" panicked at ") {
        Some((_, place)) => place.rsplitn(3, ':').nth(2).is_some_and(|line| message.contains(short_path(line))),
        None => event.text.starts_with("note: run with `RUST_BACKTRACE") || message.contains(event.text.trim()),
    };
    event.kind == EventKind::Output
        && (event.text.trim().is_empty() || (message.contains(" panicked at ") && is_of_the_panic()))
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
