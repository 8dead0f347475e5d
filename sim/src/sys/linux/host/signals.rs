//! Signals that end a run, and those that catch system calls and writes to mapped files.

use std::ffi::c_void;
use std::ops::Range;
use std::{io, ptr};

use libc::{c_int, siginfo_t};
use nix::sys::signal::{SigSet, Signal};

use super::real_io::REAL_IO;
use super::rewind::tripwire;
use super::upcalls::upcalls;
use super::{backtrace, ending, heap, output, threads};
use crate::model::FailureKind;
use crate::sys::linux::base::arch::guest::SIGNAL_STACK as STACK;
use crate::sys::linux::base::mode::{self, Mode};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{arch, code};

/// What the watchdog sends to a seed that has stopped taking steps.
pub(in crate::sys) const OVERRUN: c_int = libc::SIGXCPU;

/// Whether the run has had a program.
static IS_ROUTED: Plain<bool> = Plain::new(false);

/// Where libc's code starts and ends.
static LIBC: Plain<(usize, usize)> = Plain::new((0, 0));
static LIBC_RESTORER: Plain<usize> = Plain::new(0);

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

fn handle(signal: c_int, handler: Handler, flags: c_int) -> io::Result<()> {
    // SAFETY: all zeroes is an empty action, and the handler has the signature that `SA_SIGINFO` asks for.
    let result = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | flags);
        libc::sigaction(signal, &action, ptr::null_mut())
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(in crate::sys) fn install() -> io::Result<()> {
    let stack = libc::stack_t { ss_sp: STACK.0 as _, ss_flags: 0, ss_size: STACK.1 };
    // SAFETY: the stack has just been mapped, and is used for nothing else.
    if !heap::map_at(STACK.0, STACK.1) || unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, OVERRUN] {
        handle(signal, fatal, libc::SA_ONSTACK | libc::SA_RESETHAND)?;
    }
    // SAFETY: all zeroes is an empty action, which the call only fills in.
    let installed = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        action
    };
    LIBC_RESTORER.set(installed.sa_restorer.map_or(0, |function| function as usize));
    LIBC.set(code::of_libc().map_or((0, 0), |code| (code.start, code.end)));
    Ok(())
}

/// The code in libc by which a handler returns.
pub(in crate::sys) fn libc_restorer() -> usize {
    LIBC_RESTORER.get()
}

unsafe extern "C" fn fatal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let in_real_io = mode::get() == Mode::Real;
    if mode::get() == Mode::Outside {
        // SAFETY: the handler has been reset, so this ends the worker as the signal would have.
        unsafe { libc::raise(signal) };
        return;
    }
    tripwire::trip();
    // SAFETY: Linux passes the interrupted context, which is never resumed. Only the backtrace reads it.
    let at = arch::interrupted_at(unsafe { &mut *context.cast() });
    *at = (upcalls().origin_of)(*at as usize).map_or(*at, |origin| origin as i64);
    backtrace::INTERRUPTED.set(*at as usize);
    let kind = if signal == OVERRUN { FailureKind::Timeout } else { FailureKind::Crash };
    ending::fail(kind, |thread| match signal {
        OVERRUN if in_real_io => {
            // SAFETY: the run is ending, so whatever was interrupted never runs again.
            format!("{thread} ran out of real time while waiting for {}", unsafe { REAL_IO.seize() })
        }
        OVERRUN => overran(thread),
        libc::SIGABRT if heap::refused() > 0 && output::last_error_line().contains("memory allocation of") => {
            heap::out_of_memory(heap::refused())
        }
        libc::SIGABRT => format!("{thread} aborted{}", output::last_error_line()),
        // SAFETY: Linux passes a valid `info`, and it has an address for these signals.
        _ if threads::is_below_a_stack(unsafe { (*info).si_addr() } as usize) => format!("stack overflow in {thread}"),
        libc::SIGSEGV | libc::SIGBUS => format!("{thread} touched invalid memory"),
        _ => format!("{thread} ran an illegal instruction or divided by zero"),
    })
}

