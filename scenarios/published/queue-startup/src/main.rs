//! Two workers start together on an empty database. Both install the schema, and one fails on a unique key (23505).
//!
//! leo91000/graphile_worker_rs, commit 26956e5. Buggy: 0.13.3. Fixed: 0.13.4. No job runs, so the kit has no part.

use graphile_worker::WorkerOptions;
use rerace::{Crashed, Scenario, Sim, fail};
use rerace_postgres::{Database, Postgres};

fn main() -> std::process::ExitCode {
    rerace::main(vec![Scenario::new("graphile_worker/concurrent-migration", run).fixture(Postgres::new())])
}

async fn run(sim: Sim) -> Result<(), Crashed> {
    let db = Database::start(&sim).await;
    let starts = ["a", "b"].map(|name| {
        let url = db.url().to_owned();
        sim.node(name).spawn(async move { WorkerOptions::default().database_url(&url).init().await.map(drop) })
    });
    for start in starts {
        start.await?.unwrap_or_else(|error| fail!("starts", "a worker could not start: {error}"));
    }
    Ok(())
}
