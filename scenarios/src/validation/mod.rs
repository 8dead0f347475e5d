//! The `validation/` scenarios: duroxide's own provider tests, in simulated time.

mod cases;
mod factory;

use std::path::Path;
use std::pin::Pin;

use rerace::{Scenario, Sim};

use crate::store::Backend;
use factory::FreshStores;

/// What a validation function asks of a provider, beyond the `Provider` trait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Admin,
    LongPolling,
    ShortPolling,
}

/// One of duroxide's validation functions.
pub struct Case {
    name: &'static str,
    needs: Needs,
    run: for<'a> fn(&'a FreshStores) -> Pin<Box<dyn Future<Output = ()> + 'a>>,
}

impl Case {
    /// Every function, in a fixed order.
    pub fn all() -> impl Iterator<Item = &'static Case> {
        cases::all()
    }

    /// The function's name in duroxide.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The providers that it applies to.
    pub fn backends(&self) -> &'static [Backend] {
        match self.needs {
            Needs::Nothing => &[Backend::Sqlite, Backend::DuroxideSqlite],
            Needs::LongPolling => &[Backend::Sqlite],
            Needs::Admin | Needs::ShortPolling => &[Backend::DuroxideSqlite],
        }
    }

    /// Runs it, in a simulation or on the real clock, with any files in `folder`.
    pub async fn run(&self, backend: Backend, folder: &Path) {
        (self.run)(&FreshStores::new(backend, folder)).await;
    }
}

pub(crate) fn scenarios() -> impl Iterator<Item = Scenario> {
    Case::all().map(|case| {
        let body = move |sim: Sim| async move { case.run(sim.param_as::<Backend>("provider"), sim.scratch()).await };
        Scenario::new(format!("validation/{}", case.name), body)
            .about(match case.needs {
                Needs::Nothing => "duroxide's own test",
                Needs::Admin => "duroxide's own test, for providers with ProviderAdmin",
                Needs::LongPolling => "duroxide's own test, for providers that poll long",
                Needs::ShortPolling => "duroxide's own test, for providers that poll short",
            })
            .param("provider", case.backends().iter().map(|backend| backend.name()))
            .seeds(2)
    })
}
