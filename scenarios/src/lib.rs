//! The built-in scenarios that run on duroxide: `lease/`, `runtime/` and `validation/`.

#![forbid(unsafe_code)]

mod in_memory;
mod store;
mod validation;

use rerace::Scenario;

// These two serve the benchmark, and are not part of the API.
#[doc(hidden)]
pub use store::Backend;
#[doc(hidden)]
pub use validation::Case;

/// The `lease/`, `runtime/` and `validation/` scenarios.
pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = rerace_providers::lease_scenarios(store::ScratchFile);
    scenarios.push(rerace_providers::power_storm(store::DiskFile));
    scenarios.extend(rerace_providers::runtime_scenarios(store::ScratchFile));
    scenarios.push(in_memory::scenario());
    scenarios.extend(validation::scenarios());
    scenarios
}
