//! Seeing writes through a shared mapping of a file on a disk.
//!
//! Such a mapping is kept read-only. The first write to a page faults, and the handler saves the page and opens it. A sync
//! closes it again. So the cost follows the pages that are written, and not the size of the mapping. The handler may
//! interrupt the kernel, so the model is told later, before any other change to a file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use libc::*;

use super::data::sync_part;
use super::descriptors::inode_of;
use crate::kernel::disk::InodeId;
use crate::kernel::fd::Fd;
use crate::kernel::{Kernel, NodeId, Result};
use crate::model::EventKind;
use crate::sys::linux::base::mode::{SeedCell, peek, privately};
use crate::sys::linux::host::signals;
use crate::sys::linux::syscall::pass;

const PAGE: usize = 4096;

#[derive(Clone, Copy)]
struct Mapping {
    end: usize,
    file: InodeId,
    /// In the file, of its start.
    offset: u64,
    /// What the program asked for.
    protection: c_int,
    node: NodeId,
}

/// A page as it was before a write that the model has not been told of.
struct Saved {
    file: InodeId,
    offset: u64,
    node: NodeId,
    bytes: Vec<u8>,
}

struct Mappings {
    /// By start. Invariant: none overlap.
    all: BTreeMap<usize, Mapping>,
    /// Invariant: exactly their pages that can be written without a fault.
    open: BTreeSet<(InodeId, usize)>,
    saved: Vec<Saved>,
}

static MAPPINGS: SeedCell<Mappings> =
    SeedCell::new(Mappings { all: BTreeMap::new(), open: BTreeSet::new(), saved: Vec::new() });

fn set_protection(pages: Range<usize>, protection: c_int) -> bool {
    // SAFETY: callers pass part of a mapping of ours, and a write that this forbids is let through by `written_at`.
    unsafe { mprotect(pages.start as _, pages.len(), protection) == 0 }
}

fn closed(protection: c_int) -> c_int {
    if protection & PROT_WRITE == 0 { protection } else { protection & !PROT_WRITE | PROT_READ }
}

fn pages(start: usize, length: usize) -> Range<usize> {
    start / PAGE * PAGE..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX)
}

impl Mappings {
    /// The parts of mappings that lie in these pages.
    fn within(&self, pages: Range<usize>) -> Vec<(usize, Mapping)> {
        let overlapping = self.all.range(..pages.end).rev().take_while(|(_, mapping)| mapping.end > pages.start);
        let clip = |(&start, mapping): (&usize, &Mapping)| {
            let (from, end) = (start.max(pages.start), mapping.end.min(pages.end));
            (from, Mapping { end, offset: mapping.offset + (from - start) as u64, ..*mapping })
        };
        overlapping.map(clip).filter(|(start, mapping)| *start < mapping.end).collect()
    }

    /// Closes these pages and forgets them, and returns what they were.
    fn take(&mut self, pages: Range<usize>) -> Vec<(usize, Mapping)> {
        let taken = self.within(pages);
        for &(start, Mapping { end, file, .. }) in &taken {
            self.close((file, start)..(file, end));
            let (&first, whole) = self.all.range(..=start).next_back().expect("it is part of one");
            let rest = [self.within(first..start), self.within(end..whole.end)].concat();
            self.all.remove(&first);
            self.all.extend(rest);
        }
        taken
    }

    fn add(&mut self, start: usize, mapping: Mapping) {
        set_protection(start..mapping.end, closed(mapping.protection));
        self.all.insert(start, mapping);
    }

    fn close(&mut self, which: impl std::ops::RangeBounds<(InodeId, usize)>) {
        for key @ (_, page) in Vec::from_iter(self.open.range(which).copied()) {
            self.open.remove(&key);
            let (_, mapping) = self.all.range(..=page).next_back().expect("an open page is in a mapping");
            set_protection(page..page + PAGE, closed(mapping.protection));
        }
    }

    /// False if the page is not one that is waiting for its first write.
    fn open(&mut self, page: usize) -> bool {
        let Some((_, Mapping { file, offset, protection, node, .. })) = self.within(page..page + PAGE).pop() else {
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
            self.close(..);
            set_protection(page..page + PAGE, protection);
        }
        self.open.insert((file, page))
    }
}

/// Lets a write that has faulted at this address go on, if it was one that we were waiting for.
pub(in crate::sys) fn written_at(address: usize) -> bool {
    MAPPINGS.with(|mappings| mappings.open(address / PAGE * PAGE))
}

