//! Two runners poll at once and pick the same row. The second waits for the first one's lock, and then updates the row
//! without asking again whether it is due, so both run the job.
//!
//! Diggsey/sqlxmq#23, commit 989b11f. Buggy: 0.3.4. Fixed: 0.3.5.

use rerace::{Scenario, Sim, secs};
use rerace_kit::{Error, jobs::JobQueue};
use rerace_postgres::Database;
use sqlx::PgPool;
use sqlxmq::{CurrentJob, JobBuilder, JobRunnerOptions};

pub fn scenario() -> Scenario {
    Scenario::new("sqlxmq/double-poll", run).fixture(crate::migrations::sqlxmq_server())
}

async fn run(sim: Sim) -> Result<(), Error> {
    let db = Database::start_named(&sim, "sqlxmq").await;
    let (pool, url) = (PgPool::connect(db.url()).await?, db.url().to_owned());
    let queue = JobQueue::new(
        async |job| {
            Ok(JobBuilder::new(&job).set_retries(20).set_retry_backoff(secs(10)).spawn(&pool).await.map(drop)?)
        },
        async move |handler| {
            let work = move |mut job: CurrentJob| {
                let handler = handler.clone();
                tokio::spawn(async move { handler.run(job.name()).await.is_ok() && job.complete().await.is_ok() });
            };
            let _runner = JobRunnerOptions::new(&PgPool::connect_lazy(&url)?, work).run().await?;
            std::future::pending().await
        },
    );
    queue.lease(secs(10)).heartbeat(secs(5)).server(db.node()).check(&sim).await;
    Ok(())
}
