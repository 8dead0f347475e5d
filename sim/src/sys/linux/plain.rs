//! Statics that are read and written with no atomic operation.

use std::cell::UnsafeCell;

/// In an unoptimised build even a relaxed load is a call that the program shares, at which a thread can be switched.
/// So whatever the simulator reads on its way in from the program's code is one of these.
#[repr(transparent)]
pub(crate) struct Plain<T>(UnsafeCell<T>);

// SAFETY: one is written only before `main`, by the one thread of a worker that prepares for seeds, or in a seed's
// process, which has one OS thread.
unsafe impl<T> Sync for Plain<T> {}

impl<T: Copy> Plain<T> {
    pub const fn new(value: T) -> Plain<T> {
        Plain(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: no reference to the value exists. It is volatile because patched code and signal handlers use it too.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: as above.
        unsafe { self.0.get().write_volatile(value) }
    }

    pub fn address(&self) -> usize {
        self.0.get() as usize
    }
}
