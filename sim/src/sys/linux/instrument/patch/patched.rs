//! A patched executable in memory: the seed's own, or a program's.

use std::ops::Range;
use std::path::Path;

use super::supplement::{self, Supplement};
use super::{PADS, Patch, SUPPLEMENT, Site, Table, WATCHED, foreign};
use crate::sys::linux::base::code;
use crate::sys::linux::base::plain::Plain;

#[derive(Clone, Copy)]
pub(in crate::sys) struct Patched {
    pub table: &'static Table<'static>,
    /// What is added to the numbers of its sites, to tell them from other executables'. Zero for the seed's own.
    pub tag: u32,
    pub start: usize,
    /// A program's annex begins here.
    pub end: usize,
    /// `None` for the seed's own executable, or a copy of it.
    pub path: Option<&'static Path>,
    pads: usize,
    watched: usize,
    pub(super) supplement: usize,
}

impl Patched {
    pub(super) fn own(table: &'static Table<'static>) -> Patched {
        let (Range { start, end }, supplement) = (code::of_image(), SUPPLEMENT.0.address());
        Patched {
            table,
            tag: 0,
            start,
            end,
            path: None,
            pads: PADS.0.address(),
            watched: WATCHED[0].address(),
            supplement,
        }
    }

    /// # Safety
    /// The patched copy must lie in `image`, and its annex just after that, for as long as its memory is used.
    pub unsafe fn of_a_program(
        table: &'static Table<'static>,
        tag: u32,
        Range { start, end }: Range<usize>,
        path: Option<&'static Path>,
    ) -> Patched {
        let [pads, watched, supplement] = [foreign::PADS, foreign::WATCHED, foreign::SUPPLEMENT].map(|it| end + it);
        Patched { table, tag, start, end, path, pads, watched, supplement }
    }

    pub fn is_own(&self) -> bool {
        self.tag == 0
    }

    /// Tells it from other executables, in every seed. The tag alone would not, if two had one name.
    pub fn key(&self) -> u64 {
        let Table { file, functions, pads, .. } = self.table;
        let facts = [self.tag as usize, file.len(), functions.len(), pads.len()];
        facts.iter().fold(0, |key: u64, &fact| (key.rotate_left(26) ^ fact as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub(super) fn supplement(&self) -> Supplement<'static> {
        // SAFETY: the room is mapped, and holds zeroes or what `supplement::install` has put there.
        unsafe { Supplement::at(self.supplement) }
    }

    /// The sites of plain accesses are numbered after the others.
    #[inline(always)]
    pub fn site(&self, number: u32) -> Site {
        let planned = self.table.sites;
        if (number as usize) < planned.len() {
            planned[number as usize]
        } else {
            self.supplement().sites[number as usize - planned.len()]
        }
    }

    pub fn plain_sites(&self) -> Range<u32> {
        let first = self.table.sites.len() as u32;
        first..first + self.supplement().sites.len() as u32
    }

    /// Whether each execution of this site calls the simulator.
    #[inline(always)]
    pub fn watched(&self, site: u32) -> &'static Plain<bool> {
        assert!((site as usize) < super::MOST_SITES, "the site is another executable's");
        // SAFETY: it has a byte for each site that there can be.
        unsafe { &*((self.watched + site as usize) as *const Plain<bool>) }
    }

    pub fn watch_all(&self) {
        // SAFETY: as above.
        unsafe { (self.watched as *mut bool).write_bytes(1, self.plain_sites().end as usize) }
    }

    /// Where its pads lie, apart from a supplement's.
    pub fn pads(&self) -> Range<usize> {
        self.pads..self.pads + self.table.pads.len()
    }

    /// Whether this is one of the statics that its pads read.
    pub fn is_read_by_pads(&self, address: usize) -> bool {
        match self.is_own() {
            true => {
                address.wrapping_sub(self.watched) < super::MOST_SITES
                    || address == crate::sys::linux::base::meter::COUNTDOWN.address()
            }
            false => (self.end..self.pads).contains(&address),
        }
    }

    /// The start of the instructions that an address in a pad, which need not be mapped, stands for.
    pub fn planned_origin_of(&self, address: usize) -> Option<usize> {
        self.origin_among(self.table.patches, self.pads(), address)
    }

    /// The same, for the pads of its supplement too.
    pub fn origin_of(&self, address: usize) -> Option<usize> {
        let (Supplement { patches, pads, .. }, start) = (self.supplement(), self.supplement + supplement::FIRST_PAD);
        self.planned_origin_of(address).or_else(|| self.origin_among(patches, start..start + pads.len(), address))
    }

    fn origin_among(&self, patches: &[Patch], pads: Range<usize>, address: usize) -> Option<usize> {
        let offset = pads.contains(&address).then(|| address - pads.start)?;
        let index = patches.partition_point(|patch| patch.pad as usize <= offset).checked_sub(1)?;
        Some(self.start + patches[index].at as usize)
    }

    /// Its file, without the functions, which the table has.
    pub fn layout(&self) -> Option<super::Executable<'static>> {
        super::Executable::without_functions(self.table.file).ok()
    }
}
