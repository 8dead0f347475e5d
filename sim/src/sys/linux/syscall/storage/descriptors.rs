//! The real descriptors that the program has opened: what each is, and whose.
//!
//! A crash closes those that its node opened and was the last to use. But nodes share memory, so another may still have
//! one, as in a static. A closed number is therefore not given out again for a long while, and is opened again, without
//! its locks, if anyone uses it.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use libc::*;

use super::lookup::link_to;
use super::status::Listing;
use super::{IS_ACTIVE, medium, names};
use crate::kernel::disk::InodeId;
use crate::kernel::fd::Fd;
use crate::kernel::{NodeId, Result};
use crate::sys::linux::base::mode::{SeedCell, kernel, peek};
use crate::sys::linux::host::folders;
use crate::sys::linux::syscall::pass;
use crate::sys::local;

/// How many closed numbers are kept from reuse. With the open ones they must fit under the usual limit of 1,024.
const MOST_CLOSED: usize = 256;

const SHARED_FILE: &str = "a run wrote to a file that other runs can see, so they may depend on each other; \
                           std::env::temp_dir(), sim.scratch() and node.disk() are its own";

#[derive(Clone)]
struct Descriptor {
    /// `None` outside the run's own folders.
    inode: Option<InodeId>,
    /// Its real device and inode number, which tell if it has been closed unseen.
    identity: (u64, u64),
    /// `None` once another node has used it, or if SQLite shares it among connections.
    owner: Option<NodeId>,
    listing: Listing,
}

/// One that a crash closed.
struct Closed {
    descriptor: Descriptor,
    path: PathBuf,
    flags: c_int,
    offset: off_t,
    /// Counts up.
    serial: u64,
}

struct Table {
    open: BTreeMap<Fd, Descriptor>,
    /// Invariant: none of these is in `open`.
    closed: BTreeMap<Fd, Closed>,
    closings: u64,
}

static TABLE: SeedCell<Table> = SeedCell::new(Table { open: BTreeMap::new(), closed: BTreeMap::new(), closings: 0 });

/// The file that a descriptor is open on, if that is in the run's own folders.
pub(super) fn inode_of(fd: Fd) -> Option<InodeId> {
    TABLE.peek(|table| table.open.get(&fd)?.inode)
}

pub(super) fn listing_of(fd: Fd) -> Option<Listing> {
    TABLE.with(|table| Some(table.open.get(&fd)?.listing.clone()))
}

/// Notes the use of a call's descriptors, and makes the calls that open, copy and close them.
#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(number: c_long, arguments @ [a, b, c, _, e, _]: [usize; 6]) -> Option<Result<usize>> {
    match number {
        SYS_close => return close(a as Fd),
        SYS_mmap => note_use(e as Fd),
        SYS_sendfile | SYS_dup2 | SYS_dup3 => [a, b].into_iter().for_each(|fd| note_use(fd as Fd)),
        SYS_copy_file_range | SYS_renameat2 | SYS_linkat => [a, c].into_iter().for_each(|fd| note_use(fd as Fd)),
        SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 | SYS_write | SYS_pwrite64 | SYS_writev
        | SYS_pwritev | SYS_pwritev2 | SYS_lseek | SYS_fsync | SYS_fdatasync | SYS_syncfs | SYS_sync_file_range
        | SYS_ftruncate | SYS_fallocate | SYS_fadvise64 | SYS_fcntl | SYS_flock | SYS_ioctl | SYS_dup | SYS_fchmod
        | SYS_fchown | SYS_fchdir | SYS_fstatfs | SYS_getdents64 | SYS_newfstatat | SYS_statx | SYS_utimensat
        | SYS_openat | SYS_mkdirat | SYS_unlinkat => note_use(a as Fd),
        _ => return None,
    }
    // SAFETY: see the parent module's note.
    unsafe {
        match number {
            SYS_openat => Some(open(arguments)),
            SYS_dup => copy(number, arguments, true),
            SYS_fcntl if matches!(b as c_int, F_DUPFD | F_DUPFD_CLOEXEC) => copy(number, arguments, true),
            SYS_dup2 | SYS_dup3 => copy(number, arguments, false),
            _ => None,
        }
    }
}

unsafe fn open(arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: these are the arguments of `openat`.
    let (fd, inode) = unsafe {
        match IS_ACTIVE.get().then(|| names::open(arguments)).flatten() {
            Some(opened) => opened?,
            None => (pass(SYS_openat, arguments)? as Fd, None),
        }
    };
    let is_shared_by_sqlite = local::with(|local| local.sqlite_locks.get() > 0);
    kernel(|kernel| {
        let real = medium::must(fs::metadata(link_to(fd)));
        let writes = arguments[2] as c_int & O_ACCMODE != O_RDONLY;
        let is_private = |path: PathBuf| ["/proc", "/sys", folders::real_root()].iter().any(|it| path.starts_with(it));
        if writes && inode.is_none() && real.is_file() && !fs::read_link(link_to(fd)).is_ok_and(is_private) {
            kernel.run.findings.notice(SHARED_FILE);
        }
        let owner = Some(kernel.current_node()).filter(|_| !is_shared_by_sqlite);
        let descriptor = Descriptor { inode, identity: (real.dev(), real.ino()), owner, listing: Listing::default() };
        Ok(TABLE.with(|table| table.insert(fd, descriptor, true)) as usize)
    })
}

