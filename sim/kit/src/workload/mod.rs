//! A test whose calls the seed writes.
//!
//! Name the operations. Each seed then picks the clients, which operations are used at all, their order, their arguments,
//! and bursts of up to thousands of calls. A failure shrinks to a small workload, which the report prints.
//!
//! ```
//! # async fn scenario(sim: rerace::Sim) {
//! use rerace_kit::workload::Workload;
//!
//! Workload::new(std::sync::Arc::new(tokio::sync::Semaphore::new(2)))
//!     .cancellable("borrow", |permits, draw| async move {
//!         let _held = permits.acquire_many(draw.number(1..3) as u32).await;
//!         tokio::task::yield_now().await;
//!     })
//!     .blocking("try", |permits, _| drop(permits.try_acquire()))
//!     .check(|permits| async move { rerace::always!("none-is-lost", permits.available_permits() == 2) })
//!     .run(&sim)
//!     .await;
//! # }
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `operation` | What a test has named |
//! | `random`, `style` | How a seed draws its steps and its numbers |
//! | `plan` | Those steps as choices, and as rounds |
//! | `journal` | What has become of each call |
//! | `draw` | What a call is given |
//! | `waiting` | Calls that may wait for ever, and lost wake-ups |
//! | `client` | Takes one client's steps |
//! | `course` | The order of a run |
//! | `judge` | Whether the results are linearizable |

mod client;
mod course;
mod draw;
mod journal;
mod judge;
mod operation;
mod plan;
mod random;
mod style;
mod waiting;

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

pub use draw::{ClientState, Draw};
use judge::{Judge, Keeps};
pub use judge::{Modelled, Sequential, Unjudged};
use operation::{Action, Crashes, Manner, Operation, Spec};
use rerace::{FaultKind, Node, Sim};

/// Operations on a value, which the seed calls from several clients at once.
///
/// Each call gets a clone of the value. What it returns is dropped, an error included, unless the workload is
/// [`linearizable`](Workload::linearizable) or [`modelled`](Workload::modelled). So a call judges its own result, with
/// `unwrap`, `assert!` or [`always!`](rerace::always).
#[must_use = "nothing happens until `run`"]
pub struct Workload<T, J = Unjudged> {
    value: T,
    spec: Spec<T>,
    judge: J,
}

impl<T: Clone + Send + Sync + 'static> Workload<T> {
    /// A workload with no operations yet.
    pub fn new(value: T) -> Self {
        Workload { value, spec: Spec::default(), judge: Unjudged }
    }

    /// A workload whose results must be those of some order of its calls on one thread. That order is looked for on
    /// further values from `make`, so the same calls must always give the same results.
    pub fn linearizable(make: impl Fn() -> T + Send + Sync + 'static) -> Workload<T, Sequential<T>> {
        Workload { value: make(), spec: Spec::default(), judge: Sequential::new(make) }
    }

    /// A workload whose results must be those of some order of its calls on a [model](Workload::model), which starts in
    /// this state.
    pub fn modelled<S: Clone + Eq + Hash>(value: T, start: S) -> Workload<T, Modelled<S>> {
        Workload { value, spec: Spec::default(), judge: Modelled::new(start) }
    }
}

impl<T: Clone + Send + Sync + 'static, S: Clone + Eq + Hash> Workload<T, Modelled<S>> {
    /// Says what the operation just added does to the model, and what it returns. `draw` gives the numbers that the call
    /// drew, in order. One that runs [alone](Workload::alone) needs no model if it changes nothing.
    ///
    /// # Panics
    /// If there is no operation yet, or it has a model already.
    #[track_caller]
    pub fn model<R>(mut self, step: impl Fn(&mut S, Draw) -> R + 'static) -> Self
    where
        R: PartialEq + Debug + Send + Sync + 'static,
    {
        let operation = self.spec.operations.len().checked_sub(1).expect("a model follows its operation");
        self.judge.add(operation, &self.spec.operations[operation].name, step);
        self
    }
}

