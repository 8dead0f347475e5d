//! Races that the gates must show, beside the cures under which they must show none.

use anyhow::Result;
use futures::future::try_join_all;
use rerace::{Scenario, Sim, always, ms, note, secs, sometimes};
use rerace_postgres::Database;
use tokio_postgres::error::SqlState;

use crate::{Answer, balance, connect, on, run, scenario, value};

const LEVELS: [&str; 3] = ["serializable", "repeatable read", "read committed"];

pub fn all() -> Vec<Scenario> {
    vec![
        scenario("races/lost-update", lost_update).param("level", LEVELS),
        scenario("races/write-skew", write_skew).param("level", LEVELS),
        scenario("races/inside-a-function", inside_a_function).param("by", ["nothing", "delays", "hold"]),
        scenario("races/migrations", migrations).param("lock", ["advisory", "none"]),
    ]
}

/// Whether a transaction committed. Only a serialization failure may stop it.
fn committed(outcome: Answer<()>) -> Answer<bool> {
    match outcome {
        Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
            sometimes!("a serialization failure", true);
            note!("{:?}", error.as_db_error());
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

async fn lost_update(sim: Sim, db: Database) -> Result<()> {
    let deposits = ["a", "b"].map(|node| {
        let begin = format!("BEGIN ISOLATION LEVEL {}", sim.param("level"));
        on(&sim, &db, node, async move |client| {
            client.batch_execute(&begin).await?;
            let seen: i32 = value(&client, "SELECT balance FROM accounts WHERE id = 1").await?;
            client.execute("UPDATE accounts SET balance = $1 WHERE id = 1", &[&(seen + 10)]).await?;
            client.batch_execute("COMMIT").await
        })
    });
    let mut expected = 100;
    for outcome in try_join_all(deposits).await? {
        expected += 10 * i32::from(committed(outcome)?);
    }
    let found = balance(&db).await?;
    always!("no-lost-update", found == expected, "the balance is {found}, not {expected}");
    Ok(())
}

async fn write_skew(sim: Sim, db: Database) -> Result<()> {
    const TOTAL: &str = "SELECT sum(balance) FROM accounts";
    let withdrawals = [("a", 1), ("b", 2)].map(|(node, account)| {
        let begin = format!("BEGIN ISOLATION LEVEL {}", sim.param("level"));
        on(&sim, &db, node, async move |client| {
            client.batch_execute(&begin).await?;
            if value::<i64>(&client, TOTAL).await? >= 150 {
                client.execute("UPDATE accounts SET balance = balance - 150 WHERE id = $1", &[&account]).await?;
            }
            client.batch_execute("COMMIT").await
        })
    });
    for outcome in try_join_all(withdrawals).await? {
        committed(outcome)?;
    }
    let total: i64 = value(&connect(db.url()).await?, TOTAL).await?;
    always!("no-write-skew", total >= 0, "the accounts are overdrawn: {total}");
    Ok(())
}

/// With neither delays nor a hold each call runs whole, so only gates inside the server can lose the update.
async fn inside_a_function(sim: Sim, db: Database) -> Result<()> {
    db.slow_gates(if sim.param("by") == "delays" { 0.3 } else { 0.0 }, ms(20));
    let later = sim.deadline("b is done", secs(1));
    let _hold = (sim.param("by") == "hold").then(|| sim.node("a").hold_across(&later));
    for outcome in try_join_all(["a", "b"].map(|node| run(&sim, &db, node, "SELECT deposit(10)"))).await? {
        outcome?;
    }
    let found = balance(&db).await?;
    always!("no-lost-update", found == 120, "the balance is {found}, not 120");
    Ok(())
}

async fn migrations(sim: Sim, db: Database) -> Result<()> {
    let lock = if sim.param("lock") == "advisory" { "SELECT pg_advisory_xact_lock(1)" } else { "" };
    let starts = ["a", "b"].map(|node| {
        on(&sim, &db, node, async move |client| {
            client.batch_execute(&format!("BEGIN; {lock}")).await?;
            client.batch_execute("CREATE TABLE IF NOT EXISTS versions (version int PRIMARY KEY)").await?;
            client.batch_execute("INSERT INTO versions VALUES (1) ON CONFLICT DO NOTHING").await?;
            client.batch_execute("ALTER TABLE versions ADD IF NOT EXISTS applied timestamptz; COMMIT").await
        })
    });
    for outcome in try_join_all(starts).await? {
        always!("both-start", outcome.is_ok(), "{outcome:?}");
    }

    // A table made during the run has gates too.
    let hold = sim.node("a").hold_at("the end of DELETE FROM versions");
    let _deleting = run(&sim, &db, "a", "DELETE FROM versions");
    hold.reached().await;
    assert_eq!(value::<i64>(&connect(db.url()).await?, "SELECT count(*) FROM versions").await?, 1);
    Ok(())
}
