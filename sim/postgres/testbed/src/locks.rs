//! Lock waits, deadlocks, advisory locks and `SKIP LOCKED`.

use anyhow::Result;
use futures::future::try_join_all;
use rerace::{Scenario, Sim, ms, note, secs, sometimes};
use rerace_postgres::Database;
use tokio::time::sleep;
use tokio_postgres::error::SqlState;

use crate::{balance, connect, on, run, scenario, value};

pub fn all() -> Vec<Scenario> {
    vec![
        scenario("works/deadlock", deadlock),
        scenario("races/forbidden-deadlock", |sim, db| {
            db.forbid_deadlocks();
            deadlock(sim, db)
        }),
        scenario("works/many-waiters", many_waiters),
        scenario("works/skip-locked", skip_locked),
    ]
}

async fn deadlock(sim: Sim, db: Database) -> Result<()> {
    let transfers = [("a", [1, 2]), ("b", [2, 1])].map(|(node, order)| {
        on(&sim, &db, node, async move |mut client| {
            let transaction = client.transaction().await?;
            for id in order {
                transaction.execute("UPDATE accounts SET balance = balance + 1 WHERE id = $1", &[&id]).await?;
            }
            transaction.commit().await
        })
    });
    let mut commits = 2;
    for error in try_join_all(transfers).await?.into_iter().filter_map(Result::err) {
        assert_eq!(error.code(), Some(&SqlState::T_R_DEADLOCK_DETECTED));
        note!("{:?}", error.as_db_error());
        commits -= 1;
    }
    sometimes!("a deadlock", commits == 1);
    assert!(commits >= 1);
    assert_eq!(balance(&db).await?, 100 + commits);
    Ok(())
}

/// One unlock wakes three backends at once, which then queue for one row.
async fn many_waiters(sim: Sim, db: Database) -> Result<()> {
    let main = connect(db.url()).await?;
    main.batch_execute("SELECT pg_advisory_lock(7)").await?;
    let waiters = [("a", 1), ("b", 2), ("c", 3)].map(|(node, digit)| {
        let append = format!("UPDATE accounts SET balance = balance * 10 + {digit} WHERE id = 1");
        run(&sim, &db, node, &format!("SELECT pg_advisory_xact_lock_shared(7); {append}"))
    });
    sleep(secs(3600)).await;
    assert_eq!(balance(&db).await?, 100);
    assert!(!value::<bool>(&connect(db.url()).await?, "SELECT pg_try_advisory_lock(7)").await?);
    main.batch_execute("SELECT pg_advisory_unlock_all()").await?;
    for outcome in try_join_all(waiters).await? {
        outcome?;
    }
    let order = balance(&db).await? - 100_000;
    note!("they went in the order {order}");
    assert!([123, 132, 213, 231, 312, 321].contains(&order));
    sometimes!("a wakes first", order / 100 == 1);
    sometimes!("c wakes first", order / 100 == 3);
    Ok(())
}

async fn skip_locked(sim: Sim, db: Database) -> Result<()> {
    db.slow_gates(0.3, ms(20));
    run(&sim, &db, "main", "INSERT INTO jobs (owner) SELECT NULL FROM generate_series(1, 4)").await??;
    let workers = ["a", "b", "c"].map(|node| {
        on(&sim, &db, node, async move |client| {
            let mut claimed = Vec::new();
            while let Some(job) = client.query_one("SELECT claim($1)", &[&node]).await?.get::<_, Option<i32>>(0) {
                claimed.push(job);
            }
            Ok(claimed)
        })
    });
    let mut claimed = try_join_all(workers).await?.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    note!("claimed {claimed:?}");
    claimed.sort_unstable();
    assert_eq!(claimed, [1, 2, 3, 4]);

    // With no delays to help, a loop that spins on a locked job must still let time pass.
    db.slow_gates(0.0, ms(0));
    let main = connect(db.url()).await?;
    main.batch_execute("INSERT INTO jobs DEFAULT VALUES").await?;
    main.batch_execute("BEGIN; SELECT FROM jobs FOR UPDATE").await?;
    let spinning = on(&sim, &db, "a", async |client| value::<i32>(&client, "SELECT claim('a')").await);
    sleep(ms(150)).await;
    main.batch_execute("ROLLBACK").await?;
    assert_eq!(spinning.await??, 5);
    Ok(())
}
