//! The job queue of `docs/kits.md`.

use rerace::{Sim, ms, secs};
use rerace_kit::{Error, jobs::JobQueue};
use rerace_postgres::{Database, Postgres};

const SCHEMA: &str = "CREATE TABLE jobs (name text, due timestamptz DEFAULT now())";
// It lacks FOR UPDATE SKIP LOCKED.
const FETCH: &str = "UPDATE jobs SET due = now() + '5 s'
    WHERE name = (SELECT name FROM jobs WHERE due <= now() LIMIT 1) RETURNING name";

async fn connect(db: &Database) -> Result<tokio_postgres::Client, Error> {
    let (client, connection) = tokio_postgres::connect(db.url(), tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[rerace::test(fixture = Postgres::new().migrate_sql(SCHEMA), known_failure = "one-worker")]
#[ignore = "needs PostgreSQL"]
async fn two_workers_can_fetch_one_job(sim: Sim) -> Result<(), Error> {
    let db = Database::start(&sim).await;
    let (client, server) = (connect(&db).await?, db.node().clone());
    JobQueue::new(
        async |job| Ok(client.execute("INSERT INTO jobs VALUES ($1)", &[&job]).await.map(drop)?),
        async move |handler| {
            let client = connect(&db).await?;
            loop {
                while let Some(row) = client.query_opt(FETCH, &[]).await? {
                    handler.run(row.get(0)).await?;
                    client.execute("DELETE FROM jobs WHERE name = $1", &[&row.get::<_, &str>(0)]).await?;
                }
                tokio::time::sleep(ms(500)).await;
            }
        },
    )
    .lease(secs(5))
    .server(&server)
    .check(&sim)
    .await;
    Ok(())
}
