//! Standing between the program and its own global allocator.
//!
//! The simulator allocates from it too. So a thread that is inside it, perhaps holding its lock, must not enter the
//! simulator, and its atomics, which depend on what the simulator has allocated, must not move the work clock.

use super::IS_SWITCHING;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{meter, mode};
use crate::sys::linux::host::heap;
use crate::sys::linux::instrument::patch::{self, Kind};
use crate::sys::{Unpreempted, local};

pub(super) const OWN_ADDRESSES: &str = "this program has its own global allocator, so heap addresses may differ between \
                                        two runs of a seed, and with them the order of hashbrown's maps";

/// Whether the program has one, and its threads are switched.
pub(super) static IS_OWN: Plain<bool> = Plain::new(false);

/// The thread's function has returned. An allocator now tidies up after it, outside the functions that are wrapped, and
/// reads the clock as often as the simulator's allocations have given it cause to.
pub(in crate::sys) fn before_destructors() {
    local::with(|local| local.reads_freely.set(IS_OWN.get()));
}

type Rest = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;

/// # Safety
/// `rest` must be the rest of the function that was called with these arguments, at this site.
pub(super) unsafe extern "C" fn call(a: usize, b: usize, c: usize, d: usize, rest: Rest, site: u32) -> usize {
    // SAFETY: the caller vouches for the function.
    let rest = || unsafe { rest(a, b, c, d) };
    if !mode::is_program_running() || !IS_SWITCHING.get() || local::with(|local| local.is_allocating.get()) {
        return rest();
    }
    match patch::applied().map(|table| table.sites[site as usize].kind()) {
        Ok(Kind::Free) if heap::is_surveyed() => heap::forget(a, b),
        Ok(Kind::Allocate) => heap::offer_preemption(),
        _ => {}
    }
    let _whole = Unpreempted::begin();
    // No pad sets the meter anew between these two changes.
    local::with(|local| local.is_allocating.set(true));
    let count = meter::COUNTDOWN.get();
    let result = rest();
    meter::COUNTDOWN.set(count);
    local::with(|local| local.is_allocating.set(false));
    result
}
