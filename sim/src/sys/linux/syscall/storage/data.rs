//! Calls that read, write, resize or sync a file.

use std::ops::Range;

use libc::*;

use super::descriptors::inode_of;
use super::lookup::{self, Place, link_to};
use super::medium::{RealFiles, reader};
use super::point::{FileCall, Subject};
use super::{mapping, sync_disk};
use crate::kernel::disk::{Access, InodeId, Kind};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::linux::base::mode::{kernel, peek, privately};
use crate::sys::linux::syscall::{memory, pass};

/// The offset that stands for a descriptor's own, in the calls that take flags.
const OWN_OFFSET: usize = usize::MAX;

/// The regular file that a descriptor is open on, and the descriptor's flags, unless it lacks the access.
fn opened(fd: Fd, refused: c_int) -> Option<(InodeId, c_int)> {
    let file = inode_of(fd).filter(|&file| peek(|kernel| kernel.disks.tree.kind(file)) == Kind::File)?;
    // SAFETY: the call takes no pointer.
    let flags = privately(|| unsafe { fcntl(fd, F_GETFL) });
    (flags & O_ACCMODE != refused && flags & O_PATH == 0).then_some((file, flags))
}

fn position(fd: Fd) -> u64 {
    // SAFETY: the call takes no pointer.
    privately(|| unsafe { lseek(fd, 0, SEEK_CUR) }) as u64
}

/// A read's or a write's buffers, and its offset if it has one. `None` if Linux would refuse them.
#[expect(non_upper_case_globals)]
unsafe fn decode(number: c_long, arguments: &[usize; 6]) -> Option<(&[iovec], Option<u64>)> {
    let [_, data, count, offset, ..] = *arguments;
    let buffers = match number {
        // SAFETY: the address and the length lie side by side, as in an `iovec`.
        SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 => unsafe {
            memory::slice(arguments[1..].as_ptr() as usize, 1)
        },
        _ if count > UIO_MAXIOV as usize => return None,
        // SAFETY: the call has so many of them.
        _ => unsafe { memory::slice(data, count) },
    };
    match number {
        SYS_read | SYS_write | SYS_readv | SYS_writev => Some((buffers, None)),
        SYS_preadv2 | SYS_pwritev2 if offset == OWN_OFFSET => Some((buffers, None)),
        _ => Some((buffers, Some(u64::try_from(offset as i64).ok()?))),
    }
}

fn total(buffers: &[iovec]) -> u64 {
    buffers.iter().fold(0, |total, buffer| total.saturating_add(buffer.iov_len as u64))
}

pub(super) unsafe fn read(number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    let (fd, (buffers, offset)) = (arguments[0] as Fd, unsafe { decode(number, &arguments) }?);
    let is_on_disk = |file| peek(|kernel| kernel.disks.tree.disk_of(file).is_some());
    if let Some((file, _)) = inode_of(fd).filter(|&file| is_on_disk(file)).and_then(|_| opened(fd, O_WRONLY)) {
        let call = FileCall::reach("read", Subject::File(file), Access::READ, true);
        let (count, at) = (total(buffers), offset.unwrap_or_else(|| position(fd)));
        if let Err(errno) = kernel(|kernel| call.begin(kernel, format_args!(": {count} bytes at {at}"))) {
            return Some(Err(errno));
        }
    }
    // Linux would fail the call, and raise no signal, for a buffer that is waiting to see its first write.
    buffers.iter().for_each(|buffer| mapping::will_write(buffer.iov_base as usize, buffer.iov_len));
    // SAFETY: these are the call's own arguments.
    inode_of(fd).map(|_| unsafe { pass(number, arguments) })
}

/// A write of any kind.
struct Write {
    fd: Fd,
    file: InodeId,
    /// As the file was opened.
    flags: c_int,
    offset: Option<u64>,
    count: u64,
}

