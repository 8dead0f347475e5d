//! A worker stalls, its heartbeat lapses and the task is reclaimed, but nothing stops the old attempt. Stalled between the
//! dequeue and its advisory lock, it runs a task that has already succeeded and commits a second time (`charged-once`).
//! Stalled later, it marks the newer attempt as succeeded (`fenced-attempt`).
//!
//! Source: maxcountryman/underway commit 4327ea1, unreleased. Buggy: 0.2.0. No fixed release.

use std::sync::Arc;

use jiff::{Span, ToSpan};
use rerace::{Node, Scenario, Sim, always, note, secs};
use rerace_postgres::{Database, Postgres};
use sqlx::{PgPool, Transaction};
use tokio::time::sleep;
use underway::{Queue, Task, Worker, task};

/// Works for three seconds, and books one charge in the task's own transaction.
struct Charge(&'static str);

impl Task for Charge {
    type Input = String;
    type Output = ();

    async fn execute(&self, mut tx: Transaction<'_, sqlx::Postgres>, order: String) -> task::Result<()> {
        note!("starts {order}");
        sleep(secs(3)).await;
        sqlx::query("INSERT INTO charges VALUES ($1, $2)").bind(&order).bind(self.0).execute(&mut *tx).await?;
        tx.commit().await?;
        note!("finishes {order}");
        Ok(())
    }

    fn heartbeat(&self) -> Span {
        5.seconds()
    }
}

fn server() -> Postgres {
    Postgres::new()
        .named("stale-worker")
        .migrate(|url| async move { underway::run_migrations(&PgPool::connect(&url).await?).await })
        .migrate_sql("CREATE TABLE charges (name text, node text, began timestamptz DEFAULT now())")
}

async fn queue(pool: &PgPool) -> anyhow::Result<Queue<Charge>> {
    Ok(Queue::builder().name("charges").pool(pool.clone()).build().await?)
}

fn worker(sim: &Sim, db: &Database, name: &'static str) -> Node {
    let url = db.url().to_owned();
    sim.node(name).start(move || {
        let url = url.clone();
        async move {
            let pool = PgPool::connect_lazy(&url)?;
            loop {
                let run = async {
                    anyhow::Ok(Worker::new(Arc::new(queue(&pool).await?), Charge(name)).run_every(4.seconds()).await?)
                };
                if run.await.is_ok() {
                    return anyhow::Ok(());
                }
                sleep(secs(1)).await;
            }
        }
    })
}

async fn enqueue(db: &Database, orders: usize) -> anyhow::Result<PgPool> {
    let pool = PgPool::connect(db.url()).await?;
    let queue = queue(&pool).await?;
    for n in 0..orders {
        queue.enqueue(&pool, &Charge("main"), &format!("order-{n}")).await?;
    }
    Ok(pool)
}

async fn check(pool: &PgPool, orders: usize) -> anyhow::Result<()> {
    let charges: Vec<(String, String)> =
        sqlx::query_as("SELECT name, node FROM charges ORDER BY 1, 2").fetch_all(pool).await?;
    let attempts = "SELECT t.input #>> '{}', t.state::text, a.attempt_number, a.state::text
                    FROM underway.task t JOIN underway.task_attempt a ON a.task_id = t.id ORDER BY 1, 3";
    let attempts: Vec<(String, String, i32, String)> = sqlx::query_as(attempts).fetch_all(pool).await?;
    for n in 0..orders {
        let count = charges.iter().filter(|charge| charge.0 == format!("order-{n}")).count();
        always!("charged-once", count <= 1, "order-{n}: charges {charges:?}, attempts {attempts:?}");
        always!("drains", count == 1, "order-{n}: charges {charges:?}, attempts {attempts:?}");
    }
    Ok(())
}

pub fn scenario() -> Scenario {
    Scenario::new("underway/stale-worker", run).fixture(server())
}

async fn run(sim: Sim) -> anyhow::Result<()> {
    let db = Database::start_named(&sim, "stale-worker").await;
    let pool = enqueue(&db, 1).await?;
    let a = worker(&sim, &db, "a");
    let _hold = a.hold_across(&sim.deadline("b has taken over and finished", secs(15)));
    sleep(secs(1)).await;
    worker(&sim, &db, "b");
    sleep(secs(20)).await;
    check(&pool, 1).await?;
    // An attempt that was opened after the charging transaction began belongs to some other worker.
    let stolen = "SELECT count(*) FROM underway.task_attempt a, charges c WHERE a.state = 'succeeded' AND a.started_at > c.began";
    let (stolen,): (i64,) = sqlx::query_as(stolen).fetch_one(&pool).await?;
    always!("fenced-attempt", stolen == 0, "the old worker of order-0 marked the new worker's attempt as succeeded");
    Ok(())
}
