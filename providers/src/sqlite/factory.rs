//! Connections to one SQLite file, for the contract's tests and duroxide's validation suite.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::Provider;

use super::database::{Database, Durability, Statements};
use super::{Flaw, SqliteProvider};

/// Makes [`SqliteProvider`]s that share one file. It is for tests: by default commits do not wait for the disk,
/// and a file that cannot be opened is a panic.
#[derive(Debug, Clone)]
pub struct SqliteFactory {
    path: PathBuf,
    lease: Duration,
    flaw: Option<Flaw>,
    durability: Durability,
}

impl SqliteFactory {
    /// A factory for the file at `path`, which is created on first use. Its leases last 5 seconds.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), lease: Duration::from_secs(5), flaw: None, durability: Durability::ProcessCrash }
    }

    /// Sets the length of the leases that tests ask for.
    pub fn with_lock_timeout(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Makes each commit wait for the disk, as those of [`SqliteProvider::open`] do.
    pub fn with_synced_commits(self) -> Self {
        Self { durability: Durability::PowerLoss, ..self }
    }

    /// Makes every provider from this factory break the contract on purpose.
    pub fn with_planted_flaw(self, flaw: Flaw) -> Self {
        Self { flaw: Some(flaw), ..self }
    }

    async fn connect(&self) -> Database {
        let durability =
            if self.flaw == Some(Flaw::UnsyncedCommits) { Durability::Checkpoints } else { self.durability };
        let opened = Database::open(&self.path, durability).await;
        opened.unwrap_or_else(|error| panic!("{error}"))
    }
}

#[async_trait::async_trait]
impl ProviderFactory for SqliteFactory {
    async fn create_provider(&self) -> Arc<dyn Provider> {
        Arc::new(SqliteProvider { database: self.connect().await, flaw: self.flaw })
    }

    fn lock_timeout(&self) -> Duration {
        self.lease
    }

    async fn corrupt_instance_history(&self, instance: &str) {
        let sql = "UPDATE history SET event = 'not an event' WHERE instance = ?";
        let result = self.connect().await.write("corrupt history", |db| db.run(sql, [instance])).await;
        result.unwrap_or_else(|error| panic!("{error}"));
    }

    async fn get_max_attempt_count(&self, instance: &str) -> u32 {
        let sql = "SELECT attempts FROM messages WHERE instance = ? ORDER BY attempts DESC";
        let result = self.connect().await.read("count attempts", |db| db.first(sql, [instance])).await;
        result.unwrap_or_else(|error| panic!("{error}")).map_or(0, |(attempts,)| attempts)
    }
}
