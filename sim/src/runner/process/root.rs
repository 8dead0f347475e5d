//! The folder in which a worker's seeds keep their files, as its owner sees it: making it, and emptying it after a seed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::sys::TEMPORARY;

const MODE: u32 = 0o700;

/// The root, within a worker's folder. It is never replaced, since the worker holds it open.
pub(super) fn within(folder: &Path) -> PathBuf {
    folder.join("root")
}

/// Leaves nothing in the root but an empty temporary folder. Most seeds touch neither, and then this only looks.
pub(super) fn reset(root: &Path) -> io::Result<()> {
    let folders = [root.join(TEMPORARY), root.to_owned()];
    // A change to a folder's entries moves its time.
    let is_fresh = |folder: &PathBuf| {
        fs::symlink_metadata(folder).is_ok_and(|it| (it.mtime(), it.mode()) == (0, libc::S_IFDIR | MODE))
    };
    if folders.iter().all(is_fresh) {
        return Ok(());
    }
    fs::create_dir_all(root)?;
    fs::set_permissions(root, Permissions::from_mode(MODE))?;
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { remove_folder(&entry.path())? } else { fs::remove_file(entry.path())? }
    }
    fs::create_dir(&folders[0])?;
    for folder in &folders {
        fs::set_permissions(folder, Permissions::from_mode(MODE))?;
        File::open(folder)?.set_modified(UNIX_EPOCH)?;
    }
    Ok(())
}

/// Removes a folder, even if a seed has made parts of it read-only.
pub(super) fn remove_folder(folder: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let inner = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        inner.map(|entry| entry.path()).try_for_each(|path| unlock(&path))
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        _ => Ok(()),
    }
}
