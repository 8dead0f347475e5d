//! Which of a kit's calls the seed may drop.

use std::panic::Location;

use rerace::{__kit, Sim};

/// The share of seeds in which calls are cancelled at all, and of those seeds' calls that may be. The calls that follow a
/// cancelled one are what shows its harm.
const IN_A_SEED: f64 = 0.5;
const OF_A_CALL: f64 = 0.35;
/// The chance of a drop at each pending poll of such a call. A statement takes a few polls, and a connection tens.
const AT_A_POLL: f64 = 0.3;

#[derive(Clone)]
pub(crate) struct Cancellations(Option<Sim>);

impl Cancellations {
    pub fn new(sim: &Sim, allowed: bool) -> Self {
        Self((allowed && sim.chance("calls may be cancelled", IN_A_SEED)).then(|| sim.clone()))
    }

    /// `None` if the call was dropped.
    pub async fn call<F: Future>(&self, call: F) -> Option<F::Output> {
        if self.0.as_ref().is_some_and(|sim| sim.chance("the call may be cancelled", OF_A_CALL)) {
            __kit::cancellable("cancel the call", AT_A_POLL, Location::caller(), call).await
        } else {
            Some(call.await)
        }
    }
}
