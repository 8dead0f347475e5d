//! Giving every ready thread a turn in the end, whatever the search has chosen and however busy the others are.

use super::{Call, Scheduler, State, Threads};
use crate::kernel::ids::ThreadId;
use crate::kernel::time::Time;

/// How many times a busy thread of a stopped node is let back in, to finish with any lock that it holds.
const OVERSTAYS: u8 = 8;

impl Threads {
    /// Counts a tick of work. Returns the thread that has been ready longest, if that is for more than `slice` ticks.
    pub(in crate::kernel) fn tick(&mut self, slice: u64) -> Option<ThreadId> {
        self.ticks += 1;
        let oldest = self.ready.iter().chain(&self.stalled).copied().min_by_key(|&id| self.get(id).ready_since)?;
        (self.ticks - self.get(oldest).ready_since > slice).then_some(oldest)
    }

    /// Whether the clock was brought to this instant by work, and not by waiting.
    #[inline]
    pub(in crate::kernel) fn is_charged_at(&self, now: Time) -> bool {
        self.charged_until == Some(now)
    }

    /// Whether some thread has been stalled for a length of time.
    pub(in crate::kernel) fn has_a_timed_stall(&self) -> bool {
        let mut live = self.groups.iter().flat_map(|group| &group.live).map(|&id| self.get(id));
        live.any(|thread| thread.state == State::Blocked && thread.call == Call::Stall)
    }

    /// Lets the stalled threads join the queue.
    #[inline]
    pub(super) fn end_stalls(&mut self) {
        if !self.stalled.is_empty() {
            self.ready.append(&mut self.stalled);
        }
    }
}

impl Scheduler<'_> {
    /// Puts the current thread back in the queue because it is busy, and has `next` run first.
    pub fn interrupt(&mut self, next: Option<ThreadId>) {
        let is_stopped = self.threads.is_stopped(self.threads.current_node());
        let thread = self.threads.get_mut(self.threads.current);
        thread.overstays = if is_stopped { thread.overstays.saturating_add(1) } else { 0 };
        thread.in_critical_section = thread.overstays <= OVERSTAYS;
        self.yield_thread();
        if let Some(next) = next {
            self.threads.ready.retain(|&id| id != next);
            self.threads.ready.push_front(next);
        }
    }
}
