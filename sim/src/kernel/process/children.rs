//! A process's children: starting them, learning what has become of them, and descriptors that stand for a process.
//!
//! A child that has ended is kept until its parent waits for it. One whose parent has gone passes to the nearest ancestor
//! that has asked for orphans, or else to the scenario, which keeps none. Linux sends the parent-death signal when the
//! thread that made a child ends, and here that waits for the whole process.

use std::collections::BTreeMap;

use super::listing::{Listing, Name};
use super::{FIRST_PROCESS, Image, Pid, Posted, Process, Resources, signal};
use crate::kernel::fd::{Source, TableId};
use crate::kernel::{Call, Errno, FileId, Kernel, Object, Result};

/// How many processes a run may have at once.
pub(crate) const MOST_PROCESSES: usize = 1024;

const SA_NOCLDSTOP: u64 = 1;
const SA_NOCLDWAIT: u64 = 2;

/// How a process stands to its parent and its descendants.
#[derive(Default)]
pub(crate) struct Kinship {
    /// What it is sent when its parent ends. Zero for nothing.
    pub death_signal: i32,
    pub takes_orphans: bool,
    /// It runs in its parent's memory, and the parent waits for that to end.
    pub is_borrowing: bool,
    /// A stop or a continuation that its parent has not yet waited for.
    pub(super) news: Option<Fate>,
}

/// What has become of a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Exited(u8),
    Killed(i32),
    Stopped(i32),
    Continued,
}

impl Fate {
    /// As `wait` gives it.
    pub fn status(self) -> i32 {
        match self {
            Fate::Exited(code) => i32::from(code) << 8,
            Fate::Killed(signal) => signal,
            Fate::Stopped(signal) => signal << 8 | 0x7f,
            Fate::Continued => 0xffff,
        }
    }
}

/// What a parent is told of a child.
#[derive(Clone, Copy)]
pub(crate) struct Notice {
    pub pid: Pid,
    pub fate: Fate,
    parent: Pid,
    pub(super) group: Pid,
    user: u32,
    /// These two are for `/proc`, which lists it until it is waited for.
    session: Pid,
    name: Name,
}

impl Notice {
    pub(super) fn listing(&self) -> Listing {
        let Notice { pid, parent, group, session, user, name, .. } = *self;
        Listing { pid, parent, group, session, name, state: 'Z', users: [user; 3], groups: [user; 3], threads: 1 }
    }

    fn of(pid: Pid, process: &Process, fate: Fate) -> Notice {
        let &Process { parent, group, session, .. } = process;
        Notice { pid, fate, parent, group, session, user: process.identity.users[0], name: Name::of(process) }
    }

    /// As a `SIGCHLD`, which is also how `waitid` gives it.
    pub fn as_signal(self) -> Posted {
        let (code, value) = match self.fate {
            Fate::Exited(code) => (1, code.into()),
            Fate::Killed(signal) => (2, signal),
            Fate::Stopped(signal) => (5, signal),
            Fate::Continued => (6, signal::CONT),
        };
        Posted { number: signal::CHLD, code, source: [self.pid as u32, self.user], value: value as u64, timer: None }
    }
}

/// Which children a wait is for.
#[derive(Clone, Copy)]
pub(crate) enum Among {
    All,
    One(Pid),
    Group(Pid),
}

/// What a wait is for.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub among: Among,
    pub ends: bool,
    pub stops: bool,
    pub continuations: bool,
    /// What it finds is left for the next.
    pub only_looks: bool,
}

impl Wanted {
    fn covers(self, pid: Pid, group: Pid) -> bool {
        match self.among {
            Among::All => true,
            Among::One(one) => one == pid,
            Among::Group(one) => one == group,
        }
    }

    fn takes(self, fate: Fate) -> bool {
        match fate {
            Fate::Exited(_) | Fate::Killed(_) => self.ends,
            Fate::Stopped(_) => self.stops,
            Fate::Continued => self.continuations,
        }
    }
}

