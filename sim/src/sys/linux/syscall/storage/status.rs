//! What the program learns of its own files besides their bytes: times, numbers, and the order of a folder's entries.

use std::cell::RefCell;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;
use std::time::Duration;

use libc::*;

use super::descriptors::{inode_of, listing_of};
use super::lookup::{self, Place, link_to};
use super::point::{FileCall, Subject};
use crate::kernel::disk::{Access, InodeId, Kind, Times, Tree};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::syscall::{memory, pass};

/// The size of a block, and of every folder.
const BLOCK: u64 = 4096;
/// The minor number of the device that is no disk. Each disk's is above it.
const FIRST_DEVICE: u32 = 1000;

/// What takes the place of the real file's.
struct Facts {
    minor: u32,
    number: u64,
    /// `None` for a folder. A removed file on a disk really has one more.
    links: Option<u64>,
    times: Times,
}

fn find(kernel: &mut Kernel, place: Place<'_>, flags: c_int) -> Option<InodeId> {
    match place.path {
        [] if place.folder != AT_FDCWD => inode_of(place.folder),
        _ => lookup::inode(kernel, &place.whole(), flags & AT_SYMLINK_NOFOLLOW == 0),
    }
}

fn facts(place: Place<'_>, flags: c_int, (device, real, links): (u64, u64, u64)) -> Option<Facts> {
    lookup::is_on_our_device(device).then_some(())?;
    kernel(|kernel| {
        super::mapping::report_writes(kernel);
        let named = lookup::known(&kernel.disks.tree, device, real, links).filter(|_| !place.path.is_empty());
        let inode = named.or_else(|| find(kernel, place, flags))?;
        let tree = &mut kernel.disks.tree;
        Some(Facts {
            minor: FIRST_DEVICE + tree.disk_of(inode).map_or(0, |node| 1 + u32::from(node.0)),
            number: Tree::number(inode, kernel.run.seed),
            links: (tree.kind(inode) != Kind::Folder).then(|| tree.links(inode) as u64),
            times: *tree.times(inode),
        })
    })
}

/// `newfstatat` or `statx`, with its flags and the address of its result.
pub(super) unsafe fn describe(
    number: c_long,
    arguments: [usize; 6],
    flags: usize,
    out: usize,
) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note. After the real call has succeeded, `out` has its result.
    unsafe {
        let place = Place::at(arguments[0], arguments[1]);
        Some(pass(number, arguments).and_then(|_| {
            if number == SYS_statx {
                let real: statx = memory::read(out)?;
                let identity = (makedev(real.stx_dev_major, real.stx_dev_minor), real.stx_ino, real.stx_nlink.into());
                facts(place, flags as c_int, identity).map_or(Ok(0), |facts| memory::write(out, facts.onto_statx(real)))
            } else {
                let real: stat = memory::read(out)?;
                let identity = (real.st_dev, real.st_ino, real.st_nlink);
                facts(place, flags as c_int, identity).map_or(Ok(0), |facts| memory::write(out, facts.onto_stat(real)))
            }
        }))
    }
}

impl Facts {
    fn onto_stat(self, mut it: stat) -> stat {
        let split = |time: Duration| (time.as_secs() as i64, time.subsec_nanos().into());
        (it.st_dev, it.st_ino, it.st_blksize) = (makedev(0, self.minor), self.number, BLOCK as i64);
        (it.st_atime, it.st_atime_nsec) = split(self.times.accessed);
        (it.st_mtime, it.st_mtime_nsec) = split(self.times.modified);
        (it.st_ctime, it.st_ctime_nsec) = split(self.times.changed);
        match self.links {
            Some(links) => it.st_nlink = links,
            None => it.st_size = BLOCK as i64,
        }
        it
    }

    fn onto_statx(self, mut it: statx) -> statx {
        let Times { created, accessed, modified, changed } = self.times;
        let fields = [&mut it.stx_btime, &mut it.stx_atime, &mut it.stx_mtime, &mut it.stx_ctime];
        for (field, time) in fields.into_iter().zip([created, accessed, modified, changed]) {
            (field.tv_sec, field.tv_nsec) = (time.as_secs() as i64, time.subsec_nanos());
        }
        it.stx_mask |= STATX_BTIME;
        (it.stx_dev_major, it.stx_dev_minor, it.stx_ino, it.stx_blksize) = (0, self.minor, self.number, BLOCK as u32);
        match self.links {
            Some(links) => it.stx_nlink = links as u32,
            None => it.stx_size = BLOCK,
        }
        it
    }
}

