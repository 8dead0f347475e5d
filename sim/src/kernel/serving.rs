//! The time that a plain test's servers take, and what to say when one is missing.
//!
//! Each [`Chore`] takes about what it does on an idle machine. Before one, the search may also stall the server's thread:
//! for a few milliseconds, or until just after a timer of the test's that is nearly due. That errs toward a slow server,
//! so a test that allows one less than [`LONGEST_STALL`] can fail. A thread that has stalled is left alone for a while,
//! so stalls add little to a long exchange.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::files::{By, Found, Place};
use super::trace::mix;
use super::{Kernel, ThreadId, Time, nanos};
use crate::model::source::{Ask, name_hash};
use crate::model::{Failure, FailureKind, Family, NOBODY, SERVER_STALL, Tag, advice_for_port};

/// A stall is aimed at a timer that is due within this, and ends up to `OVERSHOOT` after it.
const REACH: Duration = Duration::from_millis(20);
const OVERSHOOT: Duration = Duration::from_millis(10);
const LONGEST_STALL: Duration = REACH.saturating_add(OVERSHOOT);
/// Any other is this long, doubled up to `DOUBLINGS` times.
const SHORTEST_STALL: Duration = Duration::from_micros(500);
const DOUBLINGS: u64 = 5;
/// A thread is left alone for so many times the length of its stall.
const RESPITE: u32 = 5;
/// In each seed a thread stalls before one chore in so many, or with `None` never.
const RARITIES: [Option<u64>; 5] = [None, None, Some(4), Some(10), Some(30)];
/// The same while another thread of a server is at a chore, so that the two could overlap.
const RARITIES_BESIDE_A_RIVAL: [Option<u64>; 4] = [None, Some(2), Some(3), Some(6)];

/// A piece of a server's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chore {
    Statement,
    Row,
    Commit,
    Reply,
    Fork,
}

impl Chore {
    fn length(self) -> Duration {
        Duration::from_micros(match self {
            Chore::Row => 0,
            Chore::Reply => 10,
            Chore::Statement => 50,
            Chore::Commit => 300,
            Chore::Fork => 1000,
        })
    }
}

#[derive(Default)]
pub(super) struct Serving {
    /// Meanwhile they are not stalled, and have no gates.
    is_starting: bool,
    /// When each thread that has stalled may do so again.
    respites: FxHashMap<ThreadId, Time>,
    /// The threads that are at a chore, each with its end.
    chores: Vec<(ThreadId, Time)>,
}

impl Kernel {
    /// Has a folder of the user's belong to whom a server [runs as](super::process::Identity::hide_root).
    pub fn give_to_server(&mut self, folder: &[u8]) {
        self.mention(folder);
        if let Some(inode) = self.find(Place::here(folder), 0).ok().and_then(Found::inode) {
            let _is_root = self.set_owner(inode, By::default(), Some(NOBODY), Some(NOBODY));
        }
    }

    /// However many steps they take to start, none is kept or counts against the limit. Gives that.
    pub fn begin_starting_servers(&mut self) -> u64 {
        const MOST_STEPS: u64 = 20_000_000;
        let limit = self.run.trace.limit();
        (self.serving.is_starting, self.run.trace.is_muted) = (true, true);
        self.run.trace.set_limit(|limit| limit.max(MOST_STEPS));
        limit
    }

    /// The servers are ready, and the test is about to begin with this limit on its steps.
    pub fn open_servers(&mut self, limit: u64) {
        (self.serving.is_starting, self.run.trace.is_muted) = (false, false);
        let taken = self.run.trace.steps();
        self.run.trace.set_limit(|_| limit.saturating_add(taken));
    }

    pub fn are_servers_open(&self) -> bool {
        !self.serving.is_starting
    }

    /// Blocks the current thread, which is a server's, for as long as a chore of this name takes. `None` if that is no
    /// time. Otherwise it gives the step of the stall, if there is one, which the thread must heal.
    pub fn begin_chore(&mut self, chore: Chore, name: &str) -> Option<Option<u64>> {
        let (node, thread) = (self.current_node(), self.threads.current());
        if !self.run.settings.takes_servers {
            return None;
        }
        let now = self.now();
        self.serving.chores.retain(|&(other, end)| other != thread && end >= now);
        let stall = if self.run.settings.stalls_servers && self.are_servers_open() && chore != Chore::Fork {
            let (ask, drawn) = (Ask::Duration { first: 0, last: nanos(LONGEST_STALL), aim: None }, self.draw_stall());
            let stall = self.run.choose_proposed(node, &format!("{SERVER_STALL} {name}"), None, &ask, drawn, true);
            self.run.trials.pass_point(name_hash(name), name, stall > 0);
            Duration::from_nanos(stall)
        } else {
            Duration::ZERO
        };
        let fault = (!stall.is_zero()).then(|| {
            self.serving.respites.insert(thread, self.now() + stall * (1 + RESPITE));
            let text = format!("{} stalls for {stall:.1?} before {name}", self.process().image.name);
            let step = self.run.inject(node, Family::Stall, &text);
            self.run.tag(step, Tag::Lasting);
            step
        });
        // One that has stalled is no rival, or each stall would bring on the next.
        self.serving.chores.extend(stall.is_zero().then_some((thread, now + chore.length())));
        self.serve_for(Some(chore.length() + stall).filter(|length| !length.is_zero())?);
        Some(fault)
    }

    /// In nanoseconds. Only a search draws any.
    fn draw_stall(&mut self) -> u64 {
        let (thread, now) = (self.threads.current(), self.now());
        if self.run.choices.search().is_none() || self.serving.respites.get(&thread).is_some_and(|&end| now < end) {
            return 0;
        }
        let temper = xxhash_rust::xxh3::xxh3_64(&mix(self.run.style(), thread.into()).to_le_bytes());
        let rarities = if self.serving.chores.is_empty() { &RARITIES[..] } else { &RARITIES_BESIDE_A_RIVAL };
        let Some(rarity) = rarities[temper as usize % rarities.len()] else { return 0 };
        if !self.run.random().is_multiple_of(rarity) {
            return 0;
        }
        let timers = self.run.clock.wakes().filter(|&(at, thread)| at.since(now) <= REACH && !self.serves(thread));
        let (timer, [way, spread]) = (timers.map(|(at, _)| at.since(now)).max(), [(); 2].map(|()| self.run.random()));
        match timer {
            Some(timer) => nanos(timer) + spread % nanos(OVERSHOOT),
            None => {
                let least = nanos(SHORTEST_STALL) << (way % DOUBLINGS);
                least + spread % least
            }
        }
    }

    /// A plain test that fails after it has found no server at a well-known port has not been tested.
    pub(super) fn blame_missing_server(&self, failure: Failure) -> Failure {
        let is_the_tests = !matches!(failure.kind, FailureKind::Unsupported | FailureKind::Internal);
        let advice = self.net.vacant_ports().find_map(|port| Some((port, advice_for_port(port)?)));
        match advice.filter(|_| self.run.settings.takes_servers && is_the_tests) {
            None => failure,
            Some((port, option)) => {
                let message = format!(
                    "nothing listens on port {port}, and no real server can be reached; start one inside the simulation \
                     with {option}"
                );
                Failure { place: Some(message.clone()), ..Failure::new(FailureKind::Unsupported, message) }
            }
        }
    }
}
