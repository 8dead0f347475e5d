//! Waiting for something, and waking those who wait: the model behind futexes, locks and joins.

use std::collections::VecDeque;

use super::scheduler::{State, Thread};
use super::{HoldId, Kernel, ThreadId, Time};

/// What a thread can wait on, files aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Object {
    /// A futex word, or a lock of the C library.
    Address(usize),
    /// A thread's exit.
    Thread(ThreadId),
    /// A change in a hold.
    Hold(HoldId),
}

/// A thread and its wake count.
type Waiter = (ThreadId, u64);

/// Oldest first. A thread woken by something else leaves a stale entry.
#[derive(Default)]
pub(super) struct WaitList {
    /// Most lists never hold more than this one.
    first: Option<Waiter>,
    rest: VecDeque<Waiter>,
}

impl WaitList {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.is_empty()
    }

    #[inline(always)]
    pub fn join(&mut self, threads: &[Thread], id: ThreadId) {
        let waiter = (id, threads[id as usize].wakes);
        if self.rest.is_empty() && self.first.is_none_or(|first| first.0 == id || !still_waits(threads, first)) {
            self.first = Some(waiter);
        } else {
            self.queue(threads, waiter);
        }
    }

    #[inline(never)]
    fn queue(&mut self, threads: &[Thread], waiter: Waiter) {
        self.rest.retain(|&waiter| still_waits(threads, waiter));
        self.rest.push_back(waiter);
    }

    /// Takes the oldest thread that is still waiting.
    #[inline(always)]
    pub fn pop(&mut self, threads: &[Thread]) -> Option<ThreadId> {
        loop {
            let waiter = self.first.take().or_else(|| self.rest.pop_front())?;
            if still_waits(threads, waiter) {
                return Some(waiter.0);
            }
        }
    }
}

#[inline]
fn still_waits(threads: &[Thread], (id, wakes): Waiter) -> bool {
    let thread = &threads[id as usize];
    thread.wakes == wakes && thread.state == State::Blocked
}

impl Kernel {
    /// Blocks the current thread on an object.
    pub fn wait(&mut self, object: Object, call: &'static str, until: Option<Time>) {
        self.waits.entry(object).or_default().join(&self.threads, self.current);
        self.block(call, until);
        self.thread_mut(self.current).awaits = Some(object);
    }

    /// Wakes up to `limit` threads, and says how many.
    pub fn wake(&mut self, object: Object, limit: usize) -> usize {
        let Some(mut list) = self.waits.remove(&object) else { return 0 };
        let mut woken = 0;
        while woken < limit
            && let Some(id) = list.pop(&self.threads)
        {
            // A stopped thread cannot pass the wake on, so it gets a spare one, which futex users must tolerate.
            let counts = self.node(self.thread(id).node).stops == 0;
            woken += usize::from(counts);
            self.thread_mut(id).midway = counts;
            self.unblock(id);
        }
        if !list.is_empty() {
            self.waits.insert(object, list);
        }
        woken
    }
}
