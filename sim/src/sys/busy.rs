//! Counting the calls that a busy-wait makes, so that what it waits for can happen.
//!
//! Each is some units of work, for which the kernel has its own rules.

use std::time::Duration;

use super::{kernel, local, spend, suspend};
use crate::kernel::Call;

/// A thread that has read the clock, yielded or met `EAGAIN` this often without blocking is taken to be polling.
const POLLING: u64 = 20_000;
/// A spin loop gives way after this many turns. std's locks and crossbeam spin less, and then block or yield themselves.
const PAUSES: u32 = 128;

/// What each costs, in units of work. They follow what each costs on a real machine, beside an atomic operation.
#[derive(Clone, Copy)]
pub(crate) enum Spin {
    ClockRead = 8,
    /// A yield, or a call that would have blocked.
    SystemCall = 32,
}

/// A pad has counted one more.
const PAUSE: i32 = 7;

#[inline(always)]
pub(crate) fn spin(call: Spin) {
    if matches!(call, Spin::ClockRead) && local::with(|local| local.reads_freely.get()) {
        return;
    }
    local::with(|local| local.spins.set(local.spins.get().wrapping_add(1)));
    spend(call as i32);
}

/// A loop such as that of `Condvar::wait_timeout_while` waits until the time is *past* its deadline, but is woken exactly at
/// it. So a thread that keeps waiting for no time sleeps for a nanosecond, once between two real waits.
pub(super) fn pass_a_deadline() {
    /// More than a program makes that only asks, with no time to spare, whether something is ready.
    const EMPTY_WAITS: u32 = 64;
    if local::with(|local| local.empty_waits.replace(local.empty_waits.get().saturating_add(1))) == EMPTY_WAITS {
        let until = kernel(|kernel| kernel.now() + Duration::from_nanos(1));
        kernel(|kernel| kernel.sched().block(Call::Sleep, Some(until)));
        suspend();
    }
}

/// One turn of a spin loop.
pub(super) fn pause() {
    if local::with(|local| local.pauses.replace((local.pauses.get() + 1) % (PAUSES + 1))) == PAUSES
        && kernel(|kernel| kernel.threads.others_are_ready().then(|| kernel.sched().interrupt(None)).is_some())
    {
        suspend();
    }
    spend(PAUSE);
}

/// The thread is about to block, or time has passed for it.
#[inline(always)]
pub(super) fn rest() {
    local::with(|local| {
        local.spins.set(0);
        local.pauses.set(0);
        local.empty_waits.set(0);
    });
}

pub(super) fn is_polling() -> bool {
    local::with(|local| local.spins.get() >= POLLING)
}
