//! Waiting for work that runs on another node.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use tokio::sync::oneshot;

/// The node crashed before its task finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node crashed before its task finished")]
#[non_exhaustive]
pub struct Crashed;

/// The result, to come, of [`Node::spawn`](crate::Node::spawn) or [`Node::thread`](crate::Node::thread).
///
/// Dropping it leaves the work running.
#[derive(Debug)]
pub struct Task<T> {
    result: oneshot::Receiver<T>,
    stop: Option<Arc<Stop>>,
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
    pub(super) fn new(result: oneshot::Receiver<T>, stop: Option<Arc<Stop>>) -> Task<T> {
        Task { result, stop }
    }

    /// Blocks the thread until the result is there. In async code, await the task instead.
    pub fn wait(self) -> Result<T, Crashed> {
        self.result.blocking_recv().map_err(|_| Crashed)
    }

    /// Drops a spawned future the next time that its node runs. A thread cannot be stopped, and goes on.
    pub fn abort(self) {
        if let Some(stop) = self.stop {
            stop.wanted.store(true, Relaxed);
            stop.waker.get().inspect(|waker| waker.wake_by_ref());
        }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Crashed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(context).map_err(|_| Crashed)
    }
}
