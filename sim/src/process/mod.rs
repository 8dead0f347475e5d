//! The processes that seeds run in.
//!
//! A job is a fresh launch of the same binary with address randomisation off. It forks one child for each seed, so
//! statics and hash keys always start equal, and a crash costs one seed.

use crate::Scenario;
use crate::run::{Outcome, Request};

/// How to launch this binary so that it reaches [`serve_if_launched`] with the same scenarios.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// Through `rerace::main`.
    Main,
    /// Through the `#[test]` of this name, as libtest lists it.
    Test(String),
}

/// Why a run could not be made at all.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("simulations run only on x86-64 Linux with a dynamically linked glibc, and this is another target")]
    UnsupportedTarget,
    #[error("cannot {doing}: {source}")]
    Io { doing: &'static str, source: std::io::Error },
    #[error("fixture {name}: {message}")]
    Fixture { name: String, message: String },
    #[error("the run was cancelled")]
    Cancelled,
}

/// One job. Dropping it ends its processes and removes its folders.
pub(crate) struct Worker;

impl Worker {
    pub fn launch(_entry: &Entry) -> Result<Worker, Error> {
        Err(Error::UnsupportedTarget)
    }

    /// Makes one run. `cancelled` is polled about ten times a second.
    pub fn run(
        &mut self,
        _scenario: &Scenario,
        _request: &Request,
        _cancelled: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        Err(Error::UnsupportedTarget)
    }
}

/// If a [`Worker`] launched this process, serves it and exits. Otherwise gives the scenarios back.
pub(crate) fn serve_if_launched(scenarios: Vec<Scenario>) -> Vec<Scenario> {
    scenarios
}
