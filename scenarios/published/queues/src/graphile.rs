//! `add_job` with a key races a worker that locks the job holding that key. The upsert then matches no row, the new job
//! is dropped, and the caller gets an error about decoding a null id.
//!
//! leo91000/graphile_worker_rs#378, commit 50f98ee. Buggy: 0.11.2. Fixed: 0.11.3.

use graphile_worker::{IntoTaskHandlerResult, JobSpec, TaskHandler, WorkerContext, WorkerOptions, WorkerUtils};
use rerace::{Scenario, Sim};
use rerace_kit::Error;
use rerace_kit::jobs::{Handler, JobQueue, Promise};
use rerace_postgres::{Database, Postgres};
use sqlx::PgPool;

pub fn scenario() -> Scenario {
    let migrate = async |url: String| Ok::<_, Error>(utils(&url).await?.migrate().await?);
    Scenario::new("graphile_worker/job-key", run).fixture(Postgres::new().named("graphile").migrate(migrate))
}

async fn utils(url: &str) -> Result<WorkerUtils, Error> {
    Ok(WorkerUtils::new(PgPool::connect(url).await?, "graphile_worker".into()))
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Refresh(String);

impl TaskHandler for Refresh {
    const IDENTIFIER: &'static str = "refresh";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        context.get_ext::<Handler>().expect("the worker has a handler").run(&self.0).await
    }
}

async fn run(sim: Sim) -> Result<(), Error> {
    let db = Database::start_named(&sim, "graphile").await;
    let (utils, url) = (utils(db.url()).await?, db.url().to_owned());
    let queue = JobQueue::new(
        async |job| Ok(utils.add_job(Refresh(job), JobSpec::builder().job_key("cache").build()).await.map(drop)?),
        async move |handler| {
            let options = WorkerOptions::default().database_url(&url).concurrency(2).add_extension(handler);
            Ok(options.define_job::<Refresh>().init().await?.run().await?)
        },
    );
    // A job replaces the waiting one that has its key.
    queue.except([Promise::AtLeastOnce]).server(db.node()).check(&sim).await;
    Ok(())
}
