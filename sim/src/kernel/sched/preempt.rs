//! The places at which the running thread may lose its turn without asking to.

use super::{Decision, Scheduler};
use crate::model::source::Ask;

impl Scheduler<'_> {
    /// Offers to switch threads after a wake. If true, the current thread is back in the queue.
    #[inline]
    pub fn preempt_at_wake(&mut self) -> bool {
        self.threads.others_are_ready() && self.offer_preemption(Decision::PreemptAtWake)
    }

    /// Offers to switch threads at the current one's allocation number `count`, while others are ready. If true, it
    /// is back in the queue. `quiet_until` is the caller's memory of the first allocation worth asking about.
    #[inline(never)]
    pub fn preempt_at_allocation(&mut self, count: u64, quiet_until: &mut u64) -> bool {
        let (thread, step) = (self.threads.current, self.run.trace.steps());
        let stream = self.stream_of(thread, Decision::PreemptAtAllocation);
        let choices = &mut self.run.choices;
        choices.seek(stream, count);
        if choices.lists_allocations() {
            choices.keep_question(stream, &Ask::Preempt { thread, next: thread, at_allocation: true }, step);
        }
        if count > *quiet_until {
            *quiet_until = choices.quiet_until(stream, step);
        }
        count == *quiet_until && self.offer_preemption(Decision::PreemptAtAllocation)
    }

    fn offer_preemption(&mut self, decision: Decision) -> bool {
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
