//! What the system asks of the control-plane database and its replica.

use async_trait::async_trait;

use super::{Flag, Flags, Scope, Tables, Time};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The outcome of a commit that was under way is unknown.
    #[error("the connection was lost")]
    Disconnected,
    #[error("the query timed out")]
    TimedOut,
    #[error("{0}")]
    Deadlock(String),
    #[error("{0}")]
    Other(String),
}

/// An advisory lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockId {
    /// The one that the previous release takes.
    Old,
    New,
}

impl LockId {
    pub fn name(self) -> &'static str {
        match self {
            LockId::Old => "runops-global-mint-kind-flip",
            LockId::New => "runops-global-graced-flag-flip",
        }
    }
}

/// The two times that the database can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// PostgreSQL's `clock_timestamp()`.
    Current,
    /// PostgreSQL's `now()`.
    TransactionStart,
}

/// The primary database.
#[async_trait]
pub trait FlagStore: Send + Sync {
    /// Connects and begins a transaction.
    async fn begin(&self) -> Result<Box<dyn Session>, StoreError>;
}

/// A connection with one transaction. Dropping it disconnects, which rolls back and frees its locks.
#[async_trait]
pub trait Session: Send {
    /// Waits for the lock, and holds it until the transaction ends.
    async fn lock(&mut self, id: LockId) -> Result<(), StoreError>;

    async fn clock(&mut self, clock: Clock) -> Result<Time, StoreError>;

    /// Reads what is committed. Call it before the first write, or after the commit.
    async fn read(&mut self) -> Result<Tables, StoreError>;

    /// Sets a flag, or deletes it given `None`.
    async fn write(&mut self, scope: &Scope, flag: Flag, value: Option<&str>) -> Result<(), StoreError>;

    async fn commit(&mut self) -> Result<(), StoreError>;
}

/// A copy of the database that applies whole transactions, late.
#[async_trait]
pub trait Replica: Send + Sync {
    /// One query for the flags of a scope.
    async fn read(&self, scope: &Scope) -> Result<Flags, StoreError>;
}
