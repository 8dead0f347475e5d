//! A set of workers that make runs in parallel and hand them back in order.

mod ordered;

use std::ops::ControlFlow;
use std::sync::Mutex;

use crate::Scenario;
use crate::model::{Outcome, Request};
use crate::process::{Entry, Error, Worker};
use crate::shell::interrupt;

pub(crate) struct Pool {
    entry: Entry,
    jobs: usize,
    idle: Mutex<Vec<Worker>>,
}

impl Pool {
    /// Workers are launched when they are first needed.
    pub fn new(entry: Entry, jobs: usize) -> Pool {
        Pool { entry, jobs: jobs.max(1), idle: Mutex::default() }
    }

    /// Makes one run. An interrupt does not cancel it, so a failure can still be saved after one.
    pub fn run(&self, scenario: &Scenario, request: &Request) -> Result<Outcome, Error> {
        self.run_until(scenario, request, &|| false)
    }

    /// Makes every run, and returns the outcomes in the order of the requests.
    pub fn run_all(&self, scenario: &Scenario, requests: &[Request]) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::with_capacity(requests.len());
        self.stream(scenario, requests.iter().cloned(), |_, outcome| {
            outcomes.push(outcome);
            ControlFlow::Continue(())
        })?;
        Ok(outcomes)
    }

    /// Gives `take` each outcome in the order of the requests, until it breaks. What it sees does not depend on the
    /// number of jobs. An interrupt ends the stream with [`Error::Cancelled`].
    pub fn stream(
        &self,
        scenario: &Scenario,
        requests: impl Iterator<Item = Request> + Send,
        mut take: impl FnMut(Request, Outcome) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let run = |request: Request, unwanted: &dyn Fn() -> bool| {
            let outcome = self.run_until(scenario, &request, &|| unwanted() || interrupt::requested())?;
            Ok((request, outcome))
        };
        ordered::map(self.jobs, requests, run, |(request, outcome)| take(request, outcome))
    }

    fn run_until(&self, scenario: &Scenario, request: &Request, stop: &dyn Fn() -> bool) -> Result<Outcome, Error> {
        if stop() {
            return Err(Error::Cancelled);
        }
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut worker = idle.map_or_else(|| Worker::launch(&self.entry), Ok)?;
        let result = worker.run(scenario, request, stop);
        if matches!(result, Ok(_) | Err(Error::Cancelled)) {
            self.idle.lock().expect("no holder panics").push(worker);
        }
        result
    }
}
