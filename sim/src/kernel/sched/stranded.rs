//! Noticing that a thread has been left waiting on one that stopped with another node.
//!
//! Nodes share a process, so a thread that a library starts once belongs to whichever node came first. When that node
//! crashes or is paused, the others' wakes are lost on it. That fails no run, but it may well be why one fails.

use super::{State, Threads, WaitList};
use crate::kernel::ids::ThreadId;
use crate::kernel::nodes::Nodes;

/// A wake that was lost so.
#[derive(Clone, Copy)]
pub(super) struct Stranding {
    waker: ThreadId,
    sleeper: ThreadId,
}

impl Threads {
    /// The program started this thread by itself, in the memory that nodes share.
    pub fn mark_shareable(&mut self, id: ThreadId) {
        self.get_mut(id).is_shareable = true;
    }

    /// Whether a wake could be lost so. Few runs get further than this.
    #[inline(always)]
    pub(in crate::kernel) fn may_strand(&self) -> bool {
        self.has_had_stops && self.stranding.is_none()
    }

    /// The current thread is waking those in this list, by way of memory or of an eventfd.
    #[cold]
    pub(in crate::kernel) fn check_stranding(&mut self, list: &WaitList) {
        let is_lost = |&(id, wakes): &(ThreadId, u64)| match self.get(id) {
            thread if !thread.is_shareable => false,
            // The crash has ended that wait, and it has had no other.
            thread if thread.state == State::Dead => thread.wakes == wakes + 1,
            thread => thread.wakes == wakes && self.is_stopped(thread.node) && thread.node != self.current_node(),
        };
        self.stranding = list.entries().find(is_lost).map(|(sleeper, _)| Stranding { waker: self.current, sleeper });
    }

    /// What to add to the message of a failure.
    pub(in crate::kernel) fn tell_stranding(&self, nodes: &Nodes) -> Option<String> {
        let Stranding { waker, sleeper } = self.stranding?;
        let node = nodes.name(self.get(sleeper).node);
        let fate = if self.get(sleeper).state == State::Dead { "had crashed" } else { "was stopped" };
        Some(format!(
            "\nnote: {} tried to wake the thread {}, whose node {node} {fate}. Nodes share a process, so a thread that a \
             library starts once belongs to the first node that uses it. If that is the cause, use the library on main \
             first, or give each node a process of its own with node.exec(&rerace::command(..))",
            self.describe(nodes, waker),
            self.describe(nodes, sleeper),
        ))
    }
}