fn overran(thread: &str) -> String {
    format!("{thread} ran out of real time without a step: it spins, or is blocked outside the simulation")
}

pub(in crate::sys) fn fail_as_overrun() -> ! {
    ending::fail(FailureKind::Timeout, overran)
}

/// Asks Linux to send us the program's system calls that do not come from libc, as rustix's do.
pub(in crate::sys) fn trap_system_calls() {
    // This handler may switch threads, so it stays on the thread's own stack and leaves the signal unblocked.
    let _ = handle(libc::SIGSYS, trapped, libc::SA_NODEFER);
    trap_all_but(LIBC.get().0..LIBC.get().1, mode::trapping());
}

/// Whether that would trap a call that is made from this address now.
pub(in crate::sys) fn would_trap(address: usize) -> bool {
    mode::is_program_running() && !is_in_libc(address)
}

fn is_in_libc(address: usize) -> bool {
    (LIBC.get().0..LIBC.get().1).contains(&address)
}

/// Calls are trapped while the byte at `selector`, which must be a static's, is 1. False before Linux 5.11.
pub(in crate::sys) fn trap_all_but(exempt: Range<usize>, selector: usize) -> bool {
    const PR_SET_SYSCALL_USER_DISPATCH: usize = 59;
    let arguments = [PR_SET_SYSCALL_USER_DISPATCH, 1, exempt.start, exempt.len(), selector, 0];
    // SAFETY: each selector is only ever 0 or 1.
    unsafe { arch::system_call(libc::SYS_prctl, arguments) == 0 }
}

/// Has libc's own calls sent to us too, for the rest of the run. Each then costs a signal. False if Linux cannot.
pub(in crate::sys) fn trap_libc() -> bool {
    tripwire::trip();
    if !trap_all_but(arch::exempt::code(), mode::trapping()) {
        return false;
    }
    arch::exempt::handle(libc::SIGSYS, trapped as Handler as usize, libc::SA_NODEFER);
    let _ = SigSet::from(Signal::SIGSYS).thread_unblock();
    true
}

