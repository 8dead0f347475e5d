//! Following another engine, which runs many hosts on one thread and keeps its own time.

use super::{Kernel, NodeId, Time};
use crate::model::EventKind;

impl Kernel {
    /// Makes the current thread's events, choices, clock and entropy this node's. Returns whose they were.
    pub fn act_for(&mut self, node: NodeId) -> NodeId {
        std::mem::replace(&mut self.thread_mut(self.current).node, node)
    }

    /// Takes the step of giving one of the engine's tasks a turn.
    pub fn record_turn(&mut self, task: u64) {
        self.record(self.current_node(), EventKind::Run, None, task, |_| format!("task {task}"));
    }

    /// Moves the clock on without a step. False if something else may have to happen first.
    pub fn skip_to(&mut self, until: Time) -> bool {
        let clear = !self.others_are_ready() && self.alarms.are_all_after(until);
        if clear {
            self.now = self.now.max(until);
        }
        clear
    }
}
