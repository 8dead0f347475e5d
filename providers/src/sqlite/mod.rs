//! A duroxide provider on rusqlite that keeps the lease contract.

mod database;
mod factory;
mod flaw;
mod leases;
mod messages;
mod state;
mod turn;
mod work;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use duroxide::providers::{
    DispatcherCapabilityFilter, ExecutionMetadata, OrchestrationItem, Provider, ProviderError,
    ScheduledActivityIdentifier, SessionFetchConfig, TagFilter, WorkItem,
};
use duroxide::{Event, SystemStats};

use database::{Database, Durability, FetchAttempt, Time, long_poll};
pub use factory::SqliteFactory;
pub use flaw::Flaw;
use turn::Turn;

/// A duroxide [`Provider`] on one connection to a SQLite file.
///
/// Every change is one `BEGIN IMMEDIATE` transaction that checks its token inside. It has no threads:
/// statements run on the calling task, and only waits are asynchronous.
///
/// Fetches poll long. They wake when a connection in this process changes the file, when a lease ends and
/// when a delayed message becomes visible. A change made by another process is seen by the next poll.
#[derive(Debug)]
pub struct SqliteProvider {
    database: Database,
    flaw: Option<Flaw>,
}

impl SqliteProvider {
    /// Opens the file at `path`, and creates it if need be. `:memory:` gives a private store.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, ProviderError> {
        let database = Database::open(path.as_ref(), Durability::PowerLoss).await?;
        Ok(Self { database, flaw: None })
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn wake_dispatchers(&self) {
        self.database.signals.turns.notify_waiters();
    }

    fn wake_workers(&self) {
        self.database.signals.work.notify_waiters();
    }
}

#[async_trait::async_trait]
impl Provider for SqliteProvider {
    fn name(&self) -> &str {
        "rerace-sqlite"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    async fn enqueue_for_orchestrator(&self, item: WorkItem, delay: Option<Duration>) -> Result<(), ProviderError> {
        self.database
            .write("enqueue_for_orchestrator", |db| messages::enqueue(db, &item, Time::after_delay(delay)))
            .await?;
        self.wake_dispatchers();
        Ok(())
    }

    async fn fetch_orchestration_item(
        &self,
        lock_timeout: Duration,
        poll_timeout: Duration,
        filter: Option<&DispatcherCapabilityFilter>,
    ) -> Result<Option<(OrchestrationItem, String, u32)>, ProviderError> {
        let look = || self.look_for_turn(lock_timeout, filter);
        long_poll(&self.database.signals.turns, poll_timeout, look).await
    }

    async fn ack_orchestration_item(
        &self,
        token: &str,
        execution: u64,
        events: Vec<Event>,
        work: Vec<WorkItem>,
        messages: Vec<WorkItem>,
        metadata: ExecutionMetadata,
        cancelled: Vec<ScheduledActivityIdentifier>,
    ) -> Result<(), ProviderError> {
        let turn = Turn { token, execution, events, work, messages, metadata, cancelled };
        self.acknowledge(&turn).await?;
        self.wake_dispatchers();
        if !turn.work.is_empty() {
            self.wake_workers();
        }
        Ok(())
    }

    async fn renew_orchestration_item_lock(&self, token: &str, extend_for: Duration) -> Result<(), ProviderError> {
        self.renew(token, extend_for).await
    }

    async fn abandon_orchestration_item(
        &self,
        token: &str,
        delay: Option<Duration>,
        ignore_attempt: bool,
    ) -> Result<(), ProviderError> {
        self.database.write("abandon_orchestration_item", |db| self.abandon(db, token, delay, ignore_attempt)).await?;
        self.wake_dispatchers();
        Ok(())
    }

    async fn enqueue_for_worker(&self, item: WorkItem) -> Result<(), ProviderError> {
        self.database.write("enqueue_for_worker", |db| work::enqueue(db, &item)).await?;
        self.wake_workers();
        Ok(())
    }

    async fn fetch_work_item(
        &self,
        lock_timeout: Duration,
        poll_timeout: Duration,
        session: Option<&SessionFetchConfig>,
        tags: &TagFilter,
    ) -> Result<Option<(WorkItem, String, u32)>, ProviderError> {
        const OPERATION: &str = "fetch_work_item";
        let request = work::Request { length: lock_timeout, session, tags };
        let look = || async {
            match self.database.read(OPERATION, |db| request.ready_item(db)).await? {
                FetchAttempt::Found(_) => self.database.write(OPERATION, |db| request.claim(db)).await,
                FetchAttempt::Wait(until) => Ok(FetchAttempt::Wait(until)),
            }
        };
        long_poll(&self.database.signals.work, poll_timeout, look).await
    }

    async fn ack_work_item(&self, token: &str, completion: Option<WorkItem>) -> Result<(), ProviderError> {
        self.database.write("ack_work_item", |db| work::acknowledge(db, token, completion.as_ref())).await?;
        if completion.is_some() {
            self.wake_dispatchers();
        }
        Ok(())
    }

    async fn renew_work_item_lock(&self, token: &str, extend_for: Duration) -> Result<(), ProviderError> {
        self.database.write("renew_work_item_lock", |db| work::renew(db, token, extend_for)).await
    }

    async fn abandon_work_item(
        &self,
        token: &str,
        delay: Option<Duration>,
        ignore_attempt: bool,
    ) -> Result<(), ProviderError> {
        self.database.write("abandon_work_item", |db| work::abandon(db, token, delay, ignore_attempt)).await?;
        self.wake_workers();
        Ok(())
    }

    async fn renew_session_lock(
        &self,
        owners: &[&str],
        extend_for: Duration,
        idle_timeout: Duration,
    ) -> Result<usize, ProviderError> {
        self.database.write("renew_session_lock", |db| work::renew_sessions(db, owners, extend_for, idle_timeout)).await
    }

    /// An idle session is no longer renewed, so its lease's end is all that matters here.
    async fn cleanup_orphaned_sessions(&self, _idle_timeout: Duration) -> Result<usize, ProviderError> {
        self.database.write("cleanup_orphaned_sessions", work::remove_ended_sessions).await
    }

    async fn read(&self, instance: &str) -> Result<Vec<Event>, ProviderError> {
        self.database.read("read", |db| state::history(db, instance, None)).await
    }

    async fn read_with_execution(&self, instance: &str, execution: u64) -> Result<Vec<Event>, ProviderError> {
        self.database.read("read_with_execution", |db| state::history(db, instance, Some(execution))).await
    }

    async fn append_with_execution(
        &self,
        instance: &str,
        execution: u64,
        events: Vec<Event>,
    ) -> Result<(), ProviderError> {
        self.database.write("append_with_execution", |db| state::append(db, instance, execution, &events)).await
    }

    async fn get_custom_status(
        &self,
        instance: &str,
        last_seen_version: u64,
    ) -> Result<Option<(Option<String>, u64)>, ProviderError> {
        self.database.read("get_custom_status", |db| state::status_since(db, instance, last_seen_version)).await
    }

    async fn get_kv_value(&self, instance: &str, key: &str) -> Result<Option<String>, ProviderError> {
        self.database.read("get_kv_value", |db| state::value(db, instance, key)).await
    }

    async fn get_kv_all_values(&self, instance: &str) -> Result<HashMap<String, String>, ProviderError> {
        self.database.read("get_kv_all_values", |db| state::values(db, instance)).await
    }

    async fn get_instance_stats(&self, instance: &str) -> Result<Option<SystemStats>, ProviderError> {
        self.database.read("get_instance_stats", |db| state::stats(db, instance)).await
    }
}
