//! The kernel's view of the real machine. A real file is opened in one place here, and only to be read.
//!
//! The calls here leave nothing that the next run could see, so they do not keep a process from being rewound.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::{env, io};

use libc::*;

use super::{mappings, space};
use crate::kernel::fd::Fd;
use crate::kernel::files::{Description, Facts, InodeId, Kind, Machine, Memory};
use crate::kernel::{Errno, FIRST_FD, Result};
use crate::model::Secrets;
use crate::sys::linux::base::mode::{SeedCell, peek, privately};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{arch, code};
use crate::sys::linux::host::rewind::tripwire;

/// The real descriptors on which the files that were last read stay open, and the first for [`Memory`]. They are far from
/// those that `real_io` is given.
const FIRST_SLOT: Fd = 880;
const SLOTS: usize = 8;
const FIRST_MEMORY: Fd = 910;

static WORKER: Plain<Option<&(Facts, utsname)>> = Plain::new(None);
static IN_SLOTS: Plain<[Option<InodeId>; SLOTS]> = Plain::new([None; SLOTS]);
static MEMORIES: SeedCell<BTreeSet<Fd>> = SeedCell::new(BTreeSet::new());

/// Makes a real call.
///
/// # Safety
/// The arguments must suit the call.
pub(in crate::sys) unsafe fn pass(number: c_long, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the caller vouches for the arguments.
    match privately(|| unsafe { arch::system_call(number, arguments) }) {
        error @ -4095..0 => Err(Errno::new(-error as i32)),
        value => Ok(value as usize),
    }
}

/// The same for one whose effect is harmless to the next run, or is [undone](clear_for_rewind) before that.
///
/// # Safety
/// As above.
pub(in crate::sys) unsafe fn pass_aside(number: c_long, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the caller vouches for the arguments.
    tripwire::step_over(|| unsafe { pass(number, arguments) })
}

/// Makes such a call with these first arguments.
macro_rules! call {
    ($number:ident($($argument:expr),*)) => {{
        let given = [$($argument as usize),*];
        // SAFETY: each use passes descriptors of our own, terminated paths, and buffers with their lengths.
        unsafe { pass_aside($number, std::array::from_fn(|at| given.get(at).copied().unwrap_or(0))) }
    }};
}

/// Learns, once in a worker, what its runs need to know of it.
pub(in crate::sys) fn prepare() -> io::Result<()> {
    let [folder, executable] =
        [env::current_dir(), env::current_exe()].map(|path| path.unwrap_or_default().into_os_string().into_vec());
    let is_told =
        |(name, _): &(OsString, _)| name != "TMPDIR" && !name.as_encoded_bytes().starts_with(b"RERACE_INTERNAL_");
    let texts = env::vars_os().filter(is_told).map(|(_, value)| value).chain(env::args_os()).map(OsString::into_vec);
    let mentions = texts.chain([folder.clone(), executable.clone()]).chain(code::libraries()).collect();
    let secrets = Secrets::of_environment();
    // SAFETY: each call is given room for what it stores, and all zeroes is a valid `utsname`. The only other thread, if
    // there is one, is libtest's, which is waiting for this one.
    unsafe {
        let (mut groups, mut names) = (vec![0; getgroups(0, std::ptr::null_mut()).max(0) as usize], std::mem::zeroed());
        if getgroups(groups.len() as c_int, groups.as_mut_ptr()) < 0 || uname(&mut names) < 0 {
            return Err(io::Error::last_os_error());
        }
        let facts = Facts { user: geteuid(), group: getegid(), groups, folder, executable, mentions, secrets };
        WORKER.set(Some(Box::leak(Box::new((facts, names)))));
        env::set_var("TMPDIR", "/tmp");
    }
    Ok(())
}

fn worker() -> &'static (Facts, utsname) {
    WORKER.get().expect("the worker has been prepared")
}

pub(super) fn system_names() -> utsname {
    worker().1
}

fn terminated(path: &[u8]) -> Vec<u8> {
    privately(|| [path, &[0]].concat())
}

