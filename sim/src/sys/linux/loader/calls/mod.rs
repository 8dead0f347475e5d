//! What becomes of each system call of a program's.
//!
//! | The call is | It is |
//! |---|---|
//! | About the process: its threads, memory, signals and limits | Answered from what is kept of it |
//! | In the [list](listed) of those that any node may make | Given our descriptors and paths, and then simulated or passed on like a node's |
//! | One that programs try, and can do without | Answered with `ENOSYS` |
//! | Any other | Refused by name. Nothing reaches Linux by default |
//!
//! [`descriptors`] has the calls that make or end descriptors, [`named`] those on paths, [`waits`] those that wait for
//! several, and [`machine`] those that ask about the process and its machine.

mod descriptors;
mod listed;
mod machine;
mod named;
mod waits;

use libc::*;

pub(super) use machine::first_limits;
use rerace_hooks::__program::CALL as HOOK;

use super::guest::Guest;
use super::life::Ending;
use super::signals::{self, Posted};
use super::{harness, hooks};
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::arch::guest::{CALLBACKS, CALLED_BACK};
use crate::sys::linux::base::mode::{as_program, kernel, peek};
use crate::sys::linux::host::unwind;
use crate::sys::linux::syscall::{self, clocks, memory, storage};

/// Makes a call as any node would, with our descriptors and paths.
///
/// # Safety
/// The arguments must suit the call.
#[inline]
pub(super) unsafe fn forward(number: c_long, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the caller vouches for the arguments.
    match as_program(|| unsafe { syscall::dispatch(number, arguments) }) {
        error @ -4095..0 => Err(Errno::new(-error as i32)),
        value => Ok(value as usize),
    }
}

/// Leaves the result in the thread's registers.
#[expect(non_upper_case_globals)]
pub(super) unsafe fn answer(guest: &mut Guest, number: c_long, arguments: [usize; 6]) {
    if !harness::is_invariant(number, arguments) {
        guest.varies();
    }
    // SAFETY: see the parent module's note. A call's modern form means the same.
    let result = unsafe {
        let (number, arguments) = storage::modern(number, arguments);
        decide(guest, number, arguments)
    };
    let flags = match number {
        SYS_sendto | SYS_sendmmsg => arguments[3],
        SYS_sendmsg => arguments[2],
        _ => 0,
    };
    match result {
        // A handler's return gives back whatever result it interrupted.
        _ if number == SYS_rt_sigreturn => {}
        Err(Errno::INTR) => guest.interrupted = Some((number, can_be_repeated(guest, number, arguments))),
        Err(Errno::PIPE) if flags as c_int & MSG_NOSIGNAL == 0 && number != SYS_connect => {
            guest.process(|process| process.post(Some(guest.thread), Posted::by_kernel(SIGPIPE)));
        }
        _ => {}
    }
    guest.registers.set_result(result.unwrap_or_else(|errno| -errno.number() as usize));
}

/// Whether `SA_RESTART` applies. It does not to a call that has a time limit.
#[expect(non_upper_case_globals)]
fn can_be_repeated(guest: &Guest, number: c_long, arguments: [usize; 6]) -> bool {
    let has_timeout = |ours| kernel(|kernel| kernel.socket_options(ours).is_ok_and(|it| it.timeouts != [None; 2]));
    match number {
        SYS_futex => arguments[3] == 0,
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg
        | SYS_sendfile | SYS_accept | SYS_accept4 | SYS_connect | SYS_flock | SYS_fcntl => {
            !guest.ours(arguments[0]).is_ok_and(has_timeout)
        }
        _ => false,
    }
}

