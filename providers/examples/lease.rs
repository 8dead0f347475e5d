//! The lease contract's scenarios on this crate's own provider, with every flaw that can be planted in it.
//!
//! It is the quickest binary to build that has real scenarios, and it shows how to give a provider a command line.

use std::process::ExitCode;
use std::sync::Arc;

use duroxide::provider_validations::ProviderFactory;
use rerace::{Scenario, Sim};
use rerace_providers::Store;
use rerace_providers::sqlite::{Flaw, SqliteFactory};

struct ScratchFile;

impl Store for ScratchFile {
    fn configure(&self, _: &str, scenario: Scenario) -> Scenario {
        scenario.param("provider", ["sqlite"]).param_of::<Option<Flaw>>("flaw")
    }

    async fn open(&self, sim: &Sim) -> Arc<dyn ProviderFactory> {
        let factory = SqliteFactory::new(sim.scratch().join("queue.db"));
        Arc::new(sim.param_as::<Option<Flaw>>("flaw").into_iter().fold(factory, SqliteFactory::with_planted_flaw))
    }
}

fn main() -> ExitCode {
    rerace::main(rerace_providers::lease_scenarios(ScratchFile))
}
