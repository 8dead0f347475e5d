//! The clock of a run.
//!
//! There is one true time. It moves only when an alarm is taken, a guest engine skips ahead, or threads have been
//! [busy](crate::kernel::busy) for very long.
//!
//! The monotonic clock is true time from an origin. Each node's wall clock is true time from another origin,
//! plus that node's skew. Leap seconds and suspension are not modelled.
//!
//! A run may have both gain a little on true time at each read, so that no two readings are equal.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use rand_chacha::rand_core::RngCore;

use super::alarms::{AlarmId, Alarms};
use super::{Time, nanos};
use crate::kernel::ids::{EndId, FileId, HoldId, NodeId, PacketId, ThreadId};
use crate::model::source::generator;

/// What is to happen at some instant.
pub(in crate::kernel) enum Alarm {
    Wake(ThreadId),
    Release(HoldId),
    Net(Due),
    /// Of a timerfd.
    Timer(FileId),
    /// Of one of the timers of the process with this id.
    Signal(i32, i32),
}

/// Something that the network has scheduled.
pub(in crate::kernel) enum Due {
    /// The first segment on its way to this end.
    Segment(EndId),
    ConnectTimeout(EndId),
    /// This end has had no answer for too long.
    Silence(EndId),
    Datagram(PacketId),
    /// Word that a datagram from this socket found no one listening.
    Unreachable(FileId),
}

pub(crate) struct Clock {
    /// Invariant: it never goes back.
    now: Time,
    /// Invariant: none is set for before `now`, so time never passes one by.
    alarms: Alarms<Alarm>,
    /// What the clocks read when the run begins. Hashers and generators take seeds from them, so they vary by seed
    /// unless the scenario pins the date.
    monotonic_origin: Duration,
    wall_origin: Duration,
    /// The nanoseconds that the clocks gain at each read, and have gained so far.
    gain: u64,
    gained: Cell<u64>,
    /// By node.
    skews: Vec<Skew>,
    /// The instants that the scenario has said matter. Past ones are dropped lazily.
    deadlines: BTreeSet<Time>,
}

/// How one node's wall clock differs from true time.
struct Skew {
    /// In nanoseconds, as of `since`.
    offset: i128,
    parts_per_million: i64,
    /// Invariant: not in the future.
    since: Time,
}

impl Skew {
    fn at(&self, now: Time) -> i128 {
        debug_assert!(self.since <= now, "a skew dates from the future");
        match self.parts_per_million {
            0 => self.offset,
            rate => self.offset + i128::from(now.0 - self.since.0) * i128::from(rate) / 1_000_000,
        }
    }
}

impl Clock {
    pub(in crate::kernel) fn new(seed: u64, start_date: Option<Duration>) -> Clock {
        const NEW_YEAR_2026: u64 = 1_767_225_600;
        let mut draw = generator(seed, 0, "clocks", 0);
        Clock {
            now: Time::START,
            alarms: Alarms::new(),
            // Far enough from zero that `Instant::now() - a year` exists.
            monotonic_origin: Duration::from_secs(40_000_000 + draw.next_u64() % 10_000_000),
            wall_origin: start_date.unwrap_or(Duration::from_secs(NEW_YEAR_2026 + draw.next_u64() % (365 * 86_400))),
            gain: 0,
            gained: Cell::new(0),
            skews: Vec::new(),
            deadlines: BTreeSet::new(),
        }
    }

    /// Gives the next node its wall clock.
    pub(in crate::kernel) fn add_node(&mut self, seed: u64) {
        // Programs take identities from the clock's nanoseconds, so no two of a thousand nodes share them.
        let offset = (seed % 1000 + self.skews.len() as u64 * 37) % 1000;
        self.skews.push(Skew { offset: offset.into(), parts_per_million: 0, since: Time::START });
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.now
    }

    /// The same on every node, so that a scenario can compare `Instant`s.
    #[inline]
    pub fn monotonic(&self) -> Duration {
        let passed = self.passed();
        Duration::new(self.monotonic_origin.as_secs() + passed / 1_000_000_000, (passed % 1_000_000_000) as u32)
    }

