//! Threads, and the order in which they run.

use std::fmt::Write;

use super::alarms::AlarmId;
use super::choices::StreamId;
use super::clock::Alarm;
use super::{Kernel, NodeId, Object, Time};
use crate::model::source::{Ask, Favour};
use crate::model::{EventKind, Failure, FailureKind};

pub(crate) type ThreadId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    Ready,
    Blocked,
    /// Could run, but its node is stopped.
    Parked,
    Exited,
    /// Its node crashed. It never runs again, and its stack is left as it was.
    Dead,
}

pub(super) struct Thread {
    pub node: NodeId,
    pub state: State,
    /// The name that the program gave it.
    name: String,
    /// Counts its wakes. An entry in a wait list with an older count is stale.
    pub wakes: u64,
    /// Counts the times that it was given the processor.
    pub turns: u64,
    /// It may hold, or owe others a wake on, a lock that nodes share. So it runs on to its next blocking call or
    /// point even if its node is stopped.
    pub midway: bool,
    call: &'static str,
    pub awaits: Option<Object>,
    alarm: Option<AlarmId>,
    timed_out: bool,
    /// Its streams of choices, by [`Decision`], made on first use.
    streams: [Option<StreamId>; 3],
}

#[derive(Clone, Copy)]
pub(super) enum Decision {
    Order,
    PreemptAtWake,
    PreemptAtAllocation,
}

impl Kernel {
    #[inline]
    pub fn current_thread(&self) -> ThreadId {
        self.current
    }

    #[inline]
    pub fn current_node(&self) -> NodeId {
        self.thread(self.current).node
    }

