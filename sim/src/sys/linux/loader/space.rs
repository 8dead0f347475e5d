//! A program's share of the address space, and its calls that map memory.
//!
//! Each program has a region to itself, in which an address depends only on the seed and on its own earlier requests.
//! Small anonymous mappings lie apart from the rest, since the loader makes more of them in a larger environment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use libc::*;
use rand_chacha::rand_core::RngCore;

use super::calls::forward;
use crate::kernel::{Errno, Result};
use crate::model::source::generator;
pub(super) use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::mode::{SeedCell, peek};
use crate::sys::linux::host::unwind;

const REGIONS: usize = 0x3000_0000_0000;
const SPAN: usize = 1 << 38;
/// They end below where Linux puts an executable.
pub(super) const MOST_PROGRAMS: usize = 144;
/// The size of the zone for the break, and of the one for small mappings.
const ZONE: usize = 1 << 34;
const SMALL: usize = 64 << 10;
const NO_ROOM: Errno = Errno::new(ENOMEM);

static TAKEN: SeedCell<BTreeSet<usize>> = SeedCell::new(BTreeSet::new());

/// Dropping it unmaps everything.
pub(super) struct Space {
    region: usize,
    /// How far into each zone the seed has it begin.
    shift: usize,
    /// The ends of what is mapped, by start. Invariant: no two touch.
    used: BTreeMap<usize, usize>,
    program_break: usize,
    /// Where an executable lies that is not position-independent.
    fixed: Range<usize>,
}

fn pages(start: usize, length: usize) -> Result<Range<usize>> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE));
    if start.is_multiple_of(PAGE) { Ok(start..end.ok_or(NO_ROOM)?) } else { Err(Errno::INVAL) }
}

impl Space {
    /// `None` if too many programs are running.
    pub fn new() -> Option<Space> {
        let index = TAKEN.with(|taken| (0..MOST_PROGRAMS).find(|&index| taken.insert(index)))?;
        let (seed, relocation) = peek(|kernel| (kernel.run.seed, kernel.run.relocation));
        let shift = PAGE * (generator(seed, 0, "programs", relocation).next_u32() as usize % 65_536);
        let region = REGIONS + index * SPAN;
        Some(Space { region, shift, used: BTreeMap::new(), program_break: region + shift, fixed: 0..0 })
    }

    fn owns(&self, pages: &Range<usize>) -> bool {
        [self.region..self.region + SPAN, self.fixed.clone()]
            .iter()
            .any(|it| it.start <= pages.start && pages.end <= it.end)
    }

    fn is_free(&self, pages: &Range<usize>) -> bool {
        self.used.range(..pages.end).next_back().is_none_or(|(_, &end)| end <= pages.start)
    }

    /// The first gap that is long enough.
    fn find(&self, length: usize, is_small: bool) -> Result<usize> {
        let mut start = self.region + self.shift + if is_small { ZONE } else { 2 * ZONE };
        for (&from, &to) in &self.used {
            if from >= start.saturating_add(length) {
                break;
            }
            start = start.max(to);
        }
        if length <= self.region + SPAN - start { Ok(start) } else { Err(NO_ROOM) }
    }

