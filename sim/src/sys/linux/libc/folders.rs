//! The functions by which std lists folders and resolves paths. glibc's would need their calls trapped, which is slow, and
//! which Linux before 5.11 cannot do.
//!
//! Each takes what the C function of the same name does, and the program vouches for that.

use std::io::Write;
use std::ptr::null_mut;

use libc::*;

use super::functions::call;
use crate::sys::linux::base::real::set_errno;
use crate::sys::linux::syscall::table::rows;

/// Laid out as glibc's `DIR`, so that its own `dirfd`, `rewinddir` and the like can work on it.
#[repr(C)]
pub(super) struct Listing {
    fd: c_int,
    lock: c_int,
    room: usize,
    filled: usize,
    next: usize,
    position: off_t,
    error: c_int,
    /// The records follow.
    records: [u128; 0],
}

const ROOM: usize = 4096;

/// # Safety
/// The arguments must suit `openat`.
unsafe fn open_here(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: by the caller's promise.
    unsafe {
        call(SYS_openat, rows::SYS_openat, [AT_FDCWD as usize, path as usize, (flags | O_CLOEXEC) as usize]) as c_int
    }
}

fn close_descriptor(fd: c_int) -> c_int {
    // SAFETY: the call takes no pointer.
    unsafe { call(SYS_close, rows::SYS_close, [fd as usize]) as c_int }
}

fn listing_of(fd: c_int) -> *mut Listing {
    // SAFETY: the block is large enough, and aligned for any type. It is the program's, as glibc's would be.
    unsafe {
        let listing = malloc(size_of::<Listing>() + ROOM).cast::<Listing>();
        if !listing.is_null() {
            listing.write(Listing { fd, lock: 0, room: ROOM, filled: 0, next: 0, position: 0, error: 0, records: [] });
        }
        listing
    }
}

pub(super) unsafe extern "C" fn opendir(path: *const c_char) -> *mut Listing {
    // SAFETY: see the module's note, as for each block below.
    let fd = unsafe { open_here(path, O_RDONLY | O_NONBLOCK | O_DIRECTORY) };
    if fd < 0 { null_mut() } else { listing_of(fd) }
}

pub(super) extern "C" fn fdopendir(fd: c_int) -> *mut Listing {
    // SAFETY: all zeroes is a valid `stat`, and the pointer is to a local.
    unsafe {
        let mut status: stat = std::mem::zeroed();
        if call(SYS_fstat, rows::SYS_fstat, [fd as usize, &raw mut status as usize]) < 0 {
            return null_mut();
        } else if status.st_mode & S_IFMT != S_IFDIR {
            set_errno(ENOTDIR);
            return null_mut();
        }
    }
    listing_of(fd)
}

pub(super) unsafe extern "C" fn readdir(listing: *mut Listing) -> *mut dirent64 {
    // SAFETY: see above. `next` is the place of a whole record, if it is less than `filled`.
    unsafe {
        let records = listing.add(1).cast::<u8>();
        let listing = &mut *listing;
        if listing.next >= listing.filled {
            let before = *__errno_location();
            let count =
                call(SYS_getdents64, rows::SYS_getdents64, [listing.fd as usize, records as usize, listing.room]);
            // A folder that has been removed is merely at its end.
            if count < 0 && *__errno_location() == ENOENT {
                set_errno(before);
            }
            if count <= 0 {
                return null_mut();
            }
            (listing.next, listing.filled) = (0, count as usize);
        }
        let entry = records.add(listing.next).cast::<dirent64>();
        listing.next += usize::from((*entry).d_reclen);
        listing.position = (*entry).d_off;
        entry
    }
}

pub(super) unsafe extern "C" fn closedir(listing: *mut Listing) -> c_int {
    if listing.is_null() {
        set_errno(EINVAL);
        return -1;
    }
    // SAFETY: see above.
    unsafe {
        let fd = (*listing).fd;
        free(listing.cast());
        close_descriptor(fd)
    }
}

pub(super) unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    if path.is_null() {
        set_errno(EINVAL);
        return null_mut();
    }
    let (mut link, mut found) = ([0_u8; 32], [0_u8; PATH_MAX as usize]);
    // SAFETY: see above. Both buffers end with a zero byte that nothing writes over.
    unsafe {
        let fd @ 0.. = open_here(path, O_PATH) else { return null_mut() };
        write!(&mut link[..], "/proc/self/fd/{fd}").expect("a descriptor has at most ten digits");
        let arguments = [link.as_ptr() as usize, found.as_mut_ptr() as usize, found.len() - 1];
        let length = call(SYS_readlink, rows::SYS_readlink, arguments);
        close_descriptor(fd);
        match length {
            ..0 => null_mut(),
            // Such as a pipe, which has no path.
            _ if found[0] != b'/' => (set_errno(ENOENT), null_mut()).1,
            _ if out.is_null() => strdup(found.as_ptr().cast()),
            _ => strcpy(out, found.as_ptr().cast()),
        }
    }
}
