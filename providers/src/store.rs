//! How a provider is plugged into the kit's scenarios.

use std::sync::Arc;

use duroxide::provider_validations::ProviderFactory;
use rerace::{Scenario, Sim};

pub(crate) type Factory = Arc<dyn ProviderFactory>;

/// A provider's storage, made afresh for each seed.
pub trait Store: Send + Sync + 'static {
    /// Adds parameters, fixtures or limits to the scenario called `name`, such as `lease/storm`.
    fn configure(&self, name: &str, scenario: Scenario) -> Scenario {
        let _ = name;
        scenario
    }

    /// Makes an empty store. Runs on the node `main`, as each seed begins.
    ///
    /// Each node then calls the factory's `create_provider` for a connection of its own, and again after a crash.
    fn open(&self, sim: &Sim) -> impl Future<Output = Arc<dyn ProviderFactory>>;
}
