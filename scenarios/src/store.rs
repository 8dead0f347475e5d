//! The two built-in providers, chosen with `--set provider=`, and the flaws chosen with `--set flaw=`.

use std::path::Path;
use std::sync::Arc;

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::Provider;
use duroxide::providers::sqlite::SqliteProvider;
use rerace::{Named, Scenario, Sim};
use rerace_providers::Store;
use rerace_providers::sqlite::{Flaw, SqliteFactory};

/// A value of the `provider` parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// The provider in `rerace-providers`.
    Sqlite,
    /// The provider that comes with duroxide.
    DuroxideSqlite,
}

impl Backend {
    /// Both, the default first.
    pub const ALL: [Backend; 2] = [Self::Sqlite, Self::DuroxideSqlite];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::DuroxideSqlite => "duroxide-sqlite",
        }
    }
}

impl Named for Backend {
    fn named() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.into_iter().map(|backend| (backend.name(), backend))
    }
}

/// Declares `provider` and `flaw`.
pub(crate) fn with_params(scenario: Scenario) -> Scenario {
    scenario.param_of::<Backend>("provider").param_of::<Option<Flaw>>("flaw").param_needs(
        "flaw",
        "provider",
        Backend::Sqlite.name(),
    )
}

/// Our provider on the file at `path`, with the run's flaw.
pub(crate) fn sqlite_factory(sim: &Sim, path: &Path) -> SqliteFactory {
    sim.param_as::<Option<Flaw>>("flaw").into_iter().fold(SqliteFactory::new(path), SqliteFactory::with_planted_flaw)
}

/// One database file in the seed's scratch folder.
pub(crate) struct ScratchFile;

impl Store for ScratchFile {
    fn configure(&self, _: &str, scenario: Scenario) -> Scenario {
        with_params(scenario)
    }

    async fn open(&self, sim: &Sim) -> Arc<dyn ProviderFactory> {
        let path = sim.scratch().join("queue.db");
        match sim.param_as::<Backend>("provider") {
            Backend::Sqlite => Arc::new(sqlite_factory(sim, &path)),
            Backend::DuroxideSqlite => Arc::new(DuroxideFile::new(&path)),
        }
    }
}

/// One database file on a disk.
pub(crate) struct DiskFile;

impl Store for DiskFile {
    fn configure(&self, _: &str, scenario: Scenario) -> Scenario {
        scenario.param("provider", [Backend::Sqlite.name()]).param_of::<Option<Flaw>>("flaw")
    }

    async fn open(&self, sim: &Sim) -> Arc<dyn ProviderFactory> {
        Arc::new(sqlite_factory(sim, &rerace_providers::store_disk(sim).path().join("queue.db")).with_synced_commits())
    }
}

struct DuroxideFile {
    url: String,
}

impl DuroxideFile {
    fn new(path: &Path) -> Self {
        let path = path.to_string_lossy().replace('%', "%25").replace('?', "%3F");
        Self { url: format!("sqlite:{path}?mode=rwc") }
    }
}

#[async_trait::async_trait]
impl ProviderFactory for DuroxideFile {
    async fn create_provider(&self) -> Arc<dyn Provider> {
        Arc::new(SqliteProvider::new(&self.url, None).await.expect("duroxide's provider could not open its file"))
    }
}
