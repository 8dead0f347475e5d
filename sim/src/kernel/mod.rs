//! The model of a machine, in safe Rust with no system calls.
//!
//! Nothing here blocks. A call that must wait marks the current thread as blocked and returns; the caller, in the `sys`
//! layer, then asks [`Kernel::next_thread`] whom to switch to.
//!
//! Each part owns its state, and acts through a handle that borrows only that state and the parts above it here.
//!
//! | Part | State | Handle | Models |
//! |---|---|---|---|
//! | [`time`], [`nodes`], [`trace`], [`choices`], [`surveyor`] | Their own, gathered in [`Run`] | | Clocks and alarms, names and entropy, steps, decisions, surveys |
//! | [`sched`] | [`Threads`] | [`Scheduler`] | Threads, wait lists and holds |
//! | [`fd`] | [`FileTable`] | [`Files`] | Open files and their numbers; pipes, eventfd, timerfd and epoll |
//! | [`net`] | [`Net`] | [`Network`] | Sockets and the links between nodes |
//! | [`disk`] | [`Disks`] | [`Storage`] | What is synced of each node's files, and calls that fail |
//!
//! [`Kernel`] holds the parts, and has the operations that span them: [`files`] and [`process`], which use them all, and
//! passing time, [`busy`] threads, the time that [servers](serving) take, a database's [`gates`], a crash, and [`io`] on any file.

#![forbid(unsafe_code)]

mod busy;
mod choices;
pub(crate) mod conflicts;
pub(crate) mod disk;
mod errno;
pub(crate) mod fd;
pub(crate) mod files;
mod freeze;
mod gates;
mod ids;
mod io;
pub(crate) mod net;
mod nodes;
pub(crate) mod process;
mod ranges;
mod run;
mod sched;
mod serving;
mod spinning;
mod surveyor;
mod table;
mod time;
mod trace;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use busy::Spell;
pub(crate) use busy::TICK;
use disk::{Disks, Storage};
pub(crate) use errno::{Errno, Result};
pub(crate) use fd::FIRST_FD;
use fd::{FileTable, Files};
use files::{Machine, Tree};
pub use gates::Commit;
pub(crate) use ids::{FileId, HoldId, NodeId, ThreadId};
use net::{Farewell, Net, Network, Socket};
use process::Processes;
pub(crate) use ranges::Ranges;
use run::Run;
pub(crate) use sched::{Call, Describe, Holds, Object, Switch, Trigger};
use sched::{Scheduler, Threads};
pub(crate) use serving::Chore;
use time::Alarm;
pub(crate) use time::{Time, nanos};
use trace::{Interruption, Step};

use crate::model::{EventKind, Failure, Outcome, Request, Settings};

/// What the caller must do before the program goes on.
pub(crate) enum Halt {
    End(Option<Failure>),
    /// Wait for a debugger.
    Break,
    /// Tell the recorder that a step has been taken.
    Record,
}

pub(crate) struct Kernel {
    pub run: Run,
    pub threads: Threads,
    pub file_table: FileTable<Socket>,
    pub disks: Disks,
    tree: Tree,
    processes: Processes,
    net: Net,
    spell: Spell,
    serving: serving::Serving,
    gates: gates::Gates,
    activity: std::cell::Cell<spinning::Activity>,
    /// What programs have asked for, and been told that this machine lacks.
    pub declined: BTreeSet<String>,
}

impl Kernel {
    /// A machine with the node `main` and no thread. `progress` follows the step count, for a watchdog.
    pub fn new(request: &Request, settings: Settings, progress: &'static AtomicU64) -> Kernel {
        let mut kernel = Kernel {
            run: Run::new(request, settings, progress),
            threads: Threads::default(),
            file_table: FileTable::default(),
            disks: Disks::default(),
            tree: Tree::default(),
            processes: Processes::default(),
            declined: BTreeSet::new(),
            net: Net::default(),
            spell: Spell::at(Time::START),
            serving: Default::default(),
            gates: Default::default(),
            activity: Default::default(),
        };
        kernel.node_named("main");
        kernel.file_table.add_table(NodeId::MAIN, None);
        kernel
    }

    /// Gives it the machine that its files lie over, and the most that the run's own may take.
    pub fn mount(&mut self, machine: &'static dyn Machine, limit: u64) {
        let start = self.wall();
        let (known, servers) = (&machine.facts().secrets, &self.run.servers);
        let told = servers.iter().flat_map(|server| &server.variables).filter_map(|(_, value)| value.as_ref());
        self.run.trace.secrets =
            if servers.is_empty() { known } else { Box::leak(Box::new(known.clone().with_passwords_in(told))) };
        self.tree.mount(machine, self.run.seed, start, limit);
    }

    /// Ends the set-up, and goes on with this request.
    pub fn pass_checkpoint(&mut self, request: &Request) {
        self.run.pass_checkpoint(request);
        (self.spell, self.activity) = (Spell::at(self.now()), Default::default());
        if self.threads.has_had_several() || !self.run.settings.longest_stall.is_zero() {
            self.run.demand_aim();
        }
    }

    /// Something outside the simulation may have written the machine's files.
    pub fn refresh_files(&mut self) {
        self.tree.refresh();
    }

