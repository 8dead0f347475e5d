//! What is special about a program that is libtest running one test.
//!
//! Its first thread only starts the test's thread, waits for it and prints the verdict. So that one is never switched away,
//! and what it prints is left out of the trace.

use std::time::Duration;

use libc::*;

use super::guest::Guest;
use crate::kernel::process::Pid;
use crate::kernel::{Result, ThreadId, Time};
use crate::sys::linux::base::mode::peek;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::ending;

/// The timers of an idle server never stop, so a test that waits for ever beside one is no deadlock by the usual rule. It
/// is taken to hang once it has heard nothing for this long, while other processes have waited so many times.
const PATIENCE: Duration = Duration::from_secs(2 * 3600);
const IDLE_WAITS: u32 = 1000;

/// The test's process, when it last heard from outside, and how often others have waited since.
static NEWS: Plain<Option<(Pid, Time, u32)>> = Plain::new(None);

pub(super) struct Harness {
    own_thread: ThreadId,
    /// Whether the test has done anything whose result may depend on the seed.
    pub has_varied: bool,
}

impl Harness {
    pub fn new(pid: Pid, own_thread: ThreadId) -> Harness {
        NEWS.set(Some((pid, peek(|kernel| kernel.now()), 0)));
        Harness { own_thread, has_varied: false }
    }
}

/// Notes a call that has been answered, and ends the run if the test hangs.
#[expect(non_upper_case_globals)]
pub(super) fn follow(guest: &Guest, number: c_long, result: Result<usize>) {
    let Some((test, heard, waits)) = NEWS.get() else { return };
    let now = || peek(|kernel| kernel.now());
    match number {
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_wait4 if guest.pid == test && result.is_ok() => {
            NEWS.set(Some((test, now(), 0)));
        }
        SYS_epoll_wait | SYS_epoll_pwait | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_nanosleep
        | SYS_clock_nanosleep | SYS_futex
            if guest.pid != test =>
        {
            NEWS.set(Some((test, heard, waits.saturating_add(1))));
            if waits > IDLE_WAITS && now().since(heard) > PATIENCE {
                ending::deadlock(
                    "the test has heard nothing for two hours, while other processes only kept their timers",
                );
            }
        }
        _ => {}
    }
}

/// Whether a call is the same under any seed, if the test has one thread and reads no clock.
#[expect(non_upper_case_globals)]
pub(super) fn is_invariant(number: c_long, [first, ..]: [usize; 6]) -> bool {
    match number {
        SYS_write | SYS_writev => matches!(first as c_int, STDOUT_FILENO | STDERR_FILENO),
        SYS_brk
        | SYS_mmap
        | SYS_munmap
        | SYS_mremap
        | SYS_mprotect
        | SYS_madvise
        | SYS_rseq
        | SYS_set_robust_list
        | SYS_rt_sigprocmask
        | SYS_sigaltstack
        | SYS_prctl
        | SYS_gettid
        | SYS_sched_getaffinity
        | SYS_futex
        | SYS_sched_yield
        | SYS_nanosleep
        | SYS_clock_nanosleep
        | SYS_getcwd
        | SYS_exit
        | SYS_exit_group => true,
        _ => false,
    }
}

impl Guest {
    pub(super) fn is_the_harness(&self) -> bool {
        self.program(|program| program.harness.as_ref().is_some_and(|it| it.own_thread == self.thread))
    }

    /// The thread does something whose result may depend on the seed.
    pub(super) fn varies(&self) {
        self.program(|program| program.harness.iter_mut().for_each(|it| it.has_varied |= it.own_thread != self.thread));
    }
}
