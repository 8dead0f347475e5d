//! The `runtime/` scenarios: duroxide's real runtime on a provider.

mod exactly_once;
mod known_faults;
mod shop;
mod tap;

use rerace::Scenario;

use crate::store::{self, Store};

/// `runtime/exactly-once` on one store, and three scenarios that are declared to find known faults in the runtime
/// of duroxide 0.1.32.
pub fn runtime_scenarios(store: impl Store) -> Vec<Scenario> {
    use known_faults::{ABANDON_NOT_AWAITED, BACK_OFF_OVERFLOW, TURN_AFTER_FAILED_RENEWAL};
    store::scenarios(&[exactly_once::PLAN, ABANDON_NOT_AWAITED, TURN_AFTER_FAILED_RENEWAL, BACK_OFF_OVERFLOW], store)
}
