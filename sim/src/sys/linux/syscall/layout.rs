//! The memory of processes that `fork` has given the same addresses.
//!
//! One of them at a time is resident. Pointers stay valid, so no handler knows of the others.
//!
//! | Memory, as it is at a fork | Becomes | At a swap |
//! |---|---|---|
//! | Shared, or not writable | Common to both | It stays, unless only one of the two still has it |
//! | Writable and small | Common too | Its bytes are copied out and in |
//! | Writable and large | The child gets a copy of the pages that are in use | It is moved, as is whatever is mapped later |
//!
//! Invariant: a page is at its own address if the resident has it mapped, and otherwise in its [parking place](Pages).

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use libc::{PROT_READ, PROT_WRITE, c_int};

use super::mappings;
use super::parking::{self, Pages};

/// Copying this much out and in costs about what moving it does.
const COPIED: usize = 64 << 10;

/// A part of a mapping that has one protection.
#[derive(Clone)]
struct Area {
    end: usize,
    protection: c_int,
    pages: Rc<Pages>,
    /// Its pages are common, but each process has bytes of its own in them.
    is_copied: bool,
    /// It is known to hold only zeros.
    is_blank: bool,
}

impl Area {
    /// Whether another process may have these very pages.
    fn is_common(&self) -> bool {
        self.pages.has_been_forked.get() && Rc::strong_count(&self.pages) > 1
    }
}

/// What one process has mapped. Only the resident's is ever changed.
#[derive(Default)]
pub(super) struct Layout {
    /// By start. Invariant: none overlap.
    areas: BTreeMap<usize, Area>,
    /// Bytes outside its region that are copied too: its guarded blocks.
    blocks: Vec<Range<usize>>,
    /// While it is not resident, all that is copied, in order.
    saved: Vec<u8>,
    /// What tells its futexes from those of the others.
    pub number: usize,
}

impl Layout {
    fn split_at(&mut self, address: usize) {
        if let Some((_, area)) = self.areas.range_mut(..address).next_back().filter(|(_, area)| area.end > address) {
            let rest = area.clone();
            area.end = address;
            self.areas.insert(address, rest);
        }
    }

    fn take(&mut self, pages: &Range<usize>) -> Vec<(usize, Area)> {
        self.split_at(pages.start);
        self.split_at(pages.end);
        let starts = Vec::from_iter(self.areas.range(pages.clone()).map(|(&start, _)| start));
        starts.iter().filter_map(|start| self.areas.remove_entry(start)).collect()
    }

    /// These pages are about to be unmapped or replaced. Those that others have are put out of the way.
    pub fn release(&mut self, pages: &Range<usize>) {
        for (start, area) in self.take(pages) {
            if area.is_common() {
                area.pages.park(start..area.end);
            }
        }
    }

    /// These pages, which were free or [released](Layout::release), have been mapped.
    pub fn add(&mut self, mut pages: Range<usize>, protection: c_int, is_shared: bool, is_anonymous: bool) {
        let is_plain = |is_shared: bool, is_anonymous: bool| is_anonymous && !is_shared && protection & PROT_WRITE != 0;
        // A heap that has grown in many steps is still moved in one.
        if let Some((&start, before)) = self.areas.range(..pages.start).next_back()
            && (before.end, before.protection) == (pages.start, protection)
            && is_plain(is_shared, is_anonymous)
            && is_plain(before.pages.is_shared, before.pages.is_anonymous)
            && !before.is_copied
        {
            pages.start = start;
        }
        let (start, end, is_blank) = (pages.start, pages.end, is_anonymous && protection & PROT_WRITE == 0);
        let pages = Rc::new(Pages::new(pages, is_shared, is_anonymous, self.number > 0));
        self.areas.insert(start, Area { end, protection, pages, is_copied: false, is_blank });
    }

    /// These pages are about to be given this protection.
    pub fn protect(&mut self, pages: &Range<usize>, protection: c_int) {
        let is_writable = protection & PROT_WRITE != 0;
        for (start, mut area) in self.take(pages) {
            if !area.pages.is_shared && (area.is_copied || is_writable) {
                area = make_private(start, area);
            }
            area.pages.is_reprotected.set(area.pages.is_reprotected.get() || area.is_common());
            self.areas.insert(start, Area { protection, is_blank: area.is_blank && !is_writable, ..area });
        }
    }

    /// These pages are about to be moved or resized. False if that would take them from another process too.
    pub fn prepare_to_remap(&mut self, pages: &Range<usize>) -> bool {
        let mut can = true;
        for (start, area) in self.take(pages) {
            can &= !(area.pages.is_shared && area.is_common());
            self.areas.insert(start, if area.pages.is_shared { area } else { make_private(start, area) });
        }
        can
    }

    /// They have been.
    pub fn remap(&mut self, old: &Range<usize>, new: Range<usize>) {
        if let Some((_, area)) = self.take(old).pop() {
            let pages = Pages::new(new.clone(), area.pages.is_shared, area.pages.is_anonymous, self.number > 0);
            self.areas.insert(new.start, Area { end: new.end, pages: Rc::new(pages), ..area });
        }
    }

