//! Searches over scripts of choices: shrinking a failure, finding a lost one again, and trying every short script.

mod exhaust;
mod nearby;
mod probe;
mod shrink;
#[cfg(test)]
mod tests;
mod workload;

use std::ops::ControlFlow;
use std::time::Duration;

pub(crate) use exhaust::{Coverage, Exhaust};
pub(crate) use probe::{Found, Probe};

use crate::api::Scenario;
use crate::model::{Outcome, Request};
use crate::runner::Error;
use crate::runner::observer::Stage;
use crate::runner::pool::Pool;

/// The CPU time for shrinking one failure, unless the user says otherwise.
pub(crate) const DEFAULT_BUDGET: Duration = Duration::from_secs(120);

type Take<'a> = dyn FnMut(Request, Outcome) -> ControlFlow<()> + Send + 'a;

/// Whatever makes the runs of one scenario. The searches are tested on plain functions.
pub(crate) trait Simulator {
    /// As [`Pool::stream`].
    fn stream(&self, requests: &mut (dyn Iterator<Item = Request> + Send), take: &mut Take<'_>) -> Result<(), Error>;
}

/// A pool at work on one scenario, as one stage for the observer.
pub(super) struct Workers<'a> {
    pool: &'a Pool,
    scenario: &'a Scenario,
    stage: Stage<'a>,
}

impl<'a> Workers<'a> {
    pub fn begin(pool: &'a Pool, scenario: &'a Scenario, title: &str, total: Option<u64>) -> Workers<'a> {
        Workers { pool, scenario, stage: Stage::begin(pool.observer(), title, total) }
    }
}

impl Simulator for Workers<'_> {
    fn stream(&self, requests: &mut (dyn Iterator<Item = Request> + Send), take: &mut Take<'_>) -> Result<(), Error> {
        self.pool.stream(self.scenario, requests, |request, outcome| {
            self.stage.count_run();
            take(request, outcome)
        })
    }
}
