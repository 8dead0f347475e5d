//! The ways in which a run ends.

use std::fmt::Write;
use std::sync::OnceLock;

use super::observer::{self, Happening};
use super::rewind::{self, tripwire};
use super::upcalls::{IS_RECORDED, upcalls};
use super::{backtrace, coverage, debugger, output, threads};
use crate::kernel::{Halt, ThreadId};
use crate::model::{Failure, FailureKind, Outcome, Request, gist};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{self, KERNEL, Mode, SeedCell, kernel, kernel_unchecked};

/// What a seed's process tells the process that started it.
pub(crate) trait Parent: Sync {
    fn deliver(&self, outcome: &Outcome);
    /// The program's code has stopped, so the time from here on is not the program's.
    fn is_ending(&self);
    fn awaits_debugger(&self);
    /// The run has changed nothing but memory.
    fn left_no_trace(&self);
    /// The run is at its checkpoint. True if later runs are to start from copies of this process.
    fn wants_copies(&self) -> bool;
    /// Makes a copy for this run, and then one for each later run. It returns only in those.
    fn make_copies(&self);
    /// What the run is to be from its checkpoint on.
    fn request(&self) -> Request;
}

pub(in crate::sys) static PARENT: OnceLock<&'static dyn Parent> = OnceLock::new();

/// Delivers the outcome, and ends or rewinds the process. No destructor runs, and no other thread runs again.
pub(crate) fn finish(failure: Option<Failure>) -> ! {
    mode::set(Mode::Kernel);
    if let Some(parent) = PARENT.get() {
        parent.is_ending();
        observer::tell(|| Happening::Ending);
        // SAFETY: this function never returns to whatever it interrupted.
        parent.deliver(&match unsafe { KERNEL.seize() } {
            Some(kernel) => {
                output::flush_all(kernel);
                let mut failure = failure.map(|failure| elaborate(failure, kernel.run.trace.is_kept()));
                failure.iter_mut().for_each(|failure| failure.message.extend(kernel.tell_stranding()));
                let recording =
                    (upcalls().end_recording)(kernel, failure.as_ref().is_some_and(|it| it.kind.is_stuck()));
                Outcome { recording, ..kernel.conclude(failure, meter::now()) }
            }
            None => Outcome { failure, ..Outcome::default() },
        });
    }
    coverage::collect();
    (upcalls().collect_coverage)();
    tripwire::set_trapping(false);
    if tripwire::is_intact() {
        PARENT.get().inspect(|parent| parent.left_no_trace());
        rewind::end_run();
    }
    // SAFETY: ending the process is always sound.
    unsafe { libc::_exit(0) }
}

/// Adds the place and the backtrace that a failure of its kind should have and lacks.
fn elaborate(mut failure: Failure, is_traced: bool) -> Failure {
    use FailureKind::*;
    if matches!(failure.kind, Crash | Unsupported) {
        failure.place.get_or_insert_with(|| gist(&failure.message));
    }
    let wants_backtrace = match failure.kind {
        Unsupported | Timeout | Internal => true,
        Panic | Crash | Livelock => is_traced,
        Check | Deadlock | Diverged => false,
    };
    if wants_backtrace && failure.detail.is_empty() && !IS_RECORDED.get() {
        failure.detail = backtrace::capture(matches!(failure.kind, Unsupported | Internal), 16);
    }
    failure
}

/// Acts on the kernel's halt.
#[cold]
pub(in crate::sys) fn halt() {
    match kernel_unchecked(|kernel| kernel.take_halt()) {
        Some(Halt::End(failure)) => finish(failure),
        Some(Halt::Break) => {
            mode::privately(|| debugger::wait(|| PARENT.get().iter().for_each(|parent| parent.awaits_debugger())))
        }
        Some(Halt::Record) => (upcalls().record_step)(),
        None => {}
    }
}

/// A deadlock in a traced run visits each stuck thread in turn, to take its backtrace.
struct Tour {
    failure: Failure,
    visiting: ThreadId,
    left: Vec<ThreadId>,
}

static TOUR: SeedCell<Option<Tour>> = SeedCell::new(None);

/// Ends a run that is stuck for this reason.
pub(crate) fn deadlock(why: &str) -> ! {
    const MOST_THREADS: usize = 32;
    let ((failure, stuck), current, traced) =
        kernel(|kernel| (kernel.deadlock(why), kernel.threads.current(), kernel.run.trace.is_kept()));
    if !traced {
        finish(Some(failure));
    }
    PARENT.get().inspect(|parent| parent.is_ending());
    // The current thread's stack has not been saved, so it is visited now or not at all.
    let left = stuck.iter().copied().filter(|&thread| thread != current).take(MOST_THREADS).collect();
    visit(Tour { failure, visiting: current, left }, stuck.contains(&current))
}

#[inline(always)]
pub(in crate::sys) fn continue_deadlock_tour() {
    if TOUR.peek(Option::is_some)
        && let Some(tour) = TOUR.with(Option::take)
    {
        visit(tour, true);
    }
}

#[cold]
fn visit(mut tour: Tour, is_stuck: bool) -> ! {
    let frames = if is_stuck { backtrace::capture(false, 3) } else { String::new() };
    if !frames.is_empty() {
        let thread = kernel(|kernel| kernel.describe_thread(tour.visiting));
        let _ = write!(tour.failure.detail, "{thread} waits in\n{frames}");
    }
    if tour.left.is_empty() {
        finish(Some(tour.failure));
    }
    let next = tour.left.remove(0);
    TOUR.with(|slot| *slot = Some(Tour { visiting: next, ..tour }));
    threads::abandon_for(next)
}

/// Ends the run, because this would escape the simulation or block its one OS thread.
pub(crate) fn refuse(what: &str) -> ! {
    fail(FailureKind::Unsupported, |thread| format!("{what} is not simulated (called by {thread})"))
}

/// Fails the run, in the name of the current thread, from any state.
pub(in crate::sys) fn fail(kind: FailureKind, message: impl FnOnce(&str) -> String) -> ! {
    // SAFETY: the run ends here.
    let thread = unsafe { last_thread() };
    finish(Some(Failure::new(kind, message(&thread))))
}

/// Leaves the program's code, from any state, and describes the thread that was running.
///
/// # Safety
/// The caller must never return to whatever it interrupted.
pub(in crate::sys) unsafe fn last_thread() -> String {
    mode::set(Mode::Kernel);
    // SAFETY: by the caller's promise, whoever has borrowed the kernel never runs again.
    let kernel = unsafe { KERNEL.seize() }.as_ref();
    kernel.map(|kernel| kernel.describe_thread(kernel.threads.current())).unwrap_or_default()
}
