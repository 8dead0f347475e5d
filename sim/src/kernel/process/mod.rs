//! What Linux keeps for a process, for nodes and programs alike.
//!
//! A program is a process with [`Resources`] of its own. Each node is a process too, with its own id, timers, pending
//! signals and record locks, and a new one after each crash. But nodes share their memory, and so one set of resources.
//!
//! | Module | Models |
//! |---|---|
//! | [`children`] | Starting children, and waiting for them |
//! | [`descriptors`] | Numbering and closing a process's open files |
//! | [`identity`] | Its users and groups |
//! | [`listing`] | What `/proc` says of it |
//! | [`signals`] | Actions, masks, pending signals and `signalfd` |
//! | [`timers`] | The timers that raise a signal |
//! | [`addresses`] | Where its mappings go |

mod addresses;
mod children;
mod descriptors;
mod identity;
mod listing;
mod signals;
mod timers;

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use addresses::Addresses;
pub(crate) use children::{Among, Fate, Kinship, MOST_PROCESSES, Notice, Wanted};
pub(crate) use identity::{Identity, Ids};
pub(crate) use listing::Listing;
pub(crate) use signals::{Action, Delivery, Posted, signal};
pub(crate) use timers::{REAL_TIMER, Ring};

use super::fd::{NODES_TABLE, TableId};
use super::files::{InodeId, PROCESSORS};
use super::{Errno, FileId, Kernel, NodeId, Result, ThreadId};

pub(crate) type Pid = i32;

/// The scenario, which counts as the parent of every node and program.
pub(crate) const FIRST_PROCESS: Pid = 1;
/// The id of the first thread, if it is a node's. No real one is this high.
pub(crate) const FIRST_THREAD_ID: i32 = 1_000_000_000;

pub(crate) const RLIMIT_FSIZE: usize = 1;
const RLIMIT_STACK: usize = 3;
const RLIMIT_CORE: usize = 4;
pub(crate) const RLIMIT_NOFILE: usize = 7;
/// Linux's default for `fs.nr_open`.
const MOST_DESCRIPTORS: u64 = 1 << 20;
/// A program's first limit: as many as a test is likely to have natively, yet few enough for one that closes each in turn.
const DESCRIPTORS: u64 = 1 << 16;
pub(crate) const STACK: usize = 8 << 20;

/// What the threads of a process share, and all nodes do.
#[derive(Clone)]
pub(crate) struct Resources {
    pub table: TableId,
    /// `None` is the worker's.
    pub folder: Option<InodeId>,
    pub umask: u32,
    /// Soft and hard, by resource. Only those on descriptors and on the length of a file have an effect.
    pub limits: [[u64; 2]; 16],
    /// By signal. One that is not here has its first action.
    actions: BTreeMap<i32, Action>,
}

impl Resources {
    fn new(table: TableId, descriptors: u64) -> Resources {
        let mut limits = [[u64::MAX; 2]; 16];
        (limits[RLIMIT_NOFILE], limits[RLIMIT_STACK][0], limits[RLIMIT_CORE][0]) =
            ([descriptors, MOST_DESCRIPTORS], STACK as u64, 0);
        Resources { table, folder: None, umask: 0o022, limits, actions: BTreeMap::new() }
    }
}

/// What `/proc` shows of the code that a process runs.
#[derive(Clone, Default)]
pub(crate) struct Image {
    /// What reports call it.
    pub name: String,
    pub path: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    /// The first thread's.
    pub stack: Range<usize>,
}

pub(crate) struct Process {
    pub node: NodeId,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub identity: Identity,
    pub image: Image,
    /// The end of its output, and how much of that is kept.
    pub output: (Vec<u8>, usize),
    /// The signals that the scenario has sent it. It may clean up after one, and then send that to itself.
    pub sent: u64,
    pub kinship: Kinship,
    /// It serves a plain test, or descends from a process that does. It is not itself under test.
    pub is_server: bool,
    /// By a signal.
    is_stopped: bool,
    /// `None` for a node.
    own: Option<Box<Resources>>,
    /// A program's that have not exited, oldest first.
    threads: Vec<ThreadId>,
    threads_started: i32,
    /// Those that any of its threads may take.
    pending: Vec<Posted>,
    timers: BTreeMap<i32, timers::Timer>,
}

