//! Moving a thread from one state to another, and keeping the queues in step.

use super::{Call, Decision, Object, Scheduler, State, Thread, Threads};
use crate::kernel::choices::StreamId;
use crate::kernel::ids::{NodeId, ThreadId};
use crate::kernel::time::{Alarm, Time};
use crate::kernel::trace::Step;
use crate::model::source::{Ask, PointKind};
use crate::model::{Class, EventKind};

impl Scheduler<'_> {
    /// Adds a thread, ready to run.
    pub fn add_thread(&mut self, node: NodeId) -> ThreadId {
        let id = self.threads.all.len() as ThreadId;
        let group = &mut self.threads.groups[node.index()];
        let ordinal = group.started;
        group.started += 1;
        group.live.insert(id);
        self.threads.labels.push(format!("{}.{ordinal}", self.run.nodes.name(node)));
        self.threads.all.push(Thread {
            node,
            home: node,
            ordinal,
            state: State::Blocked,
            name: String::new(),
            wakes: 0,
            turns: 0,
            in_critical_section: false,
            overstays: 0,
            ready_since: 0,
            call: Call::Sleep,
            awaits: None,
            alarm: None,
            timed_out: false,
            wakes_spuriously: false,
            is_signalled: false,
            is_shareable: false,
            woken_at: self.run.trace.steps(),
            streams: [None; 4],
        });
        self.enqueue(id, false);
        if id > 0 || !self.run.settings.longest_stall.is_zero() {
            self.run.demand_aim();
        }
        id
    }

    /// Takes the processor from the running thread.
    #[inline(always)]
    pub(super) fn stop_running(&mut self, state: State) -> &mut Thread {
        self.run.trace.set_actor(None);
        let thread = self.threads.get_mut(self.threads.current);
        debug_assert_eq!(thread.state, State::Running, "only the running thread can give up the processor");
        thread.state = state;
        thread
    }

    pub fn exit_thread(&mut self) {
        let (id, home) = (self.threads.current, self.stop_running(State::Exited).home);
        self.threads.groups[home.index()].live.remove(&id);
        self.wake(Object::Thread(id), usize::MAX);
    }

    /// Blocks the current thread until something wakes it, or until the time given.
    #[inline(always)]
    pub fn block(&mut self, call: Call, until: Option<Time>) {
        self.offer_holds(self.threads.current_node(), call.name(), PointKind::Call, true);
        let wake = Alarm::Wake(self.threads.current);
        let until = until.map(|until| until + self.run.settings.timer_slack);
        let alarm = until.filter(|&until| until != Time::NEVER).map(|until| self.run.clock.set_alarm(until, wake));
        let thread = self.stop_running(State::Blocked);
        debug_assert!(thread.alarm.is_none() && thread.awaits.is_none(), "an earlier wait was never ended");
        (thread.call, thread.alarm, thread.timed_out) = (call, alarm, false);
    }

    /// The alarm that the thread set when it blocked has rung.
    #[inline]
    pub(in crate::kernel) fn time_out(&mut self, id: ThreadId) {
        let thread = self.threads.get_mut(id);
        (thread.alarm, thread.timed_out) = (None, true);
        self.unblock(id);
        self.threads.get_mut(id).woken_at = 0;
    }

    #[inline]
    pub(in crate::kernel) fn unblock(&mut self, id: ThreadId) {
        debug_assert_eq!(self.threads.get(id).state, State::Blocked, "a thread was woken twice");
        self.threads.get_mut(id).woken_at = self.run.trace.steps();
        self.stop_waiting(id);
        self.enqueue(id, false);
    }

    #[inline]
    fn stop_waiting(&mut self, id: ThreadId) {
        let thread = self.threads.get_mut(id);
        thread.wakes += 1;
        thread.awaits = None;
        self.run.clock.cancel_alarm(thread.alarm.take());
    }

    /// The current thread has joined some wait lists, and will not block after all.
    pub fn leave_wait_lists(&mut self) {
        self.stop_waiting(self.threads.current);
    }

    /// Says whether a thread has a signal to take. If so, that ends any wait that a signal would.
    pub fn mark_signalled(&mut self, id: ThreadId, is_signalled: bool) {
        let thread = self.threads.get_mut(id);
        thread.is_signalled = is_signalled;
        if is_signalled && thread.state == State::Blocked && thread.call.is_interruptible() {
            self.unblock(id);
        }
    }

    /// Puts the current thread back in the queue. It may be waiting for one that has stalled, so those join it too.
    pub fn yield_thread(&mut self) {
        self.threads.end_stalls();
        self.requeue(true);
    }

    pub(super) fn requeue(&mut self, yielding: bool) {
        self.stop_running(State::Blocked);
        self.enqueue(self.threads.current, yielding);
    }

    #[inline]
    fn enqueue(&mut self, id: ThreadId, yielding: bool) {
        let state = self.threads.get(id).state;
        debug_assert!(matches!(state, State::Blocked | State::Parked), "a thread that is {state:?} cannot be queued");
        if self.park_if_stopped(id) {
            return;
        }
        let ticks = self.threads.ticks;
        let thread = self.threads.get_mut(id);
        (thread.state, thread.ready_since) = (State::Ready, ticks);
        if self.threads.ready.is_empty() { self.threads.ready.push_back(id) } else { self.choose_place(id, yielding) }
    }

    #[inline(never)]
    fn choose_place(&mut self, id: ThreadId, yielding: bool) {
        let stream = self.stream_of(id, Decision::Order);
        let Threads { ready, labels, .. } = self.threads;
        let overtaken = self.run.choose_in(stream, &Ask::Order { thread: id, yielding, queue: ready, labels });
        ready.insert(ready.len() - overtaken as usize, id);
    }

    pub(super) fn stream_of(&mut self, id: ThreadId, decision: Decision) -> StreamId {
        if let Some(stream) = self.threads.get(id).streams[decision as usize] {
            return stream;
        }
        let thread = &self.threads.labels[id as usize];
        let (class, label) = match decision {
            Decision::Order => (Class::Order, format!("order of {thread}")),
            Decision::PreemptAtWake => (Class::Preemption, format!("preempt {thread} at wake")),
            Decision::PreemptAtAllocation => (Class::Preemption, format!("preempt {thread} at allocation")),
            Decision::TaskOrder => (Class::Order, format!("order of tasks on {thread}")),
        };
        let stream = self.run.stream(self.threads.get(id).node, class, &label);
        *self.threads.get_mut(id).streams[decision as usize].insert(stream)
    }

    /// The thread must be in no queue.
    #[inline]
    fn park_if_stopped(&mut self, id: ThreadId) -> bool {
        let Thread { node, in_critical_section, .. } = *self.threads.get(id);
        let parks = self.threads.is_stopped(node) && !in_critical_section;
        if parks {
            self.threads.get_mut(id).state = State::Parked;
            self.threads.groups[node.index()].parked.push(id);
        }
        parks
    }

    /// Gives the processor to the first thread of the queue that may run, if there is one.
    #[inline(always)]
    pub(in crate::kernel) fn run_next(&mut self) -> Option<ThreadId> {
        debug_assert!(self.threads.get(self.threads.current).state != State::Running, "a thread is still running");
        loop {
            let id = self.threads.ready.pop_front().or_else(|| self.end_a_stall())?;
            debug_assert_eq!(self.threads.get(id).state, State::Ready, "a thread was queued twice");
            if !self.park_if_stopped(id) {
                (self.threads.current, self.threads.turn_began) = (id, self.run.trace.steps());
                let thread = self.threads.get_mut(id);
                (thread.state, thread.in_critical_section) = (State::Running, false);
                thread.turns += 1;
                self.run.trace.set_actor(Some((thread.home, thread.ordinal)));
                let step = Step { node: thread.node, kind: EventKind::Run, link: None, digest: id.into() };
                let step = self.run.record(step, |_| thread.name.clone());
                let woken_at = std::mem::take(&mut thread.woken_at);
                if let Some(event) = self.run.trace.kept(step) {
                    event.woken_after = woken_at.checked_sub(1);
                }
                return Some(id);
            }
        }
    }

    /// Keeps the node's threads from running until a matching [`resume`](Scheduler::resume).
    pub fn stop(&mut self, node: NodeId) {
        self.threads.groups[node.index()].stops += 1;
        self.threads.has_had_stops = true;
        if !self.run.settings.longest_stall.is_zero() {
            // A thread that stalls may be inside a lock that nodes share, and must run on like any that was preempted.
            let stalls = |id: &ThreadId| {
                self.threads.get(*id).state == State::Blocked && self.threads.get(*id).call == Call::Stall
            };
            let stalled: Vec<ThreadId> =
                self.threads.groups[node.index()].live.iter().copied().filter(stalls).collect();
            stalled.into_iter().for_each(|id| self.unblock(id));
        }
    }

    pub fn resume(&mut self, node: NodeId) {
        let group = &mut self.threads.groups[node.index()];
        group.stops = group.stops.checked_sub(1).expect("a node is resumed once for each stop");
        if group.stops == 0 {
            for thread in std::mem::take(&mut group.parked) {
                debug_assert_eq!(self.threads.get(thread).state, State::Parked);
                self.enqueue(thread, false);
            }
        }
    }

    /// Ends a thread where it stands, unless it has ended. It must not be running.
    pub fn kill_thread(&mut self, id: ThreadId) {
        let Threads { all, groups, ready, stalled, .. } = self.threads;
        let group = &mut groups[all[id as usize].home.index()];
        if group.live.remove(&id) {
            assert!(all[id as usize].state != State::Running, "a thread is killed by another");
            group.parked.retain(|&other| other != id);
            ready.retain(|&other| other != id);
            stalled.retain(|&other| other != id);
            self.stop_waiting(id);
            self.threads.get_mut(id).state = State::Dead;
        }
    }

    /// Ends the node's threads where they stand.
    pub(in crate::kernel) fn kill(&mut self, node: NodeId) {
        let group = &mut self.threads.groups[node.index()];
        group.parked.clear();
        let threads = std::mem::take(&mut group.live);
        self.threads.ready.retain(|thread| !threads.contains(thread));
        self.threads.stalled.retain(|thread| !threads.contains(thread));
        for thread in threads {
            assert!(self.threads.get(thread).state != State::Running, "a node is crashed from outside");
            self.stop_waiting(thread);
            self.threads.get_mut(thread).state = State::Dead;
        }
        self.end_holds_of(node);
    }
}
