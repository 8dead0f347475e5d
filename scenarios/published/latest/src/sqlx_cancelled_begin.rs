//! A `Pool::begin` that is dropped returns its connection to the pool with a transaction open.
//!
//! launchbadge/sqlx #4393. Buggy: 0.8.4 to 0.9.0. Pull request #4394 fixes it.

use rerace::{Scenario, Sim, always};
use rerace_kit::workload::Workload;
use rerace_postgres::{Database, Postgres};
use sqlx::postgres::PgPoolOptions;

pub fn scenario() -> Scenario {
    Scenario::new("sqlx-cancelled-begin", body).fixture(Postgres::new())
}

async fn body(sim: Sim) {
    let db = Database::start(&sim).await;
    Workload::new(PgPoolOptions::new().max_connections(2).connect_lazy(db.url()).unwrap())
        .cancellable("transaction", |pool, _| async move { pool.begin().await.unwrap().commit().await.unwrap() })
        .operation("statement", |pool, _| async move {
            // PostgreSQL refuses this unless a transaction is open.
            let is_in_one = sqlx::raw_sql("SAVEPOINT probe").execute(&pool).await.is_ok();
            always!("no-open-transaction", !is_in_one, "the pool lent a connection that is inside a transaction");
        })
        .max_calls(40)
        .run(&sim)
        .await;
}
