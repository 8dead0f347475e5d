//! Calls on real files. Those in a run's [own folders](folders) are told to the [model](crate::kernel::disk).
//!
//! stdio, `opendir` and `mkstemp` make their calls inside glibc, past any entry point. So once a run first uses its
//! folders, Linux is asked to [trap those too](signals::trap_libc), and every call on a file comes to [`call`].
//!
//! | Module | Job |
//! |---|---|
//! | [`lookup`] | Finds the model's file for a path |
//! | [`descriptors`] | Knows what each real descriptor is and whose, and closes a crashed node's |
//! | [`point`] | Makes a call a point and an event, and lets it fail or stall |
//! | [`data`], [`names`], [`status`] | Reads, writes and syncs; changes to folders; times, numbers and listings |
//! | [`mapping`] | Sees writes through `mmap` |
//! | [`medium`] | Undoes in the real files what a power cut loses |
//!
//! Each unsafe function here takes the arguments of the system call that it is named for, and asks no more of them.

mod data;
mod descriptors;
mod lookup;
mod mapping;
mod medium;
mod names;
mod point;
mod status;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use libc::*;

use self::lookup::Place;
pub(in crate::sys) use self::mapping::written_at;
use self::medium::RealFiles;
use super::{paths, refuse};
use crate::kernel::{NodeId, Result};
use crate::sys::Unpreempted;
use crate::sys::linux::base::mode::{SeedCell, kernel, privately};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::real;
use crate::sys::linux::host::{folders, signals};

static IS_ACTIVE: Plain<bool> = Plain::new(false);
static SEES_LIBC: Plain<bool> = Plain::new(false);
static DISKS: SeedCell<BTreeMap<NodeId, &Path>> = SeedCell::new(BTreeMap::new());

/// Begins to follow the run's own folders. False if glibc's calls cannot be seen.
pub(in crate::sys) fn activate() -> bool {
    if !IS_ACTIVE.get() {
        IS_ACTIVE.set(true);
        SEES_LIBC.set(privately(signals::trap_libc));
        kernel(lookup::begin);
    }
    SEES_LIBC.get()
}

/// The folder that a node's program is given. It lies one below the top of the disk, so that it can be removed.
pub(crate) fn disk_path(node: NodeId) -> &'static Path {
    if let Some(path) = DISKS.with(|disks| disks.get(&node).copied()) {
        return path;
    } else if !activate() {
        refuse("a disk, without syscall user dispatch,");
    }
    let path = kernel(|kernel| {
        let top = Path::new(folders::ROOT).join(format!("node-{}", kernel.run.nodes.name(node)));
        medium::must(fs::create_dir_all(top.join("disk")));
        let inode = lookup::inode(kernel, &top, true).expect("the folder has just been made");
        kernel.disks.mount(node, inode);
        top.join("disk")
    });
    let _whole = Unpreempted::begin();
    let copy: &Path = Box::leak(PathBuf::from(path.as_os_str()).into_boxed_path());
    DISKS.with(|disks| disks.insert(node, copy));
    copy
}

pub(crate) fn sync_disk(node: NodeId) {
    kernel(|kernel| {
        mapping::report_writes(kernel);
        kernel.disks.sync_all(node, &mut RealFiles::default());
        mapping::protect_all();
    });
}

pub(crate) fn cut_power(node: NodeId) {
    kernel(|kernel| {
        mapping::report_writes(kernel);
        kernel.storage().cut_power(node, &mut RealFiles::default());
        mapping::protect_all();
    });
}

pub(in crate::sys) fn close_files_of(node: NodeId) {
    // The number of a closed file must not be used, or given out, unseen.
    if descriptors::are_any_open_for(node) && activate() {
        descriptors::close_all_of(node);
    }
}

