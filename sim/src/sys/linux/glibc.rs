//! What we rely on in glibc beyond its documented interface.

use std::ffi::{CStr, c_char, c_void};
use std::io;

use libc::{clockid_t, pthread_cond_t, pthread_t};

/// Where glibc keeps a thread's id in its control block, in 4-byte words.
#[derive(Clone, Copy)]
pub(super) struct ThreadIdField(usize);

impl ThreadIdField {
    /// Finds the field in the calling thread's own block.
    pub fn find() -> io::Result<ThreadIdField> {
        // SAFETY: a thread's control block is over 2 KiB long.
        let (block, id) = unsafe { ((libc::pthread_self() as *const [i32; 512]).read(), libc::gettid()) };
        ThreadIdField::within(&block, id)
            .ok_or_else(|| io::Error::other("this glibc's thread block has an unknown layout"))
    }

    /// The block begins with 704 bytes whose layout the ABI fixes, and then two pointers. Half of a pointer may equal
    /// the id, so only the words after them are searched, and only those where a pointer could begin.
    fn within(block: &[i32], id: i32) -> Option<ThreadIdField> {
        (180..block.len()).step_by(2).find(|&index| block[index] == id).map(ThreadIdField)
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
        b"realpath" => Some(c"GLIBC_2.3"),
        b"sched_getaffinity" => Some(c"GLIBC_2.3.4"),
        _ => None,
    }
}

/// A stand-in for a function that glibc before 2.33 links statically, and so cannot be asked for.
pub(super) fn substitute(name: &CStr) -> Option<*mut c_void> {
    unsafe extern "C" fn lstat(path: *const c_char, out: *mut c_void) -> i32 {
        // SAFETY: these are the arguments that the caller gave to `lstat`.
        unsafe { libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, out, libc::AT_SYMLINK_NOFOLLOW) as i32 }
    }
    matches!(name.to_bytes(), b"lstat" | b"lstat64").then_some(lstat as *mut c_void)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_upper_half_of_a_pointer_is_not_taken_for_the_thread_id() {
        let (mut block, id) = ([0; 512], 0x7fff);
        block[176..181].copy_from_slice(&[0x1000, id, 0x2000, id, id]);
        assert_eq!(ThreadIdField::within(&block, id).map(|field| field.0), Some(180));
    }
}
