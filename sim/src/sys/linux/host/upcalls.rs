//! What this room asks of later ones, which it may not import. A worker fills the table in before its first seed.

use libc::{c_int, c_long, c_void, siginfo_t};

use crate::kernel::{Kernel, ThreadId};
use crate::model::Recording;
use crate::sys::linux::base::plain::Plain;

pub(in crate::sys) struct Upcalls {
    /// Answers a node's system call that was trapped, inside libc or not. An error is a negative number.
    pub system_call: unsafe fn(c_long, [usize; 6], bool) -> isize,
    /// Gives a node's fault to its own handler. False if it has none.
    pub handle_fault: unsafe fn(c_int, *mut siginfo_t, *mut c_void) -> bool,
    /// Whether a fault at this address was only the first write to a page of a mapped file.
    pub is_mapped_write: fn(usize) -> bool,
    /// `real_io` has ended, and may have changed the machine's files.
    pub refresh_files: fn(),
    /// Undoes the real calls that a run has made for its files, before a rewind.
    pub clear_files: fn(),

    /// Whether the thread that is being created serves the whole process, and so belongs to no one node.
    pub is_starting_helper: fn() -> bool,
    /// The current thread has created this one.
    pub thread_created: fn(ThreadId),
    /// The current thread's function has returned, and its destructors are about to run.
    pub thread_returned: fn(),
    /// The current thread has been switched to, in a run that [has forks](HAS_FORKS), and its memory may be away.
    pub bring_in_memory: fn(),

    /// The place in the program's code that an address in a pad stands for.
    pub origin_of: fn(usize) -> Option<usize>,
    /// These two drop and restore the bus locks of patched code.
    pub unlock_pads: fn(),
    pub lock_pads: fn(),

    /// These two are called only in a run that [is recorded](IS_RECORDED).
    pub record_step: fn(),
    pub record_wait: fn(),
    /// The run is ending, and whether it is stuck.
    pub end_recording: fn(&Kernel, bool) -> Option<Box<Recording>>,
    /// Adds the coverage counts of the programs that are still running.
    pub collect_coverage: fn(),
}

static TABLE: Plain<Option<&Upcalls>> = Plain::new(None);

/// Whether this run has a recorder.
pub(in crate::sys) static IS_RECORDED: Plain<bool> = Plain::new(false);

/// Whether some of this run's processes have the same addresses.
pub(in crate::sys) static HAS_FORKS: Plain<bool> = Plain::new(false);

pub(in crate::sys) fn install(table: &'static Upcalls) {
    TABLE.set(Some(table));
}

#[inline(always)]
pub(super) fn upcalls() -> &'static Upcalls {
    TABLE.get().expect("the worker has installed the table")
}
