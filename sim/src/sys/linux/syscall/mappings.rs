//! The shared mappings of files, and seeing the writes through those that are on a disk.
//!
//! Such a mapping is kept read-only. The first write to a page faults, and the handler saves the page and opens it. A sync
//! closes it again. So the cost follows the pages that are written, and not the size of the mapping. The handler may
//! interrupt the kernel, so that is told later, before any other call on a disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use libc::*;

use super::real_files::pass_aside;
use super::space::PAGE;
use crate::kernel::files::{InodeId, Memory};
use crate::kernel::{Errno, Kernel, NodeId, Result};
use crate::sys::linux::base::mode::{SeedCell, peek};

#[derive(Clone, Copy)]
struct Mapping {
    end: usize,
    file: InodeId,
    /// In the file, of its start.
    offset: u64,
    /// What the program asked for.
    protection: c_int,
    may_write: bool,
    is_on_disk: bool,
    node: NodeId,
}

/// A page as it was before a write that the kernel has not been told of.
struct Saved {
    file: InodeId,
    offset: u64,
    node: NodeId,
    bytes: Vec<u8>,
}

struct Mappings {
    /// By start. Invariant: none overlap.
    all: BTreeMap<usize, Mapping>,
    /// Invariant: exactly the pages of those on a disk that can be written without a fault.
    open: BTreeSet<(InodeId, usize)>,
    saved: Vec<Saved>,
}

static MAPPINGS: SeedCell<Mappings> =
    SeedCell::new(Mappings { all: BTreeMap::new(), open: BTreeSet::new(), saved: Vec::new() });

fn set_protection(pages: Range<usize>, protection: c_int) -> bool {
    // SAFETY: callers pass part of a mapping of ours, and a write that this forbids is let through by `written_at`.
    unsafe { pass_aside(SYS_mprotect, [pages.start, pages.len(), protection as usize, 0, 0, 0]) }.is_ok()
}

fn closed(protection: c_int) -> c_int {
    if protection & PROT_WRITE == 0 { protection } else { protection & !PROT_WRITE | PROT_READ }
}

#[inline]
fn has_any() -> bool {
    MAPPINGS.peek(|mappings| !mappings.all.is_empty())
}

impl Mappings {
    /// The parts of mappings that lie in these pages, last first.
    fn within(&self, pages: Range<usize>) -> Vec<(usize, Mapping)> {
        let overlapping = self.all.range(..pages.end).rev().take_while(|(_, mapping)| mapping.end > pages.start);
        let clip = |(&start, mapping): (&usize, &Mapping)| {
            let (from, end) = (start.max(pages.start), mapping.end.min(pages.end));
            (from, Mapping { end, offset: mapping.offset + (from - start) as u64, ..*mapping })
        };
        overlapping.map(clip).filter(|(start, mapping)| *start < mapping.end).collect()
    }

    /// Forgets these pages, and returns what they were. If they are still mapped, it closes them first.
    fn take(&mut self, pages: Range<usize>, are_mapped: bool) -> Vec<(usize, Mapping)> {
        let taken = self.within(pages);
        for &(start, Mapping { end, file, .. }) in &taken {
            self.close((file, start)..(file, end), are_mapped);
            let (&first, whole) = self.all.range(..=start).next_back().expect("it is part of one");
            let rest = [self.within(first..start), self.within(end..whole.end)].concat();
            self.all.remove(&first);
            self.all.extend(rest);
        }
        taken
    }

    fn add(&mut self, start: usize, mapping: Mapping) {
        if mapping.is_on_disk {
            set_protection(start..mapping.end, closed(mapping.protection));
        }
        self.all.insert(start, mapping);
    }

    fn close(&mut self, which: impl std::ops::RangeBounds<(InodeId, usize)>, are_mapped: bool) {
        for key @ (_, page) in Vec::from_iter(self.open.range(which).copied()) {
            self.open.remove(&key);
            let (_, mapping) = self.all.range(..=page).next_back().expect("an open page is in a mapping");
            if are_mapped {
                set_protection(page..page + PAGE, closed(mapping.protection));
            }
        }
    }

    /// False if the page is not one that is waiting for its first write.
    fn open(&mut self, page: usize) -> bool {
        let Some((_, Mapping { file, offset, protection, node, is_on_disk: true, .. })) =
            self.within(page..page + PAGE).pop()
        else {
            return false;
        };
        if protection & PROT_WRITE == 0 || self.open.contains(&(file, page)) {
            return false;
        }
        // SAFETY: the page is mapped and can be read. If it lies beyond the file's end, the write would have faulted too.
        let bytes = unsafe { std::slice::from_raw_parts(page as *const u8, PAGE) }.to_vec();
        self.saved.push(Saved { file, offset, node, bytes });
        // Linux limits how many pieces a process's mappings may be in.
        if !set_protection(page..page + PAGE, protection) {
            self.close(.., true);
            set_protection(page..page + PAGE, protection);
        }
        self.open.insert((file, page))
    }
}

/// A file has just been mapped to be shared.
pub(super) fn add(pages: Range<usize>, file: InodeId, offset: u64, protection: c_int, may_write: bool) {
    let (node, is_on_disk) = peek(|kernel| (kernel.current_node(), kernel.disk_of(file).is_some()));
    let mapping = Mapping { end: pages.end, file, offset, protection, may_write, is_on_disk, node };
    MAPPINGS.with(|mappings| mappings.add(pages.start, mapping));
}

/// Whatever these pages showed has gone.
pub(super) fn forget(pages: Range<usize>) {
    if has_any() {
        MAPPINGS.with(|mappings| mappings.take(pages, false));
    }
}

