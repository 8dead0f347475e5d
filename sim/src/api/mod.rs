//! What a scenario sees.

mod fixture;
mod scenario;

pub use fixture::Fixture;
pub use scenario::{Scenario, Verdict};

/// The running simulation.
pub struct Sim;

mod runtime {
    pub fn block_on<F: Future>(_: Option<usize>, future: F) -> F::Output {
        tokio::runtime::Builder::new_current_thread().build().expect("runtime").block_on(future)
    }
}
