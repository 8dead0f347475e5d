//! Where a process's mappings go, within a region that it has to itself.
//!
//! An address depends only on the seed and on the process's own earlier requests. The break comes first in the region.
//! Small anonymous mappings lie apart from the rest, since a loader makes more of them in a larger environment.

use std::ops::Range;

use crate::kernel::ranges::Ranges;

/// The size of the zone for the break, and of the one for small mappings.
const ZONE: u64 = 1 << 34;
const SMALL: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Addresses {
    pub region: Range<u64>,
    /// How far into each zone the seed has it begin.
    shift: u64,
    /// What it has outside the region: an executable that is not position-independent, and vast reservations.
    pub outside: Ranges,
    used: Ranges,
    /// What counts against `max_memory`, and what never does.
    committed: Ranges,
    stacks: Ranges,
    pub program_break: u64,
}

impl Addresses {
    pub fn new(region: Range<u64>, shift: u64) -> Addresses {
        let [outside, used, committed, stacks] = Default::default();
        Addresses { program_break: region.start + shift, region, shift, outside, used, committed, stacks }
    }

    pub fn owns(&self, pages: &Range<u64>) -> bool {
        (self.region.start <= pages.start && pages.end <= self.region.end)
            || self.outside.count_within(pages.clone()) == (pages.end - pages.start).max(1)
    }

    pub fn is_free(&self, pages: Range<u64>) -> bool {
        self.used.within(pages).next().is_none()
    }

    /// The first gap that is long enough.
    pub fn find(&self, length: u64, is_anonymous: bool) -> Option<u64> {
        let zone = if is_anonymous && length <= SMALL { ZONE } else { 2 * ZONE };
        self.used.first_gap(self.region.start + zone + self.shift..self.region.end, length)
    }

    pub fn may_break_at(&self, address: u64) -> bool {
        (self.region.start + self.shift..self.region.start + ZONE).contains(&address)
    }

    /// These pages have been mapped, in place of whatever was there.
    pub fn mark(&mut self, pages: Range<u64>, is_stack: bool) {
        self.clear(pages.clone());
        self.stacks.add(if is_stack { pages.clone() } else { 0..0 });
        self.used.add(pages);
    }

    pub fn clear(&mut self, pages: Range<u64>) {
        [&mut self.used, &mut self.committed, &mut self.stacks].into_iter().for_each(|set| set.remove(pages.clone()));
    }

    /// How many bytes would count against the limit if these pages did too.
    pub fn committed_with(&self, pages: Range<u64>) -> u64 {
        let known = self.committed.count_within(pages.clone()) + self.stacks.count_within(pages.clone());
        self.committed.total() + (pages.end - pages.start).saturating_sub(known)
    }

    pub fn is_committed(&self, pages: Range<u64>) -> bool {
        self.committed.within(pages).next().is_some()
    }

    /// Counts these pages, unless they are a stack's, or stops counting them.
    pub fn set_committed(&mut self, pages: Range<u64>, counts: bool) {
        match counts && self.stacks.within(pages.clone()).next().is_none() {
            true => self.committed.add(pages),
            false => self.committed.remove(pages),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_mappings_do_not_move_large_ones_and_a_gap_is_used_again() {
        let mut addresses = Addresses::new(0..4 * ZONE, 4096);
        let mut map = |length, is_anonymous| {
            let start = addresses.find(length, is_anonymous).unwrap();
            addresses.mark(start..start + length, false);
            start
        };
        let (small, large) = ([map(4096, true), map(4096, true)], [map(1 << 20, true), map(4096, false)]);
        assert_eq!((small, large), ([ZONE + 4096, ZONE + 8192], [2 * ZONE + 4096, 2 * ZONE + 4096 + (1 << 20)]));
        addresses.clear(small[0]..small[1]);
        assert_eq!((addresses.find(4096, true), addresses.find(8192, true)), (Some(small[0]), Some(small[1] + 4096)));
        assert_eq!(addresses.find(2 * ZONE, false), None);
    }

    #[test]
    fn a_stack_does_not_count_against_the_limit() {
        let mut addresses = Addresses::new(0..4 * ZONE, 0);
        addresses.mark(0..8192, true);
        addresses.mark(8192..12288, false);
        [0..8192, 8192..12288].into_iter().for_each(|pages| addresses.set_committed(pages, true));
        assert_eq!(addresses.committed_with(0..16384), 8192);
    }
}