    fn mark(&mut self, Range { mut start, mut end }: Range<usize>) {
        while let Some((&from, &to)) = self.used.range(..=end).next_back().filter(|&(_, &to)| to >= start) {
            self.used.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.used.insert(start, end);
    }

    fn clear(&mut self, Range { start, end }: Range<usize>) {
        while let Some((&from, &to)) = self.used.range(..end).next_back().filter(|&(_, &to)| to > start) {
            self.used.remove(&from);
            self.used.extend([(from, start), (end, to)].into_iter().filter(|(from, to)| from < to));
        }
        unwind::forget(start..end);
    }

    /// Sets aside addresses that nothing can touch, for an executable. False if it wants `fixed` ones that are taken.
    pub fn reserve(&mut self, length: usize, fixed: Option<usize>) -> Option<usize> {
        const FLAGS: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        let Some(start) = fixed else { return self.map([0, length, 0, FLAGS as usize, usize::MAX, 0]).ok() };
        // SAFETY: this replaces nothing.
        let mapped = unsafe { mmap(start as _, length, PROT_NONE, FLAGS | MAP_FIXED_NOREPLACE, -1, 0) };
        (mapped as usize == start).then(|| self.fixed = start..start + length).map(|()| start)
    }

    /// `mmap`, whose descriptor is the simulator's own number. An address that is only a hint is ignored.
    pub fn map(&mut self, [address, length, protection, flags, fd, offset]: [usize; 6]) -> Result<usize> {
        let has = |flag: c_int| flags as c_int & flag != 0;
        let length = pages(0, length)?.end;
        let start = match has(MAP_FIXED | MAP_FIXED_NOREPLACE) {
            true => address,
            false => self.find(length, has(MAP_ANONYMOUS) && length <= SMALL)?,
        };
        let pages = pages(start, length)?;
        if !self.owns(&pages) || has(MAP_32BIT | MAP_HUGETLB) {
            return Err(NO_ROOM);
        } else if has(MAP_FIXED_NOREPLACE) && !self.is_free(&pages) {
            return Err(Errno::EXIST);
        }
        // Whether these succeed depends on the machine, and the last would let a mapping grow unseen.
        let ignored = MAP_FIXED_NOREPLACE | MAP_LOCKED | MAP_GROWSDOWN;
        let flags = (flags as c_int & !ignored | MAP_FIXED | MAP_NORESERVE) as usize;
        // SAFETY: the pages are the program's own.
        unsafe { forward(SYS_mmap, [start, length, protection, flags, fd, offset]) }.inspect(|_| self.mark(pages))
    }

    pub fn unmap(&mut self, start: usize, length: usize) -> Result<usize> {
        let pages = pages(start, length)?;
        if !self.owns(&pages) || self.fixed.contains(&start) {
            return Ok(0);
        }
        // SAFETY: the pages are the program's own.
        unsafe { forward(SYS_munmap, [start, length, 0, 0, 0, 0]) }.inspect(|_| self.clear(pages))
    }

    pub fn remap(&mut self, [start, length, wanted, flags, target, _]: [usize; 6]) -> Result<usize> {
        let (old, grown) = (pages(start, length)?, pages(start, wanted)?);
        let to = match flags as c_int {
            flags if flags & MREMAP_FIXED != 0 => target,
            _ if grown.end <= old.end || self.is_free(&(old.end..grown.end)) => start,
            flags if flags & MREMAP_MAYMOVE != 0 => self.find(grown.len(), false)?,
            _ => return Err(NO_ROOM),
        };
        let new = pages(to, wanted)?;
        if !self.owns(&old) || !self.owns(&new) {
            return Err(NO_ROOM);
        }
        let flags = if to == start { 0 } else { MREMAP_MAYMOVE | MREMAP_FIXED };
        // SAFETY: both the old and the new pages are the program's own.
        unsafe { forward(SYS_mremap, [start, length, wanted, flags as usize, to, 0]) }?;
        self.clear(old);
        self.mark(new);
        Ok(to)
    }

    /// Fails unless these are the program's own addresses, which it may then protect, sync or discard.
    pub fn check(&self, start: usize, length: usize) -> Result<()> {
        if self.owns(&pages(start, length)?) { Ok(()) } else { Err(NO_ROOM) }
    }

    /// `brk`, which gives the break as it is afterwards.
    pub fn set_break(&mut self, wanted: usize) -> usize {
        if (self.region + self.shift..self.region + ZONE).contains(&wanted) {
            let (from, to) = (self.program_break.next_multiple_of(PAGE), wanted.next_multiple_of(PAGE));
            let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
            let moved = match to.cmp(&from) {
                std::cmp::Ordering::Greater => self.map([from, to - from, protection as _, flags as _, usize::MAX, 0]),
                std::cmp::Ordering::Less => self.unmap(to, from - to),
                std::cmp::Ordering::Equal => Ok(0),
            };
            self.program_break = moved.map_or(self.program_break, |_| wanted);
        }
        self.program_break
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        for pages in [self.region..self.region + SPAN, self.fixed.clone()].into_iter().filter(|it| !it.is_empty()) {
            // SAFETY: no thread of the program runs again.
            unsafe { forward(SYS_munmap, [pages.start, pages.len(), 0, 0, 0, 0]) }
                .expect("whole pages can be unmapped");
            unwind::forget(pages);
        }
        TAKEN.with(|taken| taken.remove(&((self.region - REGIONS) / SPAN)));
    }
}
