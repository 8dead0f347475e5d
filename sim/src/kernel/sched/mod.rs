//! Threads, and the order in which they run.
//!
//! | From | To | When |
//! |---|---|---|
//! | `Ready` | `Running` | It is first in the queue, and no thread is running |
//! | `Running` | `Ready` | It yields, is preempted, stalls, or has kept another waiting for too long |
//! | `Running` | `Blocked` | It waits, or stalls for some time |
//! | `Running` | `Exited` | Its last destructor has run |
//! | `Blocked` | `Ready` | It is woken or signalled, or its time is up. A new thread starts so too |
//! | Any that would be `Ready` or `Running` | `Parked` | Its node is stopped, by a pause or a hold |
//! | `Parked` | `Ready` | The last stop of its node ends |
//! | Any but `Exited` | `Dead` | Its node crashes, or its program ends |
//!
//! The run's choices decide two things: where a thread joins the queue, and whether the running one is preempted. With
//! quiet answers, threads run first in, first out, each until it blocks. A stalled thread waits in a second queue, which
//! is served once the first is empty, or when a thread yields. Priorities and processors are not modelled.

mod atomic;
mod call;
mod fairness;
mod hold;
mod pace;
mod preempt;
mod stranded;
mod stuck;
#[cfg(test)]
mod tests;
mod wait;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

pub(crate) use atomic::{Describe, Switch};
pub(crate) use call::Call;
pub(crate) use hold::{Holds, Trigger};
pub(crate) use wait::Object;
pub(super) use wait::WaitList;

use super::choices::StreamId;
use super::ids::{NodeId, ThreadId};
use super::run::Run;
use super::time::{Alarm, AlarmId, Time};
use super::trace::Step;
use crate::model::source::{Ask, PointKind};
use crate::model::{Class, EventKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    Ready,
    Blocked,
    /// Could run, but its node is stopped.
    Parked,
    Exited,
    /// Its node crashed. It never runs again, and its stack is left as it was.
    Dead,
}

struct Thread {
    /// The node that it acts for. Only a guest engine makes that another than its `home`.
    node: NodeId,
    home: NodeId,
    /// How many threads were started on its home node before it.
    ordinal: u32,
    state: State,
    /// The name that the program gave it.
    name: String,
    /// Counts its wakes. An entry in a wait list with an older count is stale.
    wakes: u64,
    /// Counts the times that it was given the processor.
    turns: u64,
    /// It may hold, or owe others a wake on, a lock that nodes share. So it runs on to its next blocking call or
    /// point even if its node is stopped.
    in_critical_section: bool,
    /// How many times in a row it has been found busy while its node is stopped.
    overstays: u8,
    /// The tick at which it last became `Ready`.
    ready_since: u64,
    call: Call,
    /// Invariant: these two are `None` unless it is `Blocked`.
    awaits: Option<Object>,
    alarm: Option<AlarmId>,
    timed_out: bool,
    /// Its next wait for a futex ends at once, though nothing has woken it.
    wakes_spuriously: bool,
    /// It has a signal to take, so it must not begin a wait that a signal would end.
    is_signalled: bool,
    /// Other nodes may rely on it. See [`stranded`].
    is_shareable: bool,
    /// How many steps had been taken when it was started or woken. Zero once it has run, or if a timer woke it.
    woken_at: u64,
    /// Its streams of choices, by [`Decision`], made on first use.
    streams: [Option<StreamId>; 4],
}

/// One node's threads.
#[derive(Default)]
struct Group {
    /// Those that have neither exited nor died.
    live: BTreeSet<ThreadId>,
    started: u32,
    /// The pauses and holds in force.
    stops: u32,
    /// Invariant: exactly the node's `Parked` threads, and none while `stops` is zero.
    parked: Vec<ThreadId>,
}

#[derive(Clone, Copy)]
enum Decision {
    Order,
    PreemptAtWake,
    PreemptAtAllocation,
    TaskOrder,
}

/// The scheduler's state.
#[derive(Default)]
pub(crate) struct Threads {
    all: Vec<Thread>,
    /// Each thread's node and ordinal, as in `a.1`.
    labels: Vec<String>,
    /// Invariant: these two hold exactly the `Ready` threads, each once.
    ready: VecDeque<ThreadId>,
    stalled: VecDeque<ThreadId>,
    /// Counts the ticks of work.
    ticks: u64,
    /// The latest instant to which work has moved the clock.
    pub(super) charged_until: Option<Time>,
    places: atomic::Places,
    /// The thread that was last given the processor. Invariant: no other is `Running`.
    current: ThreadId,
    /// The step at which that was.
    turn_began: u64,
    /// Invariant: no list is empty, so the map grows with the waiters and not with the run.
    waits: FxHashMap<Object, WaitList>,
    /// By node.
    groups: Vec<Group>,
    pub holds: Holds,
    has_had_stops: bool,
    stranding: Option<stranded::Stranding>,
}

