//! Putting a seed's process back as the fork left it, so that it can make the next run too.
//!
//! A run can change two things: the process's memory, and what Linux keeps for the process. The second takes a system call,
//! so the [`tripwire`] sees it, and that process ends with its run. After any other run the [`snapshot`] restores every
//! private page, the registers with them, and [`mark`] returns once more, as `fork` returns in each child.
//!
//! | Problem | Answer |
//! |---|---|
//! | A run may map memory or set a real handler, and glibc does such things by itself | Every real system call is trapped, in forked runs too. A few that only ask something are let through. The first other one rules out rewinding, and lifts the trap |
//! | Copying all memory back is slow | A first write to a page is a page fault. The list of written pages is read from `/proc/self/pagemap`, and only when the count of faults has moved |
//! | A program may read what it never wrote | Stacks and heaps go back to zeroes, exactly as a fork has them |
//! | Rewinding might be wrong in some way that nobody has thought of | A failure is confirmed and traced in a new fork, and `verify` compares rewound runs with forked ones |

mod snapshot;
pub(in crate::sys) mod tripwire;

use std::time::Duration;

use snapshot::Snapshot;

use super::guard;
use super::heap;
use super::upcalls::upcalls;
use crate::sys::linux::base::arch;
use crate::sys::linux::base::plain::Plain;

/// Below the signal stack, and so among the addresses that no snapshot covers.
const ADDRESS: usize = 0x1e00_0000_0000;
/// A run that has used more heap than this took so long that a fork is nothing beside it.
const MOST_HEAP: usize = 16 << 20;

/// All that outlives a rewind. It begins as zeroes.
#[repr(C, align(4096))]
struct Keep {
    /// For the code that copies all the other stacks.
    stack: [u8; 256 << 10],
    /// The stack pointer and the thread that [`mark`] returns on.
    resume: [usize; 2],
    /// The process's CPU time when its last run ended, in microseconds. Zero until then.
    used: u64,
    snapshot: Snapshot,
}

static IS_MARKED: Plain<bool> = Plain::new(false);

/// # Safety
/// It must be mapped, and no other reference to it may be used again.
unsafe fn keep() -> &'static mut Keep {
    // SAFETY: by the caller's promise. All zeroes is valid for each field.
    unsafe { &mut *(ADDRESS as *mut Keep) }
}

/// Marks the state to come back to. It first returns `None`, and then after each run that could be undone, the CPU time
/// that the process has used. Where Linux does not allow it, the process just never comes back.
pub(crate) fn mark() -> Option<Duration> {
    if !tripwire::is_laid() || !heap::map_at(ADDRESS, size_of::<Keep>()) {
        return None;
    }
    heap::populate();
    (upcalls().unlock_pads)();
    // SAFETY: the keep has just been mapped, and each reference to it ends before the next is made.
    unsafe {
        keep().resume[1] = libc::pthread_self() as usize;
        arch::call_on_stack(&raw mut keep().resume[0], keep().stack.as_mut_ptr_range().end, take_snapshot);
        Some(Duration::from_micros(keep().used)).filter(|used| !used.is_zero())
    }
}

unsafe extern "C" fn take_snapshot() -> ! {
    IS_MARKED.set(true);
    // SAFETY: `mark` has mapped the keep, and is suspended.
    unsafe {
        if keep().snapshot.take().is_none() {
            IS_MARKED.set(false);
        }
        resume()
    }
}

/// Ends a run that has left the tripwire intact: by rewinding if that is possible, and otherwise with the process.
pub(in crate::sys) fn end_run() -> ! {
    unsafe extern "C" fn rewind() -> ! {
        let heaps = heap::used();
        guard::clear();
        // SAFETY: no thread of the run goes on, so nothing refers to its memory. `usage` is a local of the right type.
        unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            arch::system_call(libc::SYS_getrusage, [libc::RUSAGE_SELF as usize, &raw mut usage as usize, 0, 0, 0, 0]);
            let faults = (usage.ru_minflt + usage.ru_majflt) as u64;
            if heaps[0].len() + heaps[1].len() > MOST_HEAP || keep().snapshot.restore(faults).is_none() {
                libc::_exit(0);
            }
            heaps.into_iter().for_each(|heap| (heap.start as *mut u8).write_bytes(0, heap.len()));
            let micros = |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64;
            keep().used = (micros(usage.ru_utime) + micros(usage.ru_stime)).max(1);
            resume()
        }
    }
    // SAFETY: the keep is mapped once the process is marked, and ending the process is always sound.
    unsafe {
        if IS_MARKED.get() {
            (upcalls().clear_files)();
            arch::call_on_stack(&mut 0, keep().stack.as_mut_ptr_range().end, rewind);
        }
        libc::_exit(0)
    }
}

/// # Safety
/// The stack that [`mark`] was called on must be as that left it.
unsafe fn resume() -> ! {
    // SAFETY: by the caller's promise.
    unsafe {
        let [stack, thread] = keep().resume;
        arch::switch(&mut 0, stack, thread);
    }
    unreachable!("an abandoned stack was resumed")
}
