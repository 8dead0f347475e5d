//! The server's clock and randomness, and the state in which each seed finds it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use rerace::{Scenario, Sim, measure, ms, note, secs, sometimes};
use rerace_postgres::Database;
use tokio::time::sleep;

use crate::{connect, run, scenario, value};

pub fn all() -> Vec<Scenario> {
    vec![scenario("works/clock", clock), scenario("works/random", random), scenario("works/reset", reset)]
}

#[track_caller]
fn assert_near(time: SystemTime, expected: SystemTime) {
    let gap = time.duration_since(expected).unwrap_or_else(|early| early.duration());
    assert!(gap < ms(500), "{time:?} is {gap:?} from {expected:?}");
}

async fn clock(_: Sim, db: Database) -> Result<()> {
    let day = secs(86_400);
    let _skew = db.node().clock_ahead(day);
    let server_now = || SystemTime::now() + day;
    let client = connect(db.url()).await?;

    client.batch_execute("BEGIN").await?;
    let began: SystemTime = value(&client, "SELECT now()").await?;
    assert_near(began, server_now());
    sleep(secs(60)).await;
    for same in [
        "SELECT pg_catalog.now()",
        "SELECT current_timestamp",
        "SELECT localtimestamp::timestamptz",
        "SELECT current_date + current_time",
        "SELECT began()",
        "INSERT INTO jobs DEFAULT VALUES RETURNING created",
    ] {
        assert_eq!(value::<SystemTime>(&client, same).await?, began, "{same}");
    }

    let row = client.query_one("SELECT pg_sleep(3600), statement_timestamp(), clock_timestamp()", &[]).await?;
    assert_near(row.get(1), began + secs(60) + ms(200));
    assert_near(row.get(2), server_now());
    assert_near(row.get(2), row.get::<_, SystemTime>(1) + secs(3600));
    client.batch_execute("COMMIT").await?;
    let row = client.query_one("SELECT CURRENT_TIMESTAMP(3)", &[]).await?;
    assert_near(row.get("current_timestamp"), server_now());

    let migrated: SystemTime = value(&client, "SELECT max(opened) FROM accounts").await?;
    assert_near(migrated, UNIX_EPOCH + Duration::from_secs(946_684_800));
    Ok(())
}

/// `verify` compares the notes, and the sweep shows that the numbers differ from seed to seed.
async fn random(_: Sim, db: Database) -> Result<()> {
    const DRAW: &str = "SELECT concat_ws(' ', gen_random_uuid(), public.gen_random_uuid(), gen_random_bytes(40))";
    let (first, second) = (connect(db.url()).await?, connect(db.url()).await?);
    measure("random", value(&first, "SELECT random()").await?);
    first.batch_execute("BEGIN READ ONLY").await?;
    let one: String = value(&first, DRAW).await?;
    first.batch_execute("ROLLBACK").await?;
    let (two, three): (String, String) = (value(&first, DRAW).await?, value(&second, DRAW).await?);
    note!("{one} {two} {three} {}", value::<i32>(&second, "SELECT pg_backend_pid()").await?);
    assert!(one != two && two != three && one != three);
    assert_eq!(one.len(), 37 + 37 + 82);
    Ok(())
}

/// Checks what the previous seed left, then leaves a mess of its own.
async fn reset(sim: Sim, db: Database) -> Result<()> {
    let client = connect(db.url()).await?;
    let rows = "SELECT string_agg(concat_ws(' ', ctid, id, balance), ', ') FROM accounts";
    assert_eq!(value::<String>(&client, rows).await?, "(0,1) 1 100, (0,2) 2 100");
    let insert = "INSERT INTO jobs DEFAULT VALUES RETURNING concat_ws(' ', ctid, id)";
    assert_eq!(value::<String>(&client, insert).await?, "(0,1) 1");
    assert_eq!(value::<String>(&client, "SHOW work_mem").await?, "5MB");
    assert!(value::<bool>(&client, "SELECT to_regclass('extra') IS NULL AND pg_try_advisory_lock(1)").await?);
    let sizes = "SELECT string_agg(concat_ws(' ', relname, relpages, reltuples, pg_relation_size(oid)), ', ')
                 FROM pg_class WHERE relnamespace = 'public'::regnamespace";
    note!("{}", value::<String>(&client, sizes).await?);

    let messes = [
        "SELECT 1",
        "DELETE FROM accounts WHERE id = 1; INSERT INTO accounts VALUES (1, 5)",
        "BEGIN; INSERT INTO accounts VALUES (3, 5); ROLLBACK",
        "INSERT INTO jobs (owner) SELECT NULL FROM generate_series(1, 2000)",
        "CREATE TABLE extra (id serial)",
        "TRUNCATE accounts, jobs",
    ];
    client.batch_execute(messes[sim.pick("mess", &messes)]).await?;
    if sim.chance("leave backends waiting", 0.5) {
        sometimes!("backends left waiting", true);
        let hold = sim.node("a").hold_at("the commit");
        let _at_a_gate = run(&sim, &db, "a", "UPDATE accounts SET balance = 0; INSERT INTO jobs DEFAULT VALUES");
        hold.reached().await;
        let _blocked = run(&sim, &db, "b", "SELECT pg_advisory_lock(1); DELETE FROM accounts");
        sleep(secs(1)).await;
        std::mem::forget(hold);
    }
    Ok(())
}
