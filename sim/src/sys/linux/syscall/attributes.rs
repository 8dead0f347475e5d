//! The calls on a file's mode, owner, times and extended attributes.

use libc::*;

use super::arguments::{Ptr, Text};
use super::points::Verb;
use crate::kernel::disk::Access;
use crate::kernel::fd::Fd;
use crate::kernel::files::flags::AT_OPEN_FILE;
use crate::kernel::files::{By, InodeId, NewTime, Place, Stamp, Subject};
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::kernel;

const KNOWN: u32 = (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) as u32 | AT_OPEN_FILE;
const LARGEST_VALUE: usize = 64 << 10;

/// The inode that a call is about, unless it is a pipe or a socket, and the name that it goes by.
fn target(kernel: &mut Kernel, place: Place<'_>, flags: u32) -> Result<Option<(InodeId, By)>> {
    if flags & !KNOWN != 0 {
        return Err(Errno::INVAL);
    }

    Ok(kernel.find(place, flags)?.inode().map(|inode| (inode, kernel.name_used(place, flags))))
}

pub(super) fn chmod(folder: Fd, path: Text, mode: u32, flags: u32) -> Result<()> {
    kernel(|kernel| {
        target(kernel, path.at(folder), flags)?.map_or(Ok(()), |(inode, by)| kernel.set_mode(inode, by, mode))
    })
}

pub(super) fn chown(folder: Fd, path: Text, user: u32, group: u32, flags: u32) -> Result<()> {
    let [user, group] = [user, group].map(|id| Some(id).filter(|&id| id != u32::MAX));
    kernel(|kernel| {
        target(kernel, path.at(folder), flags)?.map_or(Ok(()), |(inode, by)| kernel.set_owner(inode, by, user, group))
    })
}

/// Without a path it is about the descriptor itself.
fn set_times(folder: Fd, path: Ptr<u8>, times: Option<[timespec; 2]>, flags: u32) -> Result<()> {
    let decode = |time: timespec| match time.tv_nsec {
        UTIME_NOW => Ok(NewTime::Now),
        UTIME_OMIT => Ok(NewTime::Unchanged),
        nanos @ 0..1_000_000_000 => Ok(NewTime::At(Stamp::from(time.tv_sec) * 1_000_000_000 + Stamp::from(nanos))),
        _ => Err(Errno::INVAL),
    };
    let [accessed, modified] = times.map_or([Ok(NewTime::Now); 2], |times| times.map(decode));
    let (place, flags) = match path.text() {
        _ if [accessed, modified] == [Ok(NewTime::Unchanged); 2] => return Ok(()),
        Err(_) if folder != AT_FDCWD && flags != 0 => return Err(Errno::INVAL),
        Err(_) if folder != AT_FDCWD => (Place { folder, path: b"" }, AT_OPEN_FILE),
        path => (Place { folder, path: path? }, flags),
    };
    Verb::changes("touch", Access::NAME).make(Subject::Target(place, flags), |kernel, point| {
        kernel.begin_call(point, format_args!(""))?;
        target(kernel, place, flags)?.map_or(Ok(()), |(inode, by)| kernel.set_times(inode, by, [accessed?, modified?]))
    })
}

pub(super) fn utimensat(folder: Fd, path: Ptr<u8>, times: Ptr<[timespec; 2]>, flags: u32) -> Result<()> {
    set_times(folder, path, times.read_if_given(), flags)
}

pub(super) fn utimes(folder: Fd, path: Ptr<u8>, times: Ptr<[timeval; 2]>) -> Result<()> {
    let precise = |time: timeval| timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1000) };
    set_times(folder, path, times.read_if_given().map(|times| times.map(precise)), 0)
}

pub(super) fn utime(path: Ptr<u8>, times: Ptr<[i64; 2]>) -> Result<()> {
    set_times(AT_FDCWD, path, times.read_if_given().map(|times| times.map(|tv_sec| timespec { tv_sec, tv_nsec: 0 })), 0)
}

/// With no room, it only says how much is needed.
fn hand_over(bytes: &[u8], out: Ptr<u8>, room: usize) -> Result<usize> {
    if (1..bytes.len()).contains(&room) { Err(Errno::RANGE) } else { out.fill(room, bytes).map(|_| bytes.len()) }
}

pub(super) fn getxattr(
    folder: Fd,
    path: Text,
    flags: u32,
    Text(name): Text,
    out: Ptr<u8>,
    room: usize,
) -> Result<usize> {
    let value = kernel(|kernel| {
        let (inode, _) = target(kernel, path.at(folder), flags)?.ok_or(Errno::NODATA)?;
        kernel.attribute(inode, name)
    });
    hand_over(&value?, out, room)
}

pub(super) fn listxattr(folder: Fd, path: Text, flags: u32, out: Ptr<u8>, room: usize) -> Result<usize> {
    let names =
        kernel(|kernel| Ok(target(kernel, path.at(folder), flags)?.map(|(inode, _)| kernel.attribute_names(inode))));
    hand_over(&names?.unwrap_or_default(), out, room)
}

fn change(place: Place<'_>, flags: u32, attribute: (&[u8], Option<&[u8]>), must_exist: Option<bool>) -> Result<()> {
    kernel(|kernel| {
        let (inode, by) = target(kernel, place, flags)?.ok_or(Errno::PERM)?;
        kernel.set_attribute(inode, by, attribute, must_exist)
    })
}

pub(super) fn setxattr(
    folder: Fd,
    path: Text,
    flags: u32,
    name: Text,
    value: Ptr<u8>,
    size: usize,
    how: c_int,
) -> Result<()> {
    let must_exist = match how {
        _ if size > LARGEST_VALUE => return Err(Errno::new(E2BIG)),
        0 => None,
        XATTR_CREATE | XATTR_REPLACE => Some(how == XATTR_REPLACE),
        _ => return Err(Errno::INVAL),
    };
    change(path.at(folder), flags, (name.0, Some(value.slice(size)?)), must_exist)
}

pub(super) fn removexattr(folder: Fd, path: Text, flags: u32, name: Text) -> Result<()> {
    change(path.at(folder), flags, (name.0, None), Some(true))
}
