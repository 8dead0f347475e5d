//! A fault that waits for its point, while chaos goes on with other faults.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::api::node::start_thread;
use crate::api::{Fault, Hold, Node};
use crate::kernel::{NodeId, Trigger};
use crate::sys::kernel;

/// How many rounds it waits before it strikes wherever the node is.
pub(super) const PATIENCE: u32 = 4;

enum Stage {
    Waiting,
    Down { _fault: Fault },
    Over,
}

struct Shared {
    hold: Hold,
    stage: Mutex<Stage>,
    ended: Condvar,
}

/// Dropping it calls the fault off, or heals it.
pub(super) struct Ambush(Arc<Shared>);

impl Ambush {
    /// `strike` begins the fault, which then lasts for `length`. `label` names it in the choice of its point.
    pub fn lay(
        node: &Node,
        label: &'static str,
        (round, length): (Duration, Duration),
        strike: impl FnOnce(&Hold) -> Fault + Send + 'static,
    ) -> Ambush {
        let at = kernel(|kernel| kernel.now() + round.saturating_mul(PATIENCE));
        let hold = node.arm(|| Trigger::Strike { label, at, period: Some(round) });
        let shared = Arc::new(Shared { hold, stage: Mutex::new(Stage::Waiting), ended: Condvar::new() });
        let ambush = Ambush(shared.clone());
        start_thread(NodeId::MAIN, "chaos", move || {
            shared.hold.wait();
            let mut stage = shared.stage.lock().unwrap_or_else(PoisonError::into_inner);
            if matches!(*stage, Stage::Waiting) {
                *stage = Stage::Down { _fault: strike(&shared.hold) };
                shared.hold.end();
                let waited = shared.ended.wait_timeout_while(stage, length, |stage| !matches!(stage, Stage::Over));
                *waited.unwrap_or_else(PoisonError::into_inner).0 = Stage::Over;
            }
        });
        ambush
    }

    pub fn is_over(&self) -> bool {
        self.0.stage.try_lock().is_ok_and(|stage| matches!(*stage, Stage::Over))
    }
}

impl Drop for Ambush {
    fn drop(&mut self) {
        *self.0.stage.lock().unwrap_or_else(PoisonError::into_inner) = Stage::Over;
        self.0.hold.end();
        self.0.ended.notify_all();
    }
}
