//! The libc functions that differ from their system calls, in their arguments or in how they give an error.
//!
//! Each takes what the C function of the same name does, and the program vouches for that.

use std::time::Duration;

use libc::*;

use super::entries::real;
use crate::kernel::files::PROCESSORS;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::arch;
use crate::sys::linux::base::mode::{self, Mode, peek};
use crate::sys::linux::base::real::set_errno;
use crate::sys::linux::host::threads;
use crate::sys::linux::syscall::arguments::{Answer, Ptr, Span};
use crate::sys::linux::syscall::table::{Row, row_of, rows};
use crate::sys::linux::syscall::{self, as_raw, identity, scheduling};

/// Gives a result as libc does: -1, with the error in `errno`.
#[inline(always)]
fn as_libc(result: impl Answer) -> isize {
    result.encode().map_or_else(|errno| (set_errno(errno.number()), -1).1, |value| value as isize)
}

/// Gives it as pthread does: zero, or the error.
fn as_error(result: impl Answer) -> c_int {
    result.encode().err().map_or(0, Errno::number)
}

/// Arguments that are left out are zero.
///
/// # Safety
/// They must suit the call.
#[inline(always)]
unsafe fn make<const N: usize>(number: c_long, row: Row, given: [usize; N]) -> Result<usize> {
    // SAFETY: by the caller's promise.
    unsafe { syscall::call_in_node(number, row, std::array::from_fn(|index| given.get(index).copied().unwrap_or(0))) }
}

/// The same, as a libc function that is no more than its system call.
///
/// # Safety
/// As above.
#[inline(always)]
pub(super) unsafe fn call<const N: usize>(number: c_long, row: Row, given: [usize; N]) -> isize {
    // SAFETY: by the caller's promise.
    as_libc(unsafe { make(number, row, given) })
}

pub(super) unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: see the module's note, as for each block below.
    let result = unsafe {
        match (mode::get(), number) {
            (Mode::Real, libc::SYS_getrandom) => as_raw(rows::SYS_getrandom(&mut syscall::Node, arguments)),
            (Mode::Real, _) => arch::system_call(number, arguments),
            // Rust's locks wait and wake so.
            (_, libc::SYS_futex) => return call(number, rows::SYS_futex, arguments),
            _ => return call(number, row_of(number), arguments),
        }
    };
    as_libc(if (-4095..0).contains(&result) { Err(Errno::new(-result as i32)) } else { Ok(result as usize) })
}

/// The checked form of `recvfrom` has seven arguments.
pub(super) unsafe extern "C" fn recvfrom_chk(
    fd: usize,
    buffer: usize,
    size: usize,
    _room: usize,
    flags: usize,
    address: usize,
    length: usize,
) -> isize {
    // SAFETY: see above.
    unsafe { call(SYS_recvfrom, rows::SYS_recvfrom, [fd, buffer, size, flags, address, length]) }
}

pub(super) unsafe extern "C" fn clock_nanosleep(clock: usize, flags: usize, time: usize, rest: usize) -> c_int {
    // SAFETY: see above.
    as_error(unsafe { make(SYS_clock_nanosleep, rows::SYS_clock_nanosleep, [clock, flags, time, rest]) })
}

/// Gives the result, and the seconds that are left.
fn sleep_for(duration: Duration) -> (isize, i64) {
    let (time, mut rest) = (timespec::of(duration), timespec::of(Duration::ZERO));
    // SAFETY: both pointers are to locals.
    (
        unsafe { call(SYS_nanosleep, rows::SYS_nanosleep, [&raw const time as usize, &raw mut rest as usize]) },
        rest.tv_sec,
    )
}

pub(super) extern "C" fn usleep(micros: u32) -> isize {
    sleep_for(Duration::from_micros(micros.into())).0
}

pub(super) extern "C" fn sleep(seconds: u32) -> i64 {
    sleep_for(Duration::from_secs(seconds.into())).1
}

/// glibc would make the clock's number from the thread's simulated id, which is too large for that.
pub(super) extern "C" fn pthread_getcpuclockid(_: pthread_t, clock: Ptr<clockid_t>) -> c_int {
    as_error(clock.write(CLOCK_THREAD_CPUTIME_ID))
}

/// The address of a copy of a timeout, or null. The system calls change theirs, and these functions must not.
fn address_of(copy: &mut Option<timespec>) -> usize {
    copy.as_mut().map_or(0, |copy| std::ptr::from_mut(copy) as usize)
}

