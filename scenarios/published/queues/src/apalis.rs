//! A starting worker requeues the running jobs of every worker whose last heartbeat is older than this very moment.
//! That includes healthy workers, so their jobs run twice. This is the SQLite store.
//!
//! apalis-dev/apalis#507 and its comments. Buggy: 0.7.4. No fixed release was tried.

use apalis::prelude::{Storage, WorkerBuilder, WorkerFactoryFn};
use apalis_sql::sqlite::{SqlitePool, SqliteStorage};
use rerace::{Scenario, Sim, secs};
use rerace_kit::{Error, jobs::JobQueue};

pub fn scenario() -> Scenario {
    Scenario::new("apalis/start-requeues", run)
}

fn storage(pool: SqlitePool) -> SqliteStorage<String> {
    let config = apalis_sql::Config::new("jobs").set_poll_interval(secs(1)).set_keep_alive(secs(5));
    SqliteStorage::new_with_config(pool, config.set_reenqueue_orphaned_after(secs(20)))
}

async fn run(sim: Sim) -> Result<(), Error> {
    // apalis sleeps on futures-timer's one thread. If a worker started that, its crash would stop every node's timers.
    futures_timer::Delay::new(secs(0)).await;
    let url = format!("sqlite://{}?mode=rwc", sim.scratch().join("jobs.db").display());
    let pool = SqlitePool::connect(&url).await?;
    SqliteStorage::setup(&pool).await?;
    let queue = JobQueue::new(
        async |job| Ok(storage(pool.clone()).push(job).await.map(drop)?),
        async move |handler| {
            let worker = WorkerBuilder::new(handler.worker()).backend(storage(SqlitePool::connect_lazy(&url)?));
            worker.build_fn(move |job: String| handler.run(&job)).run().await;
            Ok(())
        },
    );
    queue.lease(secs(20)).heartbeat(secs(5)).check(&sim).await;
    Ok(())
}
