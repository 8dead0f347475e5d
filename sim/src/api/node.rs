//! Nodes, and running code on them.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{mpsc, oneshot};

use super::endings::Uncaught;
use super::program::Program;
use super::scenario::sealed::Verdict as _;
use super::task::{Errand, stoppable};
use super::{Task, Verdict, fail_with_error, runtime, uncaught};
use crate::integrations::engines::madsim;
use crate::kernel::{NodeId, net};
use crate::model::EventKind;
use crate::model::Family;
use crate::sys::{self, Unpreempted, kernel};

/// Something for a node's runtime to do.
type Job = Box<dyn FnOnce() + Send>;

/// A simulated machine: a group of threads with a host name, a wall clock and entropy of its own.
///
/// A thread belongs to the node of the thread that started it. Nodes share the process's memory and its files, except
/// for the programs that they [`exec`](Node::exec).
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    id: NodeId,
    name: String,
    process: Mutex<Process>,
}

#[derive(Default)]
pub(super) struct Process {
    workers: Option<usize>,
    /// The way to its runtime, which is started on first use.
    jobs: Option<mpsc::UnboundedSender<Job>>,
    /// What it runs again after each crash.
    programs: Vec<Arc<dyn Fn() + Send + Sync>>,
    /// Likewise, each on a thread of its own.
    blocking_programs: Vec<Arc<dyn Fn() + Send + Sync>>,
    /// Likewise, each a process of its own.
    pub executables: Vec<Arc<Program>>,
    /// The sender of each unfinished task's result. A crash drops them, which is how the tasks' owners learn of it.
    results: BTreeMap<u64, Box<dyn Any + Send>>,
    tasks_started: u64,
    /// The crashes that have not been healed.
    pub crashes: u32,
}

/// Starts a thread on a node, with the stack that a program's main thread has.
pub(super) fn start_thread(node: NodeId, name: &str, body: impl FnOnce() + Send + 'static) {
    madsim::demand_its_own_nodes();
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20);
    sys::spawn_on(node, || builder.spawn(|| uncaught(body))).expect("a simulated thread always starts");
}

impl Node {
    pub(super) fn new(id: NodeId) -> Node {
        let name = kernel(|kernel| kernel.run.nodes.name(id).to_owned()).as_str().to_owned();
        Node(Arc::new(Shared { id, name, process: Mutex::default() }))
    }

    pub(super) fn id(&self) -> NodeId {
        self.0.id
    }

    pub(super) fn process<R>(&self, f: impl FnOnce(&mut Process) -> R) -> R {
        let _whole = Unpreempted::begin();
        f(&mut self.0.process.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The node's name, which is also its host name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's IPv4 address, in 127.77.0.0/16.
    pub fn ip(&self) -> IpAddr {
        net::ipv4_of(self.id()).into()
    }

    /// The node's IPv6 address, in 100::/64.
    pub fn ipv6(&self) -> IpAddr {
        net::ipv6_of(self.id()).into()
    }

    /// Gives the node a multi-threaded tokio runtime, in place of a single-threaded one.
    ///
    /// # Panics
    /// If the node's runtime has already started.
    #[track_caller]
    pub fn multi_thread(&self, workers: usize) -> Node {
        self.set_workers("multi_thread", Some(workers))
    }

    #[track_caller]
    pub(super) fn set_workers(&self, method: &str, workers: Option<usize>) -> Node {
        let started = self.process(|process| {
            process.workers = workers;
            process.jobs.is_some()
        });
        assert!(!started, "call {method} before anything runs on {}", self.name());
        self.clone()
    }

    /// Runs a program on the node's runtime, now and again after each crash. If it returns an error, the seed fails.
    #[track_caller]
    pub fn start<F>(&self, program: impl Fn() -> F + Send + Sync + 'static) -> Node
    where
        F: Future<Output: Verdict> + 'static,
    {
        let (name, errand) = (self.name().to_owned(), Errand::given_at(Location::caller()));
        let program = Arc::new(move || {
            errand.is_under_way();
            let (name, future) = (name.clone(), Uncaught { future: program() });
            tokio::task::spawn_local(async move {
                if let Some(error) = future.await.error() {
                    fail_with_error(&format!("the program on {name}"), &error);
                }
            });
        });
        self.process(|process| {
            process.programs.push(program.clone());
            self.submit(process, Box::new(move || program()));
        });
        self.clone()
    }

    /// Like [`start`](Node::start), for a plain function. It gets a thread of its own.
    #[track_caller]
    pub fn start_blocking<V: Verdict>(&self, program: impl Fn() -> V + Send + Sync + 'static) -> Node {
        let (name, errand) = (self.name().to_owned(), Errand::given_at(Location::caller()));
        let program = Arc::new(move || {
            errand.is_under_way();
            if let Some(error) = program().error() {
                fail_with_error(&format!("the program on {name}"), &error);
            }
        });
        self.process(|process| {
            process.blocking_programs.push(program.clone());
            if process.crashes == 0 {
                start_thread(self.id(), self.name(), move || program());
            }
        });
        self.clone()
    }

    /// Runs a future on the node's runtime, once.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let ((stop, task), errand) = (stoppable(Uncaught { future }), Errand::given_at(Location::caller()));
        self.process(|process| {
            let (finish, result) = self.track(process);
            let job = move || {
                errand.is_under_way();
                tokio::spawn(async move { _ = finish(task.await) });
            };
            self.submit(process, Box::new(job));
            Task::new(result, Some(stop), errand)
        })
    }

    /// Runs a future on the node's runtime, and waits for its result.
    ///
    /// # Panics
    /// If the node crashes first.
    pub async fn run<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> T {
        match self.spawn(future).await {
            Ok(value) => value,
            Err(_) => panic!("{} crashed during Node::run; use Node::spawn where that may happen", self.name()),
        }
    }

    /// Runs a closure on a new thread of the node, once.
    #[track_caller]
    pub fn thread<T: Send + 'static>(&self, body: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        self.named_thread(self.name(), body)
    }

    #[track_caller]
    pub(super) fn named_thread<T: Send + 'static>(
        &self,
        name: &str,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let errand = Errand::given_at(Location::caller());
        self.process(|process| {
            let (finish, result) = self.track(process);
            if process.crashes == 0 {
                start_thread(self.id(), name, move || {
                    errand.is_under_way();
                    finish(Some(body()));
                });
            }
            Task::new(result, None, errand)
        })
    }

