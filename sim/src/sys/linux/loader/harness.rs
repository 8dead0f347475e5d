//! What is special about a program that is libtest running one test.
//!
//! Its first thread only starts the test's thread, waits for it and prints the verdict. So that one is never switched away,
//! and what it prints is left out of the trace.

use libc::*;

use super::guest::Guest;

use crate::kernel::ThreadId;

pub(super) struct Harness {
    pub own_thread: ThreadId,
    /// Whether the test has done anything whose result may depend on the seed.
    pub has_varied: bool,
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
