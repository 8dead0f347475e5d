//! A ready-made test for a job queue that calls a handler.
//!
//! Say how to enqueue a job and how to run a worker. The kit starts the workers, enqueues a few jobs, and aims faults at
//! them. Then it heals everything, waits until the queue has drained, and judges each [`Promise`].
//!
//! | Module | Job |
//! |---|---|
//! | `promise` | What a queue can promise |
//! | `ledger` | What happened, as plain data |
//! | `judge` | Whether that kept the promises |
//! | `handler` | The work that a job does |
//! | `troubles` | The faults, and where they are aimed |
//! | `course` | The order of a run |

mod course;
mod handler;
mod judge;
mod ledger;
mod promise;
mod troubles;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use handler::{Failed, Handler};
pub use promise::Promise;
use rerace::{FaultKind, Node, Sim, secs};

use crate::Error;

type Answer<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + 'a>>;
type Worker = Arc<dyn Fn(Handler) -> Answer<'static, ()> + Send + Sync>;

/// A queue under test, and what it promises.
///
/// ```
/// # use rerace_kit::{Error, jobs::{Handler, JobQueue}};
/// # async fn push(_: &str) -> Result<(), Error> { Ok(()) }
/// # async fn serve(_: impl AsyncFn(String) -> bool) -> Result<(), Error> { Ok(()) }
/// # async fn scenario(sim: rerace::Sim) {
/// JobQueue::new(
///     async |job| push(&job).await,
///     async |handler| serve(async |job| handler.run(&job).await.is_ok()).await,
/// )
/// .lease(rerace::secs(30))
/// .max_attempts(3)
/// .check(&sim)
/// .await;
/// # }
/// ```
#[must_use = "nothing happens until `check`"]
pub struct JobQueue<'a> {
    enqueue: Box<dyn Fn(String) -> Answer<'a, ()> + 'a>,
    worker: Worker,
    effects: Option<Box<dyn Fn() -> Answer<'a, Vec<String>> + 'a>>,
    terms: Terms,
    server: Option<Node>,
    faults: Vec<FaultKind>,
    cancels: bool,
    workers: usize,
    jobs: usize,
    drain: Option<Duration>,
}

/// What the queue says of itself.
#[derive(Clone, Debug)]
struct Terms {
    lease: Duration,
    heartbeat: Option<Duration>,
    max_attempts: Option<u32>,
    waived: Vec<Promise>,
}

impl Terms {
    fn promises(&self, promise: Promise) -> bool {
        !self.waived.contains(&promise)
    }
}

/// Boxes an async closure, whose futures may borrow from it.
fn boxed<'a, A: 'a, T>(action: impl AsyncFn(A) -> Result<T, Error> + 'a) -> impl Fn(A) -> Answer<'a, T> + 'a {
    let action = std::rc::Rc::new(action);
    move |argument| {
        let action = action.clone();
        Box::pin(async move { action(argument).await })
    }
}

impl<'a> JobQueue<'a> {
    /// `enqueue` adds the job of this name, and is called on the node `main`.
    ///
    /// `worker` connects to the queue and serves it for ever, calling [`Handler::run`] with each job's name. It is called
    /// on each worker's node, and again after a crash or if it returns.
    pub fn new(
        enqueue: impl AsyncFn(String) -> Result<(), Error> + 'a,
        worker: impl AsyncFn(Handler) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        let worker = Arc::new(worker);
        Self {
            enqueue: Box::new(boxed(enqueue)),
            worker: Arc::new(move |handler| {
                let worker = worker.clone();
                Box::pin(async move { worker(handler).await })
            }),
            effects: None,
            terms: Terms { lease: secs(5), heartbeat: None, max_attempts: None, waived: Vec::new() },
            server: None,
            faults: troubles::KINDS.to_vec(),
            cancels: true,
            workers: 3,
            jobs: 8,
            drain: None,
        }
    }

    /// How long a job stays with a worker that has gone silent. The default is 5 seconds.
    ///
    /// The lengths of the jobs, the faults and the waits all follow from it.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn lease(mut self, length: Duration) -> Self {
        assert!(!length.is_zero(), "a lease cannot take no time");
        self.terms.lease = length;
        self
    }

    /// Declares that a worker renews its leases this often. Some jobs then take longer than a lease.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.terms.heartbeat = Some(interval);
        self
    }

    /// Declares that a job whose handler fails is tried again, up to this many times in all. Some handlers then fail.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        assert!(attempts > 0, "a job needs at least one attempt");
        self.terms.max_attempts = Some(attempts);
        self
    }

    /// Declares that a job's effect commits together with its completion. `read` lists the effects in the store, each by
    /// its job's name. The worker writes them, in [`Handler::run_then`].
    pub fn effects(mut self, read: impl AsyncFn() -> Result<Vec<String>, Error> + 'a) -> Self {
        let read = boxed(async move |()| read().await);
        self.effects = Some(Box::new(move || read(())));
        self
    }

    /// Leaves out promises that the queue does not make.
    pub fn except(mut self, promises: impl IntoIterator<Item = Promise>) -> Self {
        self.terms.waived.extend(promises);
        self
    }

    /// The node that the workers connect to. Without one, there are no faults of the network.
    pub fn server(mut self, node: &Node) -> Self {
        self.server = Some(node.clone());
        self
    }

    /// Limits the kinds of fault. By default they are `Hold`, `Pause`, `Crash`, `Reset`, `Partition` and `Clock`.
    ///
    /// # Panics
    /// If a kind is not one of those.
    #[track_caller]
    pub fn faults(mut self, kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        self.faults = kinds.into_iter().collect();
        for kind in &self.faults {
            assert!(troubles::KINDS.contains(kind), "the job kit injects {:?}, and not {kind:?}", troubles::KINDS);
        }
        self
    }

    /// Whether the seed may [drop](Sim::cancellable) an enqueue while it is pending, as a timeout would. By default it
    /// may. That job is then owed nothing, but all the others still are.
    pub fn cancel_calls(mut self, allowed: bool) -> Self {
        self.cancels = allowed;
        self
    }

    /// How many workers there are. The default is 3. With more than two, the last may join while a job runs.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn workers(mut self, count: usize) -> Self {
        assert!(count > 0, "a queue needs at least one worker");
        self.workers = count;
        self
    }

    /// How many jobs are enqueued. The default is 8.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn jobs(mut self, count: usize) -> Self {
        assert!(count > 0, "a run with no jobs would check nothing");
        self.jobs = count;
        self
    }

    /// How long the queue may take to drain once the faults have healed. The default is 10 leases, and 2 more for each
    /// attempt of each job that one worker may have to make.
    pub fn drain_within(mut self, limit: Duration) -> Self {
        self.drain = Some(limit);
        self
    }

    /// Runs the test. A broken promise fails the seed under its name.
    pub async fn check(self, sim: &Sim) {
        course::run(sim, self).await;
    }
}

impl std::fmt::Debug for JobQueue<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JobQueue").field("terms", &self.terms).finish_non_exhaustive()
    }
}
