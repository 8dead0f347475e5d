//! The real files, as the model changes them. All of this is for the simulator's own mode.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::lookup;
use crate::kernel::disk::{Grave, InodeId, Medium};
use crate::sys::linux::base::glibc;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::folders;
use crate::sys::linux::syscall::refuse;

static GRAVES: Plain<u64> = Plain::new(0);

/// The model has no way on if the real folders fail it, as when they are full or the program has made a file unreadable.
pub(super) fn must<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| refuse(&format!("a disk whose real files give \"{error}\"")))
}

pub(super) fn real_path(path: &[u8]) -> PathBuf {
    Path::new(folders::real_root()).join(OsStr::from_bytes(path))
}

fn path_of(Grave(number): Grave) -> PathBuf {
    real_path(format!("removed-{number}").as_bytes())
}

/// Gives a file a spare name.
pub(super) fn bury(path: &Path) -> Grave {
    GRAVES.set(GRAVES.get() + 1);
    must(fs::hard_link(path, path_of(Grave(GRAVES.get()))));
    Grave(GRAVES.get())
}

fn read_part(mut file: &File, range: Range<u64>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    must(
        file.seek(SeekFrom::Start(range.start))
            .and_then(|_| file.take(range.end - range.start).read_to_end(&mut bytes)),
    );
    bytes
}

/// Reads a file, which is opened only if that is needed. The program's own descriptor may be for writing only.
pub(super) fn reader(path: impl Fn() -> PathBuf) -> impl FnMut(Range<u64>) -> Vec<u8> {
    let mut file = None;
    move |range| read_part(file.get_or_insert_with(|| must(File::open(path()))), range)
}

#[derive(Default)]
pub(super) struct RealFiles {
    last_read: Option<(Vec<u8>, File)>,
}

impl Medium for RealFiles {
    fn read(&mut self, path: &[u8], range: Range<u64>) -> Vec<u8> {
        self.last_read.take_if(|(last, _)| last != path);
        read_part(&self.last_read.get_or_insert_with(|| (path.to_vec(), must(File::open(real_path(path))))).1, range)
    }

    fn rewrite(&mut self, path: &[u8], pieces: &[(u64, Vec<u8>)], length: u64) {
        let file = must(File::options().write(true).open(real_path(path)));
        pieces.iter().for_each(|(offset, bytes)| must(file.write_all_at(bytes, *offset)));
        must(file.set_len(length));
    }

    fn remove(&mut self, path: &[u8]) {
        let path = real_path(path);
        must(if must(fs::symlink_metadata(&path)).is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) {
        let (from, to) = (real_path(from), real_path(to));
        must(if fs::symlink_metadata(&to).is_ok() { glibc::exchange(&from, &to) } else { fs::rename(&from, &to) });
    }

    fn restore(&mut self, path: &[u8], inode: InodeId, grave: Option<Grave>) {
        let path = real_path(path);
        must(grave.map_or_else(|| fs::create_dir(&path), |grave| fs::rename(path_of(grave), &path)));
        lookup::remember(must(fs::symlink_metadata(path)).ino(), inode);
    }

    fn discard(&mut self, grave: Grave) {
        must(fs::remove_file(path_of(grave)));
    }
}
