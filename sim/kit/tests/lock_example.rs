//! The lock of `docs/kits.md`.

use rerace::{Sim, secs};
use rerace_kit::Error;
use rerace_kit::lock::{LockClient, LockService};
use rerace_postgres::{Database, Postgres};

const SCHEMA: &str = "CREATE TABLE lock AS SELECT 0 AS token, now() AS ends";

struct Client(tokio_postgres::Client);

impl LockClient for Client {
    type Guard = i32;

    async fn acquire(&mut self) -> Result<Option<i32>, Error> {
        let take = "UPDATE lock SET token = token + 1, ends = now() + '5 s' WHERE ends <= now() RETURNING token";
        Ok(self.0.query_opt(take, &[]).await?.map(|row| row.get(0)))
    }

    async fn renew(&mut self, token: &mut i32) -> Result<bool, Error> {
        let extend = "UPDATE lock SET ends = now() + '5 s' WHERE token = $1 AND ends > now()";
        Ok(self.0.execute(extend, &[token]).await? == 1)
    }

    async fn release(&mut self, token: i32) -> Result<(), Error> {
        Ok(self.0.execute("UPDATE lock SET ends = '-infinity' WHERE token = $1", &[&token]).await.map(drop)?)
    }

    fn fencing_token(token: &i32) -> Option<u64> {
        u64::try_from(*token).ok()
    }
}

#[rerace::test(seeds = 20, fixture = Postgres::new().migrate_sql(SCHEMA))]
#[ignore = "needs PostgreSQL"]
async fn a_row_makes_a_sound_lock(sim: Sim) {
    let db = Database::start(&sim).await;
    let url = db.url().to_owned();
    let connect = async move || {
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        Ok(Client(client))
    };
    LockService::new(secs(5), connect).servers([db.node()]).check(&sim).await;
}
