//! Simulated time: instants, the clocks that programs read, and the alarms that make time jump.

mod alarms;
mod clock;

use std::ops::Add;
use std::time::Duration;

pub(super) use alarms::AlarmId;
pub(crate) use clock::Clock;
pub(super) use clock::{Alarm, Due};

/// An instant, in nanoseconds since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(super) u64);

impl Time {
    pub const START: Time = Time(0);
    /// Where additions saturate. No alarm rings then.
    pub(super) const NEVER: Time = Time(u64::MAX);

    #[inline]
    pub fn since_start(self) -> Duration {
        Duration::from_nanos(self.0)
    }

    /// For a timer that was due at this instant: how often it has rung by `now`, and when it next does. A period of zero
    /// rings once.
    pub(super) fn rings_by(self, now: Time, period: Duration) -> (u64, Option<Time>) {
        let (late, length) = (now.since(self).as_nanos(), period.as_nanos());
        let next = late.checked_rem(length).map(|into| now + (period - Duration::from_nanos(into as u64)));
        (1 + late.checked_div(length).unwrap_or(0) as u64, next)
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
