//! A thread's processors and its priority. They are remembered and read back, but the seed alone decides who runs.
//!
//! The answers are those that an unprivileged process gets, but that it may raise its priority again.

use libc::*;

use super::arguments::Ptr;
use crate::kernel::process::Scheduling;
use crate::kernel::{Errno, Result};
use crate::sys::{kernel, yield_now};

fn with<T>(id: pid_t, act: impl FnOnce(&mut Scheduling) -> Result<T>) -> Result<T> {
    kernel(|kernel| kernel.thread_with_id(id).and_then(|thread| act(&mut kernel.task_of(thread).scheduling)))
}

fn of(id: pid_t) -> Result<Scheduling> {
    kernel(|kernel| kernel.thread_with_id(id).map(|thread| kernel.scheduling_of(thread)))
}

pub(super) fn sched_yield() {
    yield_now();
}

pub(in crate::sys) fn sched_getaffinity(id: pid_t, length: usize, mask: Ptr<u8>) -> Result<usize> {
    let mask = mask.slice_mut(length as u32 as usize)?;
    mask.fill(0);
    *mask.first_mut().ok_or(Errno::INVAL)? = of(id)?.processors;
    Ok(mask.len().min(8))
}

pub(in crate::sys) fn sched_setaffinity(id: pid_t, length: usize, mask: Ptr<u8>) -> Result<()> {
    match mask.slice(length as u32 as usize)?.first().map_or(0, |first| first & Scheduling::default().processors) {
        0 => Err(Errno::INVAL),
        processors => with(id, |it| {
            it.processors = processors;
            Ok(())
        }),
    }
}

pub(in crate::sys) fn sched_getscheduler(id: pid_t) -> Result<c_int> {
    of(id).map(|it| it.policy)
}

pub(in crate::sys) fn sched_setscheduler(id: pid_t, policy: c_int, priority: Ptr<c_int>) -> Result<()> {
    with(id, |it| match (policy & !SCHED_RESET_ON_FORK, priority.read()?) {
        (SCHED_OTHER | SCHED_BATCH | SCHED_IDLE, 0) => {
            it.policy = policy;
            Ok(())
        }
        (SCHED_FIFO | SCHED_RR, 1..=99) => Err(Errno::PERM),
        _ => Err(Errno::INVAL),
    })
}

pub(in crate::sys) fn sched_getparam(id: pid_t, priority: Ptr<c_int>) -> Result<()> {
    of(id).and_then(|_| priority.write(0))
}

pub(super) fn sched_setparam(id: pid_t, priority: Ptr<c_int>) -> Result<()> {
    sched_setscheduler(id, of(id)?.policy, priority)
}

/// The least or the greatest priority, given that of the real-time policies.
pub(super) fn priority_bound(policy: c_int, real_time: c_int) -> Result<c_int> {
    match policy {
        SCHED_FIFO | SCHED_RR => Ok(real_time),
        SCHED_OTHER | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE => Ok(0),
        _ => Err(Errno::INVAL),
    }
}

/// A group or a user stands for the caller.
fn named(which: u32, id: pid_t) -> Result<pid_t> {
    match which {
        PRIO_PROCESS => Ok(id),
        PRIO_PGRP | PRIO_USER => Ok(0),
        _ => Err(Errno::INVAL),
    }
}

/// Linux counts it down from 20.
pub(in crate::sys) fn getpriority(which: u32, id: pid_t) -> Result<c_int> {
    of(named(which, id)?).map(|it| 20 - it.nice)
}

pub(super) fn setpriority(which: u32, id: pid_t, nice: c_int) -> Result<()> {
    with(named(which, id)?, |it| {
        it.nice = nice.clamp(-20, 19);
        Ok(())
    })
}

pub(super) fn io_priority() {}

pub(in crate::sys) fn processor() -> u32 {
    kernel(|kernel| kernel.scheduling_of(kernel.threads.current())).processors.trailing_zeros()
}

pub(super) fn getcpu(processor_out: Ptr<u32>, node: Ptr<u32>) {
    processor_out.write_if_given(processor());
    node.write_if_given(0);
}
