//! A share of the address space, and the real calls that map memory in it.
//!
//! Each program has a [region](super::region). The nodes have one for the files that they map, which a rewind clears. Their other
//! mappings are left to Linux, since an allocator may have made its first ones before the run began. A call on those must
//! not allocate, because it may come from inside the very allocator that the simulator uses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use libc::*;
use rand_chacha::rand_core::RngCore;

use super::layout::Layout;
use super::real_files::{pass, pass_aside};
use super::region::{SPAN, Tenancy, VAST};
use super::segments::Segment;
use super::{mappings, refuse};
use crate::kernel::process::Addresses;
use crate::kernel::{Errno, Result};
use crate::model::source::generator;
pub(in crate::sys) use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::mode::{SeedCell, kernel, peek};
use crate::sys::linux::host::{heap, unwind};

/// Among the addresses that no snapshot covers.
const OF_NODES: Range<usize> = 0x1200_0000_0000..0x1c00_0000_0000;

const OVER_LIMIT: &str = "a program was refused memory because it would have passed max_memory";

static NODES: SeedCell<Option<Space>> = SeedCell::new(None);

pub(in crate::sys) struct Space {
    addresses: Addresses,
    /// `None` for the nodes'.
    tenancy: Option<Tenancy>,
    /// Those of System V that are attached, by address.
    pub(super) segments: BTreeMap<usize, Rc<Segment>>,
}

pub(super) fn pages(start: usize, length: usize) -> Result<Range<usize>> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE));
    if start.is_multiple_of(PAGE) { Ok(start..end.ok_or(Errno::NOMEM)?) } else { Err(Errno::INVAL) }
}

fn wide(pages: &Range<usize>) -> Range<u64> {
    pages.start as u64..pages.end as u64
}

/// How far into its region the seed has a space begin.
fn shift() -> u64 {
    let (seed, relocation) = peek(|kernel| (kernel.run.seed, kernel.run.relocation));
    PAGE as u64 * u64::from(generator(seed, 0, "programs", relocation).next_u32() % 65_536)
}

pub(super) fn of_nodes<T>(act: impl FnOnce(&mut Space) -> T) -> T {
    NODES.with(|space| act(space.get_or_insert_with(|| Space::new(wide(&OF_NODES), None))))
}

/// Unmaps the files that the nodes have mapped. Only for the end of a run.
pub(super) fn clear_for_rewind() {
    // SAFETY: the run is over, so nothing uses the space or its pages again.
    unsafe {
        if NODES.seize().is_some() {
            let _ = pass_aside(SYS_munmap, [OF_NODES.start, OF_NODES.len(), 0, 0, 0, 0]);
        }
    }
}

impl Space {
    fn new(region: Range<u64>, tenancy: Option<Tenancy>) -> Space {
        Space { addresses: Addresses::new(region, shift()), tenancy, segments: BTreeMap::new() }
    }

    /// `None` if too many programs are running.
    pub fn for_program(is_fixed: bool) -> Option<Space> {
        let tenancy = if is_fixed { Tenancy::at_fixed_addresses() } else { Tenancy::of_new_region() };
        tenancy.map(|tenancy| Space::new(tenancy.addresses(), Some(tenancy)))
    }

    /// A copy of a program's, for its child. `blocks` are those that it has been given by the guard.
    pub fn fork(&self, blocks: Vec<Range<usize>>) -> Space {
        let tenancy = self.tenancy.as_ref().map(|tenancy| tenancy.fork(blocks));
        Space { addresses: self.addresses.clone(), tenancy, segments: self.segments.clone() }
    }

    /// Puts its pages at their addresses, where a relative may have had its own.
    pub fn bring_in(&self) {
        self.tenancy.iter().for_each(Tenancy::bring_in);
    }

    /// Tells a program's layout of a change to pages that are its own.
    fn lay_out<T>(&self, pages: &Range<usize>, change: impl FnOnce(&mut Layout) -> T) -> Option<T> {
        self.tenancy.as_ref().filter(|_| self.owns(pages)).map(|tenancy| change(&mut tenancy.layout.borrow_mut()))
    }

    fn owns(&self, pages: &Range<usize>) -> bool {
        self.addresses.owns(&wide(pages))
    }

    /// Makes a real call on these pages. A program may do so only on its own.
    fn call(&self, pages: &Range<usize>, number: c_long, arguments: [usize; 6]) -> Result<usize> {
        // SAFETY: the pages are the program's own, or a node vouches for its call.
        unsafe {
            match self.tenancy {
                _ if self.owns(pages) => pass_aside(number, arguments),
                None => pass(number, arguments),
                Some(_) => Err(Errno::NOMEM),
            }
        }
    }

