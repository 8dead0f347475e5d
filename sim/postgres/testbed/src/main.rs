//! Scenarios that test `rerace-postgres` with stock tokio-postgres. `tests/postgres` sweeps them.

#![forbid(unsafe_code)]

mod clock;
mod faults;
mod locks;
mod protocol;
mod races;
mod rows;
mod server;
mod versions;

use std::process::ExitCode;

use anyhow::Result;
use rerace::{Scenario, Sim, Task};
use rerace_postgres::{Database, Postgres};
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, NoTls};

fn main() -> ExitCode {
    let postgres = Postgres::new().migrate_sql(include_str!("schema.sql"));
    let modules = [
        clock::all(),
        faults::all(),
        locks::all(),
        protocol::all(),
        races::all(),
        rows::all(),
        server::all(),
        versions::all(),
    ];
    rerace::main(modules.into_iter().flatten().map(|scenario| scenario.fixture(postgres.clone())).collect())
}

/// A scenario whose database has been started.
fn scenario<F: Future<Output = Result<()>> + 'static>(name: &str, body: fn(Sim, Database) -> F) -> Scenario {
    Scenario::new(name, move |sim: Sim| async move {
        let db = Database::start(&sim).await;
        body(sim, db).await
    })
}

/// Connects from the current node.
async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Runs `work` on the named node, with a connection of its own.
fn on<T, F>(sim: &Sim, db: &Database, node: &str, work: impl FnOnce(Client) -> F + Send + 'static) -> Task<Answer<T>>
where
    T: Send + 'static,
    F: Future<Output = Answer<T>> + Send,
{
    let url = db.url().to_owned();
    sim.node(node).spawn(async move { work(connect(&url).await?).await })
}

type Answer<T> = Result<T, tokio_postgres::Error>;

/// Runs statements on the named node.
fn run(sim: &Sim, db: &Database, node: &str, sql: &str) -> Task<Answer<()>> {
    let sql = sql.to_owned();
    on(sim, db, node, async move |client| client.batch_execute(&sql).await)
}

async fn value<T: FromSqlOwned>(client: &Client, sql: &str) -> Answer<T> {
    client.query_one(sql, &[]).await?.try_get(0)
}

async fn balance(db: &Database) -> Answer<i32> {
    value(&connect(db.url()).await?, "SELECT balance FROM accounts WHERE id = 1").await
}
