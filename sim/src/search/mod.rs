//! Searches over scripts of choices: shrinking a failure, finding a lost one again, and trying every short script.

mod exhaust;
mod nearby;
mod probe;
mod shrink;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

pub(crate) use exhaust::{Coverage, Exhaust};
pub(crate) use probe::{Found, Probe};

use crate::Scenario;
use crate::model::{Outcome, Request};
use crate::pool::Pool;
use crate::process::Error;
use crate::shell::Progress;

type Take<'a> = dyn FnMut(Request, Outcome) -> ControlFlow<()> + Send + 'a;

/// Whatever makes the runs of one scenario. The searches are tested on plain functions.
pub(crate) trait Simulator {
    /// As [`Pool::stream`].
    fn stream(&self, requests: &mut (dyn Iterator<Item = Request> + Send), take: &mut Take<'_>) -> Result<(), Error>;
}

/// The real thing.
pub(crate) struct Workers<'a> {
    pub pool: &'a Pool,
    pub scenario: &'a Scenario,
    pub progress: &'a Progress<'a>,
}

impl Simulator for Workers<'_> {
    fn stream(&self, requests: &mut (dyn Iterator<Item = Request> + Send), take: &mut Take<'_>) -> Result<(), Error> {
        self.pool.stream(self.scenario, requests, |request, outcome| {
            self.progress.advance();
            take(request, outcome)
        })
    }
}
