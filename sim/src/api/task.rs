//! Waiting for work that runs on another node.

use std::pin::Pin;
use std::task::{Context, Poll};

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
    abort: Option<oneshot::Sender<()>>,
}

impl<T> Task<T> {
    pub(super) fn new(result: oneshot::Receiver<T>, abort: Option<oneshot::Sender<()>>) -> Task<T> {
        Task { result, abort }
    }

    /// Blocks the thread until the result is there. In async code, await the task instead.
    pub fn wait(self) -> Result<T, Crashed> {
        self.result.blocking_recv().map_err(|_| Crashed)
    }

    /// Drops a spawned future the next time that its node runs. A thread cannot be stopped, and goes on.
    pub fn abort(self) {
        self.abort.map(|abort| abort.send(()));
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Crashed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(context).map_err(|_| Crashed)
    }
}
