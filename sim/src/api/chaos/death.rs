//! A crash that waits for its point, while chaos goes on with other faults.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::api::crash::Death;
use crate::api::node::start_thread;
use crate::api::{Fault, Hold, Node};
use crate::kernel::NodeId;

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

/// Dropping it calls the crash off, or restarts the node.
pub(super) struct Ambush(Arc<Shared>);

impl Ambush {
    /// The node stays down for `length`.
    pub fn lay(node: &Node, death: Death, round: Duration, length: Duration) -> Ambush {
        let hold = node.arm_death(death, round.saturating_mul(PATIENCE), Some(round));
        let shared = Arc::new(Shared { hold, stage: Mutex::new(Stage::Waiting), ended: Condvar::new() });
        let (node, ambush) = (node.clone(), Ambush(shared.clone()));
        start_thread(NodeId::MAIN, "chaos", move || {
            shared.hold.wait();
            let mut stage = shared.stage.lock().unwrap_or_else(PoisonError::into_inner);
            if matches!(*stage, Stage::Waiting) {
                *stage = Stage::Down { _fault: node.die(death, Some(&shared.hold)) };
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
