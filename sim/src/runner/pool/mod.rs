//! A set of workers that make runs in parallel and hand them back in order.

mod cache;
mod checkpoints;
mod ordered;
mod surveys;

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::checkpoints::{Checkpoints, setup_of};
use self::surveys::Surveys;
use crate::api::Scenario;
use crate::model::{Outcome, Plan, Request};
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
        let known = Arc::new((Surveys::default(), Checkpoints::default()));
        let pool = |start| {
            let (entry, observer, known) = (entry.clone(), observer.clone(), known.clone());
            Pool { entry, jobs, start, observer, idle: Mutex::default(), deadline: Mutex::default(), known }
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
    /// What has been learned of the scenarios.
    known: Arc<(Surveys, Checkpoints)>,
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
        let servers = super::servers::startups(scenario, request)?;
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut worker = idle.map_or_else(|| Worker::launch(&self.entry), Ok)?;
        let (surveys, checkpoints) = &*self.known;
        let mut run = |request: &Request, end| {
            let setup = request.setup.or(Option::map(end, |end| setup_of(request, end)));
            let whole = setup.map(|_| Request { servers: servers.clone(), setup, ..request.clone() });
            // What is only learned from a run needs no confirming.
            let start = if matches!(request.plan, Plan::Survey { .. }) && setup.is_some() { Start::Any } else { start };
            worker.run(scenario, whole.as_ref().unwrap_or(request), start, self.observer(), stop)
        };
        let mut seeking = Duration::ZERO;
        let result = checkpoints
            .find(scenario, request, |request| run(request, None).inspect(|sought| seeking = sought.cpu))
            .and_then(|end| surveys.run(scenario, request, |request| run(request, end)));
        if matches!(result, Ok(_) | Err(Error::Cancelled)) {
            self.idle.lock().expect("no holder panics").push(worker);
        }
        let mut outcome = result?;
        outcome.cpu += seeking;
        scenario.judge_panic(&mut outcome);
        Ok(outcome)
    }
}
