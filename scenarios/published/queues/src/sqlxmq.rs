//! sqlxmq's first lease is 1 s, and runs from the start of the poll's transaction. After a slow poll most of it is
//! gone, so another worker takes the job ahead of the keep-alive. The kit's default asks that a job outlast 5 s.
//!
//! The symptom is that of Diggsey/sqlxmq#25, #51 and #52. Seen in 0.6.0; no release changes it.

use rerace::{Scenario, Sim};
use rerace_kit::{Error, jobs::JobQueue};
use rerace_postgres::Database;
use sqlx::PgPool;
use sqlxmq::{CurrentJob, JobBuilder, JobRunnerOptions};

pub fn scenario() -> Scenario {
    Scenario::new("sqlxmq/slow-poll", run).fixture(crate::migrations::sqlxmq_server())
}

async fn run(sim: Sim) -> Result<(), Error> {
    let db = Database::start_named(&sim, "sqlxmq").await;
    let (pool, url) = (PgPool::connect(db.url()).await?, db.url().to_owned());
    let queue = JobQueue::new(
        async |job| Ok(JobBuilder::new(&job).set_retries(20).spawn(&pool).await.map(drop)?),
        async move |handler| {
            let work = move |mut job: CurrentJob| {
                let handler = handler.clone();
                tokio::spawn(async move { handler.run(job.name()).await.is_ok() && job.complete().await.is_ok() });
            };
            let _runner = JobRunnerOptions::new(&PgPool::connect_lazy(&url)?, work).run().await?;
            std::future::pending().await
        },
    );
    queue.server(db.node()).check(&sim).await;
    Ok(())
}
