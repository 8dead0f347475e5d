//! Finding the functions that our entry points hide.

use std::cell::Cell;
use std::ffi::{CStr, c_void};

use super::plain::Plain;
use super::{arch, glibc};

/// A function of libc. Entry points jump through its first word.
#[repr(C)]
pub(in crate::sys) struct Real {
    address: Plain<*mut c_void>,
    /// Ends in a zero byte.
    name: &'static str,
}

impl Real {
    pub const fn new(name: &'static str) -> Real {
        Real { address: Plain::new(arch::look_up_and_jump as *mut c_void), name }
    }

    /// The function, for a call that must leave the mode as it is.
    ///
    /// # Safety
    /// `F` must be its pointer type, and `main` must have started, by when all have been looked up.
    #[inline(always)]
    pub unsafe fn get<F>(&self) -> F {
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&self.address.get()) }
    }
}

/// Finds the function, remembers it, and returns its address.
pub(super) extern "C" fn look_up(real: &Real) -> *mut c_void {
    thread_local!(static LOOKING: Cell<bool> = const { Cell::new(false) });
    // `dlsym` may itself call `calloc` or `free`, and copes when they do nothing.
    if LOOKING.replace(true) {
        return nothing as *mut c_void;
    }
    let name = CStr::from_bytes_until_nul(real.name.as_bytes()).unwrap_or_default();
    // SAFETY: the strings are terminated, and `errno` is this thread's.
    let address = unsafe {
        let errno = *libc::__errno_location();
        let mut address = std::ptr::null_mut();
        if let Some(version) = glibc::symbol_version(name) {
            address = libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr());
        }
        if address.is_null() {
            address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        }
        if address.is_null() {
            libc::dlerror();
            address = glibc::substitute(name).unwrap_or(missing as *mut c_void);
        }
        *libc::__errno_location() = errno;
        address
    };
    real.address.set(address);
    LOOKING.set(false);
    address
}

extern "C" fn nothing() -> usize {
    0
}

/// Stands in for a function that this glibc is too old to have.
extern "C" fn missing() -> isize {
    set_errno(libc::ENOSYS);
    -1
}

#[inline]
pub(super) fn set_errno(errno: i32) {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() = errno };
}

#[inline]
pub(super) fn errno() -> i32 {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() }
}
