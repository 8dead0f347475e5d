//! A copy of the process's private memory, and the list of the pages that runs have written since.
//!
//! After a fork, the first write to any page is a page fault, and leaves that page mapped by this process alone. So the
//! list needs updating only when the count of faults has moved, and `/proc/self/pagemap` then tells which pages those are.
//!
//! Nothing here allocates or touches a thread-local, since the heaps and the threads are among what it copies.

use std::ops::Range;

use crate::sys::linux::base::arch;
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::maps::{self, Mapping, ProcFile};
use crate::sys::linux::host::heap;

/// A process with more than these is never rewound: 64 MiB of memory in use, or 16 GiB of addresses to search.
const MOST_SAVED: usize = 16 << 10;
const MOST_SEARCHED: usize = 16 << 30;
const MOST_REGIONS: usize = 1024;
/// One whose runs have written more pages than this ends, since every later run would pay for them.
const MOST_WRITTEN: usize = 2048;

/// The bits of an entry in `pagemap`.
const SWAPPED: u64 = 1 << 62;
const OF_A_FILE: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

struct List<T, const MOST: usize> {
    length: usize,
    items: [T; MOST],
}

impl<T, const MOST: usize> List<T, MOST> {
    fn push(&mut self, item: T) -> Option<()> {
        *self.items.get_mut(self.length)? = item;
        self.length += 1;
        Some(())
    }

    fn as_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.length]
    }
}

/// Neighbouring pages that have been written.
struct Written {
    start: usize,
    length: usize,
    /// Where their first bytes are kept, or zero if they were all zeroes.
    source: usize,
}

/// All zeroes is an empty one.
#[repr(C)]
pub(super) struct Snapshot {
    /// The private, writable mappings.
    regions: List<Range<usize>, MOST_REGIONS>,
    /// The address of each page in `pages`. Invariant: ascending.
    saved: List<usize, MOST_SAVED>,
    written: List<Written, MOST_WRITTEN>,
    /// The process's page faults when `written` was last made.
    faults: u64,
    buffer: Buffer,
    pages: [[u8; PAGE]; MOST_SAVED],
}

/// For the text of `maps`, or a part of `pagemap`.
#[repr(C, align(4096))]
struct Buffer([u64; 16 << 10]);

/// Calls `visit` with each of these pages that is in use, and its entry.
fn each_page(
    pagemap: &ProcFile,
    pages: Range<usize>,
    buffer: &mut Buffer,
    mut visit: impl FnMut(usize, u64) -> Option<()>,
) -> Option<()> {
    for start in pages.clone().step_by(buffer.0.len() * PAGE) {
        let count = ((pages.end - start) / PAGE).min(buffer.0.len());
        let entries = &mut buffer.0[..count];
        pagemap.read_at(object::pod::bytes_of_slice_mut(entries), start / PAGE * 8).filter(|&it| it == 8 * count)?;
        // Most are empty, and this loop is quick even unoptimised.
        let mut index = 0;
        while index < count {
            if entries[index] & maps::IN_USE != 0 {
                visit(start + index * PAGE, entries[index])?;
            }
            index += 1;
        }
    }
    Some(())
}

impl Snapshot {
    /// `None` if the process is too large, or Linux will not describe it.
    ///
    /// # Safety
    /// The process must have one thread, and have been forked since it last had more.
    pub unsafe fn take(&mut self) -> Option<()> {
        let (pagemap, mut of_files, mut searched) = (ProcFile::open(c"/proc/self/pagemap")?, [false; MOST_REGIONS], 0);
        let mappings = maps::read(object::pod::bytes_of_slice_mut(&mut self.buffer.0))?;
        for Mapping { addresses, has_file, .. } in mappings.filter(|it| it.is_writable && !it.is_shared) {
            if !heap::SIMULATORS_OWN.contains(&addresses.start) {
                searched += addresses.len();
                self.regions.push(addresses).filter(|()| searched <= MOST_SEARCHED)?;
                of_files[self.regions.length - 1] = has_file;
            }
        }
        for (region, is_of_a_file) in self.regions.as_mut().iter().zip(of_files) {
            // Linux may gather pages into a huge one at any time, which could then be written without a fault.
            let advice = [region.start, region.len(), libc::MADV_NOHUGEPAGE as usize, 0, 0, 0];
            // SAFETY: this advice changes no byte.
            unsafe { arch::system_call(libc::SYS_madvise, advice) };
            if is_of_a_file {
                region.clone().step_by(PAGE).try_for_each(|page| self.saved.push(page))?;
            } else {
                each_page(&pagemap, region.clone(), &mut self.buffer, |page, _| self.saved.push(page))?;
            }
        }
        // Linux does the copying, since it reports a page beyond the end of its file where a read would crash.
        let memory = ProcFile::open(c"/proc/self/mem")?;
        let mut room = self.pages.as_flattened_mut();
        for run in self.saved.as_mut().chunk_by(|page, next| page + PAGE == *next) {
            let into = room.split_off_mut(..run.len() * PAGE)?;
            memory.read_at(into, run[0]).filter(|&count| count == into.len())?;
        }
        Some(())
    }

    /// Puts every page back, given the count of page faults so far. `None`, with nothing changed, if there are too many.
    ///
    /// # Safety
    /// The mappings must be those that were there when it was taken, and nothing may rely on what they hold now.
    pub unsafe fn restore(&mut self, faults: u64) -> Option<()> {
        if std::mem::replace(&mut self.faults, faults) != faults {
            self.find_written()?;
        }
        for &mut Written { start, length, source } in self.written.as_mut() {
            // SAFETY: by the caller's promise.
            unsafe {
                match source {
                    0 => (start as *mut u8).write_bytes(0, length),
                    _ => (start as *mut u8).copy_from_nonoverlapping(source as *const u8, length),
                }
            }
        }
        Some(())
    }

    #[cold]
    fn find_written(&mut self) -> Option<()> {
        let (pagemap, mut count) = (ProcFile::open(c"/proc/self/pagemap")?, 0);
        self.written.length = 0;
        for region in self.regions.as_mut() {
            each_page(&pagemap, region.clone(), &mut self.buffer, |page, entry| {
                if entry & SWAPPED == 0 && entry & (EXCLUSIVE | OF_A_FILE) != EXCLUSIVE {
                    return Some(());
                }
                count += 1;
                let source = self.saved.as_mut().binary_search(&page).map_or(0, |at| self.pages[at].as_ptr() as usize);
                match self.written.as_mut().last_mut() {
                    _ if count > MOST_WRITTEN => return None,
                    Some(last) if last.start + last.length == page && (last.source == 0) == (source == 0) => {
                        debug_assert!(source == 0 || source == last.source + last.length, "neighbours are saved apart");
                        last.length += PAGE;
                    }
                    _ => self.written.push(Written { start: page, length: PAGE, source })?,
                }
                Some(())
            })?;
        }
        Some(())
    }
}
