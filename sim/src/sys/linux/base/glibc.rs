//! What we rely on in glibc beyond its documented interface, and what differs between its releases.

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

use libc::{clockid_t, pthread_cond_t, pthread_t};
use nix::errno::Errno;

use super::arch;

/// Before this release threads and signals were in a library of their own, whose calls cannot be told from the program's.
const LEAST: (u32, u32) = (2, 34);

pub(in crate::sys) fn check_version() -> io::Result<()> {
    // SAFETY: it returns a static string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let mut parts = version.split('.').map(|part| part.parse().unwrap_or(0));
    if (parts.next().unwrap_or(0), parts.next().unwrap_or(0)) >= LEAST {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "simulations need glibc {}.{} or later, as in Debian 12, Ubuntu 22.04 and RHEL 9, and this is glibc {version}",
        LEAST.0, LEAST.1
    )))
}

/// The start of a thread's control block, which is longer.
type Block = [i32; 512];

/// Where glibc keeps things in a thread's control block, in 4-byte words.
#[derive(Clone, Copy)]
pub(in crate::sys) struct ThreadLayout {
    id: usize,
    /// The word that Linux clears at the thread's exit, which is how a join knows. Before glibc 2.43 it is the id.
    exit: usize,
}

impl ThreadLayout {
    pub fn find() -> io::Result<ThreadLayout> {
        // SAFETY: the block is the calling thread's own.
        let (block, id) = unsafe { ((libc::pthread_self() as *const Block).read(), libc::gettid()) };
        let layout =
            ThreadLayout::id_within(&block, id).and_then(|id| Some(ThreadLayout { id, exit: ThreadLayout::exit()? }));
        layout.ok_or_else(|| io::Error::other("this glibc's thread block has an unknown layout"))
    }

    /// Asks Linux, and where that does not say, as under QEMU, sees which word changes as a thread exits.
    fn exit() -> Option<usize> {
        extern "C" fn copy_and_exit(into: *mut c_void) -> *mut c_void {
            // SAFETY: the argument is a block that nothing else uses until this thread has gone.
            unsafe {
                into.cast::<Block>().write_volatile((libc::pthread_self() as *const Block).read());
                arch::system_call(libc::SYS_exit, [0; 6]) as _
            }
        }
        let (mut word, mut thread, mut before) = (0_usize, 0, [0_i32; 512]);
        // SAFETY: each pointer is to a local, which outlives the thread. That thread's block is alive until it is joined.
        unsafe {
            if libc::prctl(libc::PR_GET_TID_ADDRESS, &raw mut word) == 0 {
                return Some((word - libc::pthread_self() as usize) / size_of::<i32>());
            }
            let count = || std::fs::read_dir("/proc/self/task").ok().map(Iterator::count);
            let usual = count()?;
            (libc::pthread_create(&mut thread, std::ptr::null(), copy_and_exit, (&raw mut before).cast()) == 0)
                .then_some(())?;
            while count()? > usual {
                std::thread::yield_now();
            }
            let (before, after) = ((&raw const before).read_volatile(), (thread as *const Block).read_volatile());
            libc::pthread_join(thread, std::ptr::null_mut());
            before.iter().zip(after).position(|(&before, after)| before != 0 && after == 0)
        }
    }

    /// The block begins with 704 bytes whose layout the ABI fixes, and then two pointers. Half of a pointer may equal
    /// the id, so only the words after them are searched, and only those where a pointer could begin.
    fn id_within(block: &[i32], id: i32) -> Option<usize> {
        (180..block.len()).step_by(2).find(|&index| block[index] == id)
    }

    /// # Safety
    /// The thread's block must be alive, and in no OS thread's use.
    pub unsafe fn set_id(self, thread: pthread_t, id: i32) {
        // SAFETY: the field lies within every thread's block.
        unsafe { (thread as *mut i32).add(self.id).write(id) };
    }

    /// Does what Linux does at a thread's exit.
    ///
    /// # Safety
    /// As above.
    pub unsafe fn mark_exited(self, thread: pthread_t) {
        // SAFETY: both fields lie within every thread's block.
        [self.id, self.exit].into_iter().for_each(|field| unsafe { (thread as *mut i32).add(field).write(0) });
    }

    /// The two pointers before the id, by which the thread is on glibc's list of them all.
    pub fn links(self, thread: pthread_t) -> *mut [usize; 2] {
        (thread as *mut i32).wrapping_add(self.id).cast::<[usize; 2]>().wrapping_sub(1)
    }
}

/// A thread's table of its thread-local blocks, which changes if it uses those of a library that was loaded late.
///
/// # Safety
/// The thread's block must be alive, and the table is valid only until that thread runs.
pub(in crate::sys) unsafe fn module_table<'a>(thread: pthread_t) -> &'a [[usize; 2]] {
    // SAFETY: the ABI has the block's second word point to the table. The entry before it holds its length.
    unsafe {
        let table = *(thread as *const *const [usize; 2]).add(1);
        std::slice::from_raw_parts(table, (*table.sub(1))[0] + 1)
    }
}

