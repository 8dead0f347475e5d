//! Waiting for something, and waking those who wait: the model behind futexes, locks and joins.

use super::scheduler::State;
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

/// Threads with their wake counts, oldest first. A thread woken by something else leaves a stale entry.
#[derive(Default)]
pub(super) struct WaitList(Vec<(ThreadId, u64)>);

impl WaitList {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Kernel {
    /// Blocks the current thread on an object.
    pub fn wait(&mut self, object: Object, call: &'static str, until: Option<Time>) {
        let mut list = self.waits.remove(&object).unwrap_or_default();
        self.join_list(&mut list);
        self.waits.insert(object, list);
        self.block(call, until);
        self.thread_mut(self.current).awaits = Some(object);
    }

    /// Wakes up to `limit` threads, and says how many.
    pub fn wake(&mut self, object: Object, limit: usize) -> usize {
        let Some(mut list) = self.waits.remove(&object) else { return 0 };
        let mut woken = 0;
        list.0.retain(|&(id, wakes)| {
            if !self.still_waits(id, wakes) {
                return false;
            } else if woken == limit {
                return true;
            }
            // A stopped thread cannot pass the wake on, so it gets a spare one, which futex users must tolerate.
            let counts = self.node(self.thread(id).node).stops == 0;
            woken += usize::from(counts);
            self.thread_mut(id).midway = counts;
            self.unblock(id);
            false
        });
        if !list.is_empty() {
            self.waits.insert(object, list);
        }
        woken
    }

    #[inline]
    pub(super) fn join_list(&self, list: &mut WaitList) {
        list.0.retain(|&(id, wakes)| self.still_waits(id, wakes));
        list.0.push((self.current, self.thread(self.current).wakes));
    }

    #[inline]
    pub(super) fn wake_list(&mut self, list: &mut WaitList) {
        for (id, wakes) in list.0.drain(..) {
            if self.still_waits(id, wakes) {
                self.unblock(id);
            }
        }
    }

    #[inline]
    fn still_waits(&self, id: ThreadId, wakes: u64) -> bool {
        let thread = self.thread(id);
        thread.wakes == wakes && thread.state == State::Blocked
    }
}
