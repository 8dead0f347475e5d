//! Making a known run again: judging it, fetching its trace, and noticing when it is not the same run.

mod rerun;
mod reshrink;
mod run;
mod saved;

pub(crate) use rerun::{ATTEMPTS, Divergence, MIGHT_BE_HANDLED, Rerun, confirm, divergence, each_page, trace};
pub(crate) use reshrink::{Reshrunk, lasting_run, reshrink};
pub(crate) use run::{Ending, Run};
pub(crate) use saved::{Expectation, SavedFailure};
