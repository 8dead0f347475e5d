//! Making a known run again: judging it, fetching its trace, and noticing when it is not the same run.

mod rerun;
mod reshrink;
mod run;

pub(crate) use rerun::{ATTEMPTS, Divergence, Rerun, confirm, divergence, each_page, trace};
pub(crate) use reshrink::{Reshrunk, reshrink};
pub(crate) use run::{Ending, Expectation, Run};
