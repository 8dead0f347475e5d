//! The addresses that a program has to itself, or shares with the processes that it forks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::layout::Layout;
use super::parking;
use crate::kernel::Ranges;
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::host::upcalls::HAS_FORKS;

const REGIONS: usize = 0x3000_0000_0000;
pub(super) const SPAN: usize = 1 << 38;
/// They end below where Linux puts an executable.
pub(in crate::sys) const MOST_PROGRAMS: usize = 144;
/// For the mappings that are too large for a region.
pub(super) const VAST: Range<u64> = 0x6100_0000_0000..0x7000_0000_0000;

/// The regions that programs have, and what they have of the vast one.
static TAKEN: SeedCell<(BTreeSet<usize>, Option<Ranges>)> = SeedCell::new((BTreeSet::new(), None));
static OF_FIXED: SeedCell<Weak<Region>> = SeedCell::new(Weak::new());
/// That of the thread that is running, in a run with forks.
static CURRENT: SeedCell<Weak<RefCell<Layout>>> = SeedCell::new(Weak::new());

/// Dropping it unmaps everything.
struct Region {
    index: usize,
    /// What any of its processes has had elsewhere.
    outside: RefCell<Ranges>,
    /// A resident that has ended is kept until another takes its place.
    resident: RefCell<Rc<RefCell<Layout>>>,
    /// The [numbers](Layout::number) of its forked processes.
    numbers: RefCell<BTreeSet<usize>>,
    has_forked: Cell<bool>,
}

/// One process's share of a region.
pub(super) struct Tenancy {
    pub layout: Rc<RefCell<Layout>>,
    region: Rc<Region>,
}

impl Tenancy {
    /// For an executable that must lie at fixed addresses. All such take turns in one region, as forks do, and this one is
    /// made its resident. `None` if too many programs are running.
    pub fn at_fixed_addresses() -> Option<Tenancy> {
        let Some(region) = OF_FIXED.with(|region| region.upgrade()) else {
            return Tenancy::of_new_region().inspect(|it| OF_FIXED.with(|region| *region = Rc::downgrade(&it.region)));
        };
        let mut layout = Layout::default();
        layout.number = region.admit();
        let tenancy = Tenancy { layout: Rc::new(RefCell::new(layout)), region };
        tenancy.bring_in();
        Some(tenancy)
    }

    /// `None` if too many programs are running.
    pub fn of_new_region() -> Option<Tenancy> {
        let index = TAKEN.with(|(taken, _)| (0..MOST_PROGRAMS).find(|&index| taken.insert(index)))?;
        let (layout, outside, numbers, has_forked): (Rc<RefCell<Layout>>, _, _, _) = Default::default();
        let region = Rc::new(Region { index, outside, resident: RefCell::new(layout.clone()), numbers, has_forked });
        Some(Tenancy { layout, region })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.region.addresses()
    }

    /// The region takes in these addresses, which lie outside it.
    pub fn annex(&self, pages: Range<u64>) {
        self.region.outside.borrow_mut().add(pages);
    }

    /// Finds room for a mapping that is too large for the region.
    pub fn annex_vast(&self, length: u64) -> Option<u64> {
        let start = TAKEN.with(|(_, vast)| {
            let vast = vast.get_or_insert_default();
            vast.first_gap(VAST, length).inspect(|&start| vast.add(start..start + length))
        });
        start.inspect(|&start| self.annex(start..start + length))
    }

    /// Lets other programs have those addresses, unless a relative may still need them.
    pub fn give_up_vast(&self, pages: Range<u64>) {
        if !self.region.has_forked.get() {
            self.region.outside.borrow_mut().remove(pages.clone());
            TAKEN.with(|(_, vast)| vast.get_or_insert_default().remove(pages));
        }
    }

    /// The child's. This one must be resident. See [`Layout::fork`].
    pub fn fork(&self, blocks: Vec<Range<usize>>) -> Tenancy {
        let number = self.region.admit();
        self.bring_in();
        let layout = Rc::new(RefCell::new(self.layout.borrow_mut().fork(number, blocks)));
        Tenancy { layout, region: self.region.clone() }
    }

    /// Makes it the resident, for a thread of its own that is about to run.
    pub fn bring_in(&self) {
        CURRENT.with(|current| *current = Rc::downgrade(&self.layout));
        if !Rc::ptr_eq(&self.region.resident.borrow(), &self.layout) {
            let before = self.region.resident.replace(self.layout.clone());
            self.layout.borrow().replace(&mut before.borrow_mut(), Rc::strong_count(&before) == 1);
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.region.numbers.borrow_mut().remove(&self.layout.borrow().number);
    }
}

impl Region {
    /// Gives the number of one more process.
    fn admit(&self) -> usize {
        HAS_FORKS.set(true);
        self.has_forked.set(true);
        (1..).find(|&number| self.numbers.borrow_mut().insert(number)).expect("they have no end")
    }

    fn addresses(&self) -> Range<u64> {
        let start = (REGIONS + self.index * SPAN) as u64;
        start..start + SPAN as u64
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        for part in self.outside.borrow().within(0..u64::MAX).chain([self.addresses()]) {
            parking::unmap(part.start as usize..part.end as usize);
            TAKEN.with(|(_, vast)| vast.iter_mut().for_each(|vast| vast.remove(part.clone())));
        }
        TAKEN.with(|(taken, _)| taken.remove(&self.index));
    }
}

/// The thread that is about to run is a node's.
pub(in crate::sys) fn leave_regions() {
    CURRENT.with(|current| *current = Weak::new());
}

/// See [`Layout::identify`]. The address is the current thread's.
#[inline]
pub(super) fn identify(address: usize) -> usize {
    match HAS_FORKS.get() {
        true => CURRENT.with(|current| current.upgrade().map_or(address, |layout| layout.borrow().identify(address))),
        false => address,
    }
}
