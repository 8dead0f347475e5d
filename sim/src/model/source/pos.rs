//! Partial order sampling, after Yuan, Yang and Gu, "Partial Order Aware Concurrency Sampling" (CAV 2018).
//!
//! Each operation draws a priority, and the thread whose pending operation has the highest goes next. Making an operation
//! draws fresh priorities for the pending ones that conflict with it. So a thread may be left behind for very long, yet
//! gets a new chance whenever that starts to matter.
//!
//! It departs from the paper twice. Only the operations at a run's targets take part. And the next operation of a thread
//! that has not stalled is unknown, so it draws anew at each comparison.

use std::collections::VecDeque;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;

use super::Access;

struct Pending {
    thread: u32,
    access: Access,
    priority: u32,
}

/// Invariant: it has at most one entry for each thread. One whose thread is no longer stalled has been made.
#[derive(Default)]
pub(super) struct Sampler(Vec<Pending>);

impl Sampler {
    /// Whether the thread must wait before this operation.
    pub fn stalls(
        &mut self,
        draw: &mut ChaCha8Rng,
        thread: u32,
        access: &Access,
        stalled: &VecDeque<u32>,
        others_are_queued: bool,
    ) -> bool {
        self.catch_up(draw, stalled);
        let best =
            self.0.iter().map(|pending| pending.priority).chain(others_are_queued.then(|| draw.next_u32())).max();
        let priority = draw.next_u32();
        let stalls = best.is_some_and(|best| best > priority);
        if stalls {
            self.0.push(Pending { thread, access: *access, priority })
        } else {
            self.make(draw, access)
        }
        stalls
    }

    /// Which of the stalled threads goes next, as a place in their queue.
    pub fn next(&mut self, draw: &mut ChaCha8Rng, stalled: &VecDeque<u32>) -> usize {
        self.catch_up(draw, stalled);
        let best = self.0.iter().max_by_key(|pending| pending.priority);
        best.and_then(|best| stalled.iter().position(|&thread| thread == best.thread)).unwrap_or(0)
    }

    fn catch_up(&mut self, draw: &mut ChaCha8Rng, stalled: &VecDeque<u32>) {
        while let Some(index) = self.0.iter().position(|pending| !stalled.contains(&pending.thread)) {
            let made = self.0.remove(index);
            self.make(draw, &made.access);
        }
    }

    fn make(&mut self, draw: &mut ChaCha8Rng, access: &Access) {
        let conflicting = self.0.iter_mut().filter(|pending| pending.access.conflicts_with(access));
        conflicting.for_each(|pending| pending.priority = draw.next_u32());
    }
}