unsafe fn copy(number: c_long, arguments: [usize; 6], may_move: bool) -> Option<Result<usize>> {
    let original = TABLE.with(|table| table.open.get(&(arguments[0] as Fd)).cloned());
    if original.is_none() && may_move {
        return None;
    }
    let owner = Some(peek(|kernel| kernel.current_node()));
    // SAFETY: none of these calls takes a pointer.
    Some(unsafe { pass(number, arguments) }.map(|fd| {
        TABLE.with(|table| match original {
            // A standard stream is no node's own.
            Some(original) => {
                table.insert(fd as Fd, Descriptor { owner: owner.filter(|_| fd > 2), ..original }, may_move) as usize
            }
            None => table.open.remove(&(fd as Fd)).map_or(fd, |_| fd),
        })
    }))
}

fn close(fd: Fd) -> Option<Result<usize>> {
    TABLE.with(|table| {
        table.open.remove(&fd);
        table.closed.remove(&fd).filter(|_| !is_open(fd)).map(|_| Ok(0))
    })
}

fn is_open(fd: Fd) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { fcntl(fd, F_GETFD) >= 0 }
}

fn note_use(fd: Fd) {
    let node = peek(|kernel| kernel.current_node());
    let closed = TABLE.with(|table| {
        table.open.get_mut(&fd).map(|descriptor| descriptor.owner.take_if(|owner| *owner != node));
        table.closed.remove(&fd)
    });
    if let Some(Closed { descriptor, path, flags, offset, .. }) = closed {
        kernel(|kernel| {
            let moved =
                descriptor.inode.and_then(|inode| kernel.disks.tree.path(inode)).map(|it| medium::real_path(&it));
            if !is_open(fd) {
                let is_same = reopen(fd, moved.unwrap_or(path), flags, offset, descriptor.identity);
                TABLE
                    .with(|table| table.open.extend(is_same.then_some((fd, Descriptor { owner: None, ..descriptor }))));
            }
        });
    }
}

/// Opens a file under a number that is free. If it is gone, the number gets one on which every transfer fails.
fn reopen(fd: Fd, path: PathBuf, flags: c_int, offset: off_t, identity: (u64, u64)) -> bool {
    let is_same = fs::metadata(&path).is_ok_and(|real| (real.dev(), real.ino()) == identity);
    let path = CString::new(path.into_os_string().into_vec()).unwrap_or_default();
    // SAFETY: both paths are terminated, and nothing else has either number.
    unsafe {
        let new = if is_same { libc::open(path.as_ptr(), flags) } else { libc::open(c"/dev/null".as_ptr(), O_PATH) };
        if new != fd {
            dup2(new, fd);
            libc::close(new);
        }
        lseek(fd, offset, SEEK_SET);
    }
    is_same
}

impl Table {
    /// Returns its number, which is another if a crash closed this one.
    fn insert(&mut self, mut fd: Fd, descriptor: Descriptor, may_move: bool) -> Fd {
        while may_move && self.closed.contains_key(&fd) {
            let least = (fd..).find(|number| !self.closed.contains_key(number)).expect("few are closed");
            // SAFETY: these calls take no pointer, and the program has not yet been given either number.
            unsafe {
                let moved @ 0.. = fcntl(fd, if fcntl(fd, F_GETFD) == 0 { F_DUPFD } else { F_DUPFD_CLOEXEC }, least)
                else {
                    break;
                };
                libc::close(std::mem::replace(&mut fd, moved));
            }
        }
        self.closed.remove(&fd);
        self.open.insert(fd, descriptor);
        fd
    }
}

pub(super) fn are_any_open_for(node: NodeId) -> bool {
    TABLE.peek(|table| table.open.values().any(|descriptor| descriptor.owner == Some(node)))
}

pub(super) fn close_all_of(node: NodeId) {
    TABLE.with(|table| {
        let owned = table.open.iter().filter(|(_, descriptor)| descriptor.owner == Some(node));
        for fd in Vec::from_iter(owned.map(|(&fd, _)| fd)) {
            let descriptor = table.open.remove(&fd).expect("it has just been listed");
            let is_same = fs::metadata(link_to(fd)).is_ok_and(|real| (real.dev(), real.ino()) == descriptor.identity);
            let Some(path) = fs::read_link(link_to(fd)).ok().filter(|_| is_same) else { continue };
            // SAFETY: these calls take no pointer. Whoever still has the number finds it open again.
            let (flags, offset, _) = unsafe { (fcntl(fd, F_GETFL), lseek(fd, 0, SEEK_CUR), libc::close(fd)) };
            table.closings += 1;
            table.closed.insert(fd, Closed { descriptor, path, flags, offset, serial: table.closings });
        }
        let oldest = table.closings.saturating_sub(MOST_CLOSED as u64);
        table.closed.retain(|_, closed| closed.serial > oldest);
    });
}
