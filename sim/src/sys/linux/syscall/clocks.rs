//! Reading clocks, sleeping, and timer descriptors.

use std::time::Duration;

use libc::clockid_t;

use super::memory;
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Kernel, Result, Time};
use crate::sys::linux::base::mode::peek;
pub(in crate::sys) use crate::sys::sleep_until;
use crate::sys::{Spin, kernel, spin};

#[inline]
fn read(kernel: &Kernel, clock: clockid_t) -> Duration {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => {
            kernel.run.clock.wall(kernel.current_node())
        }
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => kernel.now().since_start(),
        // The CPU time of a process or a thread that is named by its id.
        ..0 => kernel.now().since_start(),
        _ => kernel.run.clock.monotonic(),
    }
}

/// Fails unless Linux has such a clock. A negative number that ends in 3 stands for a device's.
#[inline(always)]
fn check(clock: clockid_t) -> Result<()> {
    let is_known = matches!(clock, 0..=libc::CLOCK_BOOTTIME_ALARM | libc::CLOCK_TAI) || (clock < 0 && clock & 3 != 3);
    if is_known { Ok(()) } else { Err(Errno::INVAL) }
}

/// The instant at which this clock will show this reading.
pub(in crate::sys) fn instant_of(clock: clockid_t, reading: Duration) -> Time {
    kernel(|kernel| kernel.now() + reading.saturating_sub(read(kernel, clock)))
}

#[inline]
pub(in crate::sys) fn after(duration: Duration) -> Time {
    peek(|kernel| kernel.now() + duration)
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
pub(super) unsafe fn get_time(clock: clockid_t, out: usize) -> Result<usize> {
    check(clock)?;
    let now = now(clock);
    // SAFETY: `out` is the call's `timespec`.
    unsafe { memory::write(out, [now.as_secs(), now.subsec_nanos().into()]) }
}

pub(super) unsafe fn time_of_day(out: usize) -> Result<usize> {
    let now = now(libc::CLOCK_REALTIME);
    // SAFETY: `out` is the call's `timeval`, or null.
    unsafe { memory::write(out, [now.as_secs(), now.subsec_micros().into()]) }.or(Ok(0))
}

pub(super) unsafe fn seconds(out: usize) -> Result<usize> {
    let seconds = now(libc::CLOCK_REALTIME).as_secs();
    // SAFETY: `out` is the call's `time_t`, or null.
    let _ = unsafe { memory::write(out, seconds) };
    Ok(seconds as usize)
}

pub(super) unsafe fn sleep_on(clock: clockid_t, flags: i32, time: usize) -> Result<usize> {
    check(clock)?;
    // SAFETY: `time` is the call's `timespec`.
    let time = unsafe { memory::timeout(time) }?.ok_or(Errno::FAULT)?;
    sleep_until(if flags & libc::TIMER_ABSTIME == 0 { after(time) } else { instant_of(clock, time) });
    Ok(0)
}

pub(in crate::sys) unsafe extern "C" fn clock_nanosleep(clock: clockid_t, flags: i32, time: usize) -> i32 {
    // SAFETY: `time` is the call's `timespec`.
    unsafe { sleep_on(clock, flags, time) }.err().map_or(0, Errno::number)
}

/// glibc would make the clock's number from the thread's simulated id, which is too large for that.
pub(in crate::sys) unsafe extern "C" fn pthread_getcpuclockid(_: libc::pthread_t, clock: &mut clockid_t) -> i32 {
    *clock = libc::CLOCK_THREAD_CPUTIME_ID;
    0
}

pub(in crate::sys) extern "C" fn usleep(micros: u32) -> i32 {
    sleep_until(after(Duration::from_micros(micros.into())));
    0
}

pub(in crate::sys) extern "C" fn sleep(seconds: u32) -> u32 {
    sleep_until(after(Duration::from_secs(seconds.into())));
    0
}

pub(super) fn open_timer(clock: clockid_t, flags: i32) -> Result<usize> {
    let has_timers = matches!(
        clock,
        libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC | libc::CLOCK_BOOTTIME..=libc::CLOCK_BOOTTIME_ALARM
    );
    if !has_timers || flags & !(libc::TFD_NONBLOCK | libc::TFD_CLOEXEC) != 0 {
        return Err(Errno::INVAL);
    }
    Ok(kernel(|kernel| kernel.files().open_timer(clock, flags & libc::TFD_NONBLOCK != 0)) as usize)
}

/// `timerfd_settime`, or without `new`, `timerfd_gettime`.
pub(super) unsafe fn set_timer(fd: Fd, flags: i32, new: usize, old: usize) -> Result<usize> {
    let file = kernel(|kernel| kernel.file_of(fd))?;
    let (clock, period, left) = kernel(|kernel| kernel.files().describe_timer(file))?;
    // SAFETY: each is null, or the call's `itimerspec`: a period, and then a time.
    unsafe {
        if let Some(period) = memory::timeout(new)? {
            let first = memory::timeout(new + size_of::<libc::timespec>())?.filter(|first| !first.is_zero());
            let due =
                first.map(|it| if flags & libc::TFD_TIMER_ABSTIME == 0 { after(it) } else { instant_of(clock, it) });
            kernel(|kernel| kernel.files().set_timer(file, due, period))?;
        }
        memory::write(old, [period, left].map(|time| [time.as_secs(), time.subsec_nanos().into()])).or(Ok(0))
    }
}
