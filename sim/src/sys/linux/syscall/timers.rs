//! Timers: those that are read as a file, and those that raise a signal.

use std::time::Duration;

use libc::*;

use super::arguments::{Open, Ptr, Span};
use super::descriptors::open_with;
use super::{clocks, note_lack};
use crate::kernel::fd::Fd;
use crate::kernel::process::{REAL_TIMER, Ring, signal};
use crate::kernel::{Errno, Kernel, Result, Time};
use crate::sys::kernel;

/// Sets a timer if `new` is given, and stores in `old` what it was. Each is a period, and then a time.
fn exchange<T: Span>(
    (clock, period, left): (clockid_t, Duration, Duration),
    flags: c_int,
    [new, old]: [Ptr<[T; 2]>; 2],
    set: impl FnOnce(&mut Kernel, Option<Time>, Duration) -> Result<()>,
) -> Result<()> {
    if let Some([period, first]) = new.read_if_given() {
        let (period, first) = (period.duration()?, first.duration()?);
        let due = (!first.is_zero()).then(|| clocks::due(clock, flags, first));
        kernel(|kernel| set(kernel, due, period))?;
    }
    old.write_if_given([period, left].map(T::of));
    Ok(())
}

pub(super) fn timerfd_create(clock: clockid_t, flags: c_int) -> Result<Fd> {
    if !matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME..=CLOCK_BOOTTIME_ALARM) {
        return Err(Errno::INVAL);
    }
    open_with(flags, 0, |kernel, nonblocking| Ok(kernel.files().open_timer(clock, nonblocking)))
}

pub(super) fn timerfd_settime(
    Open(file): Open,
    flags: c_int,
    new: Ptr<[timespec; 2]>,
    old: Ptr<[timespec; 2]>,
) -> Result<()> {
    let before = kernel(|kernel| kernel.files().describe_timer(file))?;
    exchange(before, flags, [new, old], |kernel, due, period| kernel.files().set_timer(file, due, period))
}

fn set_timer<T: Span>(id: i32, flags: c_int, new: Ptr<[T; 2]>, old: Ptr<[T; 2]>) -> Result<()> {
    let (clock, period, left, _) = kernel(|kernel| kernel.describe_timer(id))?;
    exchange((clock, period, left), flags, [new, old], |kernel, due, period| kernel.set_timer(id, due, period))
}

pub(super) fn alarm(seconds: u32) -> Result<u64> {
    let due = (seconds > 0).then(|| clocks::after(Duration::from_secs(seconds.into())));
    kernel(|kernel| {
        let (_, _, left, _) = kernel.describe_timer(REAL_TIMER)?;
        kernel.set_timer(REAL_TIMER, due, Duration::ZERO)?;
        Ok((left + Duration::from_millis(500)).as_secs().max((!left.is_zero()).into()))
    })
}

pub(super) fn setitimer(which: c_int, new: Ptr<[timeval; 2]>, old: Ptr<[timeval; 2]>) -> Result<()> {
    match which {
        ITIMER_REAL => set_timer(REAL_TIMER, 0, new, old),
        ITIMER_VIRTUAL | ITIMER_PROF => {
            note_lack("a timer of processor time");
            exchange(Default::default(), 0, [new, old], |_, _, _| Ok(()))
        }
        _ => Err(Errno::INVAL),
    }
}

pub(super) fn timer_create(clock: clockid_t, event: Ptr<sigevent>, out: Ptr<i32>) -> Result<()> {
    clocks::check(clock)?;
    out.write(kernel(|kernel| {
        let Some(event) = event.read_if_given() else {
            return Ok(kernel.create_timer(Ring { signal: SIGALRM, value: None, thread: None, clock }));
        };
        let (signal, thread) = match event.sigev_notify {
            SIGEV_NONE => (0, None),
            _ if !(1..=signal::MOST).contains(&event.sigev_signo) => return Err(Errno::INVAL),
            SIGEV_SIGNAL => (event.sigev_signo, None),
            SIGEV_THREAD_ID => {
                (event.sigev_signo, Some(kernel.thread_with_id(event.sigev_notify_thread_id).or(Err(Errno::INVAL))?))
            }
            _ => return Err(Errno::INVAL),
        };
        Ok(kernel.create_timer(Ring { signal, value: Some(event.sigev_value.sival_ptr.addr() as u64), thread, clock }))
    })?)
}

fn created(id: i32) -> Result<i32> {
    if id < 0 { Err(Errno::INVAL) } else { Ok(id) }
}

pub(super) fn timer_settime(id: i32, flags: c_int, new: Ptr<[timespec; 2]>, old: Ptr<[timespec; 2]>) -> Result<()> {
    set_timer(created(id)?, flags, new, old)
}

pub(super) fn timer_getoverrun(id: i32) -> Result<u32> {
    kernel(|kernel| kernel.describe_timer(created(id)?)).map(|(.., overruns)| overruns)
}

pub(super) fn timer_delete(id: i32) -> Result<()> {
    kernel(|kernel| kernel.delete_timer(created(id)?))
}
