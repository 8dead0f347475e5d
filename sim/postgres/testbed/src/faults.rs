//! Lost connections, crashes and stalls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use anyhow::Result;
use rerace::{Scenario, Sim, always, ms, secs, sometimes};
use rerace_postgres::{Commit, Database};
use tokio::time::{sleep, timeout};

use crate::{balance, connect, on, run, scenario};

const DEPOSIT: &str = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";

pub fn all() -> Vec<Scenario> {
    vec![
        scenario("works/lost-connection", lost_connection),
        scenario("works/crashed-client", crashed_client),
        scenario("works/crashed-server", crashed_server),
        scenario("works/stalled-backend", stalled_backend),
        scenario("races/blind-retry", blind_retry),
        scenario("races/stalled-heartbeat", stalled_heartbeat),
    ]
}

async fn lost_connection(sim: Sim, db: Database) -> Result<()> {
    let mut expected = 100;
    for sql in [DEPOSIT, &format!("BEGIN; {DEPOSIT}; COMMIT")] {
        for when in [Commit::Before, Commit::After] {
            db.lose_connection(&sim.node("a"), when);
            run(&sim, &db, "a", "BEGIN; SELECT * FROM accounts; COMMIT").await??;
            assert!(run(&sim, &db, "a", sql).await?.is_err_and(|error| error.is_closed()));
            expected += i32::from(when == Commit::After);
            assert_eq!(balance(&db).await?, expected);
        }
    }
    Ok(run(&sim, &db, "a", DEPOSIT).await??)
}

async fn blind_retry(sim: Sim, db: Database) -> Result<()> {
    db.lose_connections(0.5);
    while run(&sim, &db, "a", DEPOSIT).await?.is_err() {
        sometimes!("a retry", true);
    }
    let found = balance(&db).await?;
    always!("applied-once", found == 101, "the balance is {found}, not 101");
    Ok(())
}

/// A hold at a gate may or may not stop the node's other tasks.
async fn stalled_heartbeat(sim: Sim, db: Database) -> Result<()> {
    let (a, beats) = (sim.node("a"), Arc::new(AtomicU32::new(0)));
    let counted = beats.clone();
    a.spawn(async move {
        while counted.fetch_add(1, SeqCst) < u32::MAX {
            sleep(ms(100)).await;
        }
    });
    let hold = a.hold_across(&sim.deadline("the stall's end", secs(2)));
    run(&sim, &db, "a", DEPOSIT).await??;
    if hold.point().is_some_and(|point| point.contains("accounts")) {
        sometimes!("only the statement stalled", beats.load(SeqCst) > 10);
        always!("keeps-beating", beats.load(SeqCst) > 10, "a's heartbeat stalled with its statement");
    }
    Ok(())
}

/// Opens a transaction on `a` that holds account 1 for ever.
async fn hold_the_account(sim: &Sim, db: &Database) {
    on(sim, db, "a", async |client| {
        client.batch_execute("BEGIN; UPDATE accounts SET balance = 0").await?;
        std::future::pending::<crate::Answer<()>>().await
    });
    sleep(secs(1)).await;
}

async fn crashed_client(sim: Sim, db: Database) -> Result<()> {
    hold_the_account(&sim, &db).await;
    let mut waiting = run(&sim, &db, "b", DEPOSIT);
    assert!(timeout(secs(60), &mut waiting).await.is_err());
    sim.node("a").crash().keep();
    waiting.await??;
    assert_eq!(balance(&db).await?, 101);
    Ok(())
}

async fn crashed_server(sim: Sim, db: Database) -> Result<()> {
    run(&sim, &db, "b", DEPOSIT).await??;
    hold_the_account(&sim, &db).await;
    let blocked = run(&sim, &db, "b", DEPOSIT);
    let asleep = run(&sim, &db, "c", "SELECT pg_sleep(100)");
    sleep(secs(1)).await;
    let crash = db.node().crash();
    assert!(blocked.await?.is_err() && asleep.await?.is_err());
    assert!(connect(db.url()).await.is_err());
    crash.heal();
    sleep(ms(100)).await;
    run(&sim, &db, "b", DEPOSIT).await??;
    assert_eq!(balance(&db).await?, 102);
    Ok(())
}

async fn stalled_backend(sim: Sim, db: Database) -> Result<()> {
    let hold = sim.node("a").hold_at("the end of UPDATE accounts");
    let stalled = run(&sim, &db, "a", "SELECT deposit(10)");
    hold.reached().await;
    assert_eq!(hold.point().as_deref(), Some("the end of UPDATE accounts in deposit()"));

    // Only that backend stalls: the node's other connections go on, and its row stays locked.
    run(&sim, &db, "a", "SELECT * FROM accounts").await??;
    let mut waiting = run(&sim, &db, "b", DEPOSIT);
    assert!(timeout(secs(60), &mut waiting).await.is_err());
    assert_eq!(balance(&db).await?, 100);
    drop(hold);
    stalled.await??;
    waiting.await??;
    assert_eq!(balance(&db).await?, 111);
    Ok(())
}
