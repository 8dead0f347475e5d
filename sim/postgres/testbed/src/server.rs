//! What only a real server inside the simulation does: timeouts, `COPY`, cancelling, recovery and replication.

use std::time::Duration;

use anyhow::Result;
use futures::SinkExt;
use rerace::{Scenario, Sim, always, ms, secs, sometimes};
use rerace_postgres::Database;
use tokio::time::sleep;
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use crate::{Answer, balance, connect, run, scenario, value};

pub fn all() -> Vec<Scenario> {
    vec![
        scenario("works/timeouts", timeouts),
        scenario("works/lost-holder", lost_holder),
        scenario("works/copy-and-cancel", copy_and_cancel),
        scenario("works/databases", databases),
        scenario("works/as-it-is", as_it_is),
        scenario("works/power-cut", power_cut),
        scenario("works/standby", standby),
        scenario("works/same-identifier", |_, db| async move {
            let made = "SELECT to_timestamp(system_identifier >> 32) = '2000-01-01 UTC' FROM pg_control_system()";
            assert!(value::<bool>(&connect(&db.superuser_url()).await?, made).await?, "it goes by the real time");
            Ok(())
        }),
        scenario("stuck/in-a-loop", |sim, db| async move {
            Ok(run(&sim, &db, "a", "DO $$ BEGIN LOOP END LOOP; END $$").await??)
        })
        .timeout(Duration::from_secs(3)),
        scenario("stuck/on-a-lock", |sim, db| async move {
            let holder = connect(db.url()).await?;
            holder.batch_execute("SELECT pg_advisory_lock(1)").await?;
            Ok(run(&sim, &db, "a", "SELECT pg_advisory_lock(1)").await??)
        }),
    ]
}

fn code(answer: Answer<()>) -> Option<SqlState> {
    answer.err()?.code().cloned()
}

async fn timeouts(sim: Sim, db: Database) -> Result<()> {
    let (holder, client) = (connect(db.url()).await?, connect(db.url()).await?);
    holder.batch_execute("BEGIN; LOCK jobs").await?;
    assert_eq!(code(client.batch_execute("SELECT impatient()").await), Some(SqlState::LOCK_NOT_AVAILABLE));
    let (began, slow) = (sim.now(), "SET statement_timeout = '1min'; SELECT pg_sleep(100)");
    assert_eq!(code(client.batch_execute(slow).await), Some(SqlState::QUERY_CANCELED));
    assert!((secs(60)..secs(61)).contains(&(sim.now() - began)));
    let terminate = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = 'jobs'::regclass";
    assert!(value::<bool>(&client, terminate).await?);
    Ok(client.batch_execute("SELECT impatient()").await?)
}

/// A client takes a lock and vanishes. Each remedy frees the lock, and nothing else does.
async fn lost_holder(sim: Sim, db: Database) -> Result<()> {
    const KEEPALIVE: &str =
        "SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3";
    let remedies = ["SET idle_in_transaction_session_timeout = '5s'", KEEPALIVE, "SELECT 1"];
    let (a, other, mut holders) = (sim.node("a"), connect(db.url()).await?, Vec::new());
    for (lock, remedy) in remedies.into_iter().enumerate() {
        let url = db.url().to_owned();
        let holder = a.run(async move { connect(&url).await }).await?;
        holder.batch_execute(&format!("{remedy}; BEGIN; SELECT pg_advisory_xact_lock({lock})")).await?;
        holders.push(holder);
    }
    let _cut = sim.partition([&a], [db.node()]);
    let free = "SELECT array_agg(pg_try_advisory_xact_lock(n)) FROM generate_series(0, 2) n";
    for (after, expected) in [(secs(1), [false; 3]), (secs(10), [true, true, false])] {
        sleep(after).await;
        assert_eq!(value::<Vec<bool>>(&other, free).await?, expected);
    }
    Ok(())
}

async fn copy_and_cancel(_: Sim, db: Database) -> Result<()> {
    let client = connect(db.url()).await?;
    let mut rows = std::pin::pin!(client.copy_in("COPY accounts (id, balance) FROM STDIN").await?);
    rows.send(&b"3\t5\n4\t6\n"[..]).await?;
    assert_eq!(rows.finish().await?, 2);
    let (slept, cancelled) = tokio::join!(client.batch_execute("SELECT pg_sleep(100)"), async {
        sleep(secs(1)).await;
        client.cancel_token().cancel_query(NoTls).await
    });
    assert_eq!(code(slept), Some(SqlState::QUERY_CANCELED));
    Ok(cancelled?)
}

