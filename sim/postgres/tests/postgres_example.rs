//! The example in `docs/postgres.md`.

use rerace::{Sim, always};
use rerace_postgres::{Database, Postgres};
use tokio_postgres::{Client, NoTls};

const SCHEMA: &str = "
    CREATE TABLE stock (remaining int);
    INSERT INTO stock VALUES (1);
    CREATE FUNCTION buy() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT remaining FROM stock) > 0 THEN
            UPDATE stock SET remaining = remaining - 1;
        END IF;
    END $$";

async fn connect(db: Database) -> anyhow::Result<Client> {
    let (client, connection) = tokio_postgres::connect(db.url(), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[rerace::test(seeds = 200, fixture = Postgres::new().migrate_sql(SCHEMA), known_failure = "never-oversold")]
#[ignore = "needs PostgreSQL"]
async fn two_buyers_can_get_the_last_item(sim: Sim) -> anyhow::Result<()> {
    let db = Database::start(&sim).await;
    let a = sim.node("a").run(connect(db.clone())).await?;
    let b = sim.node("b").run(connect(db.clone())).await?;
    tokio::try_join!(a.batch_execute("SELECT buy()"), b.batch_execute("SELECT buy()"))?;

    let remaining: i32 = a.query_one("SELECT remaining FROM stock", &[]).await?.get(0);
    always!("never-oversold", remaining >= 0, "{remaining} items remain");
    Ok(())
}
