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

/// Finds the function and remembers it, if one of the libraries that are loaded has it.
pub(in crate::sys) fn look_up_early(real: &Real) {
    search(real, &[]);
}

/// The function is being called. Finds it, remembers it, and returns its address.
pub(in crate::sys) extern "C" fn look_up(real: &Real) -> *mut c_void {
    search(real, &glibc::FORMER_LIBRARIES).unwrap_or_else(|| {
        real.address.set(missing as *mut c_void);
        real.address.get()
    })
}

/// `others` are loaded if need be.
fn search(real: &Real, others: &[&CStr]) -> Option<*mut c_void> {
    thread_local!(static LOOKING: Cell<bool> = const { Cell::new(false) });
    // `dlsym` may itself call `calloc` or `free`, and copes when they do nothing.
    if LOOKING.replace(true) {
        return Some(nothing as *mut c_void);
    }
    let (name, before) = (CStr::from_bytes_until_nul(real.name.as_bytes()).unwrap_or_default(), errno());
    let found = |address: *mut c_void| (!address.is_null()).then_some(address);
    // SAFETY: the strings are terminated, and each library is part of glibc.
    let address = unsafe {
        let within = |library: *mut c_void| {
            let version = glibc::symbol_version(name);
            version
                .and_then(|version| found(libc::dlvsym(library, name.as_ptr(), version.as_ptr())))
                .or_else(|| found(libc::dlsym(library, name.as_ptr())))
        };
        let others = others.iter().filter_map(|file| found(libc::dlopen(file.as_ptr(), libc::RTLD_NOW)));
        let address = std::iter::once(libc::RTLD_NEXT).chain(others).find_map(within);
        if address.is_none() {
            libc::dlerror();
        }
        address.or_else(|| glibc::substitute(name))
    };
    address.inspect(|&address| real.address.set(address));
    set_errno(before);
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
pub(in crate::sys) fn set_errno(errno: i32) {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() = errno };
}

#[inline]
pub(in crate::sys) fn errno() -> i32 {
    // SAFETY: libc gives each thread a valid `errno`.
    unsafe { *libc::__errno_location() }
}
