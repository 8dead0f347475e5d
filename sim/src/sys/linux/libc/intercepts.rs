//! Entry points that look at a call, and mostly leave it to the real function.

use std::ffi::c_void;

use super::entries::real;
use crate::sys::linux::base::real::Real;
use crate::sys::linux::host::panics;
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::syscall::refuse;

/// Calls a function that makes its system calls inside glibc. Unless those can be trapped, they would reach Linux.
///
/// # Safety
/// The arguments must suit the function, which must take no others.
pub(super) unsafe fn if_trapped(name: &str, function: &Real, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    if !tripwire::is_laid() {
        refuse(format_args!("{name}, without Linux 5.11 and its syscall user dispatch,"));
    }
    // SAFETY: by the caller's promise.
    unsafe {
        function.get::<unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize>()(a, b, c, d, e, f)
    }
}

pub(super) unsafe extern "C-unwind" fn raise_exception(exception: *mut c_void) -> i32 {
    // SAFETY: an exception begins with 8 bytes that name its language.
    if matches!(&unsafe { *exception.cast::<[u8; 8]>() }, b"MOZ\0RUST" | b"TSUR\0ZOM") {
        panics::begin_unwinding();
    }
    // The exception goes on its way. It lands in the program's code, so the mode must stay as it is.
    // SAFETY: this is the real function of the same name, and it has the same signature.
    unsafe { real::_Unwind_RaiseException.get::<unsafe extern "C-unwind" fn(*mut c_void) -> i32>()(exception) }
}
