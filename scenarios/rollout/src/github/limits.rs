//! The primary and secondary rate limits of one installation, or of one repository's built-in tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Endpoint, Time, minutes};

pub const INSTALLATION_QUOTA: u32 = 5_000;
pub const BUILT_IN_QUOTA: u32 = 1_000;
const POINTS_A_MINUTE: u32 = 900;
const CONCURRENT_REQUESTS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub enum Limited {
    Primary,
    Secondary { retry_after: Option<Duration> },
}

/// A count that starts again once its time is up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub used: u32,
    pub resets: Time,
}

impl Window {
    fn at(&mut self, now: Time, length: Duration) -> &mut Self {
        if now >= self.resets {
            *self = Self { used: 0, resets: now + length };
        }
        self
    }
}

#[derive(Debug, Default)]
pub struct Limits {
    pub hour: Window,
    points: BTreeMap<Endpoint, Window>,
    throttled_until: Time,
    tell_retry_after: bool,
}

impl Limits {
    /// Counts a request, one of `concurrent`, or refuses it.
    pub fn admit(&mut self, now: Time, quota: u32, endpoint: Endpoint, concurrent: usize) -> Result<(), Limited> {
        let hour = self.hour.at(now, minutes(60));
        if hour.used >= quota {
            return Err(Limited::Primary);
        }
        let wait = |until: Time| Duration::from_secs((until - now).as_secs() + 1);
        if now < self.throttled_until {
            let retry_after = self.tell_retry_after.then(|| wait(self.throttled_until));
            return Err(Limited::Secondary { retry_after });
        }
        if concurrent > CONCURRENT_REQUESTS {
            return Err(Limited::Secondary { retry_after: None });
        }
        let points = self.points.entry(endpoint).or_default().at(now, minutes(1));
        points.used += if endpoint == Endpoint::Dispatch { 5 } else { 1 };
        if points.used > POINTS_A_MINUTE {
            return Err(Limited::Secondary { retry_after: Some(wait(points.resets)) });
        }
        hour.used += 1;
        Ok(())
    }

    pub fn drain(&mut self, now: Time, left: u32) {
        let hour = self.hour.at(now, minutes(60));
        hour.used = hour.used.max(INSTALLATION_QUOTA.saturating_sub(left));
    }

    pub fn throttle(&mut self, until: Time, tell_retry_after: bool) {
        self.throttled_until = until;
        self.tell_retry_after = tell_retry_after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(limits: &mut Limits, minute: u64, endpoint: Endpoint) -> Result<(), Limited> {
        limits.admit(minutes(minute), INSTALLATION_QUOTA, endpoint, 1)
    }

    #[test]
    fn a_spent_quota_returns_when_the_hour_is_up() {
        let mut limits = Limits::default();
        limits.drain(minutes(10), 1);
        assert_eq!(admit(&mut limits, 11, Endpoint::Run), Ok(()));
        assert_eq!(admit(&mut limits, 69, Endpoint::Run), Err(Limited::Primary));
        assert_eq!(admit(&mut limits, 70, Endpoint::Run), Ok(()));
    }

    #[test]
    fn a_write_costs_five_of_an_endpoints_points() {
        let mut limits = Limits::default();
        assert_eq!((0..200).filter(|_| admit(&mut limits, 0, Endpoint::Dispatch).is_ok()).count(), 180);
        assert_eq!(admit(&mut limits, 0, Endpoint::Run), Ok(()));
        assert_eq!(admit(&mut limits, 1, Endpoint::Dispatch), Ok(()));
    }

    #[test]
    fn the_hundred_and_first_concurrent_request_is_refused() {
        let admit = |concurrent| Limits::default().admit(Time::ZERO, BUILT_IN_QUOTA, Endpoint::Run, concurrent);
        assert_eq!(admit(100), Ok(()));
        assert_eq!(admit(101), Err(Limited::Secondary { retry_after: None }));
    }
}
