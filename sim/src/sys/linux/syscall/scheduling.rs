//! A thread's processors and its priority. They are remembered and read back, but the seed alone decides who runs.
//!
//! The answers are those that an unprivileged process gets, on a machine with [`PROCESSORS`].

use std::collections::BTreeMap;

use libc::*;

use super::identity::PROCESSORS;
use super::{as_libc, as_raw, memory};
use crate::kernel::{Errno, Result, ThreadId};
use crate::sys::linux::base::mode::{SeedCell, kernel, peek};
use crate::sys::linux::host::threads;

const ALL_PROCESSORS: u8 = (1 << PROCESSORS) - 1;
const NO_THREAD: Errno = Errno::new(ESRCH);

#[derive(Clone, Copy)]
struct Settings {
    processors: u8,
    nice: i32,
    policy: c_int,
}

/// Only those that have been changed.
static CHANGED: SeedCell<BTreeMap<ThreadId, Settings>> = SeedCell::new(BTreeMap::new());

fn of(thread: ThreadId) -> Settings {
    let usual = Settings { processors: ALL_PROCESSORS, nice: 0, policy: SCHED_OTHER };
    CHANGED.peek(|changed| changed.get(&thread).copied().unwrap_or(usual))
}

fn change(thread: ThreadId, edit: impl FnOnce(&mut Settings)) -> Result<usize> {
    let mut settings = of(thread);
    edit(&mut settings);
    CHANGED.with(|changed| changed.insert(thread, settings));
    Ok(0)
}

fn current() -> ThreadId {
    peek(|kernel| kernel.threads.current())
}

/// The current thread has just started this one.
#[inline]
pub(in crate::sys) fn inherit(child: ThreadId) {
    if !CHANGED.peek(BTreeMap::is_empty) {
        let _ = change(child, |settings| *settings = of(current()));
    }
}

/// The thread with this id. Nodes have no main thread, so a process's id stands for the caller, as zero does.
fn named(id: pid_t) -> Result<ThreadId> {
    let is_caller = id == 0 || id == kernel(|kernel| kernel.process_id());
    if is_caller { Ok(current()) } else { threads::with_id(id).ok_or(NO_THREAD) }
}

/// # Safety
/// These must be the call's mask and its length.
unsafe fn get_processors(thread: ThreadId, length: usize, mask: usize) -> Result<usize> {
    // SAFETY: by the caller's promise.
    let mask = unsafe { memory::slice_mut::<u8>(mask, length) };
    mask.fill(0);
    *mask.first_mut().ok_or(Errno::INVAL)? = of(thread).processors;
    Ok(length.min(8))
}

/// # Safety
/// As above.
unsafe fn set_processors(thread: ThreadId, length: usize, mask: usize) -> Result<usize> {
    // SAFETY: by the caller's promise.
    match unsafe { memory::slice::<u8>(mask, length) }.first().map_or(0, |first| first & ALL_PROCESSORS) {
        0 => Err(Errno::INVAL),
        processors => change(thread, |settings| settings.processors = processors),
    }
}

fn set_policy(thread: ThreadId, policy: c_int, priority: c_int) -> Result<usize> {
    match (policy & !SCHED_RESET_ON_FORK, priority) {
        (SCHED_OTHER | SCHED_BATCH | SCHED_IDLE, 0) => change(thread, |settings| settings.policy = policy),
        (SCHED_FIFO | SCHED_RR, 1..=99) => Err(Errno::new(EPERM)),
        _ => Err(Errno::INVAL),
    }
}

/// `None` if the call is about something else.
///
/// # Safety
/// The arguments must suit the call.
#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(number: c_long, [a, b, c, ..]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: by the caller's promise.
    Some(unsafe {
        match number {
            SYS_sched_getaffinity => named(a as pid_t).and_then(|thread| get_processors(thread, b, c)),
            SYS_sched_setaffinity => named(a as pid_t).and_then(|thread| set_processors(thread, b, c)),
            SYS_sched_getscheduler => named(a as pid_t).map(|thread| of(thread).policy as usize),
            SYS_sched_setscheduler => named(a as pid_t).and_then(|it| set_policy(it, b as c_int, memory::read(c)?)),
            SYS_sched_getparam => named(a as pid_t).and_then(|_| memory::write(b, 0_i32)),
            SYS_sched_setparam => named(a as pid_t).and_then(|it| set_policy(it, of(it).policy, memory::read(b)?)),
            SYS_getpriority if a as u32 == PRIO_PROCESS => named(b as pid_t).map(|it| (20 - of(it).nice) as usize),
            SYS_setpriority if a as u32 == PRIO_PROCESS => named(b as pid_t).and_then(|thread| {
                // Raising it is allowed too, as it is for root.
                change(thread, |settings| settings.nice = (c as i32).clamp(-20, 19))
            }),
            _ => return None,
        }
    })
}

pub(in crate::sys) extern "C" fn sched_getcpu() -> c_int {
    of(current()).processors.trailing_zeros() as c_int
}

pub(in crate::sys) unsafe extern "C" fn sched_getaffinity(id: usize, length: usize, mask: usize) -> isize {
    // SAFETY: these are the call's arguments.
    as_libc(unsafe { super::dispatch(SYS_sched_getaffinity, [id, length, mask, 0, 0, 0]) }.min(0))
}

pub(in crate::sys) unsafe extern "C" fn getpriority(which: usize, id: usize) -> isize {
    // SAFETY: the call takes no pointer.
    match unsafe { super::dispatch(SYS_getpriority, [which, id, 0, 0, 0, 0]) } {
        error @ ..0 => as_libc(error),
        inverted => 20 - inverted,
    }
}

/// glibc would pass Linux the thread's simulated id. These return their error.
fn on_thread(handle: pthread_t, act: impl FnOnce(ThreadId) -> Result<usize>) -> c_int {
    -as_raw(threads::find(handle).ok_or(NO_THREAD).and_then(act)).min(0) as c_int
}

pub(in crate::sys) unsafe extern "C" fn pthread_getaffinity_np(handle: pthread_t, length: usize, mask: usize) -> c_int {
    // SAFETY: these are the call's arguments, as in each function below.
    on_thread(handle, |thread| unsafe { get_processors(thread, length, mask) })
}

pub(in crate::sys) unsafe extern "C" fn pthread_setaffinity_np(handle: pthread_t, length: usize, mask: usize) -> c_int {
    // SAFETY: see above.
    on_thread(handle, |thread| unsafe { set_processors(thread, length, mask) })
}

pub(in crate::sys) unsafe extern "C" fn pthread_getschedparam(
    handle: pthread_t,
    policy: usize,
    priority: usize,
) -> c_int {
    // SAFETY: see above.
    on_thread(handle, |thread| unsafe { memory::write(policy, of(thread).policy).and(memory::write(priority, 0_i32)) })
}

pub(in crate::sys) unsafe extern "C" fn pthread_setschedparam(
    handle: pthread_t,
    policy: c_int,
    priority: usize,
) -> c_int {
    // SAFETY: see above.
    on_thread(handle, |thread| set_policy(thread, policy, unsafe { memory::read(priority) }?))
}
