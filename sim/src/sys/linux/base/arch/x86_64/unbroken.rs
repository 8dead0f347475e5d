//! Changes to the work clock that no pad can come into the midst of.
//!
//! Any instruction that a compiler writes may become a plain site, even a spill to a stack that two threads use in turn.
//! These touch only words that no survey counts as shared. The compiler moves no access to memory across them.

use std::arch::asm;

/// Copies a word, and then stores a half word.
///
/// # Safety
/// All three must be valid, and no other OS thread may use them.
#[inline(always)]
pub(in crate::sys) unsafe fn copy_then_store(from: usize, to: usize, place: usize, value: u16) {
    // SAFETY: by the caller's promise.
    unsafe {
        asm!(
            "mov {word:e}, [{from}]",
            "mov [{to}], {word:e}",
            "mov [{place}], {value:x}",
            word = out(reg) _, from = in(reg) from, to = in(reg) to, place = in(reg) place, value = in(reg) value,
            options(nostack, preserves_flags),
        );
    }
}

/// Stores a half word, and then copies a word.
///
/// # Safety
/// As for [`copy_then_store`].
#[inline(always)]
pub(in crate::sys) unsafe fn store_then_copy(place: usize, value: u16, from: usize, to: usize) {
    // SAFETY: by the caller's promise.
    unsafe {
        asm!(
            "mov [{place}], {value:x}",
            "mov {word:e}, [{from}]",
            "mov [{to}], {word:e}",
            word = out(reg) _, from = in(reg) from, to = in(reg) to, place = in(reg) place, value = in(reg) value,
            options(nostack, preserves_flags),
        );
    }
}

/// Subtracts from a word.
///
/// # Safety
/// As for [`copy_then_store`].
#[inline(always)]
pub(in crate::sys) unsafe fn subtract(place: usize, amount: i32) {
    // SAFETY: by the caller's promise.
    unsafe { asm!("sub [{}], {:e}", in(reg) place, in(reg) amount, options(nostack)) };
}