    #[inline]
    pub(super) fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id as usize]
    }

    #[inline]
    pub(super) fn thread_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.threads[id as usize]
    }

    #[inline]
    pub fn others_are_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Adds a thread, ready to run. Ids count up from zero.
    pub fn add_thread(&mut self, node: NodeId) -> ThreadId {
        let id = self.threads.len() as ThreadId;
        let owner = self.node_mut(node);
        let label = format!("{}.{}", owner.name, owner.threads_started);
        owner.threads_started += 1;
        owner.threads.insert(id);
        self.labels.push(label);
        self.threads.push(Thread {
            node,
            state: State::Blocked,
            name: String::new(),
            wakes: 0,
            turns: 0,
            midway: false,
            call: "",
            awaits: None,
            alarm: None,
            timed_out: false,
            streams: [None; 3],
        });
        self.enqueue(id, false);
        id
    }

    pub fn rename_thread(&mut self, id: ThreadId, name: String) {
        self.thread_mut(id).name = name;
    }

    /// As in `a.1 (tokio-runtime-w)`.
    pub fn describe_thread(&self, id: ThreadId) -> String {
        match (self.labels.get(id as usize), self.threads.get(id as usize)) {
            (Some(label), Some(thread)) if thread.name.is_empty() || thread.name == self.node(thread.node).name => {
                label.clone()
            }
            (Some(label), Some(thread)) => format!("{label} ({})", thread.name),
            _ => "none".to_owned(),
        }
    }

    pub fn has_exited(&self, id: ThreadId) -> bool {
        self.thread(id).state == State::Exited
    }

    pub fn exit_thread(&mut self) {
        let id = self.current;
        self.thread_mut(id).state = State::Exited;
        self.node_mut(self.current_node()).threads.remove(&id);
        self.wake(Object::Thread(id), usize::MAX);
    }

    /// Blocks the current thread until something wakes it, or until the time given.
    #[inline(always)]
    pub fn block(&mut self, call: &'static str, until: Option<Time>) {
        let id = self.current;
        self.offer_holds(self.current_node(), call, Favour::Call, true);
        let alarm = until.filter(|until| until.0 != u64::MAX).map(|until| self.set_alarm(until, Alarm::Wake(id)));
        let thread = self.thread_mut(id);
        (thread.state, thread.call, thread.alarm, thread.timed_out) = (State::Blocked, call, alarm, false);
    }

    /// Whether the current thread's last wait ran out of time.
    pub fn timed_out(&self) -> bool {
        self.thread(self.current).timed_out
    }

    pub(super) fn time_out(&mut self, id: ThreadId) {
        let thread = self.thread_mut(id);
        (thread.alarm, thread.timed_out) = (None, true);
        self.unblock(id);
    }

    #[inline]
    pub(super) fn unblock(&mut self, id: ThreadId) {
        self.stop_waiting(id);
        self.enqueue(id, false);
    }

    #[inline]
    pub(super) fn stop_waiting(&mut self, id: ThreadId) {
        let thread = self.thread_mut(id);
        thread.wakes += 1;
        thread.awaits = None;
        let alarm = thread.alarm.take();
        self.cancel_alarm(alarm);
    }

    /// Puts the current thread back in the queue.
    pub fn yield_thread(&mut self) {
        self.enqueue(self.current, true);
    }

    /// Offers to switch threads after a wake. If true, the current thread is back in the queue.
    #[inline]
    pub fn preempt_at_wake(&mut self) -> bool {
        self.others_are_ready() && self.offer_preemption(Decision::PreemptAtWake)
    }

    pub(super) fn offer_preemption(&mut self, decision: Decision) -> bool {
        let stream = self.thread_stream(self.current, decision);
        let at_allocation = matches!(decision, Decision::PreemptAtAllocation);
        let preempted =
            self.choose_in(stream, &Ask::Preempt { thread: self.current, next: self.ready[0], at_allocation }) != 0;
        if preempted {
            self.thread_mut(self.current).midway = true;
            self.enqueue(self.current, false);
        }
        preempted
    }

    pub(super) fn thread_stream(&mut self, id: ThreadId, decision: Decision) -> StreamId {
        if let Some(stream) = self.thread(id).streams[decision as usize] {
            return stream;
        }
        let thread = &self.labels[id as usize];
        let label = match decision {
            Decision::Order => format!("order of {thread}"),
            Decision::PreemptAtWake => format!("preempt {thread} at wake"),
            Decision::PreemptAtAllocation => format!("preempt {thread} at allocation"),
        };
        let stream = self.stream(self.thread(id).node, &label);
        self.thread_mut(id).streams[decision as usize] = Some(stream);
        stream
    }

    #[inline]
    pub(super) fn enqueue(&mut self, id: ThreadId, yielding: bool) {
        if self.park_if_stopped(id) {
            return;
        }
        self.thread_mut(id).state = State::Ready;
        if self.ready.is_empty() { self.ready.push_back(id) } else { self.choose_place(id, yielding) }
    }

    #[inline(never)]
    fn choose_place(&mut self, id: ThreadId, yielding: bool) {
        let stream = self.thread_stream(id, Decision::Order);
        let (queue, labels) = (std::mem::take(&mut self.ready), std::mem::take(&mut self.labels));
        let overtaken = self.choose_in(stream, &Ask::Order { thread: id, yielding, queue: &queue, labels: &labels });
        (self.ready, self.labels) = (queue, labels);
        self.ready.insert(self.ready.len() - overtaken as usize, id);
    }

    #[inline]
    pub(super) fn park_if_stopped(&mut self, id: ThreadId) -> bool {
        let Thread { node, midway, .. } = *self.thread(id);
        let parks = self.node(node).stops > 0 && !midway;
        if parks {
            self.thread_mut(id).state = State::Parked;
            self.node_mut(node).parked.push(id);
        }
        parks
    }

    /// Picks the thread to run, letting time pass until there is one. `None` is a deadlock.
    #[inline(always)]
    pub fn next_thread(&mut self) -> Option<ThreadId> {
        loop {
            let Some(id) = self.ready.pop_front() else {
                if self.advance() {
                    continue;
                }
                return None;
            };
            if !self.park_if_stopped(id) {
                self.current = id;
                let thread = self.thread_mut(id);
                (thread.state, thread.midway) = (State::Running, false);
                thread.turns += 1;
                let node = thread.node;
                self.record(node, EventKind::Run, None, id.into(), |kernel| kernel.thread(id).name.clone());
                return Some(id);
            }
        }
    }

    /// The threads that are neither finished nor dead, when none can run.
    pub fn stuck_threads(&self) -> Vec<ThreadId> {
        self.nodes.iter().flat_map(|node| node.threads.iter().copied()).collect()
    }

    pub fn deadlock(&self) -> Failure {
        let mut message = "no thread can run, and no timer is set".to_owned();
        let mut locks = Vec::new();
        for id in self.stuck_threads() {
            let thread = self.thread(id);
            let what = match (thread.state, thread.awaits) {
                (State::Parked, _) => "its node to be resumed".to_owned(),
                (_, Some(Object::Thread(other))) => format!("{} to exit", self.describe_thread(other)),
                (_, Some(Object::Hold(_))) => "a hold".to_owned(),
                (_, Some(Object::Address(address))) => {
                    // Addresses differ between builds, so locks are numbered as they come up.
                    if !locks.contains(&address) {
                        locks.push(address);
                    }
                    let number = 1 + locks.iter().take_while(|&&other| other != address).count();
                    format!("lock or signal #{number}, in {}", thread.call)
                }
                (_, None) if thread.call == "epoll_wait" => "a task to wake or a socket to be ready".to_owned(),
                (_, None) => format!("{} to return", thread.call),
            };
            let _ = write!(message, "\n  {} waits for {what}", self.describe_thread(id));
        }
        Failure::new(FailureKind::Deadlock, message)
    }
}
