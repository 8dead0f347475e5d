//! Where a thread or a task may lose its turn without asking to, [atomics](super::atomic) aside.

use super::{Call, Decision, Scheduler};
use crate::model::source::Ask;

impl Scheduler<'_> {
    /// Offers to switch threads after a wake. If true, the current thread is back in the queue.
    #[inline]
    pub fn preempt_at_wake(&mut self) -> bool {
        self.threads.others_are_queued() && self.offer_preemption(Decision::PreemptAtWake)
    }

    /// Offers to switch threads at the current one's allocation number `count`, while others are queued. If true, it
    /// is back in the queue. `quiet_until` is the caller's memory of the first allocation worth asking about.
    #[inline(never)]
    pub fn preempt_at_allocation(&mut self, count: u64, quiet_until: &mut u64) -> bool {
        let (thread, step) = (self.threads.current, self.run.trace.steps());
        let stream = self.stream_of(thread, Decision::PreemptAtAllocation);
        let choices = &mut self.run.choices;
        choices.seek(stream, count);
        if choices.lists_preemptions() {
            choices.keep_question(stream, &Ask::Preempt { thread, next: thread, at_allocation: true }, step);
        }
        if count > *quiet_until {
            *quiet_until = choices.quiet_until(stream, step);
        }
        count == *quiet_until && self.offer_preemption(Decision::PreemptAtAllocation)
    }

    /// Offers to put off the current thread's poll number `count`. `due` is the task's kind, if the search has asked to
    /// see this poll. Returns whether to put it off, and then how many polls of that kind the search would pass.
    pub fn offer_deferral(&mut self, count: u64, due: Option<u32>) -> (bool, u32) {
        let decided = self.run.choices.search().zip(due).map(|(search, kind)| search.deferrals().decide(kind));
        let (drawn, passing) = decided.unwrap_or((false, u32::MAX));
        if !drawn && !self.run.is_scripted() {
            return (false, passing);
        }
        let stream = self.stream_of(self.threads.current, Decision::TaskOrder);
        self.run.choices.seek(stream, count);
        (self.run.choose_in(stream, &Ask::Defer { drawn }) != 0, passing)
    }

    /// Lets the other ready threads run, or if there is none and the current one `may_sleep`, lets the next timer ring. If
    /// true, it must switch away. This is no choice, so it is only for a run that is never replayed.
    pub fn step_aside(&mut self, may_sleep: bool) -> bool {
        match self.run.clock.next_alarm() {
            _ if self.threads.others_are_ready() => self.interrupt(None),
            Some(alarm) if may_sleep => self.block(Call::Stall, Some(alarm)),
            _ => return false,
        }
        true
    }

    fn offer_preemption(&mut self, decision: Decision) -> bool {
        // Threads that are busy until a timer would run out of steps on the way.
        if self.threads.is_charged_at(self.run.clock.now()) {
            return false;
        }
        let (thread, next) = (self.threads.current, self.threads.ready[0]);
        let stream = self.stream_of(thread, decision);
        let at_allocation = matches!(decision, Decision::PreemptAtAllocation);
        let preempted = self.run.choose_in(stream, &Ask::Preempt { thread, next, at_allocation }) != 0;
        if preempted {
            self.threads.get_mut(thread).in_critical_section = true;
            self.requeue(false);
        }
        preempted
    }
}
