//! `process_next_task` spawns a heartbeat task, and aborts it only on the path without errors. If the task's connection
//! breaks, a `?` returns first. The heartbeat goes on through the pool, so no worker ever reclaims the task.
//!
//! Not found in its tracker. Buggy: 0.2.0. No fixed release.

use jiff::{Span, ToSpan};
use rerace::{Scenario, Sim, secs};
use rerace_kit::Error;
use rerace_kit::jobs::{Handler, JobQueue};
use rerace_postgres::{Database, Postgres};
use sqlx::{PgPool, Transaction};
use underway::{Queue, Task, Worker, task};

pub fn scenario() -> Scenario {
    let migrate = async |url: String| underway::run_migrations(&PgPool::connect(&url).await?).await;
    let server = Postgres::new().named("underway").migrate(migrate).migrate_sql("CREATE TABLE charges (job text)");
    Scenario::new("underway/heartbeat-leak", run).fixture(server)
}

/// Books a charge in the task's own transaction. The one that enqueues has no handler.
struct Charge(Option<Handler>);

impl Task for Charge {
    type Input = String;
    type Output = ();

    async fn execute(&self, mut tx: Transaction<'_, sqlx::Postgres>, job: String) -> task::Result<()> {
        let charge = sqlx::query("INSERT INTO charges VALUES ($1)").bind(&job).execute(&mut *tx);
        let outcome = self.0.as_ref().expect("a worker has a handler").run_then(&job, charge).await;
        outcome.map_err(|failure| task::Error::Retryable(failure.to_string()))?;
        Ok(tx.commit().await?)
    }

    fn heartbeat(&self) -> Span {
        5.seconds()
    }
}

async fn run(sim: Sim) -> Result<(), Error> {
    let db = Database::start_named(&sim, "underway").await;
    let (pool, url) = (PgPool::connect(db.url()).await?, db.url().to_owned());
    let open = async |pool| Queue::builder().name("charges").pool(pool).build().await;
    let charges = open(pool.clone()).await?;
    JobQueue::new(
        async |job| Ok(charges.enqueue(&pool, &Charge(None), &job).await.map(drop)?),
        async move |handler| {
            let worker = Worker::new(open(PgPool::connect_lazy(&url)?).await?.into(), Charge(Some(handler)));
            Ok(worker.run_every(4.seconds()).await?)
        },
    )
    .effects(async || Ok(sqlx::query_scalar("SELECT job FROM charges").fetch_all(&pool).await?))
    .lease(secs(5))
    .server(db.node())
    .check(&sim)
    .await;
    Ok(())
}