pub(super) unsafe fn set_times(arguments @ [folder, path, times, flags, ..]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    let (place, given) = unsafe { (Place::at(folder, path), memory::read::<[timespec; 2]>(times).ok()) };
    let inode = kernel(|kernel| find(kernel, place, flags as c_int))?;
    let call = FileCall::reach("touch", Subject::File(inode), Access::NAME, false);
    Some(kernel(|kernel| {
        call.begin(kernel, format_args!(""))?;
        // SAFETY: these are the arguments of `utimensat`.
        unsafe { pass(SYS_utimensat, arguments) }?;
        let (now, times) = (kernel.wall(), kernel.disks.tree.times(inode));
        times.changed = now;
        for (at, time) in [&mut times.accessed, &mut times.modified].into_iter().enumerate() {
            *time = match given.map(|given| given[at]) {
                None | Some(timespec { tv_nsec: UTIME_NOW, .. }) => now,
                Some(timespec { tv_nsec: UTIME_OMIT, .. }) => *time,
                Some(timespec { tv_sec, tv_nsec }) => Duration::new(tv_sec.max(0) as u64, tv_nsec as u32),
            };
        }
        Ok(0)
    }))
}

/// Where a descriptor and its copies have got to in a folder.
#[derive(Clone, Default)]
pub(super) struct Listing(Rc<RefCell<Cursor>>);

#[derive(Default)]
struct Cursor {
    /// Each as a `linux_dirent64`. They are read afresh at the start.
    records: Vec<Vec<u8>>,
    next: usize,
}

fn listing(fd: Fd) -> Option<Listing> {
    inode_of(fd)
        .filter(|&inode| peek(|kernel| kernel.disks.tree.kind(inode)) == Kind::Folder)
        .and_then(|_| listing_of(fd))
}

fn records(kernel: &mut Kernel, fd: Fd) -> Vec<Vec<u8>> {
    let (folder, seed) = (link_to(fd), kernel.run.seed);
    let mut names =
        Vec::from_iter(fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.file_name()));
    names.sort_by_cached_key(|name| (Tree::rank(name.as_encoded_bytes(), seed), name.clone()));
    let record = |(name, following): (std::ffi::OsString, u64)| {
        let path = folder.join(&name);
        let number = lookup::inode(kernel, &path, false).map_or(1, |inode| Tree::number(inode, seed));
        let kind = fs::symlink_metadata(path).map_or(0, |real| std::os::unix::fs::MetadataExt::mode(&real) >> 12) as u8;
        let length = (20 + name.len()).next_multiple_of(8);
        let head = [&number.to_ne_bytes()[..], &following.to_ne_bytes(), &(length as u16).to_ne_bytes(), &[kind]];
        let mut record = [head.concat(), name.into_vec()].concat();
        record.resize(length, 0);
        record
    };
    [".".into(), "..".into()].into_iter().chain(names).zip(1..).map(record).collect()
}

pub(super) unsafe fn list([fd, out, room, ..]: [usize; 6]) -> Option<Result<usize>> {
    let Listing(cursor) = listing(fd as Fd)?;
    Some(kernel(|kernel| {
        let Cursor { records: all, next } = &mut *cursor.borrow_mut();
        if *next == 0 || all.is_empty() {
            *all = records(kernel, fd as Fd);
        }
        // SAFETY: this is the call's buffer.
        let (buffer, mut used) = (unsafe { memory::slice_mut(out, room as u32 as usize) }, 0);
        while let Some(record) = all.get(*next) {
            let Some(place) = buffer.get_mut(used..used + record.len()) else {
                return if used == 0 { Err(Errno::INVAL) } else { Ok(used) };
            };
            place.copy_from_slice(record);
            (used, *next) = (used + record.len(), *next + 1);
        }
        Ok(used)
    }))
}

pub(super) fn seek([fd, offset, whence, ..]: [usize; 6]) -> Option<Result<usize>> {
    let Listing(cursor) = listing(fd as Fd)?;
    let next = &mut cursor.borrow_mut().next;
    let start = if whence as c_int == SEEK_CUR { *next } else { 0 };
    Some(start.checked_add_signed(offset as isize).inspect(|&place| *next = place).ok_or(Errno::INVAL))
}