#[derive(Default)]
pub(super) struct Children {
    /// Those that have ended and have not been waited for, in the order of their ends.
    pub ended: Vec<Notice>,
    /// Each pidfd's process.
    pub handles: BTreeMap<FileId, Pid>,
}

impl Kernel {
    /// Adds a child of the current process, with no thread yet. `None` if the run has too many.
    pub fn fork(&mut self, is_borrowing: bool) -> Option<Pid> {
        if self.processes.all.len() >= MOST_PROCESSES {
            return None;
        }
        let (node, parent) = (self.current_node(), self.process_id());
        let (pid, resources) = (self.new_process_id(node), self.resources_for_child());
        let own = self.process();
        let (group, session, is_server) = (own.group, own.session, own.is_server);
        let (identity, image, kinship) =
            (own.identity.clone(), own.image.clone(), Kinship { is_borrowing, ..Kinship::default() });
        let child = Process::new(node, pid, identity, image, Some(Box::new(resources)));
        self.processes.all.insert(pid, Process { parent, group, session, is_server, kinship, ..child });
        Some(pid)
    }

    fn resources_for_child(&mut self) -> Resources {
        let (table, folder) = (self.table_for_child(), self.resources().folder.unwrap_or_else(|| self.first_folder()));
        self.retain(folder);
        let mut resources = Resources { table, folder: Some(folder), ..self.resources().clone() };
        if self.is_node(self.process_id()) {
            resources.actions.entry(signal::PIPE).or_insert(super::Action::IGNORE);
            resources.limits[super::RLIMIT_NOFILE][0] =
                resources.limits[super::RLIMIT_NOFILE][0].min(super::DESCRIPTORS);
        }
        resources
    }

    /// Nodes share one table, so a node's child gets only what that node has opened since it last started.
    fn table_for_child(&mut self) -> TableId {
        let (node, is_node, table) = (self.current_node(), self.is_node(self.process_id()), self.resources().table);
        let nodes = &self.run.nodes;
        self.file_table.copy_table(table, |files, fd, file| {
            !is_node || fd < 3 || (files.node_of(file) == node && !files.is_abandoned(file, nodes))
        })
    }

    /// Has the current thread, which is a node's, make its calls as this child of its own, or with `None` as itself again.
    pub fn stand_in_for(&mut self, child: Option<Pid>) {
        let table = child.map_or(crate::kernel::fd::NODES_TABLE, |pid| self.resources_of(pid).table);
        self.task().program = child.map(|pid| (pid, pid));
        self.swap_table(table);
    }

    /// Ends a child that has never had a thread, and tells its parent nothing.
    pub fn disown(&mut self, pid: Pid, fate: Fate) {
        self.process_of(pid).parent = FIRST_PROCESS;
        self.end_process(pid, fate);
    }

    /// Blocks the current thread, and gives true, while this child runs in its memory.
    pub fn await_memory_from(&mut self, child: Pid) -> bool {
        let waits = self.processes.all.get(&child).is_some_and(|it| it.kinship.is_borrowing);
        if waits {
            self.sched().wait(Object::Process(child), Call::Join, None);
        }
        waits
    }

    /// The process is about to run another image.
    pub(super) fn give_memory_back(&mut self, pid: Pid, image: Image) {
        let process = self.process_of(pid);
        (process.image, process.kinship.is_borrowing) = (image, false);
        self.sched().wake(Object::Process(pid), usize::MAX);
    }

    /// Whether a process has ended, and its parent has yet to wait for it.
    pub fn is_zombie(&self, pid: Pid) -> bool {
        self.processes.children.ended.iter().any(|it| it.pid == pid)
    }

    pub fn has_zombie_in_group(&self, group: Pid) -> bool {
        self.processes.children.ended.iter().any(|it| it.group == group)
    }

