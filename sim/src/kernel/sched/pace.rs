//! The points that a node has reached so far, by which a hold that is armed at a random time is aimed.

use std::time::Duration;

use crate::kernel::time::Time;

/// Names may be made of data, so only so many are remembered.
const MOST_NAMES: usize = 64;

/// It leaves out calls that block.
#[derive(Default)]
pub(super) struct Pace {
    pub points: u64,
    /// At how many instants, and the last of them.
    bursts: u64,
    latest: Option<Time>,
    /// The hashes of their names, and when each last came up. Sends are not among them.
    names: Vec<(u64, Time)>,
}

impl Pace {
    #[inline]
    pub fn count(&mut self, now: Time) {
        self.points += 1;
        self.bursts += u64::from(self.latest.replace(now) != Some(now));
    }

    pub fn pass(&mut self, name: u64, now: Time) {
        if let Some(known) = self.names.iter_mut().find(|it| it.0 == name) {
            known.1 = now;
        } else if self.names.len() < MOST_NAMES {
            self.names.push((name, now));
        } else {
            *self.names.iter_mut().min_by_key(|it| it.1).expect("it is full") = (name, now);
        }
    }

    /// The names that have come up in the last period, and so are likely in the next.
    pub fn recent_names(&self, period: Duration, now: Time) -> Vec<u64> {
        Vec::from_iter(self.names.iter().filter(|it| now.since(it.1) <= period).map(|it| it.0))
    }

    /// How many points to expect in a period, and at least in one burst.
    pub fn expected(&self, period: Duration, now: Time) -> u64 {
        /// For a node that has reached none yet. It is about one careful replacement of a file.
        const GUESS: u64 = 8;
        let steady = u128::from(self.points) * period.as_nanos() / now.since_start().max(period).as_nanos().max(1);
        self.points.checked_div(self.bursts).map_or(GUESS, |burst| burst.max(steady as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_forgotten_once_it_is_old_or_crowded_out() {
        let (mut pace, second) = (Pace::default(), Duration::from_secs(1));
        let at = |seconds: u32| Time(0) + second * seconds;
        [(1, 0), (2, 1), (3, 8), (2, 9)].into_iter().for_each(|(name, time)| pace.pass(name, at(time)));
        assert_eq!(pace.recent_names(5 * second, at(10)), [2, 3]);

        (100..100 + MOST_NAMES as u64 - 1).for_each(|name| pace.pass(name, at(10)));
        let names = pace.recent_names(20 * second, at(10));
        assert!(names.len() == MOST_NAMES && names.contains(&2) && !names.contains(&3), "{names:?}");
    }
}