/// Makes sure that a handler of the program's does not block the trap, which would end the process at its first call.
pub(in crate::sys) fn keep_trapping_during(signal: c_int) {
    // SAFETY: all zeroes is an empty action, and the one that is set differs from the program's only in its mask.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, ptr::null(), &mut action) == 0
            && libc::sigismember(&action.sa_mask, libc::SIGSYS) == 1
        {
            libc::sigdelset(&mut action.sa_mask, libc::SIGSYS);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// From now on a bad address may be only the first write to a page of a mapped file.
pub(in crate::sys) fn catch_mapped_writes() {
    if !IS_ROUTED.get() {
        arch::exempt::handle(libc::SIGSEGV, faulted as Handler as usize, libc::SA_ONSTACK);
    }
}

/// From now on any trap or fault may be a program's. libc's calls must be trapped already.
pub(in crate::sys) fn route_to_programs() {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    if !IS_ROUTED.get() {
        IS_ROUTED.set(true);
        arch::guest::ON_FAULT.set(faulted as Handler as usize);
        arch::guest::ON_SYSTEM_CALL.set(trapped as Handler as usize);
        for signal in [SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, OVERRUN] {
            // A program's handler never returns, so it must leave no signal blocked.
            arch::exempt::handle(
                signal,
                arch::guest::on_signal as *const () as usize,
                libc::SA_ONSTACK | libc::SA_NODEFER,
            );
        }
        trap_counter(true);
        // SAFETY: the call takes no pointer. The shell's mask would show in the modes of a program's files.
        unsafe { libc::umask(0o022) };
    }
}

/// Has a read of the time-stamp counter fault or not, in a run with programs. A real child process would inherit that.
#[inline]
pub(in crate::sys) fn trap_counter(traps: bool) {
    if IS_ROUTED.get() {
        // SAFETY: the call takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_TSC, if traps { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE }) };
    }
}

/// Ends the run, unless the fault is one that the simulator has asked for.
unsafe extern "C" fn faulted(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let counter = || {
        mode::privately(|| {
            trap_counter(false);
            (arch::guest::counter(), trap_counter(true)).0
        })
    };
    // SAFETY: Linux passes a valid `info` and context, and the arguments are those of any handler.
    unsafe {
        let registers = (&raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs).cast();
        let is_answered = match (signal, (*info).si_code) {
            (libc::SIGSEGV, libc::SI_KERNEL) => IS_ROUTED.get() && arch::guest::read_counter(&mut *registers, counter),
            (libc::SIGSEGV, _) => (upcalls().is_mapped_write)((*info).si_addr() as usize),
            _ => false,
        };
        if !is_answered {
            fatal(signal, info, context);
        }
    }
}

/// `rt_sigprocmask`, on the mask that the return from the trap will restore. It never blocks the trap itself.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn change_mask(mask: &mut u64, [how, new, old, ..]: [usize; 6]) -> isize {
    // SAFETY: each is null, or the address of a mask.
    let (new, old) = unsafe { ((new as *const u64).as_ref().copied(), (old as *mut u64).as_mut()) };
    let changed = match (how as c_int, new) {
        (_, None) => *mask,
        (libc::SIG_BLOCK, Some(new)) => *mask | new,
        (libc::SIG_UNBLOCK, Some(new)) => *mask & !new,
        (libc::SIG_SETMASK, Some(new)) => new,
        _ => return -libc::EINVAL as isize,
    };
    let before = std::mem::replace(mask, changed & !(1 << (libc::SIGSYS - 1) | 1 << (libc::SIGSEGV - 1)));
    old.into_iter().for_each(|old| *old = before);
    0
}

unsafe extern "C" fn trapped(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes the interrupted context, and the program vouches for the arguments of its own call.
    unsafe {
        let context = &mut *context.cast::<libc::ucontext_t>();
        let (number, arguments, _) = arch::trapped_call(context);
        let result = match number {
            _ if !is_in_libc(*arch::interrupted_at(context) as usize) => {
                Some((upcalls().system_call)(number, arguments))
            }
            libc::SYS_rt_sigprocmask => {
                Some(change_mask(&mut *ptr::from_mut(&mut context.uc_sigmask).cast(), arguments))
            }
            _ => (upcalls().call_inside_libc)(number, arguments),
        };
        match result {
            Some(result) => *arch::trapped_call(context).2 = result as i64,
            None => arch::exempt::repeat_call(context),
        }
    }
}

/// Has the run end as a timeout after a little more CPU time, or if it is blocked, a little more real time. If Linux
/// refuses, the watchdog still ends it.
pub(in crate::sys) fn overrun_soon() {
    for (clock, seconds) in [(libc::CLOCK_PROCESS_CPUTIME_ID, 2), (libc::CLOCK_MONOTONIC, 8)] {
        // SAFETY: all zeroes is valid for both structures, and the calls only use them and the timer's number.
        unsafe {
            let (mut event, mut when, mut timer) =
                (std::mem::zeroed::<libc::sigevent>(), std::mem::zeroed::<libc::itimerspec>(), 0_i32);
            (event.sigev_notify, event.sigev_signo, when.it_value.tv_sec) = (libc::SIGEV_SIGNAL, OVERRUN, seconds);
            let create = [clock as usize, &raw mut event as usize, &raw mut timer as usize, 0, 0, 0];
            if arch::system_call(libc::SYS_timer_create, create) == 0 {
                arch::system_call(libc::SYS_timer_settime, [timer as usize, 0, &raw const when as usize, 0, 0, 0]);
            }
        }
    }
}