fn open_real(path: &[u8]) -> Result<Fd> {
    let path = terminated(path);
    call!(SYS_open(path.as_ptr(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)).map(|fd| fd as Fd)
}

/// A descriptor on a file of the machine's, which is good until the next call here.
pub(super) fn open_to_read(file: InodeId, path: &[u8]) -> Result<Fd> {
    let (mut slots, slot) = (IN_SLOTS.get(), file.0 as usize % SLOTS);
    if slots[slot].replace(file) != Some(file) {
        let fd = open_real(path)?;
        let moved = call!(SYS_dup3(fd, FIRST_SLOT + slot as Fd, O_CLOEXEC));
        call!(SYS_close(fd)).and(moved)?;
        IN_SLOTS.set(slots);
    }
    Ok(FIRST_SLOT + slot as Fd)
}

/// Something outside the simulation may have replaced the machine's files.
pub(in crate::sys) fn refresh() {
    IN_SLOTS.set([None; SLOTS]);
    crate::sys::kernel(|kernel| kernel.refresh_files());
}

/// What a node's descriptor is, if `real_io` or the time before the run has left a real one under that number.
pub(super) fn kind_of_real(fd: Fd) -> Option<&'static str> {
    (3..FIRST_FD).contains(&fd).then_some(()).filter(|()| peek(|kernel| kernel.is_node(kernel.process_id())))?;
    // SAFETY: all zeroes is a valid `stat`.
    let mut status: stat = unsafe { std::mem::zeroed() };
    call!(SYS_fstat(fd, &raw mut status)).ok()?;
    Some(if status.st_mode & S_IFMT == S_IFSOCK { "socket" } else { "file" })
}

pub(super) fn close_real(fd: Fd) -> Result<()> {
    kind_of_real(fd).ok_or(Errno::BADF)?;
    // SAFETY: the descriptor is the program's own.
    unsafe { pass(SYS_close, [fd as usize, 0, 0, 0, 0, 0]) }.map(drop)
}

/// Undoes the mappings and the memory that the run has had for its files. Only for the end of a run.
pub(in crate::sys) fn clear_for_rewind() {
    space::clear_for_rewind();
    // SAFETY: whatever was interrupted never runs again.
    for &fd in unsafe { MEMORIES.seize() }.iter() {
        let _ = call!(SYS_close(fd));
    }
}

/// Puts a copy of its own in the place of each [`Memory`], which a fork would leave shared. Mappings show the old ones.
pub(in crate::sys) fn unshare_memories() {
    let unshare = |old: Fd| {
        let new = call!(SYS_memfd_create(c"rerace-file".as_ptr(), MFD_CLOEXEC))?;
        let (length, mut at) = (call!(SYS_lseek(old, 0, SEEK_END))?, 0);
        call!(SYS_ftruncate(new, length))?;
        while let Ok(start) = call!(SYS_lseek(old, at, SEEK_DATA)) {
            // The descriptor's own offset is shared with other copies, so nothing here goes by it.
            let ([mut from, mut to], end) = ([start; 2], call!(SYS_lseek(old, start, SEEK_HOLE))?);
            at = start + call!(SYS_copy_file_range(old, &raw mut from, new, &raw mut to, end - start, 0))?;
        }
        call!(SYS_dup3(new, old, O_CLOEXEC)).and(call!(SYS_close(new)))
    };
    for old in MEMORIES.with(|all| all.clone()) {
        unshare(old).unwrap_or_else(|_| super::refuse("a checkpoint for whose files Linux has no room"));
    }
}

/// Fills what lies past the end with zeros.
fn read_fully(fd: Fd, mut at: u64, mut into: &mut [u8]) -> Result<()> {
    while !into.is_empty() {
        match call!(SYS_pread64(fd, into.as_mut_ptr(), into.len(), at))? {
            0 => break,
            count => (at, into) = (at + count as u64, &mut into[count..]),
        }
    }
    into.fill(0);
    Ok(())
}

pub(in crate::sys) struct RealMachine;

impl Machine for RealMachine {
    fn facts(&self) -> &Facts {
        &worker().0
    }

