//! System calls, for nodes and programs alike.
//!
//! Whether a call comes through a libc function, through `syscall` or as a bare instruction, it has one row in the
//! [`table`], which names its handler. A handler takes typed [`arguments`] and puts the call to the kernel. A call with no
//! row is refused, so nothing reaches Linux by default.
//!
//! | Modules | Handlers for |
//! |---|---|
//! | [`descriptors`], [`transfer`], [`polling`] | Any descriptor: copying and controlling; reads and writes; waiting |
//! | [`names`], [`contents`], [`status`], [`attributes`], [`locks`] | Files, whose calls are [`points`] |
//! | [`sockets`], [`messages`], [`options`] | Sockets, with their [`addresses`] |
//! | [`memory`] | Mappings, which lie in a [`space`]. Those of files that are shared are [`mappings`], and System V's are [`segments`] |
//! | [`clocks`], [`timers`], [`futex`] | Time, and waiting |
//! | [`process`], [`children`], [`identity`], [`scheduling`], [`signals`] | The process, its threads and its machine |
//!
//! [`real_files`] is the kernel's view of the real machine. A program's space lies in a [`region`], which its forks share
//! by way of [`layout`] and [`parking`].
//!
//! Handlers run in the program's mode, so that their waits count as its work. They must therefore allocate only inside
//! `kernel` or `privately`.

pub(super) mod addresses;
pub(super) mod arguments;
mod attributes;
mod children;
pub(super) mod clocks;
mod contents;
mod descriptors;
pub(super) mod futex;
pub(super) mod identity;
mod layout;
mod locks;
pub(super) mod mappings;
mod memory;
mod messages;
mod names;
mod options;
mod parking;
mod points;
mod polling;
mod process;
pub(super) mod real_files;
pub(super) mod region;
pub(super) mod scheduling;
mod segments;
pub(super) mod signals;
mod sockets;
pub(super) mod space;
mod status;
pub(super) mod table;
mod timers;
mod transfer;

use libc::c_long;

pub(crate) use self::contents::{cut_power, sync_disk};
pub(super) use self::process::{Caller, Clone, Node, Strings};
use self::table::Row;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::host::ending;
use crate::sys::{Unpreempted, busy};

/// Ends the run, because this is not simulated.
pub(super) fn refuse(what: impl std::fmt::Display) -> ! {
    ending::refuse(&kernel(|kernel| match kernel.is_node(kernel.process_id()) {
        true => what.to_string(),
        false => format!("{what} in {}", kernel.process().image.name),
    }))
}

/// Tells a program that this machine lacks something which real ones may lack too. If the run fails, a note says so.
fn note_lack(what: impl std::fmt::Display) {
    kernel(|kernel| !kernel.serves(kernel.threads.current()) && kernel.declined.insert(what.to_string()));
}

/// Servers try for such things and do without, so they get this error. A test would be blamed for it, and is refused.
fn decline(caller: &dyn Caller, what: impl std::fmt::Display, errno: Errno) -> Errno {
    if caller.is_a_test() {
        refuse(what);
    }
    note_lack(what);
    errno
}

/// Yields and clocks count for themselves. An allocator's calls depend on what the simulator has allocated.
#[inline(always)]
#[expect(non_upper_case_globals)]
fn is_work(number: c_long) -> bool {
    use libc::*;
    let counts_itself = matches!(number, SYS_sched_yield | SYS_clock_gettime | SYS_gettimeofday | SYS_time);
    !counts_itself && !matches!(number, SYS_brk | SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise)
}

/// Answers one call. Every call comes through here.
///
/// # Safety
/// The arguments must suit the row's call.
#[inline(always)]
pub(super) unsafe fn call(caller: &mut dyn Caller, number: c_long, row: Row, arguments: [usize; 6]) -> Result<usize> {
    if is_work(number) {
        busy::count_call();
    }
    super::instrument::watch::before_call(number);
    // SAFETY: by the caller's promise.
    unsafe { row(caller, arguments) }
}

/// Answers a node's call, and then runs the handlers of any signals that its thread has to take.
///
/// # Safety
/// As for [`call`].
#[inline(always)]
pub(super) unsafe fn call_in_node(number: c_long, row: Row, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: by the caller's promise.
    unsafe {
        let result = call(&mut Node, number, row, arguments);
        if !peek(|kernel| kernel.threads.is_signalled()) && result != Err(Errno::RESTART) && result != Err(Errno::INTR)
        {
            return result;
        }
        take_signals(result, number, row, arguments)
    }
}

#[cold]
unsafe fn take_signals(mut result: Result<usize>, number: c_long, row: Row, arguments: [usize; 6]) -> Result<usize> {
    loop {
        let first = signals::run_handlers();
        match result {
            // SAFETY: these are the arguments that the call was first made with.
            Err(errno) if signals::repeats(errno, first) => result = unsafe { call(&mut Node, number, row, arguments) },
            Err(Errno::RESTART) => return Err(Errno::INTR),
            result => return result,
        }
    }
}

/// A result as Linux gives it, with an error as a negative number.
#[inline(always)]
pub(super) fn as_raw(result: Result<usize>) -> isize {
    result.map_or_else(|errno| -(errno.number() as isize), |value| value as isize)
}

/// Answers a node's call that has been trapped.
///
/// # Safety
/// The arguments must suit the call.
pub(super) unsafe fn trapped(number: c_long, arguments: [usize; 6], is_in_libc: bool) -> isize {
    // glibc makes calls under locks of its own, and in one-time set-up that the simulator may have done for it.
    let _whole = is_in_libc.then(Unpreempted::begin);
    // SAFETY: by the caller's promise.
    as_raw(unsafe { call_in_node(number, table::row_of(number), arguments) })
}
