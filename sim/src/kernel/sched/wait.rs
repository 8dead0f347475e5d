//! Waiting for something, and waking those who wait: the model behind futexes, locks, joins and files.
//!
//! A thread joins one or more lists and then blocks, with no wake in between. An entry is live while its count of wakes
//! is the thread's own. Whatever wakes the thread raises that count, so its other entries go stale without being looked
//! for. Wakes go to the oldest live entries.

use std::collections::VecDeque;

use super::{Call, Scheduler, State, Threads};
use crate::kernel::ids::{HoldId, NodeId, ThreadId};
use crate::kernel::process::Pid;
use crate::kernel::time::Time;

/// What a thread can wait on, files aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Object {
    /// A futex word, or a lock of the C library.
    Address(usize),
    /// A thread's exit.
    Thread(ThreadId),
    /// A change in a hold.
    Hold(HoldId),
    /// The end of a trouble on this node's disk.
    Disk(NodeId),
    /// A change in one of this process's children.
    Children(Pid),
    /// This process's continuing, ending, or running another image.
    Process(Pid),
}

/// A thread and its wake count.
type Waiter = (ThreadId, u64);

/// Oldest first. Invariant: by the time of any wake, the thread of each live entry is `Blocked`. A wake would otherwise
/// be lost on a thread that is about to block.
#[derive(Default)]
pub(in crate::kernel) struct WaitList {
    /// Most lists never hold more than this one.
    first: Option<Waiter>,
    rest: VecDeque<Waiter>,
}

impl WaitList {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.is_empty()
    }

    /// Stale ones too.
    pub(super) fn entries(&self) -> impl Iterator<Item = Waiter> {
        self.first.iter().chain(&self.rest).copied()
    }

    /// Adds the current thread, once.
    #[inline(always)]
    pub fn join(&mut self, threads: &Threads) {
        let waiter = (threads.current, threads.get(threads.current).wakes);
        if self.rest.is_empty() && self.first.is_none_or(|first| first.0 == waiter.0 || !is_live(threads, first)) {
            self.first = Some(waiter);
        } else {
            self.queue(threads, waiter);
        }
    }

    #[inline(never)]
    fn queue(&mut self, threads: &Threads, waiter: Waiter) {
        self.rest.retain(|&other| other != waiter && is_live(threads, other));
        self.rest.push_back(waiter);
    }

    /// Takes the oldest thread that is still waiting.
    #[inline(always)]
    pub fn pop(&mut self, threads: &Threads) -> Option<ThreadId> {
        loop {
            let waiter = self.first.take().or_else(|| self.rest.pop_front())?;
            if is_live(threads, waiter) {
                debug_assert_eq!(threads.get(waiter.0).state, State::Blocked, "a wake came before its waiter blocked");
                return Some(waiter.0);
            }
        }
    }
}

#[inline]
fn is_live(threads: &Threads, (id, wakes): Waiter) -> bool {
    threads.get(id).wakes == wakes
}

impl Scheduler<'_> {
    /// Has the current thread's next wait for a futex end at once.
    pub fn wake_spuriously(&mut self) {
        self.threads.get_mut(self.threads.current).wakes_spuriously = true;
    }

    /// Blocks the current thread on an object.
    pub fn wait(&mut self, object: Object, call: Call, until: Option<Time>) {
        let (id, ticks) = (self.threads.current, self.threads.ticks);
        if call == Call::Futex && std::mem::take(&mut self.threads.get_mut(id).wakes_spuriously) {
            let thread = self.stop_running(State::Ready);
            (thread.timed_out, thread.ready_since) = (false, ticks);
            return self.threads.ready.push_front(id);
        }
        // Blocking is a point, and a hold that takes it wakes the hold's waiters. So the thread joins only afterwards.
        self.block(call, until);
        let mut list = self.threads.waits.remove(&object).unwrap_or_default();
        list.join(self.threads);
        self.threads.waits.insert(object, list);
        self.threads.get_mut(self.threads.current).awaits = Some(object);
    }

    /// Wakes up to `limit` threads, and says how many.
    pub fn wake(&mut self, object: Object, limit: usize) -> usize {
        let Some(mut list) = self.threads.waits.remove(&object) else { return 0 };
        if self.threads.may_strand() && matches!(object, Object::Address(_)) {
            self.threads.check_stranding(&list);
        }
        let mut woken = 0;
        while woken < limit
            && let Some(id) = list.pop(self.threads)
        {
            debug_assert_eq!(self.threads.get(id).awaits, Some(object), "a thread is in another object's list");
            // A stopped thread cannot pass the wake on, so it gets a spare one, which futex users must tolerate.
            let counts = !self.threads.is_stopped(self.threads.get(id).node);
            woken += usize::from(counts);
            self.threads.get_mut(id).in_critical_section = counts;
            self.unblock(id);
        }
        if !list.is_empty() {
            self.threads.waits.insert(object, list);
        }
        woken
    }
}
