//! Removing the folder that a worker or its fixtures have had.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes a folder, even if a fixture has made parts of it read-only.
pub(super) fn remove(folder: &Path) -> io::Result<()> {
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
