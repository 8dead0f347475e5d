//! A pod's memory of what it has already reported.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::Stale;

const LIFETIME: Duration = Duration::from_secs(3600);
const CAPACITY: usize = 10_000;

#[derive(Default)]
pub struct Reported {
    members: HashSet<Stale>,
    /// The same entries, oldest first.
    by_age: VecDeque<(Instant, Stale)>,
}

impl Reported {
    /// Remembers `stale`, and returns whether it is news.
    pub fn insert(&mut self, stale: &Stale, now: Instant) -> bool {
        while self.by_age.front().is_some_and(|(since, _)| now >= *since + LIFETIME) {
            self.forget_oldest();
        }
        if self.members.contains(stale) {
            return false;
        }
        if self.members.len() == CAPACITY {
            self.forget_oldest();
        }
        self.members.insert(stale.clone());
        self.by_age.push_back((now, stale.clone()));
        true
    }

    fn forget_oldest(&mut self) {
        if let Some((_, stale)) = self.by_age.pop_front() {
            self.members.remove(&stale);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pin(n: usize) -> Stale {
        Stale::Pin { environment: format!("env_{n}") }
    }

    #[test]
    fn the_memory_lasts_an_hour() {
        let (mut reported, start) = (Reported::default(), Instant::now());
        let news = [0, 3599, 3600, 3601].map(|seconds| reported.insert(&pin(1), start + Duration::from_secs(seconds)));
        assert_eq!(news, [true, false, true, false]);
    }

    #[test]
    fn the_memory_holds_ten_thousand_entries() {
        let (mut reported, now) = (Reported::default(), Instant::now());
        assert!((0..10_000).all(|n| reported.insert(&pin(n), now)));
        assert!(!reported.insert(&pin(0), now));
        assert!(reported.insert(&pin(10_000), now));
        assert!(!reported.insert(&pin(1), now));
        assert!(reported.insert(&pin(0), now));
    }
}
