//! The queue of things that are due at some instant.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Time;
use crate::kernel::table::Table;

pub(in crate::kernel) type AlarmId = u64;

/// Alarms for one instant ring in the order in which they were set.
pub(super) struct Alarms<T> {
    set: Table<T>,
    /// A cancelled alarm stays here until it comes to the front, or until such ones are most of the queue.
    queue: BinaryHeap<Reverse<Key>>,
}

/// An alarm's time and then its id, as one number, which compares without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u128);

impl Key {
    fn time(self) -> Time {
        Time((self.0 >> 64) as u64)
    }

    fn id(self) -> AlarmId {
        self.0 as u64
    }
}

impl<T> Alarms<T> {
    pub fn new() -> Alarms<T> {
        Alarms { set: Table::default(), queue: BinaryHeap::new() }
    }

    #[inline(always)]
    pub fn set(&mut self, at: Time, alarm: T) -> AlarmId {
        let id = self.set.insert(alarm);
        self.queue.push(Reverse(Key(u128::from(at.0) << 64 | u128::from(id))));
        id
    }

    pub fn cancel(&mut self, id: AlarmId) {
        self.set.remove(id);
        if self.queue.len() > 2 * self.set.len() + 8 {
            self.queue.retain(|Reverse(key)| self.set.get(key.id()).is_some());
        }
    }

    /// When the earliest rings.
    pub fn earliest(&mut self) -> Option<Time> {
        while self.queue.peek().is_some_and(|Reverse(key)| self.set.get(key.id()).is_none()) {
            self.queue.pop();
        }
        self.queue.peek().map(|Reverse(key)| key.time())
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = (Time, &T)> {
        self.queue.iter().filter_map(|Reverse(key)| Some((key.time(), self.set.get(key.id())?)))
    }

    /// A cancelled alarm may count.
    pub fn are_all_after(&self, limit: Time) -> bool {
        self.queue.peek().is_none_or(|Reverse(key)| key.time() > limit)
    }

    /// Takes the earliest alarm, unless it is set for later than `limit`.
    #[inline]
    pub fn take(&mut self, limit: Time) -> Option<(Time, T)> {
        loop {
            let &Reverse(key) = self.queue.peek().filter(|Reverse(key)| key.time() <= limit)?;
            self.queue.pop();
            if let Some(alarm) = self.set.remove(key.id()) {
                return Some((key.time(), alarm));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alarms_ring_by_time_and_then_by_age_even_when_slots_are_reused() {
        let mut alarms = Alarms::new();
        let cancelled = alarms.set(Time(1), "cancelled");
        alarms.set(Time(5), "older");
        alarms.cancel(cancelled);
        alarms.set(Time(5), "newer");
        alarms.set(Time(9), "too late");
        alarms.set(Time(3), "earliest");
        alarms.cancel(cancelled);
        let rung: Vec<_> = std::iter::from_fn(|| alarms.take(Time(5))).map(|(_, name)| name).collect();
        assert_eq!(rung, ["earliest", "older", "newer"]);
    }

    #[test]
    fn cancelled_alarms_do_not_pile_up() {
        let mut alarms = Alarms::new();
        alarms.set(Time(1), ());
        for _ in 0..1000 {
            let id = alarms.set(Time(2), ());
            alarms.cancel(id);
        }
        assert!(alarms.queue.len() < 20);
        assert_eq!(alarms.take(Time(2)), Some((Time(1), ())));
    }
}
