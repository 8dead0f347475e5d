//! Disks, power cuts, failing calls, and crashes between two calls.

mod chaos;
mod crashes;
mod faults;
mod losses;
mod manual;
mod metadata;
mod parity;
mod rules;
mod sqlite;

use std::collections::BTreeSet;

use rerace::{Scenario, Sim, Sweep};

/// Every word that `observe` gives in so many seeds. It may be called once in a test.
fn seen(seeds: u64, observe: impl Fn(Sim) -> anyhow::Result<String> + Send + Sync + 'static) -> Vec<String> {
    let scenario = Scenario::blocking("observed", move |sim| rerace::always!(&observe(sim).unwrap(), false));
    let failures = Sweep::new(scenario).seeds(0..seeds).run().unwrap().failures;
    let word = |failure: rerace::SweepFailure| if failure.place.is_some() { failure.message } else { failure.check };
    BTreeSet::from_iter(failures.into_iter().map(word)).into_iter().collect()
}