    /// Those of these pages that `MADV_DONTNEED` may really be given. Shared ones keep their bytes.
    pub fn discardable(&mut self, pages: &Range<usize>) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        for (start, mut area) in self.take(pages) {
            if !area.pages.is_shared && area.pages.is_anonymous && !area.is_blank && !area.is_copied {
                area = make_private(start, area);
            }
            parts.extend((!area.pages.is_shared && (area.is_copied || !area.is_common())).then_some(start..area.end));
            self.areas.insert(start, area);
        }
        parts
    }

    /// A number for the word at this address, which is the same for just those processes that share the word.
    pub fn identify(&self, address: usize) -> usize {
        match self.areas.range(..=address).next_back().filter(|(_, area)| address < area.end) {
            Some((_, area)) if area.pages.is_shared => area.pages.identify(address),
            _ => address | self.number << 47,
        }
    }

    /// The child's, which is not resident. `blocks` are the guarded ones that have been allocated since the last fork.
    pub fn fork(&mut self, number: usize, blocks: Vec<Range<usize>>) -> Layout {
        self.blocks.extend(blocks);
        let mut copier = parking::Copier::default();
        let areas = self.areas.iter_mut().map(|(&start, area)| {
            let is_own = !area.pages.is_shared && area.protection & PROT_WRITE != 0;
            if is_own && area.end - start > COPIED {
                let pages = Pages::new(start..area.end, false, true, true);
                copier.copy(start..area.end, pages.place_of(start), area.protection, area.pages.is_anonymous);
                return (start, Area { pages: Rc::new(pages), ..area.clone() });
            }
            area.is_copied = is_own;
            area.pages.has_been_forked.set(true);
            (start, area.clone())
        });
        let mut child = Layout { areas: areas.collect(), blocks: self.blocks.clone(), saved: Vec::new(), number };
        child.save();
        child
    }

    fn copied(&self) -> impl Iterator<Item = Range<usize>> {
        let areas = self.areas.iter().filter(|(_, area)| area.is_copied).map(|(&start, area)| start..area.end);
        areas.chain(self.blocks.iter().cloned())
    }

    fn save(&mut self) {
        let mut saved = std::mem::take(&mut self.saved);
        saved.clear();
        // SAFETY: the resident has these bytes mapped, and writable.
        self.copied()
            .for_each(|it| saved.extend(unsafe { std::slice::from_raw_parts(it.start as *const u8, it.len()) }));
        self.saved = saved;
    }

    fn restore(&self) {
        let mut rest = &self.saved[..];
        for bytes in self.copied() {
            let own = rest.split_off(..bytes.len()).expect("the areas have not changed since they were saved");
            // SAFETY: these bytes have just become the resident's, which has them writable.
            unsafe { (bytes.start as *mut u8).copy_from_nonoverlapping(own.as_ptr(), own.len()) };
        }
    }

    /// Calls `visit` with each part of its areas whose pages the other lacks.
    fn each_not_in(&self, other: &Layout, mut visit: impl FnMut(Range<usize>, &Area)) {
        let mut others = other.areas.iter().filter(|(_, area)| area.pages.has_been_forked.get()).peekable();
        for (&start, area) in &self.areas {
            let mut from = start;
            while let Some(&(&its_start, its)) = others.peek().filter(|(its_start, _)| **its_start < area.end) {
                if its.end > from && Rc::ptr_eq(&its.pages, &area.pages) {
                    (from < its_start).then(|| visit(from..its_start, area));
                    from = its.end.min(area.end);
                }
                if its.end > area.end {
                    break;
                }
                others.next();
            }
            (from < area.end).then(|| visit(from..area.end, area));
        }
    }

    /// Makes this the resident, in place of the other, which may have ended.
    pub fn replace(&self, resident: &mut Layout, has_ended: bool) {
        if !has_ended {
            resident.save();
        }
        resident.each_not_in(self, |part, area| match has_ended && !area.is_common() {
            true => parking::unmap(part),
            false => area.pages.park(part),
        });
        self.each_not_in(resident, |part, area| area.pages.fetch(part));
        for (&start, area) in self.areas.iter().filter(|(_, area)| area.pages.is_reprotected.get()) {
            let protect = || parking::protect(start..area.end, area.protection);
            mappings::protecting(start..area.end, area.protection, protect).expect("it has had that protection");
        }
        self.restore();
    }
}

/// Gives the resident pages of its own in place of any that it has in common, with the same bytes.
fn make_private(start: usize, area: Area) -> Area {
    let (part, is_common) = (start..area.end, area.is_common());
    if !area.pages.has_been_forked.get() {
        return area;
    } else if is_common {
        area.pages.park(part.clone());
        let parked = area.pages.place_of(start)..area.pages.place_of(start) + part.len();
        if area.is_blank {
            parking::map_blank(part.clone(), area.protection);
        } else {
            if area.protection & PROT_READ == 0 {
                area.pages.is_reprotected.set(true);
                parking::protect(parked.clone(), PROT_READ).expect("private pages can be made readable");
            }
            parking::Copier::default().copy(parked, start, area.protection, area.pages.is_anonymous);
        }
    }
    let pages = Pages::new(part, false, is_common || area.pages.is_anonymous, true);
    Area { pages: Rc::new(pages), is_copied: false, ..area }
}
