//! Adding what ran in seeds to the counters of `-C instrument-coverage`, which the worker writes out as it exits.
//!
//! A seed's process never exits in the usual way, and a profile for each seed would fill the disk. So each adds its counts
//! to a total that it shares with its worker.

use std::io;
use std::ops::Range;

use crate::sys::linux::base::arch::weak;
use crate::sys::linux::base::plain::{self, Plain};

/// One for each counter.
static TOTALS: Plain<&[Plain<u64>]> = Plain::new(&[]);

/// Where the counters lie. It is empty unless the program is instrumented.
pub(in crate::sys) fn addresses() -> Range<usize> {
    type Bound = unsafe extern "C" fn() -> usize;
    let bounds = weak!(__llvm_profile_begin_counters: Bound).zip(weak!(__llvm_profile_end_counters: Bound));
    // SAFETY: each only returns an address.
    bounds.map_or(0..0, |(begin, end)| unsafe { begin()..end() })
}

/// # Safety
/// `shift` must be zero, or lead from this executable to a copy of it that is loaded.
unsafe fn counters(shift: usize) -> &'static [Plain<u64>] {
    // SAFETY: the totals are as many as the counters, and a seed's process has one OS thread.
    unsafe { std::slice::from_raw_parts(addresses().start.wrapping_add(shift) as *const _, TOTALS.get().len()) }
}

fn transfer(from: &[Plain<u64>], to: &[Plain<u64>]) {
    for (from, to) in from.iter().zip(to).filter(|(from, _)| from.get() != 0) {
        to.set(to.get().wrapping_add(from.get()));
        from.set(0);
    }
}

/// Call it last in a worker, so that its seeds begin with next to nothing counted.
pub(crate) fn prepare() -> io::Result<()> {
    let size = addresses().len();
    if size > 0 {
        // SAFETY: they are integers.
        TOTALS.set(unsafe { plain::shared(c"rerace-coverage", size / size_of::<u64>()) }?);
        collect();
    }
    Ok(())
}

/// Moves this process's counts to the total.
#[inline]
pub(in crate::sys) fn collect() {
    // SAFETY: there is no shift.
    unsafe { collect_from(0) };
}

/// The same for a copy of this executable that runs as a program.
///
/// # Safety
/// As for [`counters`].
pub(in crate::sys) unsafe fn collect_from(shift: usize) {
    if !TOTALS.get().is_empty() {
        // SAFETY: by the caller's promise.
        transfer(unsafe { counters(shift) }, TOTALS.get());
    }
}

/// Call it in a worker that is about to exit.
pub(in crate::sys) fn conclude() {
    if !TOTALS.get().is_empty() {
        // SAFETY: there is no shift.
        transfer(TOTALS.get(), unsafe { counters(0) });
    }
}
