//! `do_retry_job` updates the table `jobs` with no `WHERE`. So each retry uses up a try of every job, and jobs fail for
//! good long before their own `max_retries`.
//!
//! Not found in its tracker. Buggy: 0.7.0. No fixed release.

use std::sync::Arc;

use effectum::{Job, JobRunner, Queue, RunningJob, Worker};
use rerace::{Scenario, Sim, secs};
use rerace_kit::Error;
use rerace_kit::jobs::{Handler, JobQueue};

pub fn scenario() -> Scenario {
    Scenario::new("effectum/retry-counts-all-jobs", run)
}

async fn run(sim: Sim) -> Result<(), Error> {
    // The queue is a library inside one process, so its workers share it, and cannot crash alone.
    let jobs = Arc::new(Queue::new(&sim.scratch().join("jobs.db")).await?);
    let served = jobs.clone();
    let job = || Job::builder("work").timeout(secs(5)).max_retries(3).backoff_initial_interval(secs(1));
    let queue = JobQueue::new(
        async |name| Ok(job().name(name).add_to(&jobs).await.map(drop)?),
        async move |handler| {
            let work = |job: RunningJob, handler: Handler| handler.run(job.name.as_deref().unwrap_or_default());
            let _worker =
                Worker::builder(&served, handler).jobs([JobRunner::builder("work", work).build()]).build().await?;
            std::future::pending().await
        },
    );
    queue.max_attempts(4).faults([rerace::FaultKind::Hold, rerace::FaultKind::Pause]).check(&sim).await;
    Ok(())
}
