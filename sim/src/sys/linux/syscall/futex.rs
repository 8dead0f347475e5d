//! Futexes, on which Rust's locks, channels and parking are built.

use super::{clocks, memory, offer_preemption, refuse};
use crate::kernel::{Call, Errno, Object, Result, Time};
use crate::sys::{kernel, wait_no_time, wait_until};

pub(super) unsafe fn futex(address: usize, operation: i32, value: u32, timeout: usize, bits: u32) -> Result<usize> {
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME == 0 { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME };
    match operation & libc::FUTEX_CMD_MASK {
        command @ (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) => {
            // SAFETY: these are the call's word and `timespec`.
            let (word, timeout) = unsafe { (memory::read::<u32>(address)?, memory::timeout(timeout)?) };
            if word != value {
                return Err(Errno::AGAIN);
            }
            let instant =
                |time| if command == libc::FUTEX_WAIT { clocks::after(time) } else { clocks::instant_of(clock, time) };
            wait(address, Call::Futex, timeout.map(instant)).map(|()| 0)
        }
        // Waiters' bits are not kept. Waking them all is allowed, since any futex wait may end early.
        libc::FUTEX_WAKE_BITSET if bits != u32::MAX => Ok(wake(address, usize::MAX)),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => Ok(wake(address, value.max(1) as usize)),
        // musl moves waiters to another word, and copes if they are woken instead.
        libc::FUTEX_REQUEUE => Ok(wake(address, (value as usize).saturating_add(timeout as u32 as usize))),
        command => refuse(&format!("futex operation {command}")),
    }
}

/// Waits once for a wake at this address.
pub(super) fn wait(address: usize, call: Call, until: Option<Time>) -> Result<()> {
    if until.is_some_and(|until| kernel(|kernel| kernel.now() >= until)) {
        wait_no_time();
        return Err(Errno::TIMEDOUT);
    }
    let mut has_waited = false;
    wait_until(|kernel| {
        if kernel.threads.is_signalled() {
            // A wake may have come before the signal, and must not be lost.
            kernel.sched().wake(Object::Address(address), has_waited.into());
            return Some(Err(Errno::INTR));
        } else if std::mem::replace(&mut has_waited, true) {
            return Some(if kernel.threads.timed_out() { Err(Errno::TIMEDOUT) } else { Ok(()) });
        }
        kernel.sched().wait(Object::Address(address), call, until);
        None
    })
}

pub(super) fn wake(address: usize, limit: usize) -> usize {
    let woken = kernel(|kernel| kernel.sched().wake(Object::Address(address), limit));
    offer_preemption();
    woken
}