    /// Adds an event of this node to the trace.
    pub fn event(&self, kind: EventKind, text: impl Display) {
        match kind {
            EventKind::Fault => sys::inject(Some(self.id()), Family::Custom, format_args!("{text}")),
            _ => sys::say(Some(self.id()), kind, None, format_args!("{text}")),
        };
    }

    /// Adds a fault of the small, routine kind that every run is full of, such as a few milliseconds' delay. A story
    /// tells of other faults first, and a sweep does not count it.
    pub fn jitter(&self, text: impl Display) {
        let text = sys::render(format_args!("{text}"));
        kernel(|kernel| kernel.run.jitter(self.id(), &text));
    }

    /// A way to hand over a task's result, which says whether its owner was still listening, and the way to receive it.
    pub(super) fn track<T: Send + 'static>(
        &self,
        process: &mut Process,
    ) -> (impl FnOnce(Option<T>) -> bool + Send + use<T>, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel::<T>();
        let (node, number) = (self.clone(), process.tasks_started);
        process.tasks_started += 1;
        if process.crashes == 0 {
            process.results.insert(number, Box::new(sender));
        }
        let finish = move |value: Option<T>| {
            let sender = node.process(|process| process.results.remove(&number));
            let sender = sender.and_then(|any| any.downcast::<oneshot::Sender<T>>().ok());
            sender.zip(value).is_some_and(|(sender, value)| sender.send(value).is_ok())
        };
        (finish, receiver)
    }

    fn submit(&self, process: &mut Process, job: Job) {
        if process.crashes > 0 {
            // Like all else on a crashed node, it gets no destructor.
            return std::mem::forget(job);
        }
        let workers = process.workers;
        let jobs = process.jobs.get_or_insert_with(|| {
            let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
            start_thread(self.id(), self.name(), move || {
                runtime::block_on(workers, async {
                    while let Some(job) = queue.recv().await {
                        job();
                    }
                });
            });
            jobs
        });
        assert!(jobs.send(job).is_ok(), "a node's runtime lives until its crash");
    }

    /// Forgets the runtime and the tasks of a node whose threads have just been killed.
    pub(super) fn mark_crashed(&self) {
        self.process(|process| {
            process.crashes += 1;
            std::mem::forget(process.jobs.take());
            process.results.clear();
        });
    }

    /// Heals one crash, and starts the node's programs again if it was the last.
    pub(super) fn restart(&self) {
        self.process(|process| {
            process.crashes -= 1;
            for program in process.programs.clone() {
                self.submit(process, Box::new(move || program()));
            }
            for program in process.blocking_programs.iter().filter(|_| process.crashes == 0).cloned() {
                start_thread(self.id(), self.name(), move || program());
            }
            process.executables.iter().filter(|_| process.crashes == 0).for_each(|program| program.start(self));
        });
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Node) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Node {}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.name()).finish()
    }
}