/// A database that a run creates has gates too.
async fn databases(sim: Sim, db: Database) -> Result<()> {
    connect(db.url()).await?.batch_execute("CREATE DATABASE other").await?;
    let other = connect(&db.url().replace("/app?", "/other?")).await?;
    other.batch_execute("CREATE EXTENSION pgcrypto; CREATE TABLE words (word text)").await?;
    let hold = sim.current_node().hold_at("INSERT INTO words in");
    other
        .batch_execute(
            "CREATE FUNCTION add() RETURNS void LANGUAGE sql AS 'INSERT INTO words VALUES (gen_salt(''bf''))'",
        )
        .await?;
    let (added, ()) = tokio::join!(other.batch_execute("SELECT add()"), async move { hold.reached().await });
    Ok(added?)
}

async fn as_it_is(sim: Sim, db: Database) -> Result<()> {
    const SCHEMA: &str = "
        CREATE TYPE state AS ENUM ('new');
        CREATE UNLOGGED TABLE claims (id int, state state, at timestamptz);
        CREATE PROCEDURE ticks() LANGUAGE plpgsql AS $$ BEGIN
            UPDATE claims SET at = now(); PERFORM pg_sleep(1); COMMIT; UPDATE claims SET at = now() WHERE id = 1;
        END $$;
        INSERT INTO claims SELECT id, 'new', NULL FROM accounts FOR UPDATE SKIP LOCKED";
    let (a, b) = (connect(db.url()).await?, connect(db.url()).await?);
    a.batch_execute(SCHEMA).await?;
    a.batch_execute("CALL ticks()").await?;
    assert_eq!(value::<i64>(&a, "SELECT count(DISTINCT at) FROM claims").await?, 2);

    // The first to wait is the first to look for a deadlock.
    a.batch_execute("BEGIN; DELETE FROM accounts WHERE id = 1").await?;
    b.batch_execute("BEGIN; DELETE FROM accounts WHERE id = 2").await?;
    let began = sim.now();
    let (first, second) = tokio::join!(a.batch_execute("DELETE FROM accounts WHERE id = 2"), async {
        sleep(ms(300)).await;
        b.batch_execute("DELETE FROM accounts WHERE id = 1").await
    });
    assert_eq!((code(first), code(second)), (Some(SqlState::T_R_DEADLOCK_DETECTED), None));
    assert!(sim.now() - began >= secs(1));

    db.node().crash().heal();
    sleep(ms(100)).await;
    assert_eq!(value::<i64>(&connect(db.url()).await?, "SELECT count(*) FROM claims").await?, 0);
    Ok(())
}

/// What was acknowledged is kept, wherever the power goes.
async fn power_cut(sim: Sim, db: Database) -> Result<()> {
    let (client, mut kept) = (connect(db.url()).await?, 100);
    let cut = db.node().power_cut_within(ms(200));
    while client.batch_execute("UPDATE accounts SET balance = balance + 1 WHERE id = 1").await.is_ok() {
        kept += 1;
    }
    cut.await?.heal();
    sleep(ms(100)).await;
    let found = balance(&db).await?;
    sometimes!("a commit that was never acknowledged", found > kept);
    always!(
        "durable",
        (kept..=kept + 1).contains(&found),
        "{kept} was acknowledged at {:?}, and {found} is left",
        sim.now()
    );
    Ok(())
}

async fn standby(sim: Sim, db: Database) -> Result<()> {
    let standby = db.start_standby(&sim, "standby").await;
    run(&sim, &db, "a", "SELECT deposit(1)").await??;
    sleep(secs(1)).await;
    assert_eq!(balance(&standby).await?, 101);
    assert_eq!(code(run(&sim, &standby, "a", "SELECT deposit(1)").await?), Some(SqlState::READ_ONLY_SQL_TRANSACTION));
    db.node().crash().keep();
    connect(&standby.superuser_url()).await?.batch_execute("SELECT pg_promote()").await?;
    run(&sim, &standby, "a", "SELECT deposit(1)").await??;
    assert_eq!(balance(&standby).await?, 102);
    Ok(())
}
