//! Simulated time: the clocks that programs read, and the alarms that make it jump.

use std::ops::Add;
use std::time::Duration;

use rand_chacha::rand_core::RngCore;

use super::alarms::AlarmId;
use super::{HoldId, Kernel, NodeId, ThreadId, net};
use crate::model::source::generator;

/// An instant, in nanoseconds since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(super) u64);

impl Time {
    pub const START: Time = Time(0);

    #[inline]
    pub fn since_start(self) -> Duration {
        Duration::from_nanos(self.0)
    }

    /// Zero if the other instant is the later one.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline]
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(nanos(duration)))
    }
}

/// Saturates at 584 years, which is as good as never.
#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

/// What the clocks read when the run begins. Hashers and generators take seeds from them, so they vary by seed.
/// Both are whole seconds.
pub(super) struct Origins {
    monotonic: Duration,
    wall: Duration,
}

impl Origins {
    pub fn new(seed: u64) -> Origins {
        const NEW_YEAR_2026: u64 = 1_767_225_600;
        let mut draw = generator(seed, 0, "clocks", 0);
        Origins {
            // Far enough from zero that `Instant::now() - a year` exists.
            monotonic: Duration::from_secs(40_000_000 + draw.next_u64() % 10_000_000),
            wall: Duration::from_secs(NEW_YEAR_2026 + draw.next_u64() % (365 * 86_400)),
        }
    }
}

/// How one node's wall clock differs from true time.
pub(super) struct Skew {
    /// In nanoseconds, as of `since`.
    offset: i128,
    parts_per_million: i64,
    since: Time,
}

impl Skew {
    pub fn new(offset: i128) -> Skew {
        Skew { offset, parts_per_million: 0, since: Time::START }
    }

    fn at(&self, now: Time) -> i128 {
        match self.parts_per_million {
            0 => self.offset,
            rate => self.offset + i128::from(now.0 - self.since.0) * i128::from(rate) / 1_000_000,
        }
    }
}

pub(super) enum Alarm {
    Wake(ThreadId),
    Release(HoldId),
    Net(net::Due),
}

impl Kernel {
    /// The same on every node, so that a scenario can compare `Instant`s.
    #[inline]
    pub fn monotonic_clock(&self) -> Duration {
        Duration::new(
            self.origins.monotonic.as_secs() + self.now.0 / 1_000_000_000,
            (self.now.0 % 1_000_000_000) as u32,
        )
    }

    /// Time since 1970, as this node believes it.
    pub fn wall_clock(&self, node: NodeId) -> Duration {
        let true_time = i128::from(nanos(self.origins.wall)) + i128::from(self.now.0);
        let believed = true_time + self.node(node).skew.at(self.now);
        Duration::from_nanos(believed.clamp(0, i128::from(u64::MAX)) as u64)
    }

    /// Steps a node's wall clock by some nanoseconds, and changes the rate at which it drifts.
    pub fn adjust_clock(&mut self, node: NodeId, step: i128, parts_per_million: i64) {
        let now = self.now;
        let skew = &mut self.node_mut(node).skew;
        let parts_per_million = skew.parts_per_million.saturating_add(parts_per_million);
        *skew = Skew { offset: skew.at(now) + step, parts_per_million, since: now };
    }

    #[inline(always)]
    pub(super) fn set_alarm(&mut self, at: Time, alarm: Alarm) -> AlarmId {
        self.alarms.set(at.max(self.now), alarm)
    }

    #[inline]
    pub(super) fn cancel_alarm(&mut self, id: Option<AlarmId>) {
        if let Some(id) = id {
            self.alarms.cancel(id);
        }
    }

    /// Jumps to the earliest alarm and rings all that are set for that instant. False if there is none.
    #[inline]
    pub(super) fn advance(&mut self) -> bool {
        let (mut limit, mut rang) = (Time(u64::MAX), false);
        while let Some((at, alarm)) = self.alarms.take(limit) {
            (self.now, limit, rang) = (at, at, true);
            match alarm {
                Alarm::Wake(thread) => self.time_out(thread),
                Alarm::Release(hold) => self.end_hold(hold),
                Alarm::Net(due) => self.deliver(due),
            }
        }
        rang
    }
}
