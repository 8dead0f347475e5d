//! The work clock, which counts the program's atomic operations and the calls that a busy-wait would make.
//!
//! Patched code only counts down, and calls the simulator when the count goes below zero. The count stands still unless
//! the program's own code is running, so keeping a trace does not move it.

use super::arch::unbroken;
use super::plain::Plain;

/// Far enough that the count is seldom set again.
pub(in crate::sys) const FAR: i32 = i32::MAX;

/// Meaningless unless the program's code is running.
pub(in crate::sys) static COUNTDOWN: Plain<i32> = Plain::new(FAR);
/// What the count was when the program's code last stopped.
pub(in crate::sys) static SAVED: Plain<i32> = Plain::new(FAR);
/// Whether the run has had a second thread. Until then the sites of plain accesses do nothing, so a run with one thread is
/// the same whether or not it has been given them.
pub(in crate::sys) static IS_THREADED: Plain<bool> = Plain::new(false);
/// What the clock will read when the count reaches -1.
static EXPIRY: Plain<u64> = Plain::new(FAR as u64 + 1);

/// The count must be stopped.
#[inline(always)]
pub(in crate::sys) fn now() -> u64 {
    EXPIRY.get().wrapping_add_signed(-1 - i64::from(SAVED.get()))
}

/// Sets the clock back to zero. The count must be stopped.
pub(in crate::sys) fn restart() {
    EXPIRY.set(EXPIRY.get() - now());
}

/// Whether the count, which must be stopped, has run out.
#[inline(always)]
pub(in crate::sys) fn has_expired() -> bool {
    SAVED.get() < 0
}

/// Has the first operation from this reading on call the simulator. The count must be stopped.
#[inline(always)]
pub(in crate::sys) fn expire_at(reading: u64) {
    let now = now();
    let expiry = reading.clamp(now + 1, now + FAR as u64);
    EXPIRY.set(expiry);
    SAVED.set((expiry - now - 1) as i32);
}

/// Counts work that is no atomic operation. True if the count has run out.
#[inline(always)]
pub(in crate::sys) fn spend(units: i32) -> bool {
    // SAFETY: it is a static of the seed's one OS thread.
    unsafe { unbroken::subtract(COUNTDOWN.address(), units) };
    COUNTDOWN.get() < 0
}

/// Hands the count, which must be stopped, to a program whose pads have a word of their own for it.
#[inline(always)]
pub(in crate::sys) fn lend(countdown: &Plain<i32>) {
    countdown.set(SAVED.get());
}

#[inline(always)]
pub(in crate::sys) fn take_back(countdown: &Plain<i32>) {
    SAVED.set(countdown.get());
}
