//! Letting the program's code use the real machine for a while.

use super::rewind::tripwire;
use super::upcalls::upcalls;
use super::{ending, signals};
use crate::model::Checkpoint;
use crate::sys::linux::base::mode::{Mode, SeedCell, get, kernel, set};
use crate::sys::linux::base::plain::Plain;

/// What the current [`real_io`] is waiting for.
pub(super) static REAL_IO: SeedCell<String> = SeedCell::new(String::new());

/// Whether the run has used it, and so may hold something real.
pub(in crate::sys) static HAS_BEEN_USED: Plain<bool> = Plain::new(false);

/// Leaves [`aside`], even if a panic unwinds out of it.
struct BackToSimulated {
    is_real: bool,
}

impl Drop for BackToSimulated {
    fn drop(&mut self) {
        self.is_real.then(|| signals::trap_counter(true));
        set(Mode::Simulated);
        self.is_real.then(upcalls().refresh_files);
    }
}

pub(crate) fn real_io<T>(what: &str, io: impl FnOnce() -> T) -> T {
    leave(what, true, io)
}

/// Runs the program's own code where the run cannot tell. It is for plain computation, so it costs less than [`real_io`].
pub(crate) fn aside<T>(what: &str, work: impl FnOnce() -> T) -> T {
    leave(what, false, work)
}

fn leave<T>(what: &str, is_real: bool, work: impl FnOnce() -> T) -> T {
    if get() != Mode::Simulated {
        return work();
    } else if is_real {
        // The run that seeks a checkpoint is no one's seed, so it must leave no mark. Nor could seeds share what is real.
        if kernel(|kernel| kernel.run.checkpoint == Some(Checkpoint::Sought)) {
            ending::finish(None);
        }
        tripwire::trip();
        HAS_BEEN_USED.set(true);
    }
    REAL_IO.with(|text| what.clone_into(text));
    set(Mode::Real);
    is_real.then(|| signals::trap_counter(false));
    let _back = BackToSimulated { is_real };
    work()
}
