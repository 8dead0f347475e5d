//! The kit's scenarios as `cargo test` tests.

use std::sync::Arc;

use crate::store::Store;
use crate::{kit, runtime};

/// Sweeps the scenario called `name` as the `#[test]` at the path `test`. It takes the test's name, so that two
/// providers in one package keep their seed files apart.
pub fn run_as_test(name: &str, test: &str, store: impl Store) {
    let plan = kit::PLANS.iter().chain(runtime::PLANS).find(|plan| plan.name == name);
    let plan = plan.expect("the macro names only the kit's scenarios");
    plan.scenario(&test.replace("::", "/"), &Arc::new(store)).test();
}

/// Checks a duroxide provider against the lease contract: one simulated `#[test]` for each `lease/` scenario, and
/// one for `runtime/exactly-once`.
///
/// The argument makes a `ProviderFactory` whose providers share one empty store. It is evaluated inside each seed,
/// and may `.await`. Put `|sim|` before it to reach the seed's scratch folder or a fixture. Any `key = value` after it
/// calls that method of [`Scenario`](rerace::Scenario), as in `seeds = 1000` or `fixture = MyCluster::new()`.
///
/// ```
/// # #[cfg(feature = "rusqlite")]
/// use rerace_providers::sqlite::SqliteFactory;
///
/// # #[cfg(feature = "rusqlite")]
/// rerace_providers::lease_contract!(|sim| SqliteFactory::new(sim.scratch().join("queue.db")), seeds = 500);
/// # fn main() {}
/// ```
///
/// To check two providers, put each call in a module of its own.
#[macro_export]
macro_rules! lease_contract {
    (@tests $($test:ident = $name:literal,)*) => {$(
        #[test]
        fn $test() {
            $crate::__private::run_as_test($name, concat!(module_path!(), "::", stringify!($test)), LeaseContractStore);
        }
    )*};
    (|$sim:pat_param| $factory:expr $(, $option:ident = $value:expr)* $(,)?) => {
        #[allow(dead_code)]
        struct LeaseContractStore;

        impl $crate::Store for LeaseContractStore {
            fn configure(&self, _: &str, scenario: $crate::__private::Scenario) -> $crate::__private::Scenario {
                scenario$(.$option($value))*
            }

            async fn open(
                &self,
                $sim: &$crate::__private::Sim,
            ) -> ::std::sync::Arc<dyn $crate::__private::ProviderFactory> {
                let factory = $factory;
                ::std::sync::Arc::new(factory)
            }
        }

        $crate::lease_contract! {
            @tests
            lease_ack_after_takeover = "lease/ack-after-takeover",
            lease_renewal_extends = "lease/renewal-extends",
            lease_renewal_after_takeover = "lease/renewal-after-takeover",
            lease_renewal_after_release = "lease/renewal-after-release",
            lease_renewal_never_shortens = "lease/renewal-never-shortens",
            lease_takeover_race = "lease/takeover-race",
            lease_renewal_race = "lease/renewal-race",
            lease_storm = "lease/storm",
            runtime_exactly_once = "runtime/exactly-once",
        }
    };
    ($factory:expr $(, $option:ident = $value:expr)* $(,)?) => {
        $crate::lease_contract!(|_| $factory $(, $option = $value)*);
    };
}