impl<T: Clone + Send + Sync + 'static, J: Judge<T>> Workload<T, J> {
    /// Adds an async operation. It runs to its end, in a task or on a thread.
    ///
    /// # Panics
    /// Here and for the other kinds, if the name is empty or taken.
    #[track_caller]
    pub fn operation<F>(self, name: &str, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future + 'static,
        J: Keeps<F::Output>,
    {
        self.add_async(name, Manner::Plain, call)
    }

    /// Adds an async operation that the seed may [drop](Sim::cancellable) at any poll that is pending.
    #[track_caller]
    pub fn cancellable<F>(self, name: &str, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future + 'static,
        J: Keeps<F::Output>,
    {
        self.add_async(name, Manner::Cancellable, call)
    }

    /// Adds a [cancellable](Workload::cancellable) operation that may wait for ever, as a receive from an empty channel
    /// does.
    ///
    /// A call that has waited for a second beyond the longest [pause](Workload::max_pause) is polled once more, and then
    /// dropped. If that poll finishes it, though nothing had woken it, the seed fails as `lost-wake-up`.
    #[track_caller]
    pub fn waiting<F>(self, name: &str, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future + 'static,
        J: Keeps<F::Output>,
    {
        self.add_async(name, Manner::Waiting, call)
    }

    /// Adds an operation that is a plain function. A client that calls it is a thread.
    #[track_caller]
    pub fn blocking<R>(self, name: &str, call: impl Fn(T, Draw) -> R + Send + Sync + 'static) -> Self
    where
        J: Keeps<R>,
    {
        self.add(name, Manner::Plain, Action::Blocking(Box::new(move |value, draw| J::keep(call(value, draw)))))
    }

    /// Adds an operation that runs only while no other does.
    #[track_caller]
    pub fn alone<F>(self, name: &str, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future + 'static,
        J: Keeps<F::Output>,
    {
        self.add_async(name, Manner::Alone, call)
    }

    /// Adds an operation that runs alone, and gives the value to use from then on, as reopening a store does. It gets the
    /// workload's only copy of the old value, and the clients' [states](Draw::state) are dropped first.
    #[track_caller]
    pub fn replace<F>(self, name: &str, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = T> + 'static,
    {
        self.add(name, Manner::Alone, Action::Replace(Box::new(move |value, draw| Box::pin(call(value, draw)))))
    }

    /// Adds a check that runs whenever all clients are at rest, and at the end.
    pub fn check<F: Future<Output = ()> + 'static>(mut self, check: impl Fn(T) -> F + Send + Sync + 'static) -> Self {
        self.spec.checks.push(Box::new(move |value| Box::pin(check(value))));
        self
    }

    /// Adds a check that runs only at the end, once the clients' states have been dropped. It may drain the value.
    pub fn finally<F: Future<Output = ()> + 'static>(mut self, check: impl Fn(T) -> F + Send + Sync + 'static) -> Self {
        self.spec.last_checks.push(Box::new(move |value| Box::pin(check(value))));
        self
    }

    /// Has one client make all calls of these operations, as the consumer of a channel must. Each use names another client.
    ///
    /// # Panics
    /// If one has not been added, or has its client already.
    #[track_caller]
    pub fn one_client<'a>(mut self, operations: impl IntoIterator<Item = &'a str>) -> Self {
        self.spec.owners += 1;
        for name in operations {
            let Some(operation) = self.spec.operations.iter_mut().find(|operation| operation.name == name) else {
                panic!("one_client names {name:?}, but no such operation has been added before it")
            };
            assert!(operation.owner.replace(self.spec.owners).is_none(), "one_client names {name:?} twice");
        }
        self
    }

    /// The most clients that a seed may have. The default is 16, and most seeds have up to 4.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn max_clients(mut self, count: usize) -> Self {
        assert!(count > 0, "a workload needs at least one client");
        self.spec.max_clients = count as u64;
        self
    }

    /// The most calls that a seed may plan. The default is 10,000. Lower it if calls are slow.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn max_calls(mut self, count: u64) -> Self {
        assert!(count > 0, "a workload with no calls would check nothing");
        self.spec.max_calls = count;
        self
    }

    /// The longest that a client may pause before a step. The default is 2 seconds. Raise it to reach a longer timer.
    pub fn max_pause(mut self, longest: Duration) -> Self {
        self.spec.longest_pause = longest;
        self
    }

    /// How long it may be until some call begins or ends, before the seed fails as a deadlock. The default is 2 hours.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn patience(mut self, limit: Duration) -> Self {
        assert!(!limit.is_zero(), "a call must be allowed some time");
        self.spec.patience = limit;
        self
    }

    /// Deals the clients out to these nodes, as threads. By default they run on the node that calls `run`.
    ///
    /// A client whose node crashes loses its state and the rest of its round, and goes on once the node is back.
    ///
    /// # Panics
    /// If there is none, or the workload [`crashes`](Workload::crashes) a node.
    #[track_caller]
    pub fn on<'a>(mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        assert!(self.spec.crashes.is_none(), "a workload that crashes a node runs on that node alone");
        self.spec.nodes = nodes.into_iter().cloned().collect();
        assert!(!self.spec.nodes.is_empty(), "the clients need at least one node");
        self
    }

    /// Runs everything on this node, where the value lives, and lets the seed kill it in the midst of a round. After any
    /// crash of it, the value is forgotten with no destructor, and `reopen` makes the next.
    ///
    /// # Panics
    /// If a kind is neither `Crash` nor `PowerCut`, or the clients are [`on`](Workload::on) nodes already.
    #[track_caller]
    pub fn crashes<F: Future<Output = T> + 'static>(
        mut self,
        node: &Node,
        kinds: impl IntoIterator<Item = FaultKind>,
        reopen: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        assert!(self.spec.nodes.is_empty(), "a workload that crashes a node runs on that node alone");
        let kinds = Vec::from_iter(kinds);
        for kind in &kinds {
            let is_known = matches!(kind, FaultKind::Crash | FaultKind::PowerCut);
            assert!(is_known, "a workload injects Crash and PowerCut; for {kind:?}, start chaos beside it");
        }
        self.spec.nodes = vec![node.clone()];
        self.spec.crashes = Some(Crashes { kinds, reopen: Box::new(move || Box::pin(reopen())) });
        self
    }

    /// Runs the seed's workload, and returns once every client has finished.
    ///
    /// # Panics
    /// If there is no operation.
    pub async fn run(self, sim: &Sim) {
        let Workload { value, spec, judge } = self;
        assert!(!spec.operations.is_empty(), "a workload needs at least one operation");
        assert!(spec.owners <= spec.max_clients, "one_client names more clients than max_clients allows");
        judge.validate(&spec);
        let spec = Arc::new(spec);
        let calls = course::run(sim, &spec, value, J::JUDGES).await;
        judge.judge(sim, spec, calls).await;
    }

    /// Like [`run`](Workload::run), for a test that is not async. It starts a runtime.
    pub fn run_blocking(self, sim: &Sim) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("simulated descriptors never run out");
        runtime.block_on(self.run(sim));
        runtime.shutdown_background();
    }

    #[track_caller]
    fn add_async<F>(self, name: &str, manner: Manner, call: impl Fn(T, Draw) -> F + Send + Sync + 'static) -> Self
    where
        F: Future + 'static,
        J: Keeps<F::Output>,
    {
        let added_at = Location::caller();
        let action = Action::Async(Box::new(move |value, draw: Draw| {
            let (drop_as, future) = (manner.may_be_dropped().then(|| draw.clone()), call(value, draw));
            Box::pin(async move {
                match drop_as {
                    Some(draw) => draw.cancellable(added_at, future).await.map(J::keep),
                    None => Some(J::keep(future.await)),
                }
            })
        }));
        self.add(name, manner, action)
    }

    #[track_caller]
    fn add(mut self, name: &str, manner: Manner, action: Action<T>) -> Self {
        assert!(!name.is_empty(), "an operation needs a name");
        assert!(self.spec.operations.iter().all(|it| it.name != name), "two operations are named {name:?}");
        self.spec.operations.push(Operation { name: name.into(), manner, action, owner: None });
        self
    }
}

impl<T, J> Debug for Workload<T, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.spec.operations.iter().map(|operation| &operation.name));
        f.debug_struct("Workload").field("operations", &names).finish_non_exhaustive()
    }
}
