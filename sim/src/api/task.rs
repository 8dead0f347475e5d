//! Waiting for work that runs on another node.

use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use tokio::sync::oneshot;

use crate::sys::kernel;

/// The node crashed before its task finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node crashed before its task finished")]
#[non_exhaustive]
pub struct Crashed;

/// The result, to come, of [`Node::spawn`](crate::Node::spawn) or [`Node::thread`](crate::Node::thread).
///
/// Dropping it leaves the work running, until the scenario's body returns.
#[derive(Debug)]
pub struct Task<T> {
    result: oneshot::Receiver<T>,
    stop: Option<Arc<Stop>>,
    errand: Errand,
}

/// The place at which work was handed over. A sweep says so if none of it ever begins.
#[derive(Clone, Copy, Debug)]
pub(super) struct Errand(&'static Location<'static>);

impl Errand {
    pub fn given_at(place: &'static Location<'static>) -> Errand {
        kernel(|kernel| kernel.run.findings.work(place, false));
        Errand(place)
    }

    /// It has begun, or its owner knows why not.
    pub fn is_under_way(self) {
        kernel(|kernel| kernel.run.findings.work(self.0, true));
    }
}

/// The way to abort a spawned future. It costs each poll one load, where a channel would cost several atomic writes.
#[derive(Debug, Default)]
pub(super) struct Stop {
    wanted: AtomicBool,
    /// A tokio task's waker never changes, so the first will do.
    waker: OnceLock<Waker>,
}

/// The future's result, or `None` once it has been stopped. It must be polled by one task.
pub(super) fn stoppable<F: Future>(future: F) -> (Arc<Stop>, impl Future<Output = Option<F::Output>>) {
    let stop = Arc::new(Stop::default());
    (stop.clone(), async move {
        let mut future = pin!(future);
        std::future::poll_fn(|context| {
            stop.waker.get_or_init(|| context.waker().clone());
            if stop.wanted.load(Relaxed) { Poll::Ready(None) } else { future.as_mut().poll(context).map(Some) }
        })
        .await
    })
}

impl<T> Task<T> {
    pub(super) fn new(result: oneshot::Receiver<T>, stop: Option<Arc<Stop>>, errand: Errand) -> Task<T> {
        Task { result, stop, errand }
    }

    /// Blocks the thread until the result is there. In async code, await the task instead.
    pub fn wait(self) -> Result<T, Crashed> {
        self.errand.is_under_way();
        self.result.blocking_recv().map_err(|_| Crashed)
    }

    /// Drops a spawned future the next time that its node runs. A thread cannot be stopped, and goes on.
    pub fn abort(self) {
        self.errand.is_under_way();
        if let Some(stop) = self.stop {
            stop.wanted.store(true, Relaxed);
            stop.waker.get().inspect(|waker| waker.wake_by_ref());
        }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Crashed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let result = Pin::new(&mut self.result).poll(context);
        let crashed = |_| {
            self.errand.is_under_way();
            Crashed
        };
        result.map_err(crashed)
    }
}
