//! Signals that end a run, and those that catch system calls and writes to mapped files.

use std::ffi::c_void;

use std::{io, ptr};

use libc::{c_int, siginfo_t};
use nix::sys::signal::{SigSet, Signal};

use super::guard;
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

/// The signals that ask a process to end.
pub(crate) const END_REQUESTS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// Whether the run has had a program.
static HAS_PROGRAMS: Plain<bool> = Plain::new(false);

/// Where libc's code starts and ends.
static LIBC: Plain<(usize, usize)> = Plain::new((0, 0));

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

pub(in crate::sys) fn install() -> io::Result<()> {
    let stack = libc::stack_t { ss_sp: STACK.0 as _, ss_flags: 0, ss_size: STACK.1 };
    // SAFETY: the stack has just been mapped, and is used for nothing else.
    if !heap::map_at(STACK.0, STACK.1) || unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    arch::guest::ON_FAULT.set(faulted as Handler as usize);
    arch::guest::ON_SYSTEM_CALL.set(trapped as Handler as usize);
    for signal in [libc::SIGSYS, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, OVERRUN] {
        // This handler may switch threads, or never return, so it must leave no signal blocked.
        arch::exempt::handle(signal, arch::guest::on_signal as *const () as usize, libc::SA_ONSTACK | libc::SA_NODEFER);
    }
    arch::exempt::handle(libc::SIGABRT, fatal as Handler as usize, libc::SA_ONSTACK);
    LIBC.set(code::of_libc().map_or((0, 0), |code| (code.start, code.end)));
    Ok(())
}

/// As in `SIGTERM`.
pub(in crate::sys) fn spell(signal: c_int) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |it| it.as_str().to_owned())
}

unsafe extern "C" fn fatal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let in_real_io = mode::get() == Mode::Real;
    let is_outside = mode::get() == Mode::Outside;
    if !is_outside {
        tripwire::trip();
        mode::set(Mode::Kernel);
    }
    // SAFETY: this sets no handler. A second such signal then ends the process, as this one does a worker.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if is_outside {
            libc::raise(signal);
            return;
        }
    }
    // SAFETY: Linux passes the interrupted context, which is never resumed. Only the backtrace reads it.
    let at = arch::interrupted_at(unsafe { &mut *context.cast() });
    *at = (upcalls().origin_of)(*at as usize).map_or(*at, |origin| origin as i64);
    backtrace::INTERRUPTED.set(*at as usize);
    if signal == libc::SIGSEGV {
        // SAFETY: Linux passes a valid `info`, and it has an address for this signal.
        guard::check_fault(unsafe { (*info).si_addr() } as usize);
    }
    let kind = if signal == OVERRUN { FailureKind::Timeout } else { FailureKind::Crash };
    ending::fail(kind, |thread| match signal {
        OVERRUN if in_real_io => {
            // SAFETY: the run is ending, so whatever was interrupted never runs again.
            format!("{thread} ran out of real time while waiting for {}", unsafe { REAL_IO.seize() })
        }
        OVERRUN => overran(thread),
        libc::SIGABRT => aborted(thread),
        // SAFETY: Linux passes a valid `info`, and it has an address for these signals.
        _ if threads::is_below_a_stack(unsafe { (*info).si_addr() } as usize) => format!("stack overflow in {thread}"),
        libc::SIGSEGV | libc::SIGBUS => format!("{thread} touched invalid memory"),
        _ => format!("{thread} ran an illegal instruction or divided by zero"),
    })
}

fn aborted(thread: &str) -> String {
    match output::last_error_line() {
        line if heap::refused() > 0 && line.contains("memory allocation of") => heap::out_of_memory(heap::refused()),
        line => format!("{thread} aborted{line}"),
    }
}

/// A node has taken a signal that would end its process.
pub(in crate::sys) fn die_of(signal: c_int) -> ! {
    ending::fail(FailureKind::Crash, |thread| match signal {
        libc::SIGABRT => aborted(thread),
        _ => format!("{thread} died of {}", spell(signal)),
    })
}

/// Requests to end are blocked in a seed's process, so that one from outside cannot change the run. This one is let through.
pub(in crate::sys) fn raise_for_real(signal: c_int) {
    let request = Signal::try_from(signal).ok().filter(|it| END_REQUESTS.contains(it)).map(SigSet::from);
    let before = request.and_then(|request| request.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_UNBLOCK).ok());
    // SAFETY: the signal goes to this process alone.
    unsafe { libc::raise(signal) };
    before.map(|before| before.thread_set_mask());
}

fn overran(thread: &str) -> String {
    format!("{thread} ran out of real time without a step: it spins, or is blocked outside the simulation")
}

pub(in crate::sys) fn fail_as_overrun() -> ! {
    ending::fail(FailureKind::Timeout, overran)
}

fn is_in_libc(address: usize) -> bool {
    (LIBC.get().0..LIBC.get().1).contains(&address)
}

/// Calls are trapped while the byte at `selector`, which must be a static's, is 1. False before Linux 5.11.
pub(in crate::sys) fn trap_while(selector: usize) -> bool {
    let exempt = arch::exempt::code();
    const PR_SET_SYSCALL_USER_DISPATCH: usize = 59;
    let arguments = [PR_SET_SYSCALL_USER_DISPATCH, 1, exempt.start, exempt.len(), selector, 0];
    // SAFETY: each selector is only ever 0 or 1.
    unsafe { arch::system_call(libc::SYS_prctl, arguments) == 0 }
}

/// The run is about to have a program.
pub(in crate::sys) fn begin_programs() {
    if !HAS_PROGRAMS.get() {
        tripwire::trip();
        HAS_PROGRAMS.set(true);
        trap_counter(true);
    }
}

/// Has a read of the time-stamp counter fault or not, in a run with programs. A real child process would inherit that.
#[inline]
pub(in crate::sys) fn trap_counter(traps: bool) {
    if HAS_PROGRAMS.get() {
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
            _ if mode::get() == Mode::Outside => false,
            (libc::SIGSEGV, libc::SI_KERNEL) => {
                HAS_PROGRAMS.get() && arch::guest::read_counter(&mut *registers, counter)
            }
            (libc::SIGSEGV, _) => (upcalls().is_mapped_write)((*info).si_addr() as usize),
            _ => false,
        };
        let is_handled = || {
            signal != OVERRUN
                && !guard::contains((*info).si_addr() as usize)
                && mode::is_program_running()
                && (upcalls().handle_fault)(signal, info, context)
        };
        if !is_answered && !is_handled() {
            fatal(signal, info, context);
        }
    }
}

unsafe extern "C" fn trapped(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes the interrupted context, and the program vouches for the arguments of its own call.
    unsafe {
        let context = &mut *context.cast::<libc::ucontext_t>();
        let is_in_libc = is_in_libc(*arch::interrupted_at(context) as usize);
        match arch::trapped_call(context) {
            _ if !mode::is_program_running() => tripwire::touched(context),
            // A handler that was set before the run began has returned.
            (libc::SYS_rt_sigreturn, ..) if is_in_libc => arch::exempt::return_for_real(context),
            (number, arguments, _) => {
                *arch::trapped_call(context).2 = (upcalls().system_call)(number, arguments, is_in_libc) as i64
            }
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
