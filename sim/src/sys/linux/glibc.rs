//! What we rely on in glibc beyond its documented interface.

use std::ffi::CStr;
use std::io;

use libc::{clockid_t, pthread_cond_t, pthread_t};

/// Where glibc keeps a thread's id in its control block, in 4-byte words.
#[derive(Clone, Copy)]
pub(super) struct ThreadIdField(usize);

impl ThreadIdField {
    /// Finds the field in the calling thread's own block.
    pub fn find() -> io::Result<ThreadIdField> {
        // SAFETY: a thread's control block is over 2 KiB long.
        unsafe {
            let (words, id) = (libc::pthread_self() as *const i32, libc::gettid());
            // The block begins with 704 bytes whose layout the ABI fixes, and the id is not among them.
            let index = (176..512).find(|&index| words.add(index).read() == id);
            index.map(ThreadIdField).ok_or_else(|| io::Error::other("this glibc's thread block has an unknown layout"))
        }
    }

    /// # Safety
    /// The thread's block must be alive, and in no OS thread's use.
    pub unsafe fn write(self, thread: pthread_t, id: i32) {
        // SAFETY: the field lies within every thread's block.
        unsafe { (thread as *mut i32).add(self.0).write(id) };
    }
}

/// The version of a function to ask the loader for. Before glibc 2.36 a lookup with none could find the oldest, and not
/// the default.
pub(super) fn symbol_version(name: &CStr) -> Option<&'static CStr> {
    match name.to_bytes() {
        name if name.starts_with(b"pthread_cond_") => Some(c"GLIBC_2.3.2"),
        name if name.starts_with(b"posix_spawn") => Some(c"GLIBC_2.15"),
        b"sched_getaffinity" => Some(c"GLIBC_2.3.4"),
        _ => None,
    }
}

/// The clock that a condition variable was made with. Its layout varies between glibc releases, so it is compared
/// with one that is known to be monotonic. Nothing in a simulation changes it after it is made.
///
/// # Safety
/// `condition` must point to a condition variable.
pub(super) unsafe fn clock_of(condition: usize) -> clockid_t {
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
