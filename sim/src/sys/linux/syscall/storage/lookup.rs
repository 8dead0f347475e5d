//! Finding the model's file for a path. Linux resolves the path, and the real inode number does the rest.
//!
//! A file that was made unseen, as in `real_io`, is adopted when it is first met, and counts as synced. The functions that
//! take the kernel are for the simulator's own mode.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::medium::must;
use crate::kernel::Kernel;
use crate::kernel::disk::{Entry, InodeId, Kind, Tree};
use crate::kernel::fd::Fd;
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::folders;
use crate::sys::linux::syscall::paths;

/// The real device of the run's folders.
static DEVICE: Plain<u64> = Plain::new(0);
/// By real inode number.
static KNOWN: SeedCell<BTreeMap<u64, InodeId>> = SeedCell::new(BTreeMap::new());

/// A path, and the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub folder: Fd,
    pub path: &'a [u8],
}

impl Place<'_> {
    /// # Safety
    /// The path must be null or terminated, and outlive the place.
    pub unsafe fn at<'a>(folder: usize, path: usize) -> Place<'a> {
        // SAFETY: by the caller's promise.
        Place { folder: folder as Fd, path: unsafe { paths::bytes(path) } }
    }

    pub fn whole(self) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(self.path));
        match self.folder {
            libc::AT_FDCWD => path.to_owned(),
            folder if self.path.is_empty() => link_to(folder),
            folder => link_to(folder).join(path),
        }
    }
}

/// A path to whatever a descriptor is open on.
pub(super) fn link_to(descriptor: Fd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

pub(super) fn begin(kernel: &mut Kernel) {
    let root = must(fs::metadata(folders::real_root()));
    DEVICE.set(root.dev());
    assert_eq!(create(kernel, &root, None), Tree::ROOT);
}

/// Adds a file with no name yet.
pub(super) fn create(kernel: &mut Kernel, real: &Metadata, folder: Option<InodeId>) -> InodeId {
    let kind = match real.file_type() {
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_file() => Kind::File,
        _ => Kind::Other,
    };
    let now = kernel.wall();
    let inode = kernel.disks.tree.add(kind, folder, if kind == Kind::File { real.len() } else { 0 }, now);
    remember(real.ino(), inode);
    inode
}

pub(super) fn remember(real: u64, inode: InodeId) {
    KNOWN.with(|known| known.insert(real, inode));
}

/// The file with these real numbers, if it has been met.
pub(super) fn known(tree: &Tree, device: u64, real: u64, links: u64) -> Option<InodeId> {
    let inode = KNOWN.with(|known| known.get(&real).copied()).filter(|_| is_on_our_device(device))?;
    // One with names, of which we know none, has been given the number of a file that is gone.
    (links == 0 || inode == Tree::ROOT || tree.links(inode) > 0).then_some(inode)
}

pub(super) fn is_on_our_device(device: u64) -> bool {
    device == DEVICE.get()
}

/// What a path names, if that is in the run's own folders.
pub(super) fn inode(kernel: &mut Kernel, path: &Path, follows_link: bool) -> Option<InodeId> {
    let real = if follows_link { fs::metadata(path) } else { fs::symlink_metadata(path) };
    let real = real.ok().filter(|real| is_on_our_device(real.dev()))?;
    known(&kernel.disks.tree, real.dev(), real.ino(), real.nlink()).or_else(|| {
        let entry = if real.is_symlink() { entry(kernel, path) } else { entry(kernel, &path.canonicalize().ok()?) }?;
        let inode = create(kernel, &real, Some(entry.folder));
        kernel.disks.tree.link(inode, &entry);
        Some(inode)
    })
}

/// The name that a path ends in, which need not exist, if its folder is one of the run's own.
pub(super) fn entry(kernel: &mut Kernel, path: &Path) -> Option<Entry> {
    let (name, folder) = (path.file_name()?.as_bytes().to_vec(), path.parent()?);
    Some(Entry { folder: inode(kernel, if folder == Path::new("") { Path::new(".") } else { folder }, true)?, name })
}