    #[inline(always)]
    pub fn sched(&mut self) -> Scheduler<'_> {
        Scheduler { threads: &mut self.threads, run: &mut self.run }
    }

    #[inline(always)]
    pub fn files(&mut self) -> Files<'_, Socket> {
        self.network().files
    }

    #[inline(always)]
    pub fn network(&mut self) -> Network<'_> {
        let sched = Scheduler { threads: &mut self.threads, run: &mut self.run };
        Network { net: &mut self.net, files: Files { table: &mut self.file_table, sched } }
    }

    pub fn storage(&mut self) -> Storage<'_> {
        let sched = Scheduler { threads: &mut self.threads, run: &mut self.run };
        Storage { disks: &mut self.disks, tree: &mut self.tree, sched }
    }

    /// What the current node's wall clock reads.
    pub fn wall(&self) -> Duration {
        self.run.clock.wall(self.current_node())
    }

    pub fn has_had_datagrams(&self) -> bool {
        self.net.has_had_datagrams
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.run.clock.now()
    }

    #[inline(always)]
    pub fn current_node(&self) -> NodeId {
        self.threads.current_node()
    }

    /// Finds the node, or adds it.
    pub fn node_named(&mut self, name: &str) -> NodeId {
        self.run.nodes.find(name).unwrap_or_else(|| {
            self.threads.add_node();
            self.run.add_node(name)
        })
    }

    /// Fills the bytes from the current node's entropy.
    pub fn fill_random(&mut self, bytes: &mut [u8]) {
        self.run.nodes.fill_random(self.current_node(), bytes);
    }

    pub fn fill_random_of(&mut self, node: NodeId, bytes: &mut [u8]) {
        self.run.nodes.fill_random(node, bytes);
    }

    /// Each with its name.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &str)> {
        (0..self.run.nodes.count() as u16).map(|id| (NodeId(id), self.run.nodes.name(NodeId(id))))
    }

    /// What may explain a failure: that a node was left waiting on a thread of one that had stopped.
    pub fn tell_stranding(&self) -> Option<String> {
        self.threads.tell_stranding(&self.run.nodes)
    }

    /// As in `a.1 (tokio-runtime-w)`.
    pub fn describe_thread(&self, id: ThreadId) -> String {
        self.threads.describe(&self.run.nodes, id)
    }

    /// Picks the thread to run, letting time pass until there is one. `None` is a deadlock.
    #[inline(always)]
    pub fn next_thread(&mut self) -> Option<ThreadId> {
        loop {
            let next = self.sched().run_next();
            if next.is_some() || !self.advance() {
                return next;
            }
        }
    }

    /// Jumps to the earliest alarm and rings all that are set for that instant. False if there is none.
    #[inline]
    fn advance(&mut self) -> bool {
        let (mut limit, mut rang) = (Time::NEVER, false);
        while let Some(alarm) = self.run.clock.take_alarm(limit) {
            (limit, rang) = (self.now(), true);
            match alarm {
                Alarm::Wake(thread) => self.sched().time_out(thread),
                Alarm::Release(hold) => self.sched().end_hold(hold),
                Alarm::Net(due) => self.network().deliver(due),
                Alarm::Timer(file) => self.files().ring_timer(file),
                Alarm::Signal(process, timer) => self.ring_timer(process, timer),
            }
        }
        rang
    }

    /// Ends the node's threads where they stand, closes its sockets and frees its locks.
    pub fn kill(&mut self, node: NodeId, farewell: Farewell) {
        self.end_node(node);
        self.run.nodes.count_crash(node);
        self.sched().kill(node);
        self.network().abort_sockets_of(node, farewell);
        let lost = self.net.undeliverable_files();
        self.let_go(lost);
        self.files().close_named_pipes_of(node);
        self.release_locks_of_node(node);
    }

    pub fn take_halt(&mut self) -> Option<Halt> {
        Some(match self.run.trace.take_interruption()? {
            Interruption::Failed(failure) => Halt::End(Some(*failure)),
            Interruption::Abandoned => Halt::End(None),
            Interruption::OutOfSteps { step, at } => {
                let remedy = self.run.settings.remedy("max_steps");
                Halt::End(Some(self.threads.livelock(&self.run.nodes, step, at, &remedy)))
            }
            Interruption::Breakpoint => Halt::Break,
            Interruption::Recorded => Halt::Record,
        })
    }

    /// The failure of a run that is stuck for this reason, and the threads that it names.
    pub fn deadlock(&self, why: &str) -> (Failure, Vec<ThreadId>) {
        let stuck = Vec::from_iter(self.threads.live().into_iter().filter(|&thread| !self.serves(thread)));
        (self.threads.deadlock(&self.run.nodes, why, &stuck), stuck)
    }

    /// Closes the trace, and hands over all that was found. `work` is the reading of the work clock.
    pub fn conclude(&mut self, failure: Option<Failure>, work: u64) -> Outcome {
        let failure = failure.map(|failure| self.blame_missing_server(failure));
        for what in self.declined.iter().filter(|_| failure.is_some()) {
            self.run
                .findings
                .notice(&format!("{what} is not simulated, so a program that asked for it was given an error"));
        }
        self.run.conclude(self.current_node(), failure, work)
    }
}

/// Following a guest engine, which runs many hosts on one thread and keeps its own time.
#[cfg_attr(not(any(feature = "turmoil", madsim)), allow(dead_code))]
impl Kernel {
    /// Takes the step of giving one of the engine's tasks a turn.
    pub fn record_turn(&mut self, task: u64) {
        let step = Step { node: self.current_node(), kind: EventKind::Run, link: None, digest: task };
        self.run.record(step, |_| format!("task {task}"));
    }

    /// Moves the clock on without a step. False if something else may have to happen first.
    pub fn skip_to(&mut self, until: Time) -> bool {
        !self.threads.others_are_ready() && self.run.clock.skip_to(until)
    }
}
