//! The order of a run: workers start, jobs arrive amid faults, the faults heal, and the queue drains.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use rerace::{Node, Sim, fail, note, operation, sometimes};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{sleep, timeout};

use super::handler::{Begun, Handler};
use super::judge::{Judge, Judged, enforce};
use super::ledger::{Job, Ledger};
use super::troubles::Troubles;
use super::{JobQueue, Promise, Worker};
use crate::cancellations::Cancellations;
use crate::shared::Shared;

/// The chance that the last worker joins while a job runs, as in a deployment, and not at the start.
const JOINS_LATE: f64 = 0.75;
/// The chance that a job waits for its turn, and does not follow straight on the one before.
const ARRIVES_APART: f64 = 0.3;
/// The chance that a job fails at least once, if the queue retries.
const FAILS: f64 = 0.5;
/// A call of the node `main` is given up after this many leases.
const PATIENCE: u32 = 6;

struct Course<'a> {
    sim: Sim,
    queue: JobQueue<'a>,
    lease: Duration,
    handler: Handler,
    workers: Vec<Node>,
    /// A worker that has not started yet.
    latecomer: Cell<Option<Node>>,
}

pub(super) async fn run(sim: &Sim, queue: JobQueue<'_>) {
    let (begun, runs) = unbounded_channel();
    let (terms, ledger) = (Arc::new(queue.terms.clone()), Shared::new(Ledger::default()));
    let course = Course {
        sim: sim.clone(),
        lease: terms.lease,
        handler: Handler { sim: sim.clone(), terms, ledger, begun },
        workers: (1..=queue.workers).map(|number| sim.node(&format!("worker{number}"))).collect(),
        latecomer: Cell::new(None),
        queue,
    };
    for (place, worker) in course.workers.iter().enumerate() {
        if place >= 2 && place + 1 == course.workers.len() && sim.chance("a worker joins late", JOINS_LATE) {
            course.latecomer.set(Some(worker.clone()));
        } else {
            course.start(worker);
        }
    }
    sleep(course.lease / 5).await;
    course.work_amid_faults(runs).await;
    course.drain().await;
}

/// Runs a worker for as long as its node lives.
async fn supervise(worker: Worker, handler: Handler, pause: Duration) {
    loop {
        note!("the worker starts");
        match worker(handler.clone()).await {
            Ok(()) => note!("the worker has returned"),
            Err(error) => note!("the worker has failed: {error}"),
        }
        sleep(pause).await;
    }
}

impl Course<'_> {
    fn start(&self, node: &Node) {
        let (worker, handler, pause) = (self.queue.worker.clone(), self.handler.clone(), self.lease / 5);
        node.start(move || supervise(worker.clone(), handler.clone(), pause));
    }

    fn judge<R>(&self, question: impl FnOnce(Judge) -> R) -> R {
        self.handler.ledger.with(|ledger| question(Judge { terms: &self.queue.terms, ledger }))
    }

    fn enforce(&self, question: impl FnOnce(Judge) -> Judged) {
        enforce(&self.sim, self.judge(question));
    }

    async fn work_amid_faults(&self, mut runs: UnboundedReceiver<Begun>) {
        let JobQueue { server, faults, terms, cancels, .. } = &self.queue;
        let cancellations = Cancellations::new(&self.sim, *cancels);
        let troubles = RefCell::new(Troubles::new(&self.sim, &self.handler.ledger, server.clone(), terms, faults));
        let enqueue = async {
            for number in 1..=self.queue.jobs {
                if number > 1 && self.sim.chance("the next job comes apart", ARRIVES_APART) {
                    sleep(self.sim.duration("the next job comes after", self.lease / 100..=self.lease / 2)).await;
                }
                troubles.borrow_mut().aim_at_fetch(&self.workers);
                self.enqueue(format!("job{number}"), &cancellations).await;
            }
            sleep(self.lease).await;
        };
        let aim = async {
            while let Some(Begun { worker, length }) = runs.recv().await {
                troubles.borrow_mut().aim_at_run(worker, length);
                // A brief job would be over before a worker had started.
                if length > self.lease / 10 {
                    self.latecomer.take().inspect(|latecomer| self.start(latecomer));
                }
            }
        };
        tokio::select! {
            biased;
            () = enqueue => {}
            () = aim => unreachable!("the course keeps a handler, and so a sender"),
        }
        self.latecomer.take().inspect(|latecomer| self.start(latecomer));
        troubles.into_inner().heal().await;
    }

    async fn enqueue(&self, name: String, cancellations: &Cancellations) {
        let failures = self.queue.terms.max_attempts.map_or(0, |most| {
            let counts = [("once", 1), ("until its last attempt", most - 1), ("always", u32::MAX)];
            if self.sim.chance("the job fails", FAILS) {
                self.sim.pick_value("the job fails, how often", &counts)
            } else {
                0
            }
        });
        let ledger = &self.handler.ledger;
        let place = ledger.with(|ledger| {
            ledger.jobs.push(Job {
                name: name.clone(),
                offered: self.sim.now(),
                accepted: false,
                failures,
                runs: Vec::new(),
            });
            ledger.jobs.len() - 1
        });
        let (operation, begun) = (operation(format_args!("enqueue {name}")), self.sim.now());
        let outcome = timeout(PATIENCE * self.lease, cancellations.call((self.queue.enqueue)(name.clone()))).await;
        match outcome.unwrap_or_else(|_| Some(Err("no answer came".into()))) {
            None => operation.end("cancelled"),
            Some(Ok(())) => {
                operation.end("ok");
                ledger.with(|ledger| ledger.jobs[place].accepted = true);
            }
            Some(Err(error)) => {
                let error = error.to_string();
                operation.end(format_args!("failed: {error}"));
                self.enforce(|judge| judge.failed_enqueue(&name, begun, self.sim.now(), &error));
            }
        }
    }

    /// The effects in the store, if it keeps any, once they have been judged.
    async fn effects(&self) -> Option<Vec<String>> {
        let read = timeout(PATIENCE * self.lease, self.queue.effects.as_ref()?()).await;
        let effects = read.unwrap_or_else(|_| Err("no answer came".into()));
        let effects = effects.unwrap_or_else(|error| fail!("error", "the jobs' effects could not be read: {error}"));
        self.enforce(|judge| judge.effects(&effects));
        Some(effects)
    }

    async fn drain(&self) {
        note!("the faults have healed");
        let JobQueue { jobs, workers, terms, drain, .. } = &self.queue;
        let attempts = jobs.div_ceil(*workers) as u32 * terms.max_attempts.unwrap_or(1);
        let limit = drain.unwrap_or(self.lease * (10 + 2 * attempts));
        let is_drained = async || {
            let effects = self.effects().await;
            self.judge(|judge| judge.is_drained(effects.as_deref()))
        };
        if !terms.promises(Promise::AtLeastOnce) || self.sim.wait_until(limit, self.lease / 2, is_drained).await {
            // A job that runs once too often does so when a lease ends.
            sleep(2 * self.lease).await;
        }
        let effects = self.effects().await;
        self.enforce(|judge| judge.drained(effects.as_deref(), limit));
        let most_runs = self.judge(|judge| judge.ledger.jobs.iter().map(|job| job.runs.len()).max());
        sometimes!("a job ran", most_runs > Some(0));
        sometimes!("a job ran again", most_runs > Some(1));
    }
}