impl Process {
    /// A child of the scenario's, which leads a session.
    fn new(node: NodeId, pid: Pid, identity: Identity, image: Image, own: Option<Box<Resources>>) -> Process {
        Process {
            node,
            parent: FIRST_PROCESS,
            group: pid,
            session: pid,
            identity,
            image,
            output: (Vec::new(), 0),
            sent: 0,
            kinship: Kinship::default(),
            is_server: false,
            is_stopped: false,
            own,
            threads: Vec::new(),
            threads_started: 0,
            pending: Vec::new(),
            timers: BTreeMap::new(),
        }
    }

    pub fn remember_output(&mut self, bytes: &[u8]) {
        let (said, most) = (&mut self.output.0, self.output.1);
        said.extend(&bytes[bytes.len().saturating_sub(most)..]);
        if said.len() > 2 * most {
            said.drain(..said.len() - most);
        }
    }
}

/// A thread's processors, priority and policy. They are read back, but the seed alone decides who runs.
#[derive(Clone, Copy)]
pub(crate) struct Scheduling {
    pub processors: u8,
    pub nice: i32,
    pub policy: i32,
}

impl Default for Scheduling {
    fn default() -> Scheduling {
        Scheduling { processors: (1 << PROCESSORS) - 1, nice: 0, policy: 0 }
    }
}

/// What Linux keeps for a thread.
#[derive(Default)]
pub(crate) struct Task {
    /// Its program, and its id there. `None` for a node's.
    program: Option<(Pid, i32)>,
    pub scheduling: Scheduling,
    /// The word to clear and wake at its exit, and the head of its list of robust locks. Either may be zero.
    pub exit_word: usize,
    pub robust_list: usize,
    /// What it prints is left out of the trace.
    pub is_quiet: bool,
    /// Its start and its size.
    pub alternate_stack: (usize, usize),
    signals: signals::OfThread,
}

pub(super) struct Processes {
    /// A node's is added when it is first needed.
    all: BTreeMap<Pid, Process>,
    /// So is a node's thread.
    tasks: BTreeMap<ThreadId, Task>,
    of_nodes: Resources,
    /// How many processes each node has started.
    started: BTreeMap<NodeId, u64>,
    /// Each `signalfd`, with the process that made it and the signals that it reads.
    readers: BTreeMap<FileId, (Pid, u64)>,
    children: children::Children,
}

impl Default for Processes {
    fn default() -> Processes {
        let (all, tasks, started, readers, children) = Default::default();
        Processes { all, tasks, of_nodes: Resources::new(NODES_TABLE, MOST_DESCRIPTORS), started, readers, children }
    }
}

impl Kernel {
    fn program_of(&self, thread: ThreadId) -> Option<Pid> {
        Some(self.processes.tasks.get(&thread)?.program?.0)
    }

    pub fn process_id_of(&self, thread: ThreadId) -> Pid {
        self.program_of(thread).unwrap_or_else(|| self.run.nodes.process_id(self.threads.node_of(thread)))
    }

    /// The current thread's.
    pub fn process_id(&self) -> Pid {
        self.process_id_of(self.threads.current())
    }

    fn node_with_id(&self, pid: Pid) -> Option<NodeId> {
        let mut nodes = std::iter::once(self.current_node()).chain(self.nodes().map(|(node, _)| node));
        nodes.find(|&node| self.run.nodes.process_id(node) == pid)
    }

    pub fn has_process(&self, pid: Pid) -> bool {
        self.processes.all.contains_key(&pid) || self.node_with_id(pid).is_some()
    }

    /// Whether a process that exists is a node, and not a program.
    pub fn is_node(&self, pid: Pid) -> bool {
        self.processes.all.get(&pid).is_none_or(|process| process.own.is_none())
    }

    /// The node itself, and then its programs.
    pub fn processes_of(&self, node: NodeId) -> Vec<Pid> {
        let programs = self.processes.all.iter().filter(|(_, process)| process.node == node && process.own.is_some());
        std::iter::once(self.run.nodes.process_id(node)).chain(programs.map(|(&pid, _)| pid)).collect()
    }

    fn add_process(&mut self, pid: Pid, node: NodeId, image: Image, own: Option<Box<Resources>>) {
        let identity = Identity::of(self.tree.machine().facts());
        self.processes.all.insert(pid, Process::new(node, pid, identity, image, own));
    }

