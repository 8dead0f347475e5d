//! The work that a job does.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rerace::{Node, Sim, operation};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use super::Terms;
use super::judge::{Judge, enforce};
use super::ledger::{Ending, Ledger, Run};
use crate::Error;
use crate::shared::Shared;

/// What a worker must call with each job. It may be cloned and sent anywhere.
#[derive(Clone)]
pub struct Handler {
    pub(super) sim: Sim,
    pub(super) terms: Arc<Terms>,
    pub(super) ledger: Shared<Ledger>,
    /// Tells the node `main` of each run that begins, so that it can aim at it.
    pub(super) begun: UnboundedSender<Begun>,
}

pub(super) struct Begun {
    pub worker: Node,
    /// How long the work will take.
    pub length: Duration,
}

/// The job failed. Tell the queue so, as your own handler would.
#[derive(Debug)]
pub struct Failed(String);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}

/// Writes down how a run ended, even if the queue cancels it.
struct Running<'a> {
    handler: &'a Handler,
    job: usize,
    run: usize,
    ending: Ending,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let ended = Some((self.handler.sim.now(), self.ending));
        self.handler.ledger.with(|ledger| ledger.jobs[self.job].runs[self.run].ended = ended);
    }
}

impl Handler {
    /// The name of the worker that this is called on, for a queue whose workers need one.
    pub fn worker(&self) -> String {
        self.sim.current_node().name().to_owned()
    }

    /// Does the job of this name, which takes simulated time. The future borrows nothing, so it can be spawned.
    ///
    /// # Errors
    /// As the seed says, if the queue has declared its [attempts](super::JobQueue::max_attempts).
    pub fn run(&self, job: &str) -> impl Future<Output = Result<(), Failed>> + Send + use<> {
        let (handler, job) = (self.clone(), job.to_owned());
        async move { handler.run_then(&job, async { Ok::<_, Error>(()) }).await }
    }

    /// Like [`run`](Handler::run), but a job that succeeds ends with `effect`, which may fail it too.
    pub async fn run_then<T, E: Into<Error>>(
        &self,
        job: &str,
        effect: impl Future<Output = Result<T, E>>,
    ) -> Result<(), Failed> {
        let (worker, operation) = (self.sim.current_node(), operation(format_args!("run {job}")));
        let (begun, judged) = self.ledger.with(|ledger| {
            let Some(place) = ledger.jobs.iter().position(|known| known.name == job) else {
                return (None, Judge { terms: &self.terms, ledger }.unknown_job(worker.name(), job));
            };
            let (worker, begun) = (worker.name().to_owned(), self.sim.now());
            ledger.jobs[place].runs.push(Run { worker, operation: operation.id(), begun, ended: None });
            let job = &ledger.jobs[place];
            let run = job.runs.len() - 1;
            (Some((place, run, run < job.failures as usize)), Judge { terms: &self.terms, ledger }.latest_run(job))
        });
        enforce(&self.sim, judged);
        let Some((job, run, is_to_fail)) = begun else { return Ok(()) };
        let mut running = Running { handler: self, job, run, ending: Ending::Failed };

        let length = self.length();
        // Nobody listens once the faults have healed.
        let _ = self.begun.send(Begun { worker, length });
        sleep(length).await;
        let outcome = match is_to_fail {
            true => Err(Failed("the kit fails this attempt".to_owned())),
            false => effect.await.map(drop).map_err(|error| Failed(error.into().to_string())),
        };
        match &outcome {
            Ok(()) => {
                running.ending = Ending::Succeeded;
                operation.end("ok");
            }
            Err(failure) => operation.end(format_args!("failed: {failure}")),
        }
        outcome
    }

    /// Without a heartbeat, a job ends well within its lease.
    fn length(&self) -> Duration {
        let lease = self.terms.lease;
        let lengths =
            [("brief", lease / 50), ("a while", lease / 5), ("long", lease / 2), ("beyond its lease", lease * 3 / 2)];
        self.sim.pick_value("the job is", &lengths[..3 + usize::from(self.terms.heartbeat.is_some())])
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler").finish_non_exhaustive()
    }
}
