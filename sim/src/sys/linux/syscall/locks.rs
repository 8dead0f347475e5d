//! `flock`, and the record locks of `fcntl`.

use std::ops::Range;

use libc::*;

use super::arguments::{Open, Ptr};
use super::contents::nature_of;
use super::refuse;
use crate::kernel::files::{InodeId, Lock, LockKind, Owner, flags};
use crate::kernel::{Errno, FileId, Kernel, Result};
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::{Spin, local, spin, wait_until};

/// Just past the last byte that a file could have.
const END: u64 = 1 << 63;

fn inode_of(file: FileId) -> Result<InodeId> {
    nature_of(file)?;
    Ok(peek(|kernel| kernel.behind(file)).inode().unwrap_or_else(|| refuse("locking a pipe or a socket")))
}

fn take(file: FileId, inode: InodeId, lock: &Lock, waits: bool) -> Result<()> {
    let result = wait_until(|kernel| {
        kernel.end_lock_wait();
        match kernel.file_table.nature(file).and_then(|_| kernel.lock(inode, lock.clone())) {
            Err(Errno::AGAIN) if waits && kernel.threads.is_signalled() => Some(Err(Errno::RESTART)),
            Err(Errno::AGAIN) if waits => kernel.await_lock(inode, lock).err().map(Err),
            result => Some(result),
        }
    });
    if result == Err(Errno::AGAIN) {
        spin(Spin::SystemCall);
    }
    result
}

pub(super) fn flock(Open(file): Open, operation: c_int) -> Result<()> {
    let (inode, owner, node) = (inode_of(file)?, Owner::Flock(file), peek(Kernel::current_node));
    let kind = match operation & !LOCK_NB {
        LOCK_SH => LockKind::Shared,
        LOCK_EX => LockKind::Exclusive,
        LOCK_UN => {
            return kernel(|kernel| {
                kernel.unlock(inode, owner, 0..END);
                Ok(())
            });
        }
        _ => return Err(Errno::INVAL),
    };
    take(file, inode, &Lock { owner, kind, bytes: 0..END, node }, operation & LOCK_NB == 0)
}

fn bytes_of(kernel: &mut Kernel, file: FileId, record: &flock) -> Result<Range<u64>> {
    let base = match record.l_whence.into() {
        SEEK_SET => 0,
        SEEK_CUR => kernel.offset(file),
        SEEK_END => kernel.status(kernel.behind(file)).size,
        _ => return Err(Errno::INVAL),
    };
    let (at, length) = (i128::from(base) + i128::from(record.l_start), i128::from(record.l_len));
    let (start, end) = if length == 0 { (at, END.into()) } else { (at.min(at + length), at.max(at + length)) };
    match u64::try_from(start) {
        Err(_) => Err(Errno::INVAL),
        Ok(_) if at >= END.into() || end > END.into() => Err(Errno::new(EOVERFLOW)),
        Ok(start) => Ok(start..end as u64),
    }
}

/// Whose a process's lock is. The nodes share one SQLite, which takes each lock once for all its connections, and has any
/// of them free it.
fn process_owner(kernel: &Kernel, inode: InodeId, bytes: &Range<u64>) -> Owner {
    /// The page of a database that SQLite locks, and the byte of its log's index that it locks first.
    const OF_SQLITE: (Range<u64>, Range<u64>) = (0x4000_0000..0x4000_0200, 128..129);
    let is_index = || *bytes == OF_SQLITE.1 && kernel.path_of(inode).is_some_and(|path| path.ends_with(b"-shm"));
    let is_sqlite = local::with(|local| local.sqlite_calls.get() + local.sqlite_locks.get() > 0)
        || OF_SQLITE.0.contains(&bytes.start)
        || kernel.has_lock(inode, Owner::Nodes)
        || is_index();
    let pid = kernel.process_id();
    if is_sqlite && kernel.is_node(pid) { Owner::Nodes } else { Owner::Process(pid) }
}

pub(super) fn lock_record(file: FileId, command: c_int, given: Ptr<flock>) -> Result<()> {
    nature_of(file)?;
    let (record, belongs_to_file) = (given.read()?, command >= F_OFD_GETLK);
    let (only_asks, free) = (matches!(command, F_GETLK | F_OFD_GETLK), flock { l_type: F_UNLCK as i16, ..record });
    let kind = match record.l_type.into() {
        F_RDLCK => Some(LockKind::Shared),
        F_WRLCK => Some(LockKind::Exclusive),
        F_UNLCK if !only_asks => None,
        _ => return Err(Errno::INVAL),
    };
    // Nobody can have locked a pipe or a socket. etcd asks this of its standard input, to learn what Linux can do.
    if only_asks && peek(|kernel| kernel.behind(file)).inode().is_none() {
        return given.write(free);
    }
    let inode = inode_of(file)?;
    let (lock, opened) = kernel(|kernel| {
        let bytes = bytes_of(kernel, file, &record)?;
        let owner = if belongs_to_file { Owner::File(file) } else { process_owner(kernel, inode, &bytes) };
        let lock = Lock { owner, kind: kind.unwrap_or(LockKind::Shared), bytes, node: kernel.current_node() };
        Ok((lock, kernel.file_table.flags(file)?))
    })?;
    match kind {
        Some(LockKind::Shared) if !only_asks && !flags::reads(opened) => Err(Errno::BADF),
        Some(LockKind::Exclusive) if !only_asks && !flags::writes(opened) => Err(Errno::BADF),
        _ if belongs_to_file && record.l_pid != 0 => Err(Errno::INVAL),
        _ if only_asks => given
            .write(kernel(|kernel| kernel.lock_in_the_way(inode, &lock).map_or(free, |held| describe(kernel, &held)))),
        Some(_) => take(file, inode, &lock, matches!(command, F_SETLKW | F_OFD_SETLKW)),
        None => kernel(|kernel| {
            kernel.unlock(inode, lock.owner, lock.bytes);
            Ok(())
        }),
    }
}

fn describe(kernel: &Kernel, Lock { owner, kind, bytes, node }: &Lock) -> flock {
    let l_pid = match *owner {
        Owner::Process(pid) => pid,
        Owner::Nodes => kernel.processes_of(*node)[0],
        Owner::File(_) | Owner::Flock(_) => -1,
    };
    let l_type = if *kind == LockKind::Shared { F_RDLCK } else { F_WRLCK } as i16;
    let l_len = if bytes.end == END { 0 } else { (bytes.end - bytes.start) as i64 };
    flock { l_type, l_whence: SEEK_SET as i16, l_start: bytes.start as i64, l_len, l_pid }
}
