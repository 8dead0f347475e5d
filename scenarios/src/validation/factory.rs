//! The factory that duroxide's validation functions are given.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::Provider;
use duroxide::providers::sqlite::SqliteProvider;
use rerace_providers::sqlite::SqliteFactory;

use crate::store::Backend;

/// The functions expect each provider to begin empty, and the factory's other methods to reach the latest one.
pub(super) struct FreshStores {
    backend: Backend,
    folder: PathBuf,
    made: Mutex<Vec<OpenedStore>>,
}

#[derive(Clone)]
enum OpenedStore {
    Ours(SqliteFactory),
    Theirs(Arc<SqliteProvider>),
}

impl FreshStores {
    pub fn new(backend: Backend, folder: &Path) -> Self {
        Self { backend, folder: folder.to_owned(), made: Mutex::default() }
    }

    fn made(&self) -> std::sync::MutexGuard<'_, Vec<OpenedStore>> {
        self.made.lock().expect("nothing panics under this lock")
    }

    fn latest(&self) -> OpenedStore {
        self.made().last().expect("a test makes a provider first").clone()
    }
}

#[async_trait::async_trait]
impl ProviderFactory for FreshStores {
    async fn create_provider(&self) -> Arc<dyn Provider> {
        match self.backend {
            Backend::Sqlite => {
                let factory = SqliteFactory::new(self.folder.join(format!("{}.db", self.made().len())));
                self.made().push(OpenedStore::Ours(factory.clone()));
                factory.create_provider().await
            }
            // In memory, as duroxide's own tests have it.
            Backend::DuroxideSqlite => {
                let provider = Arc::new(SqliteProvider::new_in_memory().await.expect("SQLite could not start"));
                self.made().push(OpenedStore::Theirs(Arc::clone(&provider)));
                provider
            }
        }
    }

    fn lock_timeout(&self) -> Duration {
        Duration::from_secs(1)
    }

    async fn corrupt_instance_history(&self, instance: &str) {
        match self.latest() {
            OpenedStore::Ours(factory) => factory.corrupt_instance_history(instance).await,
            OpenedStore::Theirs(provider) => {
                let query = sqlx::query("UPDATE history SET event_data = 'not an event' WHERE instance_id = ?");
                query.bind(instance).execute(provider.get_pool()).await.expect("the history could not be changed");
            }
        }
    }

    async fn get_max_attempt_count(&self, instance: &str) -> u32 {
        match self.latest() {
            OpenedStore::Ours(factory) => factory.get_max_attempt_count(instance).await,
            OpenedStore::Theirs(provider) => {
                let sql = "SELECT ifnull(max(attempt_count), 0) FROM orchestrator_queue WHERE instance_id = ?";
                let query = sqlx::query_scalar(sql).bind(instance);
                query.fetch_one(provider.get_pool()).await.expect("the queue could not be read")
            }
        }
    }
}
