//! The stock tokio runtimes that a scenario's body and a node's async code run on.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Builder;
use tokio::task::LocalSet;

use super::{Node, Scenario};
use crate::integrations::engines::madsim;
use crate::kernel::NodeId;
use crate::model::source::Ask;
use crate::sys::kernel;

const CURRENT_THREAD: &str = "current_thread";
const MULTI_THREAD: &str = "multi_thread";
/// Our single-threaded runtime already takes tasks that are not `Send`, which is what this asks for.
const LOCAL: &str = "local";
const ANY: &str = "any";

/// As many as a simulation says that it has processors, which is what tokio would start.
const DEFAULT_WORKERS: usize = 4;
/// Those of a runtime that the seed has made multi-threaded. Two race as well as more would, and tell a shorter story.
const PICKED_WORKERS: usize = 2;

/// What a scenario has asked of its body's runtime.
#[derive(Default)]
pub(crate) struct Runtime {
    flavor: Option<String>,
    workers: Option<usize>,
    configure: Option<fn(&mut Builder)>,
}

impl Scenario {
    /// The runtime of an async body, as for `#[tokio::test]`: `"current_thread"`, which is the default, or
    /// `"multi_thread"`. With `"any"`, the seed picks one of the two.
    #[must_use]
    pub fn flavor(mut self, flavor: &str) -> Scenario {
        self.runtime.flavor = Some(flavor.to_owned());
        self
    }

    /// How many workers the body's runtime has, if it is multi-threaded. The default is 4, or 2 under `"any"`.
    #[must_use]
    pub fn worker_threads(mut self, workers: usize) -> Scenario {
        self.runtime.workers = Some(workers);
        self
    }

    /// Changes the builder of the body's runtime. `#[rerace::test(start_paused = true)]` calls tokio's method of that
    /// name through this, since it exists only with tokio's `test-util` feature.
    #[must_use]
    pub fn configure_runtime(mut self, configure: fn(&mut Builder)) -> Scenario {
        self.runtime.configure = Some(configure);
        self
    }

    /// Refuses settings that the body's runtime could not follow.
    pub(crate) fn check_runtime(&self) -> Result<(), String> {
        let (name, Runtime { flavor, workers, configure }) = (&self.name, &self.runtime);
        if !self.is_async && (flavor.is_some() || workers.is_some() || configure.is_some()) {
            return Err(format!("{name} has settings for a tokio runtime, but its body is not async"));
        }
        match (flavor.as_deref().unwrap_or(CURRENT_THREAD), workers) {
            (_, Some(0)) => Err(format!("{name} asks for 0 worker_threads; it needs at least one")),
            (CURRENT_THREAD | LOCAL, Some(_)) => {
                Err(format!("{name} sets worker_threads, which needs flavor = {MULTI_THREAD:?}"))
            }
            (CURRENT_THREAD | LOCAL | MULTI_THREAD | ANY, _) => Ok(()),
            (other, _) => {
                Err(format!("{name} has the flavor {other:?}; it can be {CURRENT_THREAD}, {MULTI_THREAD} or {ANY}"))
            }
        }
    }
}

impl Node {
    /// Lets the seed pick whether the node's tokio runtime is single-threaded, which is the default choice, or has two
    /// workers.
    ///
    /// # Panics
    /// If the node's runtime has already started.
    #[track_caller]
    pub fn any_flavor(&self) -> Node {
        self.set_workers("any_flavor", picks_multi_thread(self.id()).then_some(PICKED_WORKERS))
    }
}

fn picks_multi_thread(node: NodeId) -> bool {
    kernel(|kernel| kernel.run.draw(node, "runtime flavor", &Ask::Pick(&[CURRENT_THREAD, MULTI_THREAD]))) != 0
}

impl Runtime {
    /// Runs an async scenario's body.
    pub(super) fn run_body<F: Future>(&self, body: F) -> F::Output {
        madsim::block_on(body, |body| {
            let flavor = self.flavor.as_deref();
            let workers = match flavor {
                Some(MULTI_THREAD) => Some(self.workers.unwrap_or(DEFAULT_WORKERS)),
                Some(ANY) if picks_multi_thread(NodeId::MAIN) => Some(self.workers.unwrap_or(PICKED_WORKERS)),
                _ => None,
            };
            let runtime = build(workers, self.configure);
            let has_waited = Cell::new(workers.is_some());
            let body = Watched { body, has_waited: &has_waited };
            // A `LocalSet` would forbid `block_in_place`, which `#[tokio::test]` allows.
            let output =
                if flavor == Some(MULTI_THREAD) { runtime.block_on(body) } else { with_local_set(&runtime, body) };
            kernel(|kernel| {
                if !has_waited.get() && runtime.metrics().num_alive_tasks() > 0 {
                    kernel
                        .run
                        .findings
                        .notice("the body returned without waiting, so the tasks that it spawned never ran");
                }
            });
            output
        })
    }
}

pin_project_lite::pin_project! {
    /// A body that notes whether it ever leaves its thread to the runtime's tasks.
    struct Watched<'a, F> {
        #[pin]
        body: F,
        has_waited: &'a Cell<bool>,
    }
}

impl<F: Future> Future for Watched<'_, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let poll = this.body.poll(context);
        this.has_waited.set(this.has_waited.get() || poll.is_pending());
        poll
    }
}

/// Runs a future on a new runtime, which is multi-threaded if it is given workers.
pub(super) fn block_on<F: Future>(workers: Option<usize>, future: F) -> F::Output {
    with_local_set(&build(workers, None), future)
}

fn with_local_set<F: Future>(runtime: &tokio::runtime::Runtime, future: F) -> F::Output {
    ManuallyDrop::new(LocalSet::new()).block_on(runtime, future)
}

/// The run ends when its body does. Dropping the runtime would first wait for every blocking task.
fn build(workers: Option<usize>, configure: Option<fn(&mut Builder)>) -> ManuallyDrop<tokio::runtime::Runtime> {
    let mut builder = workers.map_or_else(Builder::new_current_thread, |workers| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
        builder
    });
    builder.enable_all();
    configure.inspect(|configure| configure(&mut builder));
    ManuallyDrop::new(builder.build().expect("simulated descriptors never run out"))
}