    /// It must exist.
    pub fn process_of(&mut self, pid: Pid) -> &mut Process {
        if !self.processes.all.contains_key(&pid) {
            let node = self.node_with_id(pid).expect("the process exists");
            let (name, path) = (self.run.nodes.name(node).to_owned(), self.own_executable());
            self.add_process(pid, node, Image { arguments: vec![name.clone().into()], name, path, stack: 0..0 }, None);
        }
        self.processes.all.get_mut(&pid).expect("it has just been found")
    }

    /// The current thread's.
    pub fn process(&mut self) -> &mut Process {
        self.process_of(self.process_id())
    }

    pub fn resources_of(&mut self, pid: Pid) -> &mut Resources {
        let Processes { all, of_nodes, .. } = &mut self.processes;
        all.get_mut(&pid).and_then(|process| process.own.as_deref_mut()).unwrap_or(of_nodes)
    }

    /// The current thread's.
    pub fn resources(&mut self) -> &mut Resources {
        match self.program_of(self.threads.current()) {
            Some(pid) => self.resources_of(pid),
            None => &mut self.processes.of_nodes,
        }
    }

    pub fn task_of(&mut self, thread: ThreadId) -> &mut Task {
        self.processes.tasks.entry(thread).or_default()
    }

    /// The current thread's.
    pub fn task(&mut self) -> &mut Task {
        self.task_of(self.threads.current())
    }

    /// Makes the current thread use this table of descriptors. Returns the one that it had.
    pub fn swap_table(&mut self, table: TableId) -> TableId {
        let thread = self.threads.current();
        let before = self.file_table.table_of(thread);
        self.file_table.assign(thread, table);
        before
    }

    /// Whether what the current thread prints is left out of the trace. A server that starts tells of its version, and of
    /// when its files were made.
    pub fn is_quiet(&self) -> bool {
        let thread = self.threads.current();
        self.processes.tasks.get(&thread).is_some_and(|task| task.is_quiet)
            || (self.serves(thread) && !self.are_servers_open())
    }

    /// Whether this thread is a [server's](Process::is_server).
    pub fn serves(&self, thread: ThreadId) -> bool {
        self.program_of(thread).and_then(|pid| self.processes.all.get(&pid)).is_some_and(|it| it.is_server)
    }

    pub fn scheduling_of(&self, thread: ThreadId) -> Scheduling {
        self.processes.tasks.get(&thread).map(|task| task.scheduling).unwrap_or_default()
    }

    /// The current thread's.
    pub fn alternate_stack(&self) -> (usize, usize) {
        self.processes.tasks.get(&self.threads.current()).map_or((0, 0), |task| task.alternate_stack)
    }

    /// Linux keeps its first 15 bytes.
    pub fn name_thread(&mut self, thread: ThreadId, name: &[u8]) {
        let name = name[..name.len().min(15)].split(|&byte| byte == 0).next().unwrap_or_default();
        self.threads.rename(thread, String::from_utf8_lossy(name).into_owned());
    }

    pub fn thread_name(&self, thread: ThreadId) -> [u8; 16] {
        std::array::from_fn(|at| self.threads.name(thread).as_bytes().get(at).filter(|_| at < 15).copied().unwrap_or(0))
    }

    /// Those of the current node.
    pub fn processes_in_group(&mut self, group: Pid) -> Vec<Pid> {
        self.processes_of(self.current_node()).into_iter().filter(|&pid| self.process_of(pid).group == group).collect()
    }

    /// The path of the worker's executable.
    pub fn own_executable(&self) -> Vec<u8> {
        self.tree.machine().facts().executable.clone()
    }

    /// Those that have not exited, oldest first.
    pub fn threads_of(&mut self, pid: Pid) -> Vec<ThreadId> {
        match self.process_of(pid) {
            Process { own: Some(_), threads, .. } => threads.clone(),
            &mut Process { node, .. } => {
                self.threads.live_on(node).filter(|&it| self.program_of(it).is_none()).collect()
            }
        }
    }

    /// What `gettid` gives it.
    pub fn thread_id(&self, thread: ThreadId) -> i32 {
        let program = self.processes.tasks.get(&thread).and_then(|task| task.program);
        program.map_or(FIRST_THREAD_ID + thread as i32, |(_, id)| id)
    }

