//! Gates between the rows of one statement.

use anyhow::Result;
use rerace::{Scenario, Sim, always, ms};
use rerace_postgres::Database;

use crate::{connect, run, scenario, value};

/// Each takes both accounts, in the order that `{}` gives.
const STATEMENTS: [(&str, &str); 5] = [
    ("select", "SELECT FROM accounts ORDER BY id {} FOR UPDATE"),
    ("function", "SELECT lock_accounts('{}' = 'DESC')"),
    (
        "cte",
        "WITH due AS (SELECT id FROM accounts ORDER BY id {} LIMIT 5 FOR UPDATE) UPDATE accounts SET balance = 0 WHERE id = ANY (ARRAY (TABLE due))",
    ),
    (
        "upsert",
        "INSERT INTO accounts SELECT n, 0 FROM generate_series(1, 2) n ORDER BY n {} ON CONFLICT (id) DO UPDATE SET balance = 0",
    ),
    ("insert", "INSERT INTO accounts SELECT n, 0 FROM generate_series(3, 4) n ORDER BY n {}"),
];

pub fn all() -> Vec<Scenario> {
    let race = |(name, statement): (&str, &'static str)| {
        let body = move |sim| async move { two_orders(sim, statement).await };
        Scenario::new(format!("rows/{name}"), body).param("second", ["ASC", "DESC"])
    };
    STATEMENTS.map(race).into_iter().chain([scenario("works/rows", rows)]).collect()
}

async fn two_orders(sim: Sim, statement: &str) -> Result<()> {
    let db = Database::start(&sim).await;
    db.forbid_deadlocks();
    db.slow_gates(0.5, ms(20));
    let [a, b] = [("a", "ASC"), ("b", sim.param("second"))]
        .map(|(node, order)| run(&sim, &db, node, &statement.replace("{}", order)));
    always!("one-succeeds", a.await?.is_ok() | b.await?.is_ok());
    Ok(())
}

async fn rows(sim: Sim, db: Database) -> Result<()> {
    let client = connect(db.url()).await?;
    for (statement, gate) in [
        ("UPDATE accounts SET balance = 1", "the next row of accounts"),
        ("SELECT * FROM accounts FOR UPDATE", "the next row to lock"),
        ("DELETE FROM accounts", "the next row of accounts"),
    ] {
        let hold = sim.node("a").hold_at(gate);
        let held = run(&sim, &db, "a", statement);
        hold.reached().await;
        let free = client.query("SELECT id, balance AS b, 1 FROM accounts FOR UPDATE SKIP LOCKED", &[]).await?;
        assert_eq!(free.len(), 1, "{statement}");
        assert_eq!(Vec::from_iter(free[0].columns().iter().map(|column| column.name())), ["id", "b", "?column?"]);
        drop(hold);
        held.await??;
    }

    let began = sim.now();
    client.batch_execute("INSERT INTO accounts SELECT n, 0 FROM generate_series(1, 1000) n").await?;
    assert_eq!(value::<i64>(&client, "SELECT count(*) FROM (SELECT FROM accounts FOR UPDATE) locked").await?, 1000);
    assert!(sim.now() - began < ms(900), "a bulk write stops at few of its rows");
    Ok(())
}