    /// Takes what the current process is to be told, if there is anything yet.
    pub fn take_notice(&mut self, wanted: Wanted) -> Result<Option<Notice>> {
        let (own, processes) = (self.process_id(), &mut self.processes);
        let ended = &mut processes.children.ended;
        let is_wanted = |it: &Notice| wanted.ends && it.parent == own && wanted.covers(it.pid, it.group);
        if let Some(at) = ended.iter().position(is_wanted) {
            return Ok(Some(if wanted.only_looks { ended[at] } else { ended.remove(at) }));
        }
        let mut found = Err(Errno::CHILD);
        for (&pid, child) in &mut processes.all {
            if child.parent == own && wanted.covers(pid, child.group) {
                found = Ok(None);
                if let Some(fate) = child.kinship.news.filter(|&fate| wanted.takes(fate)) {
                    child.kinship.news = Some(fate).filter(|_| wanted.only_looks);
                    return Ok(Some(Notice::of(pid, child, fate)));
                }
            }
        }
        found
    }

    /// Blocks the current thread until there may be a notice.
    pub fn await_notice(&mut self) {
        let own = self.process_id();
        self.sched().wait(Object::Children(own), Call::Wait, None);
    }

    /// A process has stopped or continued.
    pub(super) fn tell_of_pause(&mut self, pid: Pid, fate: Fate) {
        let process = self.process_of(pid);
        process.kinship.news = Some(fate);
        let notice = Notice::of(pid, process, fate);
        self.tell_parent(notice);
    }

    fn tell_parent(&mut self, notice @ Notice { parent, fate, .. }: Notice) {
        if parent == FIRST_PROCESS || !self.has_process(parent) {
            return;
        }
        let (action, has_ended) =
            (self.action_of(parent, signal::CHLD), matches!(fate, Fate::Exited(_) | Fate::Killed(_)));
        if has_ended && !action.is_ignore() && action.flags & SA_NOCLDWAIT == 0 {
            self.processes.children.ended.push(notice);
        }
        self.sched().wake(Object::Children(parent), usize::MAX);
        if has_ended || action.flags & SA_NOCLDSTOP == 0 {
            self.post(parent, None, notice.as_signal());
        }
    }

    /// Tells all whom it concerns that a process, which has just been removed, has ended.
    pub(super) fn tell_of_end(&mut self, pid: Pid, process: &Process, fate: Fate) {
        self.pass_on_children(pid, process.parent);
        self.sched().wake(Object::Process(pid), usize::MAX);
        self.tell_parent(Notice::of(pid, process, fate));
        let handles = self.processes.children.handles.iter().filter(|&(_, &other)| other == pid);
        for file in Vec::from_iter(handles.map(|(&file, _)| file)) {
            self.files().set_ready(file, true);
        }
    }

    pub(super) fn pass_on_children(&mut self, pid: Pid, parent: Pid) {
        let all = &mut self.processes.all;
        let mut ancestors = std::iter::successors(Some(parent), |pid| all.get(pid).map(|it| it.parent));
        let heir = ancestors.find(|pid| all.get(pid).is_some_and(|it| it.kinship.takes_orphans));
        let (heir, mut warned) = (heir.unwrap_or(FIRST_PROCESS), Vec::new());
        for (&child, orphan) in all.iter_mut().filter(|(_, it)| it.parent == pid) {
            orphan.parent = heir;
            warned.extend(Some((child, orphan.kinship.death_signal)).filter(|it| it.1 != 0));
        }
        warned.into_iter().for_each(|(child, number)| self.post(child, None, Posted::by_kernel(number)));
        for notice in Vec::from_iter(self.processes.children.ended.extract_if(.., |it| it.parent == pid)) {
            self.tell_parent(Notice { parent: heir, ..notice });
        }
    }

    /// `pidfd_open`.
    pub fn open_handle(&mut self, pid: Pid, nonblocking: bool) -> Result<FileId> {
        let has_ended = self.is_zombie(pid);
        if !has_ended && !self.has_process(pid) {
            return Err(Errno::SRCH);
        }
        let file = self.files().open_source(Source::Process, nonblocking);
        self.processes.children.handles.insert(file, pid);
        self.files().set_ready(file, has_ended);
        Ok(file)
    }

    /// The process of a pidfd.
    pub fn process_behind(&self, file: FileId) -> Result<Pid> {
        self.processes.children.handles.get(&file).copied().ok_or(Errno::BADF)
    }
}