    fn describe(&self, path: &[u8]) -> Result<Description> {
        // SAFETY: all zeroes is a valid `stat`.
        let (path, mut it, mut target) = (terminated(path), unsafe { std::mem::zeroed::<stat>() }, Vec::new());
        call!(SYS_lstat(path.as_ptr(), &raw mut it))?;
        let kind = match it.st_mode & S_IFMT {
            S_IFREG => Kind::File,
            S_IFDIR => Kind::Folder,
            S_IFLNK => Kind::Link,
            S_IFIFO => Kind::Pipe,
            S_IFSOCK => Kind::Socket,
            _ => Kind::Device,
        };
        if kind == Kind::Link {
            target.resize(PATH_MAX as usize, 0);
            let length = call!(SYS_readlink(path.as_ptr(), target.as_mut_ptr(), target.len()))?;
            target = target[..length].to_vec();
        }
        let (mode, user, group, identity) = (it.st_mode & 0o7777, it.st_uid, it.st_gid, (it.st_dev, it.st_ino));
        let (length, links, modified) = (it.st_size as u64, it.st_nlink as u32, it.st_mtime);
        Ok(Description { kind, mode, user, group, length, links, identity, modified, target })
    }

    fn list(&self, path: &[u8]) -> Result<Vec<Vec<u8>>> {
        /// Where a `linux_dirent64` has its length and its name.
        const FIELDS: (usize, usize) = (16, 19);
        let (fd, mut buffer, mut names) = (open_real(path)?, vec![0_u8; 32 << 10], Vec::new());
        let read = loop {
            let mut records = match call!(SYS_getdents64(fd, buffer.as_mut_ptr(), buffer.len())) {
                Ok(count @ 1..) => &buffer[..count],
                ended => break ended,
            };
            while !records.is_empty() {
                let record;
                (record, records) =
                    records.split_at(u16::from_ne_bytes([records[FIELDS.0], records[FIELDS.0 + 1]]).into());
                names.extend(record[FIELDS.1..].split(|&byte| byte == 0).next().map(<[u8]>::to_vec));
            }
        };
        call!(SYS_close(fd)).and(read).map(|_| names)
    }

    fn read(&self, file: InodeId, path: &[u8], at: u64, into: &mut [u8]) -> Result<()> {
        read_fully(open_to_read(file, path)?, at, into)
    }

    fn new_memory(&self, length: u64) -> Result<Memory> {
        let first = call!(SYS_memfd_create(c"rerace-file".as_ptr(), MFD_CLOEXEC))?;
        let moved = call!(SYS_fcntl(first, F_DUPFD_CLOEXEC, FIRST_MEMORY));
        let memory = Memory(call!(SYS_close(first)).and(moved).or(Err(Errno::NOMEM))? as Fd);
        MEMORIES.with(|all| all.insert(memory.0));
        self.resize_memory(memory, length).map(|()| memory)
    }

    fn read_memory(&self, memory: Memory, at: u64, into: &mut [u8]) -> Result<()> {
        read_fully(memory.0, at, into)
    }

    fn write_memory(&self, memory: Memory, mut at: u64, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let count = call!(SYS_pwrite64(memory.0, bytes.as_ptr(), bytes.len(), at))?;
            (at, bytes) = (at + count as u64, &bytes[count..]);
        }
        Ok(())
    }

    fn resize_memory(&self, memory: Memory, length: u64) -> Result<()> {
        call!(SYS_ftruncate(memory.0, length)).map(drop)
    }

    fn clear_memory(&self, memory: Memory, bytes: Range<u64>) -> Result<()> {
        call!(SYS_fallocate(memory.0, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, bytes.start, bytes.end - bytes.start))
            .map(drop)
    }

    fn free_memory(&self, memory: Memory) {
        MEMORIES.with(|all| all.remove(&memory.0));
        call!(SYS_close(memory.0)).expect("memory is freed once");
    }

    fn map_again(&self, file: InodeId, memory: Memory) {
        mappings::map_again(file, memory);
    }
}
