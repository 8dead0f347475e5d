//! Joins a real program to the [kernel](crate::kernel): libc's entry points, the heap, and switching threads.

#[cfg(not(native))]
mod absent;
mod busy;
#[cfg(native)]
mod linux;
mod local;
mod program;
mod waker;

use std::fmt::Arguments;

#[cfg(not(native))]
pub(crate) use absent::*;
use busy::{Spin, spin};
#[cfg(native)]
pub(crate) use linux::*;
#[cfg(native)]
pub(crate) use local::count_sqlite_mutex;
pub(crate) use local::{Unpreempted, spawn_on};
pub(crate) use program::{Exit, Owner, ProgramId, Recipe, Role, last_lines};
pub(crate) use waker::AwaitFinder;

use crate::kernel::{Call, Kernel, NodeId, Time};
use crate::model::source::PointKind;
use crate::model::{EventKind, Family};

/// Calls `attempt` until it gives a value. Whenever it gives none, it must have blocked the current thread.
#[inline(always)]
pub(crate) fn wait_until<T>(mut attempt: impl FnMut(&mut Kernel) -> Option<T>) -> T {
    loop {
        if let Some(value) = kernel(
            #[inline(always)]
            |kernel| attempt(kernel),
        ) {
            return value;
        }
        busy::rest();
        suspend();
        busy::count_wait();
    }
}

/// A point: the current node may be held here.
#[inline]
pub(crate) fn reach_point(name: &str, kind: PointKind) {
    if kernel(|kernel| kernel.sched().reach_point(name, kind)) {
        suspend();
    }
}

/// Lets the other ready threads run first.
pub(crate) fn yield_now() {
    if kernel(|kernel| kernel.threads.others_are_ready().then(|| kernel.sched().yield_thread()).is_some()) {
        suspend();
    }
    spin(Spin::SystemCall);
}

/// A wait whose time is already up.
pub(crate) fn wait_no_time() {
    busy::pass_a_deadline();
    yield_now();
}

/// Only a signal wakes the thread any sooner.
pub(crate) fn sleep_until(until: Time) {
    if kernel(|kernel| kernel.now() >= until) {
        return wait_no_time();
    }
    wait_until(|kernel| {
        let over = kernel.now() >= until || kernel.threads.is_signalled();
        if !over {
            kernel.sched().block(Call::Sleep, Some(until));
        }
        over.then_some(())
    });
}

/// Like [`sleep_until`], but takes no step if nothing else would happen in the meantime.
#[cfg(any(feature = "turmoil", madsim))]
pub(crate) fn skip_to(until: Time) {
    busy::rest();
    if !kernel(|kernel| kernel.skip_to(until)) {
        sleep_until(until);
    }
}

/// Formats text from the program for the trace. This happens whether or not a trace is kept, since it runs the
/// program's own code.
pub(crate) fn render(text: Arguments<'_>) -> String {
    let _whole = Unpreempted::begin();
    text.to_string()
}

/// Records an event of this node, or of the current one.
pub(crate) fn say(node: Option<NodeId>, kind: EventKind, link: Option<u64>, text: Arguments<'_>) -> u64 {
    let text = render(text);
    kernel(|kernel| kernel.run.say(node.unwrap_or_else(|| kernel.current_node()), kind, link, &text))
}

/// Likewise, a fault that a sweep counts.
pub(crate) fn inject(node: Option<NodeId>, family: Family, text: Arguments<'_>) -> u64 {
    let text = render(text);
    kernel(|kernel| kernel.run.inject(node.unwrap_or_else(|| kernel.current_node()), family, &text))
}