/// Linux is about to write these bytes.
pub(super) fn will_write(start: usize, length: usize) {
    if MAPPINGS.peek(|mappings| !mappings.all.is_empty()) {
        MAPPINGS.with(|mappings| {
            for (start, mapping) in mappings.within(pages(start, length)) {
                (start..mapping.end).step_by(PAGE).for_each(|page| _ = mappings.open(page));
            }
        });
    }
}

/// Tells the model of the writes since the last call, with a step for each file.
pub(super) fn report_writes(kernel: &mut Kernel) {
    let mut steps = BTreeMap::new();
    for Saved { file, offset, node, bytes } in MAPPINGS.with(|mappings| std::mem::take(&mut mappings.saved)) {
        let step = *steps.entry(file).or_insert_with(|| {
            let (now, text) =
                (kernel.run.clock.wall(node), format!("wrote {} through mmap", kernel.disks.tree.title(file)));
            kernel.disks.tree.touch(file, now);
            kernel.run.say(node, EventKind::Point, None, &text)
        });
        let mut read =
            |range: Range<u64>| bytes[(range.start - offset) as usize..(range.end - offset) as usize].to_vec();
        kernel.disks.will_write(file, offset..offset + PAGE as u64, step, &mut read);
    }
}

/// The next write to each of the file's pages must be seen.
pub(super) fn protect(file: InodeId) {
    MAPPINGS.with(|mappings| mappings.close((file, 0)..(file, usize::MAX)));
}

pub(super) fn protect_all() {
    MAPPINGS.with(|mappings| mappings.close(..));
}

pub(super) unsafe fn map(
    arguments @ [address, length, protection, flags, fd, offset]: [usize; 6],
) -> Option<Result<usize>> {
    let (protection, flags) = (protection as c_int, flags as c_int);
    let is_shared = flags & MAP_SHARED != 0 && flags & MAP_ANONYMOUS == 0;
    let file = inode_of(fd as Fd).filter(|&file| is_shared && peek(|kernel| kernel.disks.tree.disk_of(file).is_some()));
    if flags & MAP_FIXED != 0 {
        MAPPINGS.with(|mappings| mappings.take(pages(address, length)));
    }
    let (file, node) = (file?, peek(|kernel| kernel.current_node()));
    privately(signals::catch_mapped_writes);
    // SAFETY: these are the arguments of `mmap`.
    Some(unsafe { pass(SYS_mmap, arguments) }.inspect(|&start| {
        let mapping = Mapping { end: pages(start, length).end, file, offset: offset as u64, protection, node };
        MAPPINGS.with(|mappings| mappings.add(start, mapping));
    }))
}

/// `munmap`, `mprotect` or `mremap`.
pub(super) unsafe fn change(
    number: c_long,
    arguments @ [address, length, third, ..]: [usize; 6],
) -> Option<Result<usize>> {
    MAPPINGS.with(|mappings| {
        let taken = Some(mappings.take(pages(address, length))).filter(|taken| !taken.is_empty())?;
        // SAFETY: these are the call's own arguments.
        let result = unsafe { pass(number, arguments) };
        match (number, result) {
            (_, Err(_)) => taken.into_iter().for_each(|(start, mapping)| mappings.add(start, mapping)),
            (libc::SYS_mprotect, _) => {
                taken
                    .into_iter()
                    .for_each(|(start, it)| mappings.add(start, Mapping { protection: third as c_int, ..it }));
            }
            // The parts come last first.
            (libc::SYS_mremap, Ok(start)) => {
                mappings.add(start, Mapping { end: pages(start, third).end, ..taken[taken.len() - 1].1 })
            }
            _ => {}
        }
        Some(result)
    })
}

pub(super) fn sync([address, length, flags, ..]: [usize; 6]) -> Option<Result<usize>> {
    let is_valid = address.is_multiple_of(PAGE) && flags as c_int & !MS_INVALIDATE == MS_SYNC;
    let parts = Some(MAPPINGS.with(|mappings| mappings.within(pages(address, length))))
        .filter(|it| is_valid && !it.is_empty())?;
    let sync =
        |_, (start, Mapping { end, file, offset, .. })| sync_part("msync", file, offset..offset + (end - start) as u64);
    Some(parts.into_iter().try_fold(0, sync))
}
