//! Calls that may wait for ever, and the wake-ups that they never get.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rerace::__kit::{self, Unswitched};
use rerace::Sim;

/// Notes that it has been woken, and wakes a task.
struct Bell {
    has_rung: Unswitched<bool>,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_rung.with(|has_rung| *has_rung = true);
        self.task.wake_by_ref();
    }
}

pub(super) enum Waited<R> {
    Finished(R),
    /// It finished when it was polled for no reason, while all else was idle.
    Unwoken(R),
    InVain,
}

/// Polls the future whenever it is woken, and once more after `limit`.
pub(super) async fn wait<F: Future>(sim: &Sim, client: u64, limit: Duration, future: F) -> Waited<F::Output> {
    let task = std::future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let bell = Arc::new(Bell { has_rung: Unswitched::new(true), task });
    let (waker, mut future) = (Waker::from(bell.clone()), pin!(future));
    let mut is_over = pin!(async {
        tokio::time::sleep(limit).await;
        // Time passes only once all threads are idle, and nothing else is due at so odd an instant. So no other thread or
        // task is then between changing a state and waking those who wait for it.
        let odd = Duration::from_nanos(333_331 + 1_009 * client);
        __kit::thread(&sim.current_node(), "timer", move || std::thread::sleep(odd)).await
    });
    std::future::poll_fn(|context| {
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        let was_woken = bell.has_rung.with(std::mem::take);
        if let Some(Poll::Ready(output)) = was_woken.then(&mut poll) {
            return Poll::Ready(Waited::Finished(output));
        }
        is_over.as_mut().poll(context).map(|_| {
            let is_idle = !was_woken && !bell.has_rung.with(|has_rung| *has_rung) && __kit::no_thread_is_held_up();
            match poll() {
                Poll::Ready(output) if is_idle => Waited::Unwoken(output),
                Poll::Ready(output) => Waited::Finished(output),
                Poll::Pending => Waited::InVain,
            }
        })
    })
    .await
}
