//! What a scenario sees.

#![forbid(unsafe_code)]

mod backend;
mod cancel;
mod chaos;
mod crash;
pub mod database;
mod disk;
mod endings;
mod evidence;
mod fault;
mod fixture;
mod hold;
pub mod kit;
mod named;
mod node;
mod plain_test;
mod program;
mod runtime;
mod scenario;
mod servers;
mod setup;
mod sim;
mod task;
mod waiting;

use std::ops::{Bound, RangeBounds};
use std::time::Duration;

pub(crate) use backend::install_backend;
pub use chaos::{Chaos, ChaosPlan};
pub use disk::Disk;
pub(crate) use endings::{fail_with_error, uncaught};
pub use fault::Fault;
pub use fixture::Fixture;
pub use hold::{Deadline, Gate, Hold};
pub use named::Named;
pub use node::Node;
pub use plain_test::Executable;
pub(crate) use plain_test::arguments_for;
pub use program::command;
pub(crate) use program::judge_exits;
pub use scenario::{Scenario, Verdict};
pub(crate) use setup::judge_setup;
pub use sim::Sim;
pub use task::{Crashed, Task};

use crate::kernel::nanos;
pub use crate::model::{FaultKind, FileSystem};
use crate::sys;

/// This many milliseconds.
pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// This many seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Does real I/O from inside a simulation, usually with a [`Fixture`].
///
/// Inside the closure, sockets, clocks and processes are real. Simulated time stands still and no other thread runs,
/// so it must not wait for one, or start one. If it overruns, the report says that the run was waiting for `what`.
///
/// The run stays deterministic only if the closure's result is. Its allocations come from a separate heap, but copy
/// out any buffer whose capacity depends on real timing. Use and close real sockets only inside this function.
///
/// Outside a simulation this just calls the closure.
pub fn real_io<T>(what: &str, io: impl FnOnce() -> T) -> T {
    sys::real_io(what, io)
}

/// The first and last values of a range, in nanoseconds. `d..d` stands for exactly `d`.
#[track_caller]
fn span(range: impl RangeBounds<Duration>) -> (u64, u64) {
    let first = match range.start_bound() {
        Bound::Included(&first) => nanos(first),
        Bound::Excluded(&first) => nanos(first).saturating_add(1),
        Bound::Unbounded => 0,
    };
    let last = match range.end_bound() {
        Bound::Excluded(&end) if nanos(end) > first => nanos(end) - 1,
        Bound::Included(&last) | Bound::Excluded(&last) => nanos(last),
        Bound::Unbounded => panic!("a range of durations needs an end"),
    };
    assert!(first <= last, "this range of durations ends before it starts");
    (first, last)
}
