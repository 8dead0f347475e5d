//! The flag store on PostgreSQL, through stock tokio-postgres: real transactions and real advisory locks.

use std::time::SystemTime;

use async_trait::async_trait;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, NoTls, Row};

use super::{DELETE, SELECT, UPSERT, organization, tables};
use crate::system::{Clock, Flag, FlagStore, LockId, Scope, Session, StoreError, Tables, Time};

pub struct PostgresStore {
    pub url: String,
}

#[async_trait]
impl FlagStore for PostgresStore {
    async fn begin(&self) -> Result<Box<dyn Session>, StoreError> {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute("BEGIN").await?;
        Ok(Box::new(PostgresSession(client)))
    }
}

struct PostgresSession(Client);

impl PostgresSession {
    /// Runs a statement with text parameters in one round trip.
    async fn query(&self, sql: &str, texts: &[&str]) -> Result<Vec<Row>, StoreError> {
        let parameters: Vec<_> = texts.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        Ok(self.0.query_typed(sql, &parameters).await?)
    }
}

#[async_trait]
impl Session for PostgresSession {
    async fn lock(&mut self, id: LockId) -> Result<(), StoreError> {
        self.query("SELECT pg_advisory_xact_lock(hashtext($1))", &[id.name()]).await.map(drop)
    }

    async fn clock(&mut self, clock: Clock) -> Result<Time, StoreError> {
        let sql = match clock {
            Clock::Current => "SELECT clock_timestamp()",
            Clock::TransactionStart => "SELECT now()",
        };
        Ok(self.query(sql, &[]).await?[0].get::<_, SystemTime>(0).into())
    }

    async fn read(&mut self) -> Result<Tables, StoreError> {
        tables(self.query(SELECT, &[]).await?.iter().map(|row| (row.get(0), row.get(1), row.get(2))))
    }

    async fn write(&mut self, scope: &Scope, flag: Flag, value: Option<&str>) -> Result<(), StoreError> {
        match value {
            Some(value) => self.query(UPSERT, &[organization(scope), flag.name(), value]).await.map(drop),
            None => self.query(DELETE, &[organization(scope), flag.name()]).await.map(drop),
        }
    }

    async fn commit(&mut self) -> Result<(), StoreError> {
        Ok(self.0.batch_execute("COMMIT").await?)
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error.as_db_error() {
            Some(db) if *db.code() == SqlState::T_R_DEADLOCK_DETECTED => {
                StoreError::Deadlock(format!("{} (SQLSTATE {})", db.message(), db.code().code()))
            }
            Some(db) => StoreError::Other(db.to_string()),
            None if error.is_closed() => StoreError::Disconnected,
            None => StoreError::Other(error.to_string()),
        }
    }
}
