//! The flag store on SQLite, which runs on a node of its own and so has its own clock.
//!
//! SQLite admits one writer at a time, which would hide every race between writers. So a session keeps its writes until
//! the commit and then applies them in one real transaction, and only the advisory locks keep sessions apart.

use std::mem;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rerace::{Node, Sim, ms};
use rusqlite::Connection;

use super::locks::{AdvisoryLocks, SessionLocks};
use super::{DELETE, SCHEMA, SELECT, UPSERT, organization, tables};
use crate::system::{Clock, Flag, FlagStore, LockId, Scope, Session, StoreError, Tables, Time};

#[derive(Clone)]
pub struct SqliteStore {
    sim: Sim,
    node: Node,
    /// Used only on `node`.
    connection: Arc<Mutex<Connection>>,
    locks: AdvisoryLocks,
}

impl SqliteStore {
    pub async fn start(sim: &Sim) -> rusqlite::Result<Self> {
        let node = sim.node("sqlite");
        let open = async { Connection::open_in_memory().and_then(|db| db.execute_batch(SCHEMA).map(|()| db)) };
        let connection = Arc::new(Mutex::new(node.run(open).await?));
        Ok(SqliteStore { sim: sim.clone(), node, connection, locks: AdvisoryLocks::default() })
    }

    async fn round_trip(&self) {
        tokio::time::sleep(self.sim.duration("database round trip", ms(2)..=ms(20))).await;
    }

    async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.round_trip().await;
        let connection = Arc::clone(&self.connection);
        let result = self.node.run(async move { query(&mut connection.lock().unwrap()) }).await;
        result.map_err(|error| StoreError::Other(error.to_string()))
    }

    async fn now(&self) -> Result<Time, StoreError> {
        const NOW: &str = "SELECT CAST(round(unixepoch('subsec') * 1000) AS INTEGER)";
        let millis = self.run(|db| db.prepare_cached(NOW)?.query_row([], |row| row.get(0))).await?;
        Time::from_timestamp_millis(millis).ok_or_else(|| StoreError::Other(format!("the clock reads {millis} ms")))
    }
}

#[async_trait]
impl FlagStore for SqliteStore {
    async fn begin(&self) -> Result<Box<dyn Session>, StoreError> {
        let (began, held) = (self.now().await?, SessionLocks::none(self.locks.clone()));
        Ok(Box::new(SqliteSession { store: self.clone(), began, held, writes: Vec::new() }))
    }
}

struct SqliteSession {
    store: SqliteStore,
    began: Time,
    held: SessionLocks,
    writes: Vec<(Scope, Flag, Option<String>)>,
}

#[async_trait]
impl Session for SqliteSession {
    async fn lock(&mut self, id: LockId) -> Result<(), StoreError> {
        self.store.round_trip().await;
        self.held.take(id).await
    }

    async fn clock(&mut self, clock: Clock) -> Result<Time, StoreError> {
        match clock {
            Clock::Current => self.store.now().await,
            Clock::TransactionStart => Ok(self.began),
        }
    }

    async fn read(&mut self) -> Result<Tables, StoreError> {
        let select = |db: &mut Connection| -> rusqlite::Result<Vec<_>> {
            db.prepare_cached(SELECT)?.query_map([], |row| row.try_into())?.collect()
        };
        tables(self.store.run(select).await?)
    }

    async fn write(&mut self, scope: &Scope, flag: Flag, value: Option<&str>) -> Result<(), StoreError> {
        self.writes.push((scope.clone(), flag, value.map(str::to_owned)));
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), StoreError> {
        let writes = mem::take(&mut self.writes);
        let apply = move |db: &mut Connection| {
            let transaction = db.transaction()?;
            for (scope, flag, value) in &writes {
                match value {
                    Some(value) => {
                        transaction.prepare_cached(UPSERT)?.execute((organization(scope), flag.name(), value))
                    }
                    None => transaction.prepare_cached(DELETE)?.execute((organization(scope), flag.name())),
                }?;
            }
            transaction.commit()
        };
        let result = self.store.run(apply).await;
        self.held.release();
        result
    }
}
