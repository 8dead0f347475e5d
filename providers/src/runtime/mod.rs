//! The `runtime/` scenarios: duroxide's real runtime on a provider.

mod exactly_once;
mod known_faults;
mod shop;
mod tap;

use rerace::Scenario;

use crate::plan::{self, Plan};
use crate::store::Store;

/// `runtime/exactly-once` on one store, and three scenarios that are declared to find known faults in the runtime
/// of duroxide 0.1.32.
pub fn runtime_scenarios(store: impl Store) -> Vec<Scenario> {
    plan::scenarios(PLANS, store)
}

pub(crate) const PLANS: &[Plan] = &[
    exactly_once::PLAN,
    known_faults::ABANDON_NOT_AWAITED,
    known_faults::TURN_AFTER_FAILED_RENEWAL,
    known_faults::BACK_OFF_OVERFLOW,
];
