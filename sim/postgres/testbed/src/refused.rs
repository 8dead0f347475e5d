//! What must end a run with its name, instead of making it unrepeatable.

use std::time::Duration;

use anyhow::Result;
use rerace::{Scenario, Sim};
use rerace_postgres::Database;
use tokio_postgres::NoTls;

use crate::{connect, run, scenario};

pub fn all() -> Vec<Scenario> {
    vec![
        statement("refused/copy", "COPY jobs FROM STDIN"),
        statement("refused/function", "DO $$ BEGIN PERFORM txid_current(); END $$"),
        statement("refused/timeout", "SELECT impatient()"),
        statement("refused/encryption", "SELECT pgp_sym_encrypt('text', 'key')"),
        scenario("refused/cancel", cancel),
        scenario("refused/deferrable", deferrable),
        statement("stuck", "DO $$ BEGIN LOOP END LOOP; END $$").timeout(Duration::from_secs(3)),
    ]
}

fn statement(name: &str, sql: &'static str) -> Scenario {
    Scenario::new(name, move |sim: Sim| async move {
        let db = Database::start(&sim).await;
        anyhow::Ok(run(&sim, &db, "a", sql).await??)
    })
}

async fn cancel(_: Sim, db: Database) -> Result<()> {
    let client = connect(db.url()).await?;
    client.cancel_token().cancel_query(NoTls).await?;
    Ok(client.batch_execute("SELECT pg_sleep(1)").await?)
}

async fn deferrable(sim: Sim, db: Database) -> Result<()> {
    let writer = connect(db.url()).await?;
    writer.batch_execute("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE accounts SET balance = 0").await?;
    let read = "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; SELECT * FROM accounts";
    Ok(run(&sim, &db, "a", read).await??)
}
