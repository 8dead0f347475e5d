//! Making a known run again: judging it, fetching its trace, and noticing when it is not the same run.

mod rerun;
mod run;
mod saved;
mod settle;

pub(crate) use rerun::{ATTEMPTS, Divergence, MIGHT_BE_HANDLED, Rerun, confirm, divergence, each_page, trace};
pub(crate) use run::{Ending, Nearby, Run};
pub(crate) use saved::{Expectation, SavedFailure};
pub(crate) use settle::{Effort, Settled, reshrink, settle};