/// The version of a function to ask the loader for. Before glibc 2.36 a lookup with none could find the oldest, and not
/// the default.
pub(in crate::sys) fn symbol_version(name: &CStr) -> Option<&'static CStr> {
    match name.to_bytes() {
        name if name.starts_with(b"pthread_cond_") => Some(c"GLIBC_2.3.2"),
        name if name.starts_with(b"posix_spawn") => Some(c"GLIBC_2.15"),
        name if name.ends_with(b"affinity") || name.ends_with(b"affinity_np") => Some(c"GLIBC_2.3.4"),
        b"realpath" => Some(c"GLIBC_2.3"),
        b"timer_create" => Some(c"GLIBC_2.3.3"),
        b"pthread_kill" => Some(c"GLIBC_2.34"),
        _ => None,
    }
}

/// The libraries that were apart from libc before 2.34. The linker leaves one out if we define all that is used of it.
pub(in crate::sys) const FORMER_LIBRARIES: [&CStr; 5] =
    [c"libpthread.so.0", c"librt.so.1", c"libutil.so.1", c"libresolv.so.2", c"libanl.so.1"];

/// `memfd_create`. A program that named that function would not link before glibc 2.27.
pub(crate) fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is terminated, and the descriptor is new.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC))?;
        Ok(File::from_raw_fd(descriptor as RawFd))
    }
}

/// A stand-in for a function that glibc before 2.33 links statically, and so cannot be asked for.
pub(in crate::sys) fn substitute(name: &CStr) -> Option<*mut c_void> {
    unsafe extern "C" fn lstat(path: *const c_char, out: *mut c_void) -> i32 {
        // SAFETY: these are the arguments that the caller gave to `lstat`.
        unsafe { libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, out, libc::AT_SYMLINK_NOFOLLOW) as i32 }
    }
    unsafe extern "C" fn stat(path: *const c_char, out: *mut c_void) -> i32 {
        // SAFETY: these are the arguments that the caller gave to `stat`.
        unsafe { libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, out, 0) as i32 }
    }
    unsafe extern "C" fn fstat(descriptor: i32, out: *mut c_void) -> i32 {
        // SAFETY: these are the arguments that the caller gave to `fstat`.
        unsafe { libc::syscall(libc::SYS_fstat, descriptor, out) as i32 }
    }
    unsafe extern "C" fn fstatat(folder: i32, path: *const c_char, out: *mut c_void, flags: i32) -> i32 {
        // SAFETY: these are the arguments that the caller gave to `fstatat`.
        unsafe { libc::syscall(libc::SYS_newfstatat, folder, path, out, flags) as i32 }
    }
    match name.to_bytes() {
        b"fstat" | b"fstat64" => Some(fstat as *mut c_void),
        b"fstatat" | b"fstatat64" => Some(fstatat as *mut c_void),
        b"lstat" | b"lstat64" => Some(lstat as *mut c_void),
        b"stat" | b"stat64" => Some(stat as *mut c_void),
        _ => None,
    }
}

/// The clock that a condition variable was made with. Its layout varies between glibc releases, so it is compared
/// with one that is known to be monotonic. Nothing in a simulation changes it after it is made.
///
/// # Safety
/// `condition` must point to a condition variable.
pub(in crate::sys) unsafe fn clock_of(condition: usize) -> clockid_t {
    type Bytes = [u8; size_of::<pthread_cond_t>()];
    // SAFETY: all zeroes is valid for both C types, and any bytes may be read from either condition variable.
    let (wanted, found) = unsafe {
        let (mut attributes, mut monotonic) = (std::mem::zeroed(), std::mem::zeroed::<pthread_cond_t>());
        libc::pthread_condattr_init(&mut attributes);
        libc::pthread_condattr_setclock(&mut attributes, libc::CLOCK_MONOTONIC);
        libc::pthread_cond_init(&mut monotonic, &attributes);
        (std::mem::transmute::<pthread_cond_t, Bytes>(monotonic), *(condition as *const Bytes))
    };
    let is_monotonic = wanted.iter().zip(found).all(|(wanted, found)| wanted & found == *wanted);
    if is_monotonic { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

/// The id of the thread that holds a mutex, if it is of the kind that refuses a second lock by its holder.
///
/// # Safety
/// `mutex` must point to a mutex.
pub(in crate::sys) unsafe fn checked_owner(mutex: usize) -> Option<i32> {
    const TYPE_BITS: i32 = 3;
    // SAFETY: the static initialisers make these fields part of the ABI.
    let [_, _, owner, _, kind] = unsafe { (mutex as *const [i32; 5]).read() };
    (kind & TYPE_BITS == libc::PTHREAD_MUTEX_ERRORCHECK).then_some(owner)
}

/// The id of the thread that holds a read-write lock for writing.
///
/// # Safety
/// `lock` must point to such a lock.
pub(in crate::sys) unsafe fn writer_of(lock: usize) -> Option<i32> {
    // SAFETY: the field has lain there since glibc 2.25.
    let [.., writer] = unsafe { (lock as *const [i32; 7]).read() };
    (writer != 0).then_some(writer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_upper_half_of_a_pointer_is_not_taken_for_the_thread_id() {
        let (mut block, id) = ([0; 512], 0x7fff);
        block[176..181].copy_from_slice(&[0x1000, id, 0x2000, id, id]);
        assert_eq!(ThreadLayout::id_within(&block, id), Some(180));
    }
}