impl Write {
    /// `real` is told how many of the bytes to write.
    fn make(self, real: impl FnOnce(u64) -> Result<usize>) -> Result<usize> {
        let Write { fd, file, flags, offset, count } = self;
        let syncs = flags & O_DSYNC != 0;
        let call = FileCall::reach(
            "write",
            Subject::File(file),
            if syncs { Access::SYNCED_WRITE } else { Access::WRITE },
            false,
        );
        kernel(|kernel| {
            let length = kernel.disks.tree.length(file);
            let at = if flags & O_APPEND != 0 { length } else { offset.unwrap_or_else(|| position(fd)) };
            let step = call.begin(kernel, format_args!(": {count} bytes at {at}"))?;
            let count = call.fit(kernel, count, length.saturating_sub(at))?;
            kernel.disks.will_write(file, at..at.saturating_add(count), step, &mut reader(|| link_to(fd)));
            let end = at + real(count)? as u64;
            if end > at {
                changed(kernel, file, length.max(end), step);
            }
            if syncs {
                make_durable(kernel, file, at..end);
            }
            Ok((end - at) as usize)
        })
    }
}

fn changed(kernel: &mut Kernel, file: InodeId, length: u64, step: u64) {
    let now = kernel.wall();
    kernel.disks.resize(file, length, step);
    kernel.disks.tree.touch(file, now);
}

pub(super) unsafe fn write(number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let fd = arguments[0] as Fd;
    // SAFETY: see the parent module's note.
    let ((file, mut flags), (buffers, offset)) = (opened(fd, O_RDONLY)?, unsafe { decode(number, &arguments) }?);
    let own = if number == SYS_pwritev2 { arguments[5] as c_int } else { 0 };
    flags |=
        (O_DSYNC * c_int::from(own & (RWF_DSYNC | RWF_SYNC) != 0)) | (O_APPEND * c_int::from(own & RWF_APPEND != 0));
    let count = total(buffers);
    Some(Write { fd, file, flags, offset, count }.make(|allowed| {
        let mut left = allowed as usize;
        let shorten = |buffer: &iovec| {
            let iov_len = buffer.iov_len.min(left);
            left -= iov_len;
            iovec { iov_len, ..*buffer }
        };
        let (part, offset) = (Vec::from_iter(buffers.iter().map(shorten)), offset.map_or(OWN_OFFSET, |it| it as usize));
        // SAFETY: these are the call's buffers, or the starts of them.
        unsafe { pass(SYS_pwritev2, [fd as usize, part.as_ptr() as usize, part.len(), offset, 0, own as usize]) }
    }))
}

/// `copy_file_range` or `sendfile`: a read and then a write.
pub(super) unsafe fn copy(number: c_long, mut arguments: [usize; 6]) -> Option<Result<usize>> {
    // Where each side's descriptor and the address of its offset are, and the count.
    let (from, to, count) = if number == SYS_sendfile { ((1, 2), (0, None), 3) } else { ((0, 1), (2, Some(3)), 4) };
    // SAFETY: each is null, or the address of an offset.
    let offset = |at: usize| unsafe { memory::read::<u64>(arguments[at]) }.ok();
    let (source, sink, start, at) =
        (arguments[from.0] as Fd, arguments[to.0] as Fd, offset(from.1), to.1.and_then(offset));
    if let Some((file, _)) = opened(source, O_WRONLY) {
        let call = FileCall::reach("read", Subject::File(file), Access::READ, true);
        if let Err(errno) = kernel(|kernel| call.begin(kernel, format_args!(", to copy it"))) {
            return Some(Err(errno));
        }
    }
    let (file, flags) = opened(sink, O_RDONLY)?;
    // Only a regular file says how much there is to copy. Callers fall back to reads and writes on this error.
    let Some(real) = privately(|| {
        std::fs::metadata(link_to(source)).ok().filter(|it| it.is_file() && it.len() > 0 || inode_of(source).is_some())
    }) else {
        return Some(Err(Errno::INVAL));
    };
    let left = real.len().saturating_sub(start.unwrap_or_else(|| position(source)));
    Some(Write { fd: sink, file, flags, offset: at, count: left.min(arguments[count] as u64) }.make(|allowed| {
        arguments[count] = allowed as usize;
        // SAFETY: these are the call's own arguments, with a count that is no larger.
        unsafe { pass(number, arguments) }
    }))
}

