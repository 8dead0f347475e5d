//! The `lease/` and `runtime/` scenarios on the published duroxide-pg and a real PostgreSQL server.

#![forbid(unsafe_code)]

use std::process::ExitCode;
use std::sync::Arc;

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::Provider;
use duroxide_pg::PostgresProvider;
use rerace::{Scenario, Sim};
use rerace_postgres::{Database, Postgres};
use rerace_providers::{Store, lease_scenarios, runtime_scenarios};

fn main() -> ExitCode {
    rerace::main(lease_scenarios(DuroxidePg).into_iter().chain(runtime_scenarios(DuroxidePg)).collect())
}

struct DuroxidePg;

impl Store for DuroxidePg {
    fn configure(&self, name: &str, scenario: Scenario) -> Scenario {
        // The provider runs its migrations when it first connects.
        let postgres = Postgres::new().migrate(async |url| PostgresProvider::new(&url).await.map(drop));
        // The contract lets a deadlock's victim try again, but a renewal has no need to deadlock.
        let deadlock = if name == "lease/renewal-race" { ["fails", "allowed"] } else { ["allowed", "fails"] };
        scenario.fixture(postgres).param("deadlock", deadlock)
    }

    async fn open(&self, sim: &Sim) -> Arc<dyn ProviderFactory> {
        let database = Database::start(sim).await;
        if sim.param("deadlock") == "fails" {
            database.forbid_deadlocks();
        }
        Arc::new(Factory(database))
    }
}

struct Factory(Database);

#[async_trait::async_trait]
impl ProviderFactory for Factory {
    async fn create_provider(&self) -> Arc<dyn Provider> {
        Arc::new(PostgresProvider::new(self.0.url()).await.expect("duroxide-pg could not connect"))
    }
}