    /// Fails if a program would pass its limit, were these pages to count against that too.
    fn check_limit(&self, pages: &Range<usize>) -> Result<()> {
        if self.tenancy.is_some() && self.addresses.committed_with(wide(pages)) > heap::limit() {
            kernel(|kernel| kernel.run.findings.notice(OVER_LIMIT));
            return Err(Errno::NOMEM);
        }
        Ok(())
    }

    fn find(&mut self, length: usize, is_anonymous: bool) -> Result<usize> {
        let length = length as u64;
        let Some(tenancy) = self.tenancy.as_ref().filter(|_| length > SPAN as u64 / 2) else {
            return Ok(self.addresses.find(length, is_anonymous).ok_or(Errno::NOMEM)? as usize);
        };
        let start = tenancy.annex_vast(length).ok_or(Errno::NOMEM)?;
        self.addresses.outside.add(start..start + length);
        Ok(start as usize)
    }

    /// Whatever was in these pages has gone.
    fn forget(&mut self, pages: Range<usize>) {
        self.addresses.clear(wide(&pages));
        mappings::forget(pages.clone());
        unwind::forget(pages);
    }

    /// Sets aside addresses that nothing can touch, for an executable. `None` if it wants `fixed` ones that are taken.
    pub fn reserve(&mut self, length: usize, fixed: Option<usize>) -> Option<usize> {
        const FLAGS: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        let Some(start) = fixed else { return self.map([0, length, 0, FLAGS as usize, usize::MAX, 0]).ok() };
        // SAFETY: this replaces nothing.
        let mapped =
            unsafe { pass(SYS_mmap, [start, length, 0, (FLAGS | MAP_FIXED_NOREPLACE) as usize, usize::MAX, 0]) };
        let pages = mapped.ok().filter(|&mapped| mapped == start).map(|_| start..start + length)?;
        self.addresses.outside.add(wide(&pages));
        self.tenancy.iter().for_each(|tenancy| tenancy.annex(wide(&pages)));
        self.lay_out(&pages, |layout| layout.add(pages.clone(), PROT_NONE, false, true));
        Some(start)
    }

    /// `mmap`, of a real descriptor. An address that is only a hint is ignored.
    pub fn map(&mut self, arguments @ [address, length, protection, flags, fd, offset]: [usize; 6]) -> Result<usize> {
        let has = |flag: c_int| flags as c_int & flag != 0;
        let (length, is_fixed) = (pages(0, length)?.end, has(MAP_FIXED | MAP_FIXED_NOREPLACE));
        if self.tenancy.is_none() && if is_fixed { !self.owns(&pages(address, length)?) } else { has(MAP_ANONYMOUS) } {
            // SAFETY: the node vouches for its call.
            return unsafe { pass(SYS_mmap, arguments) }.inspect(|&start| mappings::forget(start..start + length));
        }
        let start = if is_fixed { address } else { self.find(length, has(MAP_ANONYMOUS))? };
        let pages = pages(start, length)?;
        // An allocator that says so sets aside more than it will use.
        let counts = has(MAP_ANONYMOUS) && protection as c_int & PROT_WRITE != 0 && !has(MAP_NORESERVE | MAP_STACK);
        if has(MAP_32BIT | MAP_HUGETLB) {
            return Err(Errno::NOMEM);
        } else if has(MAP_FIXED_NOREPLACE) && !self.addresses.is_free(wide(&pages)) {
            return Err(Errno::EXIST);
        } else if counts {
            self.check_limit(&pages)?;
        }
        // Whether these succeed depends on the machine, and the last would let a mapping grow unseen.
        let ignored = MAP_FIXED_NOREPLACE | MAP_LOCKED | MAP_GROWSDOWN;
        let mut real = flags as c_int & !ignored | MAP_FIXED | MAP_NORESERVE;
        // All processes are in one, so anonymous memory is shared by not being swapped.
        if has(MAP_ANONYMOUS) {
            real = real & !MAP_TYPE | MAP_PRIVATE;
        }
        self.lay_out(&pages, |layout| layout.release(&pages));
        self.call(&pages, SYS_mmap, [start, length, protection, real as usize, fd, offset])?;
        self.lay_out(&pages, |it| it.add(pages.clone(), protection as c_int, has(MAP_SHARED), has(MAP_ANONYMOUS)));
        mappings::forget(pages.clone());
        self.addresses.mark(wide(&pages), has(MAP_STACK));
        self.addresses.set_committed(wide(&pages), counts);
        Ok(start)
    }

