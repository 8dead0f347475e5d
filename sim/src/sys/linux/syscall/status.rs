//! The calls that describe a file or list a folder.

use libc::*;

use super::arguments::{Open, Ptr, Text};
use super::mappings;
use crate::kernel::fd::Fd;
use crate::kernel::files::{Found, PAGE, Place, Stamp, Status};
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::kernel;

/// The flags that change nothing here, with those that are heeded.
const KNOWN: c_int = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE;

fn status_of(kernel: &mut Kernel, found: Found) -> Status {
    mappings::report_writes(kernel);
    kernel.status(found)
}

fn describe(folder: Fd, path: Ptr<u8>, flags: c_int) -> Result<Status> {
    let path = path.text().or_else(|errno| if flags & AT_EMPTY_PATH != 0 { Ok(&[]) } else { Err(errno) })?;
    if flags & !KNOWN != 0 {
        return Err(Errno::INVAL);
    } else if path.is_empty() && flags & AT_EMPTY_PATH != 0 && folder != AT_FDCWD {
        Open::of(folder)?;
    }
    kernel(|kernel| kernel.find(Place { folder, path }, flags as u32).map(|found| status_of(kernel, found)))
}

/// Into seconds and nanoseconds.
fn split(time: Stamp) -> (i64, i64) {
    (time.div_euclid(1_000_000_000) as i64, time.rem_euclid(1_000_000_000) as i64)
}

fn as_stat(status: Status) -> stat {
    // SAFETY: all zeroes is a valid `stat`.
    let mut it: stat = unsafe { std::mem::zeroed() };
    (it.st_dev, it.st_ino, it.st_rdev) =
        (makedev(0, status.device), status.number, makedev(status.special.0, status.special.1));
    (it.st_mode, it.st_nlink, it.st_uid, it.st_gid) = (status.mode, status.links.into(), status.user, status.group);
    (it.st_size, it.st_blocks, it.st_blksize) = (status.size as i64, status.blocks as i64, PAGE as i64);
    (it.st_atime, it.st_atime_nsec) = split(status.times.accessed);
    (it.st_mtime, it.st_mtime_nsec) = split(status.times.modified);
    (it.st_ctime, it.st_ctime_nsec) = split(status.times.changed);
    it
}

pub(super) fn stat(folder: Fd, path: Ptr<u8>, out: Ptr<stat>, flags: c_int) -> Result<()> {
    out.write(as_stat(describe(folder, path, flags)?))
}

pub(super) fn fstat(Open(file): Open, out: Ptr<stat>) -> Result<()> {
    out.write(as_stat(kernel(|kernel| status_of(kernel, kernel.behind(file)))))
}

pub(super) fn statx(folder: Fd, path: Ptr<u8>, flags: c_int, out: Ptr<statx>) -> Result<()> {
    let status = describe(folder, path, flags)?;
    // SAFETY: all zeroes is a valid `statx`.
    let mut it: statx = unsafe { std::mem::zeroed() };
    (it.stx_mask, it.stx_mnt_id) = (STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, status.device.into());
    (it.stx_dev_minor, it.stx_ino, (it.stx_rdev_major, it.stx_rdev_minor)) =
        (status.device, status.number, status.special);
    (it.stx_mode, it.stx_nlink, it.stx_uid, it.stx_gid) = (status.mode as u16, status.links, status.user, status.group);
    (it.stx_size, it.stx_blocks, it.stx_blksize) = (status.size, status.blocks, PAGE as u32);
    let times = [status.times.created, status.times.accessed, status.times.modified, status.times.changed].map(split);
    for (field, (seconds, nanos)) in
        [&mut it.stx_btime, &mut it.stx_atime, &mut it.stx_mtime, &mut it.stx_ctime].into_iter().zip(times)
    {
        (field.tv_sec, field.tv_nsec) = (seconds, nanos as u32);
    }
    out.write(it)
}

/// Every file system looks like ext4, and is as large as the run's limit.
pub(super) fn statfs(folder: Fd, path: Text, out: Ptr<statfs64>, flags: u32) -> Result<()> {
    const INODES: u64 = 1 << 26;
    const FLAGS_ARE_VALID: u64 = 0x20;
    let (size, free) = kernel(|kernel| kernel.find(path.at(folder), flags).map(|found| kernel.space(found)))?;
    // SAFETY: all zeroes is a valid `statfs64`.
    let mut it: statfs64 = unsafe { std::mem::zeroed() };
    (it.f_type, it.f_bsize, it.f_frsize, it.f_namelen) = (EXT4_SUPER_MAGIC, PAGE as i64, PAGE as i64, 255);
    (it.f_blocks, it.f_bfree, it.f_bavail, it.f_files, it.f_ffree) =
        (size / PAGE, free / PAGE, free / PAGE, INODES, INODES);
    it.f_flags = (FLAGS_ARE_VALID | ST_NOATIME) as i64;
    out.write(it)
}

pub(super) fn access(folder: Fd, path: Text, wanted: u32, flags: c_int) -> Result<()> {
    if wanted & !7 != 0 || flags & !(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
        return Err(Errno::INVAL);
    }
    kernel(|kernel| match kernel.find(path.at(folder), flags as u32)? {
        Found::Inode(inode) => kernel.check_access_as(inode, wanted, flags & AT_EACCESS == 0),
        Found::Anonymous(_) => Ok(()),
    })
}

pub(super) fn getdents(Open(file): Open, out: Ptr<u8>, room: u32) -> Result<usize> {
    let (buffer, mut used, mut is_full) = (out.slice_mut(room as usize)?, 0, false);
    kernel(|kernel| {
        kernel.list(file, |name, number, kind, next| {
            let length = (20 + name.len()).next_multiple_of(8);
            let head = [&number.to_ne_bytes()[..], &next.to_ne_bytes(), &(length as u16).to_ne_bytes(), &[kind as u8]];
            let mut record = [&head.concat(), name].concat();
            record.resize(length, 0);
            is_full = buffer.get_mut(used..used + length).map(|place| place.copy_from_slice(&record)).is_none();
            used += if is_full { 0 } else { length };
            !is_full
        })
    })?;
    if used == 0 && is_full { Err(Errno::INVAL) } else { Ok(used) }
}