    /// The thread that the current one knows by this id. A node has no first thread, so its own id stands for the caller.
    pub fn thread_with_id(&mut self, id: i32) -> Result<ThreadId> {
        let (current, own) = (self.threads.current(), self.process_id());
        if id == 0 || id == self.thread_id(current) || (id == own && self.is_node(own)) {
            return Ok(current);
        }
        let is_near = |thread| self.threads.node_of(thread) == self.current_node() || self.program_of(thread).is_none();
        self.threads
            .live()
            .into_iter()
            .find(|&thread| self.thread_id(thread) == id && is_near(thread))
            .ok_or(Errno::SRCH)
    }

    /// The current thread has just started this one.
    #[inline]
    pub fn inherit(&mut self, thread: ThreadId) {
        if let Some(Task { scheduling, signals, .. }) = self.processes.tasks.get(&self.threads.current()) {
            let (inherited, task) = ((*scheduling, signals.inherited()), self.task_of(thread));
            (task.scheduling, task.signals) = inherited;
        }
    }

    /// Adds a program with no thread yet. Its input is empty, and its output goes to the trace.
    pub fn start_process(&mut self, node: NodeId, image: Image, folder: InodeId) -> Pid {
        let pid = self.new_process_id(node);
        let table = self.file_table.add_table(node, Some(pid));
        self.retain(folder);
        self.add_process(
            pid,
            node,
            image,
            Some(Box::new(Resources { folder: Some(folder), ..Resources::new(table, DESCRIPTORS) })),
        );
        pid
    }

    fn new_process_id(&mut self, node: NodeId) -> Pid {
        loop {
            let started = self.processes.started.entry(node).or_default();
            *started += 1;
            let pid = self.run.nodes.program_id(node, *started);
            if !self.processes.all.contains_key(&pid) && !self.is_zombie(pid) {
                return pid;
            }
        }
    }

    /// Gives a program a thread, and gives that its id. The first has the program's own, and the others' follow it.
    pub fn add_task(&mut self, pid: Pid, thread: ThreadId) -> i32 {
        let process = self.process_of(pid);
        let id = pid + process.threads_started;
        process.threads_started += 1;
        process.threads.push(thread);
        self.task_of(thread).program = Some((pid, id));
        let table = self.resources_of(pid).table;
        self.file_table.assign(thread, table);
        id
    }

    /// One of a program's threads has ended.
    pub fn end_task(&mut self, thread: ThreadId) -> Task {
        let task = self.processes.tasks.remove(&thread).unwrap_or_default();
        if let Some((pid, _)) = task.program {
            self.process_of(pid).threads.retain(|&other| other != thread);
            self.pass_on_signals(pid);
        }
        task
    }

    /// The current process, which must have no other thread, is about to run this instead.
    pub fn replace_image(&mut self, image: Image) {
        let pid = self.process_id();
        self.close_on_exec();
        self.give_memory_back(pid, image);
        self.resources().actions.retain(|_, action| action.is_ignore());
        self.remove_timers(pid, |id| id != REAL_TIMER);
    }

    /// The current thread becomes the first of that image.
    pub fn restart_task(&mut self) {
        let (pid, task) = (self.process_id(), self.task());
        (task.program, task.exit_word, task.robust_list, task.alternate_stack) = (Some((pid, pid)), 0, 0, (0, 0));
    }

    /// Closes a program's files, stops its timers and tells its parent. Its threads must never run again.
    pub fn end_process(&mut self, pid: Pid, fate: Fate) -> Process {
        self.remove_timers(pid, |_| true);
        let &mut Resources { table, folder, .. } = self.resources_of(pid);
        for (fd, _) in Vec::from_iter(self.file_table.descriptors(table)) {
            self.close_in(table, fd, |_| pid).expect("the descriptor has just been listed");
        }
        self.file_table.remove_table(table);
        folder.inspect(|&folder| self.release(folder));
        let process = self.processes.all.remove(&pid).expect("a program ends once");
        for &thread in &process.threads {
            self.processes.tasks.remove(&thread);
            // The last of them goes on to tell the scenario.
            self.file_table.assign(thread, NODES_TABLE);
        }
        self.tell_of_end(pid, &process, fate);
        process
    }

    /// A node is about to crash. Its descriptors stay, since an object that nodes share may still have one.
    pub(super) fn end_node(&mut self, node: NodeId) {
        let pid = self.run.nodes.process_id(node);
        if self.processes.all.contains_key(&pid) {
            self.remove_timers(pid, |_| true);
            self.processes.all.remove(&pid);
            self.pass_on_children(pid, FIRST_PROCESS);
        }
    }
}
