//! Scenarios that are described once, and then run on any store.

use std::pin::Pin;
use std::sync::Arc;

use rerace::{Scenario, Sim};

use crate::store::{Factory, Store};

type Body = fn(Sim, Factory) -> Pin<Box<dyn Future<Output = ()>>>;

/// A scenario that has yet to be given a store.
pub(crate) struct Plan {
    pub name: &'static str,
    pub about: &'static str,
    pub seeds: u64,
    /// The module that holds its `sometimes!` labels, if it has any.
    pub covers: Option<&'static str>,
    pub known_failure: Option<&'static str>,
    pub body: Body,
}

impl Plan {
    pub fn scenario(&'static self, name: &str, store: &Arc<impl Store>) -> Scenario {
        let opener = Arc::clone(store);
        let mut scenario = Scenario::new(name, move |sim: Sim| {
            let store = Arc::clone(&opener);
            async move {
                let factory = store.open(&sim).await;
                (self.body)(sim, factory).await;
            }
        });
        if let Some(module) = self.covers {
            scenario = scenario.covers(module);
        }
        if let Some(check) = self.known_failure {
            scenario = scenario.known_failure(check);
        }
        store.configure(self.name, scenario.about(self.about).seeds(self.seeds).log_filter("error"))
    }
}

pub(crate) fn scenarios(plans: &'static [Plan], store: impl Store) -> Vec<Scenario> {
    let store = Arc::new(store);
    plans.iter().map(|plan| plan.scenario(plan.name, &store)).collect()
}
