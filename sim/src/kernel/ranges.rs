//! A set of numbers, kept as ranges: the bytes that a file has room for, or the addresses that a process has mapped.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Default)]
pub(crate) struct Ranges {
    /// By start. Invariant: none is empty, and no two touch.
    ends: BTreeMap<u64, u64>,
    /// Invariant: the sum of their lengths.
    total: u64,
}

impl Ranges {
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.ends.range(..=end).next_back().filter(|&(_, &to)| to >= start) {
            self.ends.remove(&from);
            self.total -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.ends.insert(start, end);
        self.total += end - start;
    }

    pub fn remove(&mut self, Range { start, end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.ends.range(..end).next_back().filter(|&(_, &to)| to > start) {
            self.ends.remove(&from);
            self.total -= to.min(end) - from.max(start);
            self.ends.extend([(from, start), (end, to)].into_iter().filter(|(from, to)| from < to));
        }
    }

    /// The parts that lie within these bounds, in order.
    pub fn within(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.ends.range(..=start).next_back().map_or(start, |(&from, _)| from);
        let clipped = self.ends.range(first..end.max(first)).map(move |(&from, &to)| from.max(start)..to.min(end));
        clipped.filter(|part| !part.is_empty())
    }

    pub fn count_within(&self, bounds: Range<u64>) -> u64 {
        self.within(bounds).map(|part| part.end - part.start).sum()
    }

    /// Where the first gap of this length begins, within these bounds.
    pub fn first_gap(&self, bounds: Range<u64>, length: u64) -> Option<u64> {
        let mut start = bounds.start;
        for part in self.within(bounds.clone()) {
            if part.start - start >= length {
                break;
            }
            start = part.end;
        }
        (bounds.end.saturating_sub(start) >= length).then_some(start)
    }

    /// The length of the longest start of this range that has at most `room` numbers outside the set.
    pub fn longest_fit(&self, range: Range<u64>, mut room: u64) -> u64 {
        let mut reached = range.start;
        for part in self.within(range.clone()) {
            let Some(left) = room.checked_sub(part.start - reached) else { break };
            (room, reached) = (left, part.end);
        }
        reached.saturating_add(room).min(range.end) - range.start
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_plain_set(
            changes in prop::collection::vec((any::<bool>(), 0..40_u64, 0..12_u64), 0..12),
            (start, length, size) in (0..40_u64, 0..20_u64, 1..8_u64),
        ) {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for (adds, start, length) in changes {
                if adds { ranges.add(start..start + length) } else { ranges.remove(start..start + length) }
                (start..start + length).for_each(|number| _ = if adds { set.insert(number) } else { set.remove(&number) });
            }
            let end = start + length;
            prop_assert_eq!(ranges.total(), set.len() as u64);
            prop_assert!(ranges.within(start..end).flatten().eq(set.range(start..end).copied()));
            let gap = (start..end).find(|&at| at + size <= end && set.range(at..at + size).next().is_none());
            prop_assert_eq!(ranges.first_gap(start..end, size), gap);
            let fit = (0..=length).rfind(|&count| count - set.range(start..start + count).count() as u64 <= size);
            prop_assert_eq!(Some(ranges.longest_fit(start..end, size)), fit);
        }
    }
}