    /// Maps code of ours, of at most a page, at an address that has been set aside or else at any.
    pub fn add_code(&mut self, at: Option<usize>, code: &[u8]) -> Option<usize> {
        assert!(code.len() <= PAGE, "the code fits a page");
        let (rights, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | at.map_or(0, |_| MAP_FIXED));
        let at = self.map([at.unwrap_or(0), PAGE, rights as usize, flags as usize, usize::MAX, 0]).ok()?;
        // SAFETY: the page has just been mapped.
        unsafe { (at as *mut u8).copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        self.protect(at, PAGE, PROT_READ | PROT_EXEC).ok().map(|_| at)
    }

    pub fn unmap(&mut self, start: usize, length: usize) -> Result<usize> {
        let pages = pages(start, length)?;
        let is_vast = VAST.contains(&(start as u64));
        // Nothing else may be given the addresses of an executable that is not position-independent.
        if self.tenancy.is_some()
            && !(self.owns(&pages) && (is_vast || self.addresses.region.contains(&(start as u64))))
        {
            return Ok(0);
        }
        self.lay_out(&pages, |layout| layout.release(&pages));
        self.call(&pages, SYS_munmap, [start, length, 0, 0, 0, 0])?;
        if let Some(tenancy) = self.tenancy.as_ref().filter(|_| is_vast) {
            self.addresses.outside.remove(wide(&pages));
            tenancy.give_up_vast(wide(&pages));
        }
        self.forget(pages);
        Ok(0)
    }

    pub fn remap(&mut self, start: usize, length: usize, wanted: usize, flags: c_int, target: usize) -> Result<usize> {
        let (old, grown) = (pages(start, length)?, pages(start, wanted)?);
        if !self.owns(&old) {
            return self.call(&old, SYS_mremap, [start, length, wanted, flags as usize, target, 0]);
        }
        let to = match flags {
            _ if flags & MREMAP_FIXED != 0 => target,
            _ if grown.end <= old.end || (self.owns(&grown) && self.addresses.is_free(wide(&(old.end..grown.end)))) => {
                start
            }
            _ if flags & MREMAP_MAYMOVE != 0 => self.find(grown.len(), false)?,
            _ => return Err(Errno::NOMEM),
        };
        let (new, counts) = (pages(to, wanted)?, self.addresses.is_committed(wide(&old)));
        if counts {
            self.check_limit(&(to + old.len().min(new.len())..new.end))?;
        }
        let flags = if to == start { 0 } else { MREMAP_MAYMOVE | MREMAP_FIXED };
        if self.lay_out(&old, |layout| layout.prepare_to_remap(&old)) == Some(false) {
            refuse("mremap of memory that is shared since a fork");
        } else if to != start && (new.end <= old.start || old.end <= new.start) {
            self.lay_out(&new, |layout| layout.release(&new));
        }
        self.call(&new, SYS_mremap, [start, length, wanted, flags as usize, to, 0])?;
        self.lay_out(&old, |layout| layout.remap(&old, new.clone()));
        self.forget(old);
        self.addresses.mark(wide(&new), false);
        self.addresses.set_committed(wide(&new), counts);
        Ok(to)
    }

    pub fn protect(&mut self, start: usize, length: usize, protection: c_int) -> Result<usize> {
        let (pages, counts) = (pages(start, length)?, protection & PROT_WRITE != 0);
        if counts {
            self.check_limit(&pages)?;
        }
        self.lay_out(&pages, |layout| layout.protect(&pages, protection));
        self.call(&pages, SYS_mprotect, [start, length, protection as usize, 0, 0, 0])?;
        if self.owns(&pages) {
            self.addresses.set_committed(wide(&pages), counts);
        }
        Ok(0)
    }

    pub fn discard(&mut self, start: usize, length: usize) -> Result<usize> {
        let pages = pages(start, length)?;
        let parts = self.lay_out(&pages, |layout| layout.discardable(&pages));
        for part in parts.as_deref().unwrap_or(std::slice::from_ref(&pages)) {
            self.call(part, SYS_madvise, [part.start, part.len(), MADV_DONTNEED as usize, 0, 0, 0])?;
        }
        Ok(0)
    }

    /// `brk`, which gives the break as it is afterwards.
    pub fn set_break(&mut self, wanted: usize) -> usize {
        if self.tenancy.is_none() {
            // SAFETY: the node vouches for its call.
            return unsafe { pass(SYS_brk, [wanted, 0, 0, 0, 0, 0]) }.unwrap_or(0);
        } else if self.addresses.may_break_at(wanted as u64) {
            let (from, to) =
                ((self.addresses.program_break as usize).next_multiple_of(PAGE), wanted.next_multiple_of(PAGE));
            let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
            let moved = match to.cmp(&from) {
                std::cmp::Ordering::Greater => self.map([from, to - from, protection as _, flags as _, usize::MAX, 0]),
                std::cmp::Ordering::Less => self.unmap(to, from - to),
                std::cmp::Ordering::Equal => Ok(0),
            };
            self.addresses.program_break = moved.map_or(self.addresses.program_break, |_| wanted as u64);
        }
        self.addresses.program_break as usize
    }
}
