//! The one door from the simulation to the real server.

use std::sync::Mutex;

use rerace::{Sim, real_io};

use crate::Error;
use crate::backend::{ClusterPaths, Stepper};

/// A [`Stepper`] that is made, used and dropped inside `real_io` only: its descriptors are real,
/// and the sizes of its buffers depend on real timing.
pub(super) struct RealServer {
    sim: Sim,
    fixture: String,
    stepper: Mutex<Option<Stepper>>,
}

impl RealServer {
    pub fn new(sim: &Sim, fixture: &str) -> Self {
        // Without the fixture this fails, and better here than in the first query.
        sim.fixture(fixture);
        Self { sim: sim.clone(), fixture: fixture.to_owned(), stepper: Mutex::new(None) }
    }

    /// Runs `action` with simulated time standing still. The watchdog shows `what` if it hangs.
    pub fn call<T: Clone>(&self, what: &str, action: impl FnOnce(&mut Stepper) -> Result<T, Error>) -> T {
        let folder = self.sim.fixture(&self.fixture);
        let outcome = real_io(what, || {
            let mut slot = self.stepper.lock().unwrap();
            let stepper = match &mut *slot {
                Some(stepper) => stepper,
                None => slot.insert(Stepper::connect(ClusterPaths::new(folder))?),
            };
            action(stepper)
        });
        match outcome {
            Ok(value) => {
                // A clone has no spare capacity.
                let copy = value.clone();
                real_io(what, || drop(value));
                copy
            }
            Err(error) => {
                self.sim.unsupported(format_args!("a failure of the real server, while waiting for {what}: {error}"))
            }
        }
    }
}

impl Drop for RealServer {
    fn drop(&mut self) {
        let stepper = self.stepper.get_mut().map(Option::take);
        real_io("PostgreSQL connections to close", || drop(stepper));
    }
}
