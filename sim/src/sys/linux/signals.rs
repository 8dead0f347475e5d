//! Signals that end a run, and the one that catches system calls made without libc.

use std::ffi::c_void;
use std::{io, ptr};

use libc::{c_int, siginfo_t};

use super::mode::{self, Mode, REAL_IO};
use super::{arch, calls, code, ending, heap, output, patch, threads};
use crate::model::FailureKind;

/// What the watchdog sends to a seed that has stopped taking steps.
const OVERRUN: c_int = libc::SIGXCPU;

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

pub(super) fn install() -> io::Result<()> {
    const STACK: (usize, usize) = (0x1f00_0000_0000, 4 << 20);
    let stack = libc::stack_t { ss_sp: STACK.0 as _, ss_flags: 0, ss_size: STACK.1 };
    // SAFETY: the stack has just been mapped, and is used for nothing else.
    if !heap::map_at(STACK.0, STACK.1) || unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, OVERRUN] {
        handle(signal, fatal, libc::SA_ONSTACK | libc::SA_RESETHAND)?;
    }
    // This handler may switch threads, so it stays on the thread's own stack and leaves the signal unblocked.
    handle(libc::SIGSYS, trapped, libc::SA_NODEFER)
}

unsafe extern "C" fn fatal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let in_real_io = mode::get() == Mode::Real;
    if mode::get() == Mode::Outside {
        // SAFETY: the handler has been reset, so this ends the worker as the signal would have.
        unsafe { libc::raise(signal) };
        return;
    }
    // SAFETY: Linux passes the interrupted context, which is never resumed. Only the backtrace reads it.
    let at = arch::interrupted_at(unsafe { &mut *context.cast() });
    *at = patch::origin_of(*at as usize).map_or(*at, |origin| origin as i64);
    let kind = if signal == OVERRUN { FailureKind::Timeout } else { FailureKind::Crash };
    ending::fail(kind, |thread| match signal {
        OVERRUN if in_real_io => {
            // SAFETY: the run is ending, so whatever was interrupted never runs again.
            format!("{thread} ran out of real time while waiting for {}", unsafe { REAL_IO.seize() })
        }
        OVERRUN => {
            format!("{thread} ran out of real time without a step: it spins, or is blocked outside the simulation")
        }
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

/// Asks Linux (5.11 and later) to send us the system calls that do not come from libc, as rustix's do. False if it
/// cannot.
pub(super) fn trap_system_calls() -> bool {
    const PR_SET_SYSCALL_USER_DISPATCH: usize = 59;
    code::of_libc().is_some_and(|libc| {
        let arguments = [PR_SET_SYSCALL_USER_DISPATCH, 1, libc.start, libc.len(), mode::trapping(), 0];
        // SAFETY: the selector is a static, and is only ever 0 or 1.
        unsafe { arch::system_call(libc::SYS_prctl, arguments) == 0 }
    })
}

unsafe extern "C" fn trapped(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes the interrupted context, and the program vouches for the arguments of its own call.
    unsafe {
        let (number, arguments, result) = arch::trapped_call(&mut *context.cast());
        *result = calls::dispatch(number, arguments) as i64;
    }
}
