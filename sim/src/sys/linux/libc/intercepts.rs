//! Entry points that look at a call, and mostly leave it to the real function.

use std::ffi::{c_int, c_void};

use super::entries::real;
use crate::sys::linux::base::arch::guest::SIGNAL_STACK as STACK;
use crate::sys::linux::host::panics;
use crate::sys::linux::host::rewind::tripwire;

/// Each of std's threads asks this as it starts, which is no reason to trip the wire.
pub(super) unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    type Real = unsafe extern "C" fn(*const libc::stack_t, *mut libc::stack_t) -> c_int;
    // SAFETY: these are the arguments of the real function of the same name.
    unsafe {
        if !tripwire::is_intact() || !new.is_null() || old.is_null() {
            return real::sigaltstack.get::<Real>()(new, old);
        }
        old.cast::<[usize; 3]>().write([STACK.0, 0, STACK.1]);
    }
    0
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
