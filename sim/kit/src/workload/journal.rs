//! What has become of each step and each call.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use rerace::__kit::{self, Unswitched};
use rerace::OperationId;

use super::operation::Kept;
use super::plan::ALONE;
use super::style::Numbers;

/// How many calls of a burst a report shows, and how many numbers of a call.
const SHOWN_CALLS: usize = 3;
const SHOWN_NUMBERS: usize = 6;

/// Ordered as it happened.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub order: u64,
    pub time: Duration,
}

#[derive(Clone)]
pub(super) enum Ending {
    /// It is running, or its node has crashed.
    Unfinished,
    Returned(Kept),
    Cancelled,
    /// It waited for as long as it may, and so is taken to have done nothing.
    GaveUp,
    /// It has said that it may or may not take effect.
    Unknown,
}

#[derive(Clone)]
pub struct Call {
    pub(super) operation: usize,
    pub(super) client: u64,
    pub(super) story: Option<OperationId>,
    pub(super) numbers: Vec<u64>,
    pub(super) begun: Moment,
    pub(super) ended: Moment,
    pub(super) ending: Ending,
    /// Its result as `Debug` shows it, if a report may show the call.
    pub(super) result: String,
}

impl Ending {
    /// The result as `Debug` shows it, or nothing if there is none to speak of.
    pub fn result(&self) -> String {
        let Ending::Returned(Some(reply)) = self else { return String::new() };
        Some(format!("{reply:?}")).filter(|result| result != "()").unwrap_or_default()
    }
}

impl Call {
    pub(super) fn new(operation: usize, client: u64, story: Option<OperationId>, time: Duration) -> Call {
        let (begun, ended, ending) = (Moment { order: 0, time }, Moment::default(), Ending::Unfinished);
        Call { operation, client, story, numbers: Vec::new(), begun, ended, ending, result: String::new() }
    }
}

/// A step that has begun.
pub(super) struct Entry {
    /// Its place among all the steps that a report shows.
    pub number: u64,
    pub round: u64,
    pub who: String,
    pub name: String,
    pub is_running: bool,
    /// How many calls have begun, and how many were cancelled.
    pub begun: u64,
    pub cancelled: u64,
    /// All of them if results are judged. Otherwise the first few.
    pub calls: Vec<Call>,
    pub is_traced: bool,
}

pub(super) struct Journal {
    pub is_judged: bool,
    pub numbers: Numbers,
    pub cancellation_odds: f64,
    pub freezes: u64,
    /// How many more calls may be cancelled.
    pub cancellations_left: u64,
    /// Rises whenever a call begins, and whenever one that is kept ends.
    pub clock: u64,
    pub entries: Vec<Entry>,
}

pub(super) type SharedJournal = Arc<Unswitched<Journal>>;

impl Journal {
    pub fn begin_call(&mut self, entry: usize, mut call: Call) {
        self.clock += 1;
        call.begun.order = self.clock;
        let entry = &mut self.entries[entry];
        entry.calls.push(call);
        entry.begun += 1;
        entry.tell();
    }

    /// Counts a call that is not kept, and the cancellations so far. It is all that most calls of a burst cost here.
    pub fn count_call(&mut self, entry: usize, cancelled: u64) {
        self.clock += 1;
        let entry = &mut self.entries[entry];
        (entry.begun, entry.cancelled) = (entry.begun + 1, cancelled);
        entry.tell();
    }

    /// Gives the ending that stands, since the call may have said that its outcome is unknown.
    pub fn end_call(&mut self, entry: usize, time: Duration, ending: Ending, result: String) -> Ending {
        self.clock += 1;
        let entry = &mut self.entries[entry];
        let is_cancelled = matches!(ending, Ending::Cancelled);
        entry.cancelled += u64::from(is_cancelled);
        self.cancellations_left = self.cancellations_left.saturating_sub(is_cancelled.into());
        let call = entry.latest().expect("it is kept");
        if !matches!(call.ending, Ending::Unknown) {
            (call.ended, call.ending, call.result) = (Moment { order: self.clock, time }, ending, result);
        }
        let ending = call.ending.clone();
        entry.tell();
        ending
    }

    /// The steps that are running, as in `client 2's get`.
    pub fn running(&self) -> Vec<String> {
        let running = self.entries.iter().filter(|entry| entry.is_running);
        let name = |entry: &Entry| Some(format!("{}'s {}", name_of_client(entry.calls.first()?.client), entry.name));
        running.filter_map(name).collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.entries.iter().flat_map(|entry| &entry.calls)
    }
}

pub(super) fn name_of_client(client: u64) -> String {
    if client == ALONE { "the workload".to_owned() } else { format!("client {client}") }
}

/// Whether a report may show the call that has this many before it in its step.
pub(super) fn is_shown(earlier: u64) -> bool {
    earlier < SHOWN_CALLS as u64
}

impl Entry {
    /// The call that began last, if it is kept.
    pub fn latest(&mut self) -> Option<&mut Call> {
        if self.begun == self.calls.len() as u64 { self.calls.last_mut() } else { None }
    }

    pub fn tell(&self) {
        if self.is_traced {
            __kit::tell_step(self.number, self.round, self.begun, &self.who, self);
        }
    }
}

/// As in `put(1, 7)`.
pub(super) fn write_call(f: &mut fmt::Formatter<'_>, name: &str, numbers: &[u64]) -> fmt::Result {
    f.write_str(name)?;
    for (at, number) in numbers.iter().take(SHOWN_NUMBERS).enumerate() {
        write!(f, "{}{number}", if at == 0 { "(" } else { ", " })?;
    }
    f.write_str(match numbers.len() {
        0 => "",
        1..=SHOWN_NUMBERS => ")",
        _ => ", ...)",
    })
}

/// As in `pop -> Some(1)`, or `70 x push: push(1), push(2), push(3), ...`.
impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.calls[..self.calls.len().min(SHOWN_CALLS)];
        if self.begun > 1 {
            write!(f, "{} x {}", self.begun, self.name)?;
            if self.cancelled > 0 {
                write!(f, ", {} cancelled", self.cancelled)?;
            }
            if shown.iter().all(|call| call.numbers.is_empty() && call.result.is_empty()) {
                return Ok(());
            }
            f.write_str(" [")?;
        }
        for (at, call) in shown.iter().enumerate() {
            f.write_str(if at == 0 { "" } else { ", " })?;
            write_call(f, &self.name, &call.numbers)?;
            match call.ending {
                Ending::Returned(_) if !call.result.is_empty() => write!(f, " -> {}", call.result)?,
                Ending::Returned(_) | Ending::Unfinished => {}
                Ending::Cancelled => f.write_str(" cancelled")?,
                Ending::GaveUp => f.write_str(" waits in vain")?,
                Ending::Unknown => f.write_str(" -> unknown")?,
            }
        }
        f.write_str(match self.begun {
            ..=1 => "",
            begun if begun > shown.len() as u64 => ", ...]",
            _ => "]",
        })
    }
}
