//! The ways in which a run ends.

use std::ffi::c_void;
use std::fmt::Write;
use std::panic::PanicHookInfo;
use std::time::Duration;

use super::mode::{self, KERNEL, Mode, PARENT, SeedCell, kernel, kernel_unchecked};
use super::{backtrace, entries, meter, output, threads, watch};
use crate::kernel::{Halt, ThreadId};
use crate::model::{Failure, FailureKind};
use crate::sys::render;

/// Delivers the outcome and ends the process. No destructor runs, and no other thread runs again.
pub(crate) fn finish(mut failure: Option<Failure>) -> ! {
    mode::set(Mode::Kernel);
    // SAFETY: this function never returns to whatever it interrupted.
    if let (Some(kernel), Some(parent)) = (unsafe { KERNEL.seize() }, PARENT.get()) {
        output::flush_all(kernel);
        if let Some(failure) = &mut failure {
            let wanted = match failure.kind {
                FailureKind::Unsupported | FailureKind::Timeout => true,
                FailureKind::Panic | FailureKind::Crash | FailureKind::Livelock => kernel.run.trace.is_kept(),
                _ => false,
            };
            if wanted {
                failure.detail = backtrace::capture(failure.kind == FailureKind::Unsupported, 16);
            }
        }
        watch::add_source_lines(kernel);
        parent.deliver(&kernel.conclude(failure, meter::now()));
    }
    // SAFETY: ending the process is always sound.
    unsafe { libc::_exit(0) }
}

/// Acts on the kernel's halt.
#[cold]
pub(super) fn halt() {
    match kernel_unchecked(|kernel| kernel.take_halt()) {
        Some(Halt::End(failure)) => finish(failure),
        Some(Halt::Break) => mode::privately(wait_for_debugger),
        None => {}
    }
}

/// A debugger that attaches finds the process here, on the stack of the thread that took the step.
#[inline(never)]
fn wait_for_debugger() {
    // SAFETY: this only lets the user's debugger, which is not our parent, attach under Yama.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    PARENT.get().inspect(|parent| parent.awaits_debugger());
    while std::fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("TracerPid:\t0\n")) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A deadlock in a traced run visits each stuck thread in turn, to take its backtrace.
struct Tour {
    failure: Failure,
    visiting: ThreadId,
    left: Vec<ThreadId>,
}

static TOUR: SeedCell<Option<Tour>> = SeedCell::new(None);

pub(super) fn deadlock() -> ! {
    const MOST_THREADS: usize = 32;
    let (failure, stuck, current, traced) = kernel(|kernel| {
        (kernel.deadlock(), kernel.threads.live(), kernel.threads.current(), kernel.run.trace.is_kept())
    });
    if !traced {
        finish(Some(failure));
    }
    // The current thread's stack has not been saved, so it is visited now or not at all.
    let left = stuck.iter().copied().filter(|&thread| thread != current).take(MOST_THREADS).collect();
    visit(Tour { failure, visiting: current, left }, stuck.contains(&current))
}

#[inline(always)]
pub(super) fn continue_deadlock_tour() {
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

/// Fails the run, in the name of the current thread, from any state.
pub(super) fn fail(kind: FailureKind, message: impl FnOnce(&str) -> String) -> ! {
    // SAFETY: the run ends here.
    let thread = unsafe { last_thread() };
    finish(Some(Failure::new(kind, message(&thread))))
}

/// Leaves the program's code, from any state, and describes the thread that was running.
///
/// # Safety
/// The caller must never return to whatever it interrupted.
unsafe fn last_thread() -> String {
    mode::set(Mode::Kernel);
    // SAFETY: by the caller's promise, whoever has borrowed the kernel never runs again.
    let kernel = unsafe { KERNEL.seize() }.as_ref();
    kernel.map(|kernel| kernel.describe_thread(kernel.threads.current())).unwrap_or_default()
}

pub(super) fn catch_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| if mode::get() == Mode::Outside { usual(info) } else { panicked(info) }));
}

fn panicked(info: &PanicHookInfo<'_>) -> ! {
    let payload = info.payload();
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let text = text.unwrap_or("(not a string)");
    let text = if mode::get() == Mode::Kernel { text.to_owned() } else { render(format_args!("{text}")) };
    // SAFETY: the run ends here.
    let thread = unsafe { last_thread() };
    let place = info.location().map(|at| format!("{}:{}", backtrace::short_path(at.file()), at.line()));
    let at = place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
    finish(Some(Failure { place, ..Failure::new(FailureKind::Panic, format!("{thread} panicked{at}: {text}")) }))
}

/// Catches the panics that our hook does not see because the program has replaced it.
pub(super) unsafe extern "C-unwind" fn raise_exception(exception: *mut c_void) -> i32 {
    // SAFETY: an exception begins with 8 bytes that name its language.
    if matches!(&unsafe { *exception.cast::<[u8; 8]>() }, b"MOZ\0RUST" | b"TSUR\0ZOM") {
        fail(FailureKind::Panic, |thread| format!("{thread} panicked{}", output::last_error_line()));
    }
    // A C++ exception goes on its way. It lands in the program's code, so the mode must stay as it is.
    // SAFETY: this is the real function of the same name, and it has the same signature.
    unsafe { entries::real::_Unwind_RaiseException.get::<unsafe extern "C-unwind" fn(*mut c_void) -> i32>()(exception) }
}