#[expect(non_upper_case_globals)]
unsafe fn decide(guest: &mut Guest, number: c_long, arguments @ [a, b, c, d, ..]: [usize; 6]) -> Result<usize> {
    // SAFETY: see the parent module's note.
    unsafe {
        match number {
            SYS_clock_gettime
            | SYS_gettimeofday
            | SYS_time
            | SYS_futex
            | SYS_sched_yield
            | SYS_getrandom
            | SYS_uname
            | SYS_sched_getaffinity
            | SYS_sync => forward(number, arguments),
            SYS_nanosleep => sleep(CLOCK_MONOTONIC, 0, a, b),
            SYS_clock_nanosleep => sleep(a as clockid_t, b as c_int, c, d),

            SYS_clone => guest.clone_thread(arguments),
            SYS_fork | SYS_vfork => guest.refuse("fork"),
            SYS_exit => guest.exit_thread(a as u8),
            SYS_exit_group => guest.exit(Ending::Status(a as u8)),
            SYS_wait4 | SYS_waitid => Err(Errno::new(ECHILD)),

            SYS_brk => Ok(guest.process(|process| process.image.space.set_break(a))),
            SYS_mmap => map(guest, arguments),
            SYS_munmap => guest.process(|process| process.image.space.unmap(a, b)),
            SYS_mremap => guest.process(|process| process.image.space.remap(arguments)),
            SYS_mprotect | SYS_msync => {
                guest.process(|process| process.image.space.check(a, b)).and_then(|()| forward(number, arguments))
            }
            // Linux frees such pages whenever it pleases, so here it is at once.
            SYS_madvise if matches!(c as c_int, MADV_DONTNEED | MADV_FREE) => {
                guest.process(|process| process.image.space.check(a, b))?;
                forward(number, [a, b, MADV_DONTNEED as usize, 0, 0, 0])
            }

            SYS_rt_sigaction => guest.set_action(a, b, c),
            SYS_rt_sigprocmask => guest.change_mask(a as c_int, b, c),
            SYS_rt_sigreturn => guest.return_from_handler(),
            SYS_rt_sigpending => guest.pending(a),
            SYS_sigaltstack => guest.set_alternate_stack(a, b),
            SYS_rt_sigtimedwait => guest.await_signal(a, b, memory::timeout(c)?),
            SYS_pause | SYS_rt_sigsuspend => guest.with_mask(if number == SYS_pause { 0 } else { a }, || {
                signals::wait(None);
                Err(Errno::INTR)
            }),
            SYS_kill => guest.kill(a as i32, None, b),
            SYS_tkill => guest.kill(0, Some(a as i32), b),
            SYS_tgkill => guest.kill(a as i32, Some(b as i32), c),
            SYS_alarm => guest.alarm(a as u32),
            SYS_setitimer => guest.interval_timer(a as c_int, b, c),
            SYS_getitimer => guest.interval_timer(a as c_int, 0, b),

            HOOK => hooks::call(arguments),
            CALLED_BACK.. if number - CALLED_BACK < CALLBACKS.len() as c_long => {
                Ok(guest.answer_callback((number - CALLED_BACK) as usize, arguments))
            }
            _ => (descriptors::call(guest, number, arguments))
                .or_else(|| waits::call(guest, number, arguments))
                .or_else(|| named::call(guest, number, arguments))
                .or_else(|| listed::call(guest, number, arguments))
                .or_else(|| machine::call(guest, number, arguments))
                .unwrap_or_else(|| guest.refuse(&listed::name_of(number))),
        }
    }
}

unsafe fn sleep(clock: clockid_t, flags: c_int, time: usize, rest: usize) -> Result<usize> {
    // SAFETY: see the parent module's note.
    let time = unsafe { memory::timeout(time) }?.ok_or(Errno::FAULT)?;
    let until = if flags & TIMER_ABSTIME == 0 { clocks::after(time) } else { clocks::instant_of(clock, time) };
    as_program(|| clocks::sleep_until(until));
    let now = peek(|kernel| kernel.now());
    if now >= until {
        return Ok(0);
    } else if flags & TIMER_ABSTIME == 0 {
        // SAFETY: likewise.
        let _ = unsafe { memory::write(rest, [until.since(now).as_secs(), until.since(now).subsec_nanos().into()]) };
    }
    Err(Errno::INTR)
}

/// `mmap`, by which a loader also shows where it puts each library.
fn map(guest: &Guest, [address, length, protection, flags, fd, offset]: [usize; 6]) -> Result<usize> {
    let has = |flag: c_int| flags as c_int & flag != 0;
    guest.process(|process| {
        let ours = if has(MAP_ANONYMOUS) { -1 } else { process.files.ours(fd)? };
        let start = process.image.space.map([address, length, protection, flags, ours as usize, offset])?;
        if has(MAP_DENYWRITE) && offset == 0 && !has(MAP_FIXED) {
            unwind::add(start..start + length);
        }
        if has(MAP_DENYWRITE) && protection as c_int & PROT_EXEC != 0 {
            process.probe_library(ours, start - offset);
        }
        Ok(start)
    })
}
