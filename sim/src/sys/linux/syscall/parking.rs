//! Where pages lie while their process is not [resident](super::layout), and the real calls that move and copy them.

use std::cell::Cell;
use std::ops::Range;

use libc::*;

use super::real_files::pass_aside;
use super::space::PAGE;
use super::{mappings, refuse};
use crate::kernel::{Errno, Ranges, Result};
use crate::sys::linux::base::maps::{IN_USE, ProcFile};
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::host::unwind;

const LOT: Range<u64> = 0x2800_0000_0000..0x3000_0000_0000;
/// What one page table covers. Linux moves whole tables between addresses that agree in their lower bits.
const TABLE: usize = 2 << 20;

static TAKEN: SeedCell<Option<Ranges>> = SeedCell::new(None);

/// The pages of one mapping, which several processes may have.
pub(super) struct Pages {
    home: Range<usize>,
    /// Where the table that holds its first page is parked. Zero until that is needed.
    place: Cell<usize>,
    pub is_shared: bool,
    pub is_anonymous: bool,
    /// A forked process mapped it, so a sibling may have another mapping at the same address.
    is_late: bool,
    pub has_been_forked: Cell<bool>,
    /// Those that have it may differ in its protection.
    pub is_reprotected: Cell<bool>,
}

impl Pages {
    pub fn new(home: Range<usize>, is_shared: bool, is_anonymous: bool, is_late: bool) -> Pages {
        let (place, has_been_forked, is_reprotected) = Default::default();
        Pages { home, place, is_shared, is_anonymous, is_late, has_been_forked, is_reprotected }
    }

    fn room(&self) -> u64 {
        (self.home.start % TABLE + self.home.len()).next_multiple_of(TABLE) as u64
    }

    /// Where the page at this address is parked.
    pub fn place_of(&self, address: usize) -> usize {
        if self.place.get() == 0 {
            let found = TAKEN.with(|taken| {
                let taken = taken.get_or_insert_default();
                taken.first_gap(LOT, self.room()).inspect(|&start| taken.add(start..start + self.room()))
            });
            self.place.set(found.unwrap_or_else(|| refuse("a fork with so much address space")) as usize);
        }
        self.place.get() + (address - self.home.start / TABLE * TABLE)
    }

    /// A number for this word that no word of another shared mapping has.
    pub fn identify(&self, address: usize) -> usize {
        if self.is_late { self.place_of(address) } else { address }
    }

    pub fn park(&self, part: Range<usize>) {
        shift(part.clone(), self.place_of(part.start));
    }

    pub fn fetch(&self, part: Range<usize>) {
        let parked = self.place_of(part.start);
        shift(parked..parked + part.len(), part.start);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let (start, room) = (self.place.get(), self.room());
        if start != 0 {
            unmap(start..start + room as usize);
            TAKEN.with(|taken| taken.get_or_insert_default().remove(start as u64..start as u64 + room));
        }
    }
}

fn call(number: c_long, pages: &Range<usize>, [a, b, c]: [usize; 3]) -> Result<usize> {
    // SAFETY: callers pass pages of a program's that is not running, or of the lot.
    unsafe { pass_aside(number, [pages.start, pages.len(), a, b, c, 0]) }
}

/// Linux has run out of memory, or of room in its list of mappings.
fn give_up(errno: Errno) -> ! {
    refuse(format_args!("a fork for which Linux has no room ({})", std::io::Error::from_raw_os_error(errno.number())))
}

/// Moves pages, and what is known of them by their addresses.
fn shift(pages: Range<usize>, to: usize) {
    mappings::shifting(pages.clone(), to, || move_pages(pages.clone(), to));
    unwind::shift(pages, to);
}

fn move_pages(pages: Range<usize>, to: usize) {
    match call(SYS_mremap, &pages, [pages.len(), (MREMAP_MAYMOVE | MREMAP_FIXED) as usize, to]) {
        Ok(_) => {}
        // Before 6.17, Linux moves only what it keeps as one mapping.
        Err(Errno::FAULT) if pages.len() > PAGE => {
            let half = pages.len() / PAGE / 2 * PAGE;
            move_pages(pages.start..pages.start + half, to);
            move_pages(pages.start + half..pages.end, to + half);
        }
        Err(errno) => give_up(errno),
    }
}

/// Whatever was known of them goes too.
pub(super) fn unmap(pages: Range<usize>) {
    call(SYS_munmap, &pages, [0; 3]).unwrap_or_else(|errno| give_up(errno));
    mappings::forget(pages.clone());
    unwind::forget(pages);
}

pub(super) fn protect(pages: Range<usize>, protection: c_int) -> Result<usize> {
    call(SYS_mprotect, &pages, [protection as usize, 0, 0])
}

pub(super) fn map_blank(pages: Range<usize>, protection: c_int) {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    call(SYS_mmap, &pages, [protection as usize, flags as usize, usize::MAX]).unwrap_or_else(|errno| give_up(errno));
}

/// Copies pages. It keeps `pagemap` open, which tells which of them are in use.
#[derive(Default)]
pub(super) struct Copier(Option<ProcFile>);

impl Copier {
    /// Maps a copy of readable pages at `to`.
    pub fn copy(&mut self, pages: Range<usize>, to: usize, protection: c_int, is_anonymous: bool) {
        map_blank(to..to + pages.len(), PROT_READ | PROT_WRITE);
        for run in if is_anonymous { self.in_use(pages.clone()) } else { vec![pages.clone()] } {
            let target = to + (run.start - pages.start);
            // One call costs less than a fault for each page. An older Linux refuses it, and takes the faults.
            let _ = call(SYS_madvise, &(target..target + run.len()), [MADV_POPULATE_WRITE as usize, 0, 0]);
            // SAFETY: both are mapped, and they lie apart.
            unsafe { (target as *mut u8).copy_from_nonoverlapping(run.start as *const u8, run.len()) };
        }
        if protection != PROT_READ | PROT_WRITE {
            protect(to..to + pages.len(), protection).unwrap_or_else(|errno| give_up(errno));
        }
    }

    /// The runs of anonymous pages that may hold anything but zeros.
    fn in_use(&mut self, pages: Range<usize>) -> Vec<Range<usize>> {
        const AT_ONCE: usize = 16 << 10;
        self.0 = self.0.take().or_else(|| ProcFile::open(c"/proc/self/pagemap"));
        let (mut runs, mut entries) = (Vec::<Range<usize>>::new(), vec![0_u64; AT_ONCE.min(pages.len() / PAGE)]);
        for start in pages.clone().step_by(AT_ONCE * PAGE) {
            let entries = &mut entries[..AT_ONCE.min((pages.end - start) / PAGE)];
            let bytes = object::pod::bytes_of_slice_mut(entries);
            if self.0.as_ref().and_then(|file| file.read_at(bytes, start / PAGE * 8)) != Some(bytes.len()) {
                refuse("a fork, where /proc/self/pagemap cannot be read,");
            }
            for (page, _) in (start..).step_by(PAGE).zip(&*entries).filter(|(_, entry)| **entry & IN_USE != 0) {
                match runs.last_mut() {
                    Some(run) if run.end == page => run.end += PAGE,
                    _ => runs.push(page..page + PAGE),
                }
            }
        }
        runs
    }
}
