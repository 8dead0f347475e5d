//! What one seed of a worker has worked out of an executable, kept for its later seeds in a file that lives in memory.
//!
//! The file is a list of entries. Each is a page of header, and then its parts, each from the start of a page. A header
//! is written last, so an entry that its seed did not live to finish is never found, and is written over.

use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use memmap2::MmapOptions;
use object::pod::{bytes_of_slice, bytes_of_slice_mut};

use crate::kernel::fd::Fd;
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::{arch, glibc};

/// Far from those that a scenario is given.
pub(super) const DESCRIPTOR: Fd = 898;
const PARTS: usize = 4;

/// What tells a file from any other, and from itself once it has been rebuilt.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp([u64; 4]);

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp([file.dev(), file.ino(), file.len(), (file.ctime() as u64) << 30 | file.ctime_nsec() as u64])
    }

    /// The key of one more entry about the same file.
    pub fn with_purpose(mut self, purpose: u8) -> Stamp {
        self.0[2] ^= u64::from(purpose) << 56;
        self
    }
}

pub(super) struct Part {
    /// In the file.
    pub offset: usize,
    pub bytes: &'static [u8],
}

pub(in crate::sys) fn prepare() -> io::Result<()> {
    let file = glibc::memory_file(c"rerace-programs")?;
    // SAFETY: no other part of the process uses this descriptor number.
    if unsafe { libc::dup3(file.as_raw_fd(), DESCRIPTOR, libc::O_CLOEXEC) } < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Where each part of the entry at this offset begins, and last, where the next entry does.
fn layout(at: usize, lengths: [u64; PARTS]) -> [usize; PARTS + 1] {
    let mut offsets = [at + PAGE; PARTS + 1];
    (0..PARTS).for_each(|part| offsets[part + 1] = offsets[part] + (lengths[part] as usize).next_multiple_of(PAGE));
    offsets
}

/// A key, which is not all zeroes, and the lengths of the parts.
type Header = [[u64; 4]; 2];

/// Where each is, and its header.
fn entries(file: &File) -> impl Iterator<Item = (usize, Header)> {
    let entry = |at: usize| {
        let mut header = Header::default();
        file.read_exact_at(bytes_of_slice_mut(header.as_flattened_mut()), at as u64).ok()?;
        (header[0] != [0; 4]).then_some((at, header))
    };
    std::iter::successors(entry(0), move |&(at, [_, lengths])| entry(layout(at, lengths)[PARTS]))
}

/// The entry with this key. If there is none, where it would go.
fn find(file: &File, key: [u64; 4]) -> Result<(usize, Header), usize> {
    let end = || entries(file).last().map_or(0, |(at, [_, lengths])| layout(at, lengths)[PARTS]);
    entries(file).find(|(_, header)| header[0] == key).ok_or_else(end)
}

fn add(file: &File, at: usize, key: [u64; 4], parts: &[Vec<u8>; PARTS]) -> io::Result<()> {
    let header = [key, parts.each_ref().map(|part| part.len() as u64)];
    let offsets = layout(at, header[1]);
    file.set_len(at as u64).and_then(|()| file.set_len(offsets[PARTS] as u64))?;
    parts.iter().zip(offsets).try_for_each(|(part, offset)| file.write_all_at(part, offset as u64))?;
    file.write_all_at(bytes_of_slice(header.as_flattened()), at as u64)
}

/// Does work in a copy of this process. Libraries keep lazy statics that the scenario may share, so work that only one
/// seed does would make that seed's run differ.
fn apart(work: impl FnOnce()) {
    // SAFETY: the process has one OS thread, and the copy never returns to the run.
    unsafe {
        match arch::system_call(libc::SYS_fork, [0; 6]) {
            0 => {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                work();
                libc::_exit(0)
            }
            child @ 1.. => _ = libc::waitpid(child as i32, std::ptr::null_mut(), 0),
            _ => {}
        }
    }
}

fn file() -> ManuallyDrop<File> {
    // SAFETY: the worker has put the file there, and it is never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(DESCRIPTOR) })
}

/// Adds to the words at this offset, which nothing reads through a [`Part`].
pub(super) fn add_to(offset: usize, words: &[u64]) {
    let mut totals = vec![0_u64; words.len()];
    file().read_exact_at(bytes_of_slice_mut(&mut totals), offset as u64).expect("an entry has them");
    totals.iter_mut().zip(words).for_each(|(total, word)| *total = total.wrapping_add(*word));
    file().write_all_at(bytes_of_slice(&totals), offset as u64).expect("an entry has them");
}

/// A copy of each entry's first part.
pub(super) fn first_parts() -> io::Result<Vec<Vec<u8>>> {
    let read = |(at, [_, lengths]): (usize, Header)| {
        let mut part = vec![0; lengths[0] as usize];
        file().read_exact_at(&mut part, layout(at, lengths)[0] as u64).map(|()| part)
    };
    entries(&file()).map(read).collect()
}

/// The parts that are kept under this key. They are made if there are none.
pub(super) fn keep(Stamp(key): Stamp, make: impl FnOnce() -> [Vec<u8>; PARTS]) -> io::Result<[Part; PARTS]> {
    let file = file();
    let found = find(&file, key).or_else(|at| {
        apart(|| drop(add(&file, at, key, &make())));
        find(&file, key)
    });
    let (at, header) = found.map_err(|_| io::Error::other("there is no memory for a patched copy of it"))?;
    let offsets = layout(at, header[1]);
    // SAFETY: what is read of an entry never changes once it has a header.
    let entry: &[u8] =
        Box::leak(Box::new(unsafe { MmapOptions::new().offset(at as u64).len(offsets[PARTS] - at).map(&*file) }?));
    Ok(std::array::from_fn(|part| Part {
        offset: offsets[part],
        bytes: &entry[offsets[part] - at..][..header[1][part] as usize],
    }))
}