    /// The nanoseconds since the run began, by its clocks.
    #[inline(always)]
    fn passed(&self) -> u64 {
        self.now.0.saturating_add(self.gained.get())
    }

    /// Has each read from now on take about as long as a real one does.
    pub fn gain_at_reads(&mut self) {
        self.gain = 25;
    }

    /// The program is about to read a clock.
    #[inline(always)]
    pub fn count_read(&self) {
        self.gained.set(self.gained.get().wrapping_add(self.gain));
    }

    /// Time since 1970, as this node believes it.
    pub fn wall(&self, node: NodeId) -> Duration {
        let true_time = i128::from(nanos(self.wall_origin)) + i128::from(self.passed());
        let believed = true_time + self.skews[node.index()].at(self.now);
        Duration::from_nanos(believed.clamp(0, i128::from(u64::MAX)) as u64)
    }

    /// Steps a node's wall clock by some nanoseconds, and changes the rate at which it drifts.
    pub fn adjust(&mut self, node: NodeId, step: i128, parts_per_million: i64) {
        let skew = &mut self.skews[node.index()];
        let parts_per_million = skew.parts_per_million.saturating_add(parts_per_million);
        *skew = Skew { offset: skew.at(self.now) + step, parts_per_million, since: self.now };
    }

    pub(in crate::kernel) fn add_deadline(&mut self, at: Time) {
        self.deadlines = self.deadlines.split_off(&self.now);
        self.deadlines.insert(at);
    }

    /// In nanoseconds.
    pub fn until_next_deadline(&self) -> Option<u64> {
        self.deadlines.range(self.now + Duration::from_nanos(1)..).next().map(|at| at.0 - self.now.0)
    }

    /// An instant in the past stands for now.
    #[inline(always)]
    pub(in crate::kernel) fn set_alarm(&mut self, at: Time, alarm: Alarm) -> AlarmId {
        self.alarms.set(at.max(self.now), alarm)
    }

    #[inline]
    pub(in crate::kernel) fn cancel_alarm(&mut self, id: Option<AlarmId>) {
        if let Some(id) = id {
            self.alarms.cancel(id);
        }
    }

    pub(in crate::kernel) fn next_alarm(&mut self) -> Option<Time> {
        self.alarms.earliest()
    }

    /// Those that are set, in no order.
    pub(in crate::kernel) fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.all().map(|(_, alarm)| alarm)
    }

    /// Each thread that waits until some time, with that time. In no order.
    pub(in crate::kernel) fn wakes(&self) -> impl Iterator<Item = (Time, ThreadId)> {
        self.alarms
            .all()
            .filter_map(|(at, alarm)| if let Alarm::Wake(thread) = *alarm { Some((at, thread)) } else { None })
    }

    /// Jumps to the earliest alarm and hands it over, unless it is set for later than `limit`.
    #[inline(always)]
    pub(in crate::kernel) fn take_alarm(&mut self, limit: Time) -> Option<Alarm> {
        let (at, alarm) = self.alarms.take(limit)?;
        debug_assert!(at >= self.now, "time passed an alarm by");
        self.now = at;
        Some(alarm)
    }

    /// Moves on to this instant, unless an alarm may be set for it or before it. Says whether it did.
    pub(in crate::kernel) fn skip_to(&mut self, until: Time) -> bool {
        let clear = self.alarms.are_all_after(until);
        if clear {
            self.now = self.now.max(until);
        }
        clear
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_stops_short_of_an_alarm_and_an_alarm_for_the_past_rings_now() {
        let mut clock = Clock::new(0, None);
        clock.set_alarm(Time(5), Alarm::Wake(0));
        assert!(!clock.skip_to(Time(5)) && clock.skip_to(Time(4)) && clock.skip_to(Time(2)));
        clock.set_alarm(Time(1), Alarm::Wake(1));
        assert!(matches!(clock.take_alarm(Time::NEVER), Some(Alarm::Wake(1))));
        assert_eq!(clock.now(), Time(4));
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "passed an alarm by")]
    fn the_invariant_catches_an_alarm_left_behind() {
        let mut clock = Clock::new(0, None);
        clock.set_alarm(Time(5), Alarm::Wake(0));
        clock.now = Time(6);
        clock.take_alarm(Time::NEVER);
    }
}
