//! Futexes, on which Rust's locks, channels and parking are built.

use libc::*;

use super::arguments::Ptr;
use super::{clocks, mappings, refuse, region};
use crate::kernel::{Call, Errno, Object, Result, Time};
use crate::sys::linux::host::threads::offer_preemption;
use crate::sys::{kernel, wait_no_time, wait_until};

pub(super) fn futex(word: Ptr<u32>, operation: c_int, value: u32, timeout: Ptr<timespec>, bits: u32) -> Result<usize> {
    let clock = if operation & FUTEX_CLOCK_REALTIME == 0 { CLOCK_MONOTONIC } else { CLOCK_REALTIME };
    match operation & FUTEX_CMD_MASK {
        command @ (FUTEX_WAIT | FUTEX_WAIT_BITSET) => {
            let (found, timeout) = (word.read()?, timeout.timeout()?);
            if found != value {
                return Err(Errno::AGAIN);
            }
            let flags = if command == FUTEX_WAIT { 0 } else { TIMER_ABSTIME };
            wait(word.address(), Call::Futex, timeout.map(|time| clocks::due(clock, flags, time))).map(|()| 0)
        }
        // Waiters' bits are not kept. Waking them all is allowed, since any futex wait may end early.
        FUTEX_WAKE_BITSET if bits != u32::MAX => Ok(wake(word.address(), usize::MAX)),
        FUTEX_WAKE | FUTEX_WAKE_BITSET => Ok(wake(word.address(), value.max(1) as usize)),
        // musl moves waiters to another word, and copes if they are woken instead.
        FUTEX_REQUEUE => Ok(wake(word.address(), (value as usize).saturating_add(timeout.address() as u32 as usize))),
        command => refuse(format_args!("futex operation {command}")),
    }
}

/// What the waiters at an address wait on. A word in a file is the same word wherever it is mapped.
#[inline]
pub(in crate::sys) fn object_at(address: usize) -> Object {
    Object::Address(mappings::place_in_file(address).unwrap_or_else(|| region::identify(address)))
}

/// Waits once for a wake at this address.
pub(in crate::sys) fn wait(address: usize, call: Call, until: Option<Time>) -> Result<()> {
    if until.is_some_and(|until| kernel(|kernel| kernel.now() >= until)) {
        wait_no_time();
        return Err(Errno::TIMEDOUT);
    }
    let (object, mut has_waited) = (object_at(address), false);
    wait_until(|kernel| {
        if kernel.threads.is_signalled() {
            // A wake may have come before the signal, and must not be lost.
            kernel.sched().wake(object, has_waited.into());
            return Some(Err(if until.is_some() { Errno::INTR } else { Errno::RESTART }));
        } else if std::mem::replace(&mut has_waited, true) {
            return Some(if kernel.threads.timed_out() { Err(Errno::TIMEDOUT) } else { Ok(()) });
        }
        kernel.sched().wait(object, call, until);
        None
    })
}

pub(in crate::sys) fn wake(address: usize, limit: usize) -> usize {
    let object = object_at(address);
    let woken = kernel(|kernel| kernel.sched().wake(object, limit));
    offer_preemption();
    woken
}

pub(super) fn set_robust_list(head: usize) {
    kernel(|kernel| kernel.task().robust_list = head);
}

/// Marks each robust lock that a thread which has ended still held, and wakes a waiter for it.
pub(in crate::sys) fn abandon_robust_locks(head: Ptr<[usize; 3]>, thread_id: i32) {
    /// As on Linux, which guards against a list that is a circle.
    const MOST: usize = 2048;
    let Some([first, distance, pending]) = head.read_if_given() else { return };
    let entry_at = |address: usize| head.field::<usize>((address & !1).wrapping_sub(head.address()));
    let list = std::iter::successors(Some(first), |&entry| entry_at(entry).read_if_given());
    for entry in
        list.take_while(|&entry| entry & !1 != head.address()).take(MOST).chain(Some(pending).filter(|&it| it != 0))
    {
        let word = entry_at(entry).field::<u32>(distance);
        if let Some(value) = word.read_if_given().filter(|value| value & FUTEX_TID_MASK == thread_id as u32) {
            word.write_if_given(value & FUTEX_WAITERS | FUTEX_OWNER_DIED);
            let object = object_at(word.address());
            kernel(|kernel| kernel.sched().wake(object, 1));
        }
    }
}
