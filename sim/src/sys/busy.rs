//! Counting a thread's calls as work, so that time passes while it stays busy, and what it waits for can happen.
//!
//! The kernel has the rules for what work does.

use std::time::Duration;

use super::{is_program_running, kernel, local, peek, spend, suspend};
use crate::kernel::{Call, Kernel};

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
    match call {
        Spin::ClockRead if local::with(|local| local.reads_freely.get()) => {}
        Spin::ClockRead => work(call as i32, Kernel::note_clock_read),
        Spin::SystemCall => work(call as i32, |kernel| kernel.note_waiting(call as u64)),
    }
}

/// Any system call but those that [`spin`] counts. Call it before the call is begun, since the thread may lose its turn.
#[inline(always)]
pub(crate) fn count_call() {
    if local::with(|local| local.unpreempted.get() == 0) {
        spend(Spin::SystemCall as i32);
    }
}

/// The thread has been blocked, and runs again. Threads that only ever wake each other are busy too.
#[inline(always)]
pub(super) fn count_wait() {
    work(Spin::SystemCall as i32, Kernel::note_wake);
}

/// The thread may lose its turn.
#[inline(always)]
fn work(units: i32, note: impl FnOnce(&Kernel)) {
    // What the program's own allocator does depends on what the simulator has allocated.
    if is_program_running() && !local::with(|local| local.is_allocating.get()) {
        peek(note);
    }
    spend(units);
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
    work(PAUSE, |kernel| kernel.note_waiting(PAUSE as u64 + 1));
}

/// The thread is about to block, or time has passed for it.
#[inline(always)]
pub(super) fn rest() {
    local::with(|local| {
        local.pauses.set(0);
        local.empty_waits.set(0);
    });
}