pub(super) unsafe extern "C" fn ppoll(entries: usize, count: usize, timeout: Ptr<timespec>, mask: usize) -> isize {
    let mut timeout = timeout.read_if_given();
    // SAFETY: see above.
    unsafe { call(SYS_ppoll, rows::SYS_ppoll, [entries, count, address_of(&mut timeout), mask]) }
}

pub(super) unsafe extern "C" fn pselect(
    count: usize,
    input: usize,
    output: usize,
    urgent: usize,
    timeout: Ptr<timespec>,
    mask: usize,
) -> isize {
    let mut timeout = timeout.read_if_given();
    // SAFETY: see above.
    unsafe {
        call(
            SYS_pselect6,
            rows::SYS_pselect6,
            [count, input, output, urgent, address_of(&mut timeout), &raw const mask as usize],
        )
    }
}

pub(super) extern "C" fn getrandom(buffer: Ptr<u8>, length: usize) -> isize {
    as_libc(identity::getrandom(buffer, length))
}

#[cfg_attr(madsim, allow(dead_code))]
pub(super) extern "C" fn getentropy(buffer: Ptr<u8>, length: usize) -> isize {
    getrandom(buffer, length).min(0)
}

pub(super) extern "C" fn arc4random() -> u32 {
    let mut bytes = [0; 4];
    mode::kernel(|kernel| kernel.fill_random(&mut bytes));
    u32::from_ne_bytes(bytes)
}

pub(super) extern "C" fn arc4random_uniform(bound: u32) -> u32 {
    // Numbers below this would make the low results likelier.
    let Some(least) = bound.wrapping_neg().checked_rem(bound) else { return 0 };
    std::iter::repeat_with(|| arc4random()).find(|&number| number >= least).expect("it never ends") % bound
}

#[cfg_attr(madsim, allow(dead_code))]
pub(super) extern "C" fn gethostname(buffer: Ptr<u8>, room: usize) -> isize {
    let name = identity::host_name();
    as_libc(if name.len() > room { Err(Errno::NAMETOOLONG) } else { buffer.fill(room, &name).map(drop) })
}

#[cfg_attr(madsim, allow(dead_code))]
pub(super) extern "C" fn sysconf(name: c_int) -> c_long {
    match name {
        _SC_NPROCESSORS_ONLN | _SC_NPROCESSORS_CONF => PROCESSORS.into(),
        // SAFETY: this is the real function of the same name, which takes any.
        _ => unsafe { real::sysconf.get::<unsafe extern "C" fn(c_int) -> c_long>()(name) },
    }
}

pub(super) extern "C" fn get_nprocs() -> c_int {
    PROCESSORS.into()
}

pub(super) extern "C" fn sched_getcpu() -> u32 {
    scheduling::processor()
}

#[cfg_attr(madsim, allow(dead_code))]
pub(super) extern "C" fn sched_getaffinity(id: pid_t, length: usize, mask: Ptr<u8>) -> isize {
    as_libc(scheduling::sched_getaffinity(id, length, mask).map(drop))
}

pub(super) extern "C" fn getpriority(which: u32, id: pid_t) -> isize {
    as_libc(scheduling::getpriority(which, id).map(|inverted| 20 - inverted))
}

/// glibc would keep a copy of a thread's settings, and would not know those of the threads that it did not start.
fn on_thread<T: Answer>(handle: pthread_t, act: impl FnOnce(pid_t) -> Result<T>) -> c_int {
    as_error(threads::find(handle).ok_or(Errno::SRCH).and_then(|thread| act(peek(|kernel| kernel.thread_id(thread)))))
}

pub(super) extern "C" fn pthread_getaffinity_np(handle: pthread_t, length: usize, mask: Ptr<u8>) -> c_int {
    on_thread(handle, |id| scheduling::sched_getaffinity(id, length, mask))
}

pub(super) extern "C" fn pthread_setaffinity_np(handle: pthread_t, length: usize, mask: Ptr<u8>) -> c_int {
    on_thread(handle, |id| scheduling::sched_setaffinity(id, length, mask))
}

pub(super) extern "C" fn pthread_getschedparam(handle: pthread_t, policy: Ptr<c_int>, priority: Ptr<c_int>) -> c_int {
    on_thread(handle, |id| {
        policy.write(scheduling::sched_getscheduler(id)?).and(scheduling::sched_getparam(id, priority))
    })
}

pub(super) extern "C" fn pthread_setschedparam(handle: pthread_t, policy: c_int, priority: Ptr<c_int>) -> c_int {
    on_thread(handle, |id| scheduling::sched_setscheduler(id, policy, priority))
}
