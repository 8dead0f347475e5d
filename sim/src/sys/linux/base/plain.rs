//! Statics that are read and written with no atomic operation.

use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::io;

use memmap2::MmapOptions;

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

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.get() as usize
    }
}

/// Values that a worker shares with all its seeds, which run one at a time.
///
/// # Safety
/// All zeroes must be a valid `T`.
pub(in crate::sys) unsafe fn shared<T>(name: &CStr, count: usize) -> io::Result<&'static [Plain<T>]> {
    let file = super::glibc::memory_file(name)?;
    file.set_len((count * size_of::<T>()) as u64)?;
    let memory = Box::leak(Box::new(MmapOptions::new().map_raw(&file)?));
    // SAFETY: the mapping is leaked, zeroed, aligned and this long.
    Ok(unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), count) })
}
