//! A job that has timed out calls `checkpoint_json`, and is told `Error::Expired`. But `do_write_checkpoint` checks the
//! owner only for the expiry, and stores the payload regardless. The retry resumes from the checkpoint that was refused.
//!
//! Not found in its tracker. Buggy: 0.7.0. No fixed release. The kit has no checkpoints, so this has a check of its own.

use std::sync::Mutex;

use effectum::{Error, Job, JobRunner, Queue, RunningJob, Worker};
use rerace::{Scenario, Sim, always, note, secs};
use tokio::time::sleep;

/// The checkpoints that the queue refused.
static REFUSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn scenario() -> Scenario {
    Scenario::new("effectum/refused-checkpoint", run)
}

/// Works for about as long as the job's timeout, and saves a checkpoint at the end.
async fn work(job: RunningJob, sim: Sim) -> Result<(), Error> {
    let attempt = format!("{}-try{}", job.name.as_deref().unwrap_or_default(), job.current_try);
    let from: String = job.json_payload()?;
    let was_refused = REFUSED.lock().unwrap().contains(&from);
    always!("refused-checkpoint", !was_refused, "{attempt} resumed from the checkpoint of {from}, which was refused");
    sleep(sim.duration("work", secs(1)..secs(6))).await;
    let saved = job.checkpoint_json(&attempt).await;
    note!("checkpoint of {attempt}: {:?}", saved.as_ref().map(drop));
    REFUSED.lock().unwrap().extend(saved.is_err().then_some(attempt));
    Ok(())
}

async fn run(sim: Sim) -> Result<(), Error> {
    let queue = Queue::new(&sim.scratch().join("jobs.db")).await?;
    for name in ["job1", "job2", "job3"] {
        let job = Job::builder("work").name(name).json_payload("the start")?.timeout(secs(4));
        job.max_retries(20).backoff_initial_interval(secs(3)).backoff_multiplier(1.0).add_to(&queue).await?;
    }
    let _worker = Worker::builder(&queue, sim)
        .max_concurrency(4)
        .jobs([JobRunner::builder("work", work).build()])
        .build()
        .await?;
    sleep(secs(60)).await;
    Ok(())
}
