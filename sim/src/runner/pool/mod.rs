//! A set of workers that make runs in parallel and hand them back in order.

mod ordered;
mod surveys;

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use self::surveys::Surveys;
use crate::api::Scenario;
use crate::model::{Outcome, Request};
use crate::runner::process::{Entry, Start, Worker};
use crate::runner::{Error, Observer};

/// How many times a run is looked at, at about ten a second, before it is given up for an interrupt or a deadline.
/// Looks are counted, and not time, so that starting a worker or a fixture is no part of it.
const LOOKS_OF_GRACE: u32 = 25;

/// The workers that a command's runs are made by.
pub(crate) struct Pools {
    pub first: Pool,
    /// Its workers are other launches than those of `first`, and never rewind. It is for comparing two runs of one seed.
    pub second: Pool,
}

impl Pools {
    /// Uses every core unless `jobs` says otherwise. Workers are launched when they are first needed.
    pub fn new(entry: &Entry, jobs: Option<usize>, observer: Arc<dyn Observer>) -> Pools {
        let jobs = jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)).max(1);
        // Shared, so that a program which does not repeat itself diverges where it leaks, and not at its first switch.
        let surveys = Arc::new(Surveys::default());
        let pool = |start| {
            let (entry, observer, surveys) = (entry.clone(), observer.clone(), surveys.clone());
            Pool { entry, jobs, start, observer, idle: Mutex::default(), deadline: Mutex::default(), surveys }
        };
        Pools { first: pool(Start::Any), second: pool(Start::Forked) }
    }

    /// Ends the workers. They are launched again if there are more runs to make, and the surveys are kept.
    pub fn rest(&self) {
        [&self.first, &self.second].into_iter().for_each(|pool| pool.idle.lock().expect("no holder panics").clear());
    }
}

/// Up to `jobs` workers, each of which makes one run at a time.
pub(crate) struct Pool {
    entry: Entry,
    jobs: usize,
    /// For the runs of a stream.
    start: Start,
    observer: Arc<dyn Observer>,
    idle: Mutex<Vec<Worker>>,
    deadline: Mutex<Option<Instant>>,
    surveys: Arc<Surveys>,
}

impl Pool {
    pub fn observer(&self) -> &dyn Observer {
        &*self.observer
    }

    pub fn jobs(&self) -> usize {
        self.jobs
    }

    /// Has any run that goes on for some seconds beyond this instant end with [`Error::Cancelled`].
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        *self.deadline.lock().expect("no holder panics") = deadline;
    }

    /// Makes one run, in a new process. An interrupt gives it some seconds, so a failure can still be told after one.
    pub fn run(&self, scenario: &Scenario, request: &Request) -> Result<Outcome, Error> {
        self.run_until(scenario, request, Start::Forked, &|| false)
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
        let runs = requests.map(|request| ((), scenario, request));
        self.stream_many(runs, |()| false, |(), request, outcome| take(request, outcome))
    }

    /// Like [`stream`](Pool::stream), for the runs of several scenarios. Each has a tag, by which it may be withdrawn.
    pub fn stream_many<'a, T: Copy + Send>(
        &self,
        runs: impl Iterator<Item = (T, &'a Scenario, Request)> + Send,
        is_withdrawn: impl Fn(T) -> bool + Sync,
        mut take: impl FnMut(T, Request, Outcome) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let run = |(tag, scenario, request), is_unwanted: &dyn Fn() -> bool| {
            let stop = || is_unwanted() || is_withdrawn(tag) || self.observer.is_interrupted();
            match self.run_until(scenario, &request, self.start, &stop) {
                Err(Error::Cancelled) if is_withdrawn(tag) => Ok(None),
                outcome => Ok(Some((tag, request, outcome?))),
            }
        };
        ordered::map(self.jobs, runs, run, |made| match made {
            Some((tag, request, outcome)) if !is_withdrawn(tag) => take(tag, request, outcome),
            _ => ControlFlow::Continue(()),
        })
    }

    fn is_overdue(&self) -> bool {
        let deadline = *self.deadline.lock().expect("no holder panics");
        self.observer.is_interrupted() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn run_until(
        &self,
        scenario: &Scenario,
        request: &Request,
        start: Start,
        stop: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        if stop() {
            return Err(Error::Cancelled);
        }
        let late_looks = Cell::new(0);
        let stop = &|| stop() || (self.is_overdue() && late_looks.replace(late_looks.get() + 1) >= LOOKS_OF_GRACE);
        #[cfg(native)]
        let servers = super::servers::startups(scenario, request)?;
        #[cfg(not(native))]
        let servers = Vec::new();
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut worker = idle.map_or_else(|| Worker::launch(&self.entry), Ok)?;
        let result = self.surveys.run(scenario, request, |request| {
            let served = (!servers.is_empty()).then(|| Request { servers: servers.clone(), ..request.clone() });
            worker.run(scenario, served.as_ref().unwrap_or(request), start, self.observer(), stop)
        });
        if matches!(result, Ok(_) | Err(Error::Cancelled)) {
            self.idle.lock().expect("no holder panics").push(worker);
        }
        let mut outcome = result?;
        scenario.judge_panic(&mut outcome);
        Ok(outcome)
    }
}
