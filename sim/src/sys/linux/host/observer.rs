//! Telling the run that logs its accesses to memory of what else happens in it.

use std::ops::Range;

use crate::kernel::ThreadId;
use crate::sys::linux::base::mode::privately;
use crate::sys::linux::base::plain::Plain;

pub(in crate::sys) enum Happening {
    /// The current thread has created this one. `in_node` is false if either is a program's.
    Created {
        thread: ThreadId,
        in_node: bool,
    },
    /// The current thread has been given the processor. `in_node` says that it goes straight on with a node's code.
    Arrived {
        in_node: bool,
    },
    Freed(Range<usize>),
    /// The run is ending, from any state.
    Ending,
}

/// `None` in any other run.
pub(in crate::sys) static OBSERVER: Plain<Option<fn(Happening)>> = Plain::new(None);

#[inline(always)]
pub(super) fn tell(happening: impl FnOnce() -> Happening) {
    if let Some(observer) = OBSERVER.get() {
        privately(|| observer(happening()));
    }
}
