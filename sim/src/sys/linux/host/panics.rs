//! What a panic does to a run.
//!
//! | The panic is | It |
//! |---|---|
//! | The simulator's own | Ends the run as an internal failure |
//! | The program's | Fails the run where it is raised, before anything unwinds |
//! | The program's, and panics are allowed | Is a note in the trace, and unwinds. It fails the run if it [escapes](escaped) |

use std::any::Any;
use std::collections::VecDeque;
use std::panic::PanicHookInfo;

use super::ending::{self, finish};
use super::{backtrace, output};
use crate::kernel::ThreadId;
use crate::model::{EventKind, Failure, FailureKind, short_path};
use crate::sys::linux::base::mode::{self, Mode, SeedCell, kernel};
use crate::sys::render;

/// How many of the latest panics are remembered. One that is passed on with `resume_unwind` may escape after others.
const REMEMBERED: usize = 64;

/// A panic that was left to unwind.
struct Raised {
    thread: ThreadId,
    text: String,
    failure: Failure,
}

/// Newest first.
static RAISED: SeedCell<VecDeque<Raised>> = SeedCell::new(VecDeque::new());

pub(in crate::sys) fn install_hook() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| if mode::get() == Mode::Outside { usual(info) } else { panicked(info) }));
}

pub(in crate::sys) fn text_of(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(not a string)")
}

/// Whether a panic in this mode and this file is the simulator's fault. Those of `api` tell the user of a misuse.
fn is_ours(mode: Mode, file: &str) -> bool {
    let source = file!().strip_suffix("sys/linux/host/panics.rs").expect("that is this file");
    let layer = file.strip_prefix(source).and_then(|rest| rest.split_once('/')).map(|(layer, _)| layer);
    mode == Mode::Kernel || matches!(layer, Some("model" | "kernel" | "sys"))
}

fn are_allowed() -> bool {
    mode::peek(|kernel| kernel.run.settings.allows_panics)
}

fn panicked(info: &PanicHookInfo<'_>) {
    let at = info.location().expect("every panic has a location");
    let text = text_of(info.payload());
    let line = || format!("{}:{}", short_path(at.file()), at.line());
    if is_ours(mode::get(), at.file()) {
        ending::fail(FailureKind::Internal, |thread| {
            let blame = "This is a fault of the simulator, and says nothing about the code under test";
            format!("rerace itself panicked at {}, while running {thread}: {text}\n{blame}", line())
        });
    }
    let text = render(format_args!("{text}"));
    let failure = |thread: &str| Failure {
        place: Some(format!("{}:{}", line(), at.column())),
        ..Failure::new(FailureKind::Panic, format!("{thread} panicked at {}: {text}", line()))
    };
    if !are_allowed() {
        // SAFETY: the run ends here.
        finish(Some(failure(&unsafe { ending::last_thread() })));
    }
    let (thread, mut failure, is_traced) = kernel(|kernel| {
        let thread = kernel.threads.current();
        let failure = failure(&kernel.describe_thread(thread));
        kernel.run.say(kernel.current_node(), EventKind::Note, None, &failure.message);
        (thread, failure, kernel.run.trace.is_kept())
    });
    RAISED.with(|raised| {
        if is_traced {
            failure.detail = backtrace::capture(false, 16);
        }
        raised.truncate(REMEMBERED - 1);
        raised.push_front(Raised { thread, text: text.clone(), failure });
    });
}

/// A function that runs as a program has panicked at this file, line and column. If that is allowed, it tells of it itself.
pub(in crate::sys) fn in_program(place: &str, text: &str) {
    if !are_allowed() {
        // SAFETY: the run ends here.
        let (thread, place) = (unsafe { ending::last_thread() }, short_path(place));
        let message = format!("{thread} panicked at {}: {text}", place.rsplit_once(':').map_or(place, |it| it.0));
        finish(Some(Failure { place: Some(place.to_owned()), ..Failure::new(FailureKind::Panic, message) }));
    }
}

/// Fails the run, because a panic has unwound out of the scenario's body or out of work that was given to a node.
pub(crate) fn escaped(payload: &dyn Any) -> ! {
    let text = render(format_args!("{}", text_of(payload)));
    let current = kernel(|kernel| kernel.threads.current());
    let known = RAISED.with(|raised| {
        let mut same = raised.iter().filter(|it| it.text == text);
        same.clone().find(|it| it.thread == current).or(same.next()).map(|it| it.failure.clone())
    });
    match known {
        Some(failure) => finish(Some(failure)),
        None => ending::fail(FailureKind::Panic, |thread| format!("{thread} panicked: {text}")),
    }
}

/// A panic begins to unwind. This catches those that our hook does not see because the program has replaced it.
pub(in crate::sys) fn begin_unwinding() {
    if !are_allowed() {
        // SAFETY: the run ends here.
        let thread = unsafe { ending::last_thread() };
        let message = format!("{thread} panicked{}", output::last_error_line());
        finish(Some(Failure { place: backtrace::innermost(), ..Failure::new(FailureKind::Panic, message) }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_ours_by_its_mode_or_by_its_file() {
        let beside = |path: &str| file!().replace("sys/linux/host/panics.rs", path);
        assert!(is_ours(Mode::Kernel, "library/core/src/time.rs") && is_ours(Mode::Simulated, &beside("sys/mod.rs")));
        assert!(!is_ours(Mode::Simulated, &beside("api/node.rs")) && !is_ours(Mode::Real, "src/kernel/mod.rs"));
    }
}