/// Makes a call that gives these pages this protection.
pub(super) fn protecting(
    pages: Range<usize>,
    protection: c_int,
    call: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    let taken = MAPPINGS.with(|mappings| mappings.take(pages, true));
    let is_allowed = protection & PROT_WRITE == 0 || taken.iter().all(|(_, mapping)| mapping.may_write);
    let result = if is_allowed { call() } else { Err(Errno::ACCES) };
    for (start, mapping) in taken {
        let protection = if result.is_ok() { protection } else { mapping.protection };
        MAPPINGS.with(|mappings| mappings.add(start, Mapping { protection, ..mapping }));
    }
    result
}

/// Makes a call that moves these pages to the address that it gives, and makes them so long.
pub(super) fn moving(pages: Range<usize>, length: usize, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let taken = MAPPINGS.with(|mappings| mappings.take(pages, true));
    let result = call();
    MAPPINGS.with(|mappings| match (result, taken.last()) {
        (Ok(start), Some(&(_, first))) => {
            mappings.add(start, Mapping { end: start + length.next_multiple_of(PAGE), ..first })
        }
        _ => taken.into_iter().for_each(|(start, mapping)| mappings.add(start, mapping)),
    });
    result
}

/// Makes a call that moves these pages, just as they are, to another address.
pub(super) fn shifting(pages: Range<usize>, to: usize, call: impl FnOnce()) {
    let taken = MAPPINGS.with(|mappings| mappings.take(pages.clone(), true));
    call();
    for (start, mapping) in taken {
        let [start, end] = [start, mapping.end].map(|address| to + (address - pages.start));
        MAPPINGS.with(|mappings| mappings.all.insert(start, Mapping { end, ..mapping }));
    }
}

/// The parts of files on a disk that these pages show.
pub(super) fn on_disks(pages: Range<usize>) -> Vec<(InodeId, Range<u64>)> {
    MAPPINGS.with(|mappings| {
        let parts = mappings.within(pages).into_iter().filter(|(_, mapping)| mapping.is_on_disk);
        parts.map(|(start, it)| (it.file, it.offset..it.offset + (it.end - start) as u64)).collect()
    })
}

/// A number for the place in a file that this address shows, which is no address.
#[inline]
pub(super) fn place_in_file(address: usize) -> Option<usize> {
    MAPPINGS.peek(|mappings| {
        let (start, mapping) =
            mappings.all.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end)?;
        let place = (mapping.offset as usize + (address - start)) % (1 << 40);
        Some(1 << 63 | (mapping.file.0 as usize) << 40 | place)
    })
}

impl Mapping {
    /// Its pages must all be closed.
    fn show(&self, start: usize, memory: Memory) {
        let protection = if self.is_on_disk { closed(self.protection) } else { self.protection };
        let (flags, fd) = ((MAP_SHARED | MAP_FIXED) as usize, memory.0 as usize);
        // SAFETY: the pages go on showing the same bytes.
        let mapped = unsafe {
            pass_aside(SYS_mmap, [start, self.end - start, protection as usize, flags, fd, self.offset as usize])
        };
        mapped.expect("a mapping can be replaced");
    }
}

/// Has the mappings of a file of the machine's show this memory instead.
pub(super) fn map_again(file: InodeId, memory: Memory) {
    protect(file);
    MAPPINGS.with(|it| it.all.iter().filter(|(_, it)| it.file == file).for_each(|(&start, it)| it.show(start, memory)));
}

/// Makes ready for [`map_all_again`]. False if that cannot be, because a file has gone and only its mappings are left.
pub(in crate::sys) fn settle(kernel: &mut Kernel) -> bool {
    report_writes(kernel);
    protect_all();
    MAPPINGS.with(|mappings| mappings.all.values().all(|mapping| kernel.has_bytes(mapping.file)))
}

/// Has each mapping show the memory that its file has now.
pub(in crate::sys) fn map_all_again(kernel: &Kernel) {
    MAPPINGS.with(|mappings| {
        for (&start, mapping) in &mappings.all {
            kernel.memory_of(mapping.file).inspect(|&memory| mapping.show(start, memory));
        }
    });
}

/// Lets a write that has faulted at this address go on, if it was one that we were waiting for.
pub(in crate::sys) fn written_at(address: usize) -> bool {
    MAPPINGS.with(|mappings| mappings.open(address / PAGE * PAGE))
}

/// Linux may be about to write these bytes. It would fail the call, and raise no signal, for a page that is closed.
pub(super) fn will_write(start: usize, length: usize) {
    if has_any() {
        MAPPINGS.with(|mappings| {
            for (start, mapping) in mappings.within(start / PAGE * PAGE..(start + length).next_multiple_of(PAGE)) {
                (start..mapping.end).step_by(PAGE).for_each(|page| _ = mappings.open(page));
            }
        });
    }
}

/// Tells the kernel of the writes since the last call, with a step for each file.
pub(super) fn report_writes(kernel: &mut Kernel) {
    let mut steps = BTreeMap::new();
    for Saved { file, offset, node, bytes } in MAPPINGS.with(|mappings| std::mem::take(&mut mappings.saved)) {
        let step = *steps.entry(file).or_insert_with(|| kernel.tell_of_mapped_writes(file, node));
        kernel.has_written_page(file, offset, &bytes, step);
    }
}

/// The next write to each of the file's pages must be seen.
pub(super) fn protect(file: InodeId) {
    MAPPINGS.with(|mappings| mappings.close((file, 0)..(file, usize::MAX), true));
}

pub(super) fn protect_all() {
    MAPPINGS.with(|mappings| mappings.close(.., true));
}
