//! Noticing the first system call of a run that may change what Linux keeps for the process.
//!
//! While the wire is intact every system call is trapped. The program's own are simulated. Of the simulator's, a few that
//! only ask something are let through. Any other trips it: from then on only the program's are trapped, and the call is
//! made again. Every run has the wire, rewound or not, so it is never what makes two runs differ.

use libc::*;

use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{arch, mode};
use crate::sys::linux::host::signals;
use crate::sys::linux::host::upcalls::upcalls;

/// Each costs a signal, so after this many a fork is cheaper.
const MOST_QUESTIONS: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Absent,
    Laid,
    Tripped,
}

static STATE: Plain<State> = Plain::new(State::Absent);
/// Linux reads this at each call, and traps the call if it is set.
static IS_TRAPPING: Plain<bool> = Plain::new(false);
static QUESTIONS: Plain<u32> = Plain::new(0);

/// Call it once in a seed's process. It does nothing where Linux cannot trap calls.
pub(crate) fn lay() {
    if signals::trap_while(IS_TRAPPING.address()) {
        STATE.set(State::Laid);
    }
}

pub(in crate::sys) fn is_laid() -> bool {
    STATE.get() != State::Absent
}

#[inline(always)]
pub(in crate::sys) fn is_intact() -> bool {
    matches!(STATE.get(), State::Laid)
}

/// Starts or stops watching.
pub(in crate::sys) fn set_trapping(is_trapping: bool) {
    IS_TRAPPING.set(is_trapping && is_intact());
}

/// Lets these calls through, whatever they are.
#[inline]
pub(in crate::sys) fn step_over<R>(calls: impl FnOnce() -> R) -> R {
    let before = IS_TRAPPING.get();
    IS_TRAPPING.set(false);
    let result = calls();
    set_trapping(before);
    result
}

/// Gives up on rewinding this process.
#[inline]
pub(in crate::sys) fn trip() {
    if is_intact() {
        STATE.set(State::Tripped);
        IS_TRAPPING.set(false);
        // The process may be about to share memory with another.
        (upcalls().lock_pads)();
        signals::trap_while(mode::trapping());
    }
}

/// Whether the call changes nothing, never blocks, and gives the same answer when a signal handler makes it.
#[expect(non_upper_case_globals)]
fn only_asks(number: c_long, [_, b, c, ..]: [usize; 6]) -> bool {
    match number {
        SYS_getpid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid | SYS_uname | SYS_getcwd
        | SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat | SYS_statx | SYS_access | SYS_readlink
        | SYS_readlinkat | SYS_getrlimit | SYS_getrandom | SYS_clock_gettime | SYS_clock_getres => true,
        SYS_prlimit64 => c == 0,
        SYS_ioctl => b as u32 == TCGETS as u32,
        // glibc ends each `pthread_once` so. The process has no other OS thread to wake.
        SYS_futex => b as c_int == FUTEX_WAKE | FUTEX_PRIVATE_FLAG,
        _ => false,
    }
}

/// Answers a trapped call of the simulator's own.
///
/// # Safety
/// The context must be the one that Linux gave the running handler.
pub(in crate::sys) unsafe fn touched(context: &mut ucontext_t) {
    let (number, arguments, result) = arch::trapped_call(context);
    if only_asks(number, arguments) && QUESTIONS.get() < MOST_QUESTIONS {
        QUESTIONS.set(QUESTIONS.get() + 1);
        // SAFETY: whoever made the call vouches for its arguments.
        *result = step_over(|| unsafe { arch::system_call(number, arguments) }) as i64;
    } else {
        trip();
        arch::exempt::restart_call(context);
    }
}
