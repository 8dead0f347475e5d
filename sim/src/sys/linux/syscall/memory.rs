//! The calls that map memory and files.

use libc::*;

use super::arguments::Open;
use super::space::{PAGE, pages};
use super::{Caller, contents, mappings, real_files, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::files::{Backing, Depth, flags};
use crate::kernel::{Errno, FileId, Result};
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::host::unwind;

pub(super) fn brk(caller: &mut dyn Caller, wanted: usize) -> Result<usize> {
    caller.with_space(&mut |space| Ok(space.set_break(wanted)))
}

pub(super) fn mmap(
    caller: &mut dyn Caller,
    address: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: Fd,
    offset: usize,
) -> Result<usize> {
    let file = (flags & MAP_ANONYMOUS == 0).then(|| Open::of(fd)).transpose()?.map(|Open(file)| file);
    map(caller, address, length, protection, flags, file, offset)
}

pub(super) fn map(
    caller: &mut dyn Caller,
    address: usize,
    length: usize,
    protection: c_int,
    mut flags: c_int,
    file: Option<FileId>,
    offset: usize,
) -> Result<usize> {
    if length == 0 || !offset.is_multiple_of(PAGE) || !matches!(flags & MAP_TYPE, MAP_SHARED..=MAP_SHARED_VALIDATE) {
        return Err(Errno::INVAL);
    }
    let (is_shared, is_writable) = (flags & MAP_SHARED != 0, protection & PROT_WRITE != 0);
    let backing =
        file.map_or(Ok(Backing::Zeros), |file| kernel(|kernel| kernel.backing(file, is_shared, is_writable)))?;
    let (inode, real) = match &backing {
        Backing::Zeros => (None, -1),
        Backing::Real(inode, path) => (Some(*inode), real_files::open_to_read(*inode, path)?),
        Backing::Memory(inode, memory) => (Some(*inode), memory.0),
    };
    match backing {
        Backing::Zeros => flags |= MAP_ANONYMOUS,
        Backing::Real(..) => flags = flags & !MAP_TYPE | MAP_PRIVATE,
        Backing::Memory(..) => {}
    }
    let arguments = [address, length, protection as usize, flags as usize, real as usize, offset];
    let start = caller.with_space(&mut |space| space.map(arguments))?;
    if let Some((inode, file)) = inode.zip(file).filter(|_| is_shared) {
        let may_write = peek(|kernel| kernel.file_table.flags(file)).is_ok_and(flags::writes);
        mappings::add(pages(start, length)?, inode, offset as u64, protection, may_write);
    }
    // By this flag a program's loader shows where it puts each library.
    if flags & MAP_DENYWRITE != 0 && caller.is_a_program() {
        if offset == 0 && flags & MAP_FIXED == 0 {
            unwind::add(start..start + length);
        }
        if let (Backing::Real(_, path), true) = (&backing, protection & PROT_EXEC != 0) {
            caller.has_mapped_code(path, start - offset);
        }
    }
    Ok(start)
}

pub(super) fn munmap(caller: &mut dyn Caller, start: usize, length: usize) -> Result<usize> {
    caller.with_space(&mut |space| space.unmap(start, length))
}

pub(super) fn mremap(
    caller: &mut dyn Caller,
    start: usize,
    length: usize,
    wanted: usize,
    flags: c_int,
    target: usize,
) -> Result<usize> {
    mappings::moving(pages(start, length)?, wanted, || {
        caller.with_space(&mut |space| space.remap(start, length, wanted, flags, target))
    })
}

pub(super) fn mprotect(caller: &mut dyn Caller, start: usize, length: usize, protection: c_int) -> Result<usize> {
    mappings::protecting(pages(start, length)?, protection, || {
        caller.with_space(&mut |space| space.protect(start, length, protection))
    })
}

pub(super) fn madvise(caller: &mut dyn Caller, start: usize, length: usize, advice: c_int) -> Result<usize> {
    /// The last advice that changes no byte.
    const MADV_COLLAPSE: c_int = 25;
    pages(start, length)?;
    match advice {
        // Linux frees such pages whenever it pleases, so here it is at once.
        MADV_DONTNEED | MADV_FREE | MADV_DONTNEED_LOCKED => {
            caller.with_space(&mut |space| space.discard(start, length))
        }
        MADV_REMOVE => refuse("madvise(MADV_REMOVE)"),
        // Libraries that would rely on it to notice a fork try it first.
        MADV_WIPEONFORK => Err(Errno::INVAL),
        0..=MADV_COLLAPSE => Ok(0),
        _ => Err(Errno::INVAL),
    }
}

pub(super) fn msync(start: usize, length: usize, flags: c_int) -> Result<()> {
    let (pages, syncs) = (pages(start, length)?, flags & MS_SYNC != 0);
    if flags & !(MS_SYNC | MS_ASYNC | MS_INVALIDATE) != 0 || (syncs && flags & MS_ASYNC != 0) {
        return Err(Errno::INVAL);
    }
    let parts = mappings::on_disks(pages).into_iter().filter(|_| syncs);
    parts.into_iter().try_for_each(|(inode, bytes)| contents::sync_part("msync", inode, bytes, Depth::Data))
}

/// Nothing is ever swapped out.
pub(super) fn mlock() {}