/// Makes a call on real files. `None` if it is none of the model's business, and is yet to be made.
///
/// # Safety
/// The arguments must suit the call.
pub(super) unsafe fn call(number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    // The model's own lookups fail as a matter of course.
    let errno = real::errno();
    // SAFETY: the caller vouches for the arguments, and their modern form means the same.
    let result = unsafe {
        let (number, arguments) = modern(number, arguments);
        if [SYS_openat, SYS_statx, SYS_newfstatat].contains(&number) && folders::contains(paths::bytes(arguments[1])) {
            activate();
        }
        descriptors::call(number, arguments).or_else(|| IS_ACTIVE.get().then(|| on_own_files(number, arguments))?)
    };
    real::set_errno(errno);
    result
}

/// The call that has taken an older one's place.
#[expect(non_upper_case_globals)]
pub(in crate::sys) fn modern(number: c_long, arguments @ [a, b, c, d, ..]: [usize; 6]) -> (c_long, [usize; 6]) {
    const HERE: usize = AT_FDCWD as usize;
    match number {
        SYS_open => (SYS_openat, [HERE, a, b, c, 0, 0]),
        SYS_creat => (SYS_openat, [HERE, a, (O_CREAT | O_WRONLY | O_TRUNC) as usize, b, 0, 0]),
        SYS_stat => (SYS_newfstatat, [HERE, a, b, 0, 0, 0]),
        SYS_lstat => (SYS_newfstatat, [HERE, a, b, AT_SYMLINK_NOFOLLOW as usize, 0, 0]),
        SYS_fstat => (SYS_newfstatat, [a, c"".as_ptr() as usize, b, AT_EMPTY_PATH as usize, 0, 0]),
        SYS_mkdir => (SYS_mkdirat, [HERE, a, b, 0, 0, 0]),
        SYS_mknod => (SYS_mknodat, [HERE, a, b, c, 0, 0]),
        SYS_unlink => (SYS_unlinkat, [HERE, a, 0, 0, 0, 0]),
        SYS_rmdir => (SYS_unlinkat, [HERE, a, AT_REMOVEDIR as usize, 0, 0, 0]),
        SYS_rename => (SYS_renameat2, [HERE, a, HERE, b, 0, 0]),
        SYS_renameat => (SYS_renameat2, [a, b, c, d, 0, 0]),
        SYS_link => (SYS_linkat, [HERE, a, HERE, b, 0, 0]),
        SYS_symlink => (SYS_symlinkat, [a, HERE, b, 0, 0, 0]),
        _ => (number, arguments),
    }
}

#[expect(non_upper_case_globals)]
unsafe fn on_own_files(number: c_long, arguments @ [a, b, c, d, e, _]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the module's note.
    unsafe {
        match number {
            SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 => data::read(number, arguments),
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_pwritev2 => data::write(number, arguments),
            SYS_copy_file_range | SYS_sendfile => data::copy(number, arguments),
            SYS_truncate | SYS_ftruncate => data::truncate(number, arguments),
            SYS_fallocate => data::allocate(arguments),
            SYS_fsync => data::sync("fsync", arguments),
            SYS_fdatasync => data::sync("fdatasync", arguments),
            SYS_syncfs => data::sync_disks(Some(a as i32)),
            SYS_sync => data::sync_disks(None),

            SYS_mmap => mapping::map(arguments),
            SYS_munmap | SYS_mprotect | SYS_mremap => mapping::change(number, arguments),
            SYS_msync => mapping::sync(arguments),

            SYS_mkdirat => names::add("mkdir", Place::at(a, b), number, arguments),
            SYS_mknodat => names::add("mknod", Place::at(a, b), number, arguments),
            SYS_symlinkat => names::add("symlink", Place::at(b, c), number, arguments),
            SYS_unlinkat => names::remove(arguments),
            SYS_renameat2 => names::rename(arguments),
            SYS_linkat => names::link(arguments),

            SYS_newfstatat => status::describe(number, arguments, d, c),
            SYS_statx => status::describe(number, arguments, c, e),
            SYS_utimensat => status::set_times(arguments),
            SYS_getdents64 => status::list(arguments),
            SYS_lseek => status::seek(arguments),
            _ => None,
        }
    }
}
