//! A race inside a stored function, with the bridge's gates, delays, holds and lost connections.

use rerace::{Scenario, Sim, note, secs};
use rerace_postgres::{Database, Postgres};
use tokio_postgres::{Client, Error, NoTls};

const SCHEMA: &str = "
    CREATE TABLE stock (remaining int);
    INSERT INTO stock VALUES (1);
    CREATE FUNCTION buy() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT remaining FROM stock) > 0 THEN
            UPDATE stock SET remaining = remaining - 1;
        END IF;
    END $$";

pub fn scenario() -> Scenario {
    Scenario::new("frozen-postgres/stock", run).fixture(Postgres::new().named("shop").migrate_sql(SCHEMA))
}

async fn connect(db: Database) -> Result<Client, Error> {
    let (client, connection) = tokio_postgres::connect(db.url(), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn buy(db: Database) -> Result<(), Error> {
    let client = connect(db).await?;
    client.batch_execute("SELECT buy()").await?;
    let row = client.query_one("SELECT now()::text, random()", &[]).await?;
    note!("bought at {}, with luck {}", row.get::<_, &str>(0), row.get::<_, f64>(1));
    Ok(())
}

async fn run(sim: Sim) -> anyhow::Result<()> {
    let db = Database::start_named(&sim, "shop").await;
    db.lose_connections(0.2);
    let (a, b) = (sim.node("a"), sim.node("b"));
    let _hold = a.hold_across(&sim.deadline("closing", secs(1)));
    let (first, second) = (a.spawn(buy(db.clone())), b.spawn(buy(db.clone())));
    note!("a succeeded: {}, and b: {}", first.await?.is_ok(), second.await?.is_ok());
    let remaining: i32 = connect(db).await?.query_one("SELECT remaining FROM stock", &[]).await?.get(0);
    super::conclude(&sim, "never-oversold", remaining >= 0, remaining);
    Ok(())
}