pub(super) unsafe fn truncate(number: c_long, arguments @ [target, length, ..]: [usize; 6]) -> Option<Result<usize>> {
    let place = if number == SYS_truncate {
        // SAFETY: see the parent module's note.
        unsafe { Place::at(AT_FDCWD as usize, target) }
    } else {
        Place { folder: target as Fd, path: &[] }
    };
    let file = match number {
        libc::SYS_truncate => kernel(|kernel| lookup::inode(kernel, &place.whole(), true))?,
        _ => opened(target as Fd, O_RDONLY)?.0,
    };
    let length = u64::try_from(length as i64).ok()?;
    let call = FileCall::reach("truncate", Subject::File(file), Access::WRITE, false);
    Some(kernel(|kernel| {
        let step = call.begin(kernel, format_args!(" to {length} bytes"))?;
        kernel.disks.will_truncate(file, length, &mut reader(|| place.whole()));
        // SAFETY: these are the call's own arguments.
        unsafe { pass(number, arguments) }.inspect(|_| changed(kernel, file, length, step))
    }))
}

pub(super) unsafe fn allocate(arguments @ [fd, mode, start, count, ..]: [usize; 6]) -> Option<Result<usize>> {
    let ((file, _), mode) = (opened(fd as Fd, O_RDONLY)?, mode as c_int);
    let bytes = start as u64..u64::try_from((start as i64).checked_add(count as i64)?).ok()?;
    let call = FileCall::reach("fallocate", Subject::File(file), Access::WRITE, false);
    Some(kernel(|kernel| {
        let (step, length) =
            (call.begin(kernel, format_args!(": {count} bytes at {start}"))?, kernel.disks.tree.length(file));
        // The folders may lie in memory, where no other mode exists.
        if mode & !(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE) != 0 {
            return Err(Errno::OPNOTSUPP);
        } else if mode & FALLOC_FL_PUNCH_HOLE != 0 {
            kernel.disks.will_write(file, bytes.start..bytes.end.min(length), step, &mut reader(|| link_to(fd as Fd)));
        } else {
            call.reserve(kernel, bytes.end.saturating_sub(length))?;
        }
        let length = if mode & FALLOC_FL_KEEP_SIZE == 0 { length.max(bytes.end) } else { length };
        // SAFETY: the call takes no pointer.
        unsafe { pass(SYS_fallocate, arguments) }.inspect(|_| changed(kernel, file, length, step))
    }))
}

fn make_durable(kernel: &mut Kernel, inode: InodeId, bytes: Range<u64>) {
    kernel.disks.sync(inode, bytes, &mut RealFiles::default());
    mapping::protect(inode);
}

/// The real files are never synced, since they do not outlive the run.
pub(super) fn sync_part(verb: &str, inode: InodeId, bytes: Range<u64>) -> Result<usize> {
    let call = FileCall::reach(verb, Subject::File(inode), Access::SYNC, false);
    kernel(|kernel| {
        let begun = call.begin(kernel, format_args!(""));
        match begun {
            Ok(_) => make_durable(kernel, inode, bytes),
            Err(_) => {
                kernel.disks.fail_sync(inode);
                mapping::protect(inode);
            }
        }
        begun.map(|_| 0)
    })
}

pub(super) fn sync(verb: &str, [fd, ..]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: the call takes no pointer.
    let inode = inode_of(fd as Fd).filter(|_| privately(|| unsafe { fcntl(fd as Fd, F_GETFL) }) & O_PATH == 0)?;
    Some(sync_part(verb, inode, 0..u64::MAX))
}

/// `syncfs`, or without a descriptor `sync`. That is for the calling node's disk, or if it has none for all, and reports
/// no error.
pub(super) fn sync_disks(fd: Option<Fd>) -> Option<Result<usize>> {
    let inode = fd.map(|fd| inode_of(fd).ok_or(())).transpose().ok()?;
    let disks = kernel(|kernel| match inode {
        Some(inode) => Vec::from_iter(kernel.disks.tree.disk_of(inode)),
        None if kernel.disks.has(kernel.current_node()) => vec![kernel.current_node()],
        None => kernel.disks.owners(),
    });
    for disk in disks {
        let call = FileCall::reach("sync", Subject::Disk(disk), Access::SYNC, false);
        match kernel(|kernel| call.begin(kernel, format_args!(""))) {
            Ok(_) => sync_disk(disk),
            Err(errno) if fd.is_some() => return Some(Err(errno)),
            Err(_) => {}
        }
    }
    Some(Ok(0))
}
