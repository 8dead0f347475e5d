//! The lease: one row, with a fencing token and an end by the server's clock.

use std::time::Duration;

use rerace::secs;
use rerace_kit::Error;
use rerace_kit::lock::LockClient;
use tokio_postgres::{Client, NoTls};

use crate::flaw::Flaw;

pub(crate) const LIFE: Duration = secs(2);
pub(crate) const SCHEMA: &str = "CREATE TABLE lease AS SELECT 0::bigint AS token, now() AS ends";
/// Whichever of the two takes writes.
const SERVERS: &str = "host=primary,standby user=app sslmode=disable target_session_attrs=read-write connect_timeout=1";
/// A session whose client went silent halfway through a message is not idle, so only a keepalive ends it.
const TIMEOUTS: &str = "SET idle_in_transaction_session_timeout = '1s';
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3";

pub(crate) async fn connect(target: &str) -> Result<Client, Error> {
    let (client, connection) = tokio_postgres::connect(target, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

pub(crate) struct Lease(Client);

impl Lease {
    pub async fn connect(flaw: Option<Flaw>) -> Result<Lease, Error> {
        let client = connect(SERVERS).await?;
        if flaw != Some(Flaw::NoTimeout) {
            client.batch_execute(TIMEOUTS).await?;
        }
        if flaw == Some(Flaw::UnsyncedCommits) {
            client.batch_execute("SET synchronous_commit = off").await?;
        }
        Ok(Lease(client))
    }
}

impl LockClient for Lease {
    type Guard = i64;

    async fn acquire(&mut self) -> Result<Option<i64>, Error> {
        const TAKE: &str = "UPDATE lease SET token = token + 1, ends = clock_timestamp() + make_interval(secs => $1)
            WHERE ends <= clock_timestamp() RETURNING token";
        // A real owner would record more in the same transaction, such as who it is.
        let transaction = self.0.transaction().await?;
        let taken = transaction.query_opt(TAKE, &[&LIFE.as_secs_f64()]).await?;
        transaction.commit().await?;
        Ok(taken.map(|row| row.get(0)))
    }

    async fn renew(&mut self, token: &mut i64) -> Result<bool, Error> {
        const EXTEND: &str = "UPDATE lease SET ends = clock_timestamp() + make_interval(secs => $2)
            WHERE token = $1 AND ends > clock_timestamp()";
        Ok(self.0.execute(EXTEND, &[token, &LIFE.as_secs_f64()]).await? == 1)
    }

    async fn release(&mut self, token: i64) -> Result<(), Error> {
        Ok(self.0.execute("UPDATE lease SET ends = '-infinity' WHERE token = $1", &[&token]).await.map(drop)?)
    }

    fn fencing_token(token: &i64) -> Option<u64> {
        u64::try_from(*token).ok()
    }
}
