//! Reading clocks, and sleeping.

use std::time::Duration;

use libc::*;

use super::arguments::{Ptr, Span};
use crate::kernel::{Errno, Kernel, Result, Time};
use crate::sys::linux::base::mode::peek;
use crate::sys::{Spin, kernel, sleep_until, spin};

#[inline]
fn read(kernel: &Kernel, clock: clockid_t) -> Duration {
    match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => kernel.wall(),
        // A negative number stands for the CPU time of a process or a thread that is named by its id.
        CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID | ..0 => kernel.now().since_start(),
        _ => kernel.run.clock.monotonic(),
    }
}

/// Fails unless Linux has such a clock. A negative number that ends in 3 stands for a device's.
#[inline(always)]
pub(super) fn check(clock: clockid_t) -> Result<()> {
    let is_known = matches!(clock, 0..=CLOCK_BOOTTIME_ALARM | CLOCK_TAI) || (clock < 0 && clock & 3 != 3);
    if is_known { Ok(()) } else { Err(Errno::INVAL) }
}

/// The instant at which this clock will show this reading.
pub(in crate::sys) fn instant_of(clock: clockid_t, reading: Duration) -> Time {
    kernel(|kernel| kernel.now() + reading.saturating_sub(read(kernel, clock)))
}

#[inline]
pub(super) fn after(duration: Duration) -> Time {
    peek(|kernel| kernel.now() + duration)
}

/// The instant that a time stands for, in a call whose flags say whether it is absolute.
pub(super) fn due(clock: clockid_t, flags: c_int, time: Duration) -> Time {
    if flags & TIMER_ABSTIME == 0 { after(time) } else { instant_of(clock, time) }
}

#[inline(always)]
fn now(clock: clockid_t) -> Duration {
    spin(Spin::ClockRead);
    peek(|kernel| {
        kernel.run.clock.count_read();
        read(kernel, clock)
    })
}

#[inline(always)]
pub(super) fn clock_gettime(clock: clockid_t, out: Ptr<timespec>) -> Result<()> {
    check(clock)?;
    out.write(Span::of(now(clock)))
}

/// An event loop that counts in floats adds this to the time, to see whether a timer is due.
pub(super) fn clock_getres(clock: clockid_t, out: Ptr<timespec>) -> Result<()> {
    check(clock).map(|()| out.write_if_given(Span::of(Duration::from_micros(1))))
}

pub(super) fn gettimeofday(out: Ptr<timeval>) {
    out.write_if_given(Span::of(now(CLOCK_REALTIME)));
}

pub(super) fn time(out: Ptr<u64>) -> u64 {
    let seconds = now(CLOCK_REALTIME).as_secs();
    out.write_if_given(seconds);
    seconds
}

/// It counts in hundredths of a second.
pub(super) fn times(out: Ptr<[u64; 4]>) -> u64 {
    let ticks = (now(CLOCK_PROCESS_CPUTIME_ID).as_millis() / 10) as u64;
    out.write_if_given([ticks, 0, 0, 0]);
    ticks
}

pub(super) fn getrusage(out: Ptr<rusage>) -> Result<()> {
    // SAFETY: all zeroes is a valid `rusage`.
    out.write(rusage { ru_utime: Span::of(now(CLOCK_PROCESS_CPUTIME_ID)), ..unsafe { std::mem::zeroed() } })
}

pub(super) fn sleep(clock: clockid_t, flags: c_int, time: Ptr<timespec>, rest: Ptr<timespec>) -> Result<()> {
    check(clock)?;
    let until = due(clock, flags, time.read()?.duration()?);
    sleep_until(until);
    let left = until.since(peek(Kernel::now));
    if left.is_zero() {
        return Ok(());
    } else if flags & TIMER_ABSTIME == 0 {
        rest.write_if_given(Span::of(left));
    }
    Err(Errno::INTR)
}