impl Threads {
    pub(super) fn add_node(&mut self) {
        self.groups.push(Group::default());
        self.holds.add_node();
    }

    #[inline(always)]
    fn get(&self, id: ThreadId) -> &Thread {
        &self.all[id as usize]
    }

    #[inline(always)]
    fn get_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.all[id as usize]
    }

    #[inline(always)]
    pub fn current(&self) -> ThreadId {
        self.current
    }

    /// `main` until there is a thread.
    #[inline(always)]
    pub fn current_node(&self) -> NodeId {
        self.all.get(self.current as usize).map_or(NodeId::MAIN, |thread| thread.node)
    }

    #[inline(always)]
    pub fn others_are_ready(&self) -> bool {
        !self.ready.is_empty() || !self.stalled.is_empty()
    }

    /// Whether any is ready that has not stalled.
    #[inline(always)]
    pub fn others_are_queued(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn has_had_several(&self) -> bool {
        self.all.len() > 1
    }

    pub(super) fn ready(&self) -> impl Iterator<Item = ThreadId> {
        self.ready.iter().chain(&self.stalled).copied()
    }

    /// How many turns this thread has had.
    pub(super) fn turns_of(&self, id: ThreadId) -> u64 {
        self.get(id).turns
    }

    pub fn node_of(&self, id: ThreadId) -> NodeId {
        self.get(id).node
    }

    /// The threads of this node that have neither exited nor died, oldest first.
    pub(super) fn live_on(&self, node: NodeId) -> impl Iterator<Item = ThreadId> {
        self.groups[node.index()].live.iter().copied()
    }

    pub fn has_exited(&self, id: ThreadId) -> bool {
        self.get(id).state == State::Exited
    }

    /// Whether the current thread's last wait ran out of time.
    pub fn timed_out(&self) -> bool {
        self.get(self.current).timed_out
    }

    /// Whether the current thread has a signal to take.
    #[inline(always)]
    pub fn is_signalled(&self) -> bool {
        self.get(self.current).is_signalled
    }

    pub fn name(&self, id: ThreadId) -> &str {
        &self.get(id).name
    }

    pub fn rename(&mut self, id: ThreadId, name: String) {
        self.get_mut(id).name = name;
    }

    /// Makes the current thread's events, choices, clock and entropy this node's. Returns whose they were.
    #[cfg_attr(not(any(feature = "turmoil", madsim)), allow(dead_code))]
    pub fn act_for(&mut self, node: NodeId) -> NodeId {
        std::mem::replace(&mut self.get_mut(self.current).node, node)
    }

    /// False while a stopped node still has a thread that must run on.
    pub fn is_safe_to_kill(&self, node: NodeId) -> bool {
        let mut threads = self.groups[node.index()].live.iter().map(|&id| self.get(id));
        !threads.any(|thread| thread.state == State::Ready && thread.in_critical_section)
    }

    #[inline(always)]
    fn is_stopped(&self, node: NodeId) -> bool {
        self.groups[node.index()].stops > 0
    }

    /// Checks the invariants that span the threads. Each change of state checks its own as it goes.
    #[cfg(test)]
    fn assert_consistent(&self) {
        for (id, thread) in (0..).zip(&self.all) {
            let (state, group) = (thread.state, &self.groups[thread.home.index()]);
            let times = |list: &mut dyn Iterator<Item = &ThreadId>| list.filter(|&&other| other == id).count();
            assert_eq!(
                times(&mut self.ready.iter().chain(&self.stalled)),
                usize::from(state == State::Ready),
                "queued"
            );
            assert_eq!(times(&mut group.parked.iter()), usize::from(state == State::Parked), "parked");
            assert_eq!(group.live.contains(&id), !matches!(state, State::Exited | State::Dead), "live");
            assert!(state != State::Running || id == self.current, "two threads run");
            assert!(state != State::Parked || group.stops > 0, "a thread is parked on a running node");
            assert!(state == State::Blocked || (thread.awaits.is_none() && thread.alarm.is_none()), "a wait lingers");
        }
        assert!(self.waits.values().all(|list| !list.is_empty()), "an empty wait list is kept");
    }
}

/// Acts on [`Threads`].
pub(crate) struct Scheduler<'k> {
    pub(super) threads: &'k mut Threads,
    pub(super) run: &'k mut Run,
}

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
    fn stop_running(&mut self, state: State) -> &mut Thread {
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
    pub(super) fn time_out(&mut self, id: ThreadId) {
        let thread = self.threads.get_mut(id);
        (thread.alarm, thread.timed_out) = (None, true);
        self.unblock(id);
        self.threads.get_mut(id).woken_at = 0;
    }

    #[inline]
    pub(super) fn unblock(&mut self, id: ThreadId) {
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

    fn requeue(&mut self, yielding: bool) {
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

    fn stream_of(&mut self, id: ThreadId, decision: Decision) -> StreamId {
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
    pub(super) fn run_next(&mut self) -> Option<ThreadId> {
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
    pub(super) fn kill(&mut self, node: NodeId) {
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
