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
mod states;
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
use super::time::{AlarmId, Time};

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
