//! An ordinary test of a lease in PostgreSQL, which has a race. It knows nothing of rerace.
#![cfg(test)]

use std::time::Duration;

use tokio_postgres::{Client, NoTls};

async fn connect() -> Client {
    let (client, connection) = tokio_postgres::connect(&std::env::var("DATABASE_URL").unwrap(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Takes the lease if it has run out, and says whether it did.
async fn take_over(db: &Client, me: &str) -> bool {
    let is_free = db.query_opt("SELECT 1 FROM lease WHERE ends < now()", &[]).await.unwrap().is_some();
    is_free && db.execute("UPDATE lease SET owner = $1, ends = now() + '1 min'", &[&me]).await.unwrap() == 1
}

#[tokio::test]
async fn a_lease_has_one_owner() {
    let (a, b) = (connect().await, connect().await);
    a.batch_execute("CREATE TABLE lease AS SELECT 'nobody' AS owner, now() AS ends").await.unwrap();
    let later = async {
        tokio::time::sleep(Duration::from_millis(5)).await;
        take_over(&b, "b").await
    };
    assert_ne!(tokio::join!(take_over(&a, "a"), later), (true, true), "both hold the lease");
}
