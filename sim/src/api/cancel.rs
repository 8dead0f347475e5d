//! Dropping a future while it is pending.

use std::collections::BTreeMap;
use std::panic::Location;
use std::pin::pin;
use std::task::Poll;

use super::{Sim, kit};
use crate::kernel::NodeId;
use crate::model::{CANCEL_FUTURE, Family};
use crate::sys::{self, AwaitFinder, kernel};

/// Each seed has one of these as the chance that a pending poll is a future's last. Low ones reach late awaits.
const ODDS: [f64; 8] = [0.0, 0.03, 0.1, 0.2, 0.3, 0.5, 0.5, 0.9];

/// When a pending future is dropped.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Never,
    AtOnce,
    /// It has been told that it can go on, and may have been handed something.
    WhenWoken,
    /// Others may have queued behind it, and what it sent may be under way.
    AfterATurn,
}

const TIMINGS: [Timing; 4] = [Timing::Never, Timing::AtOnce, Timing::WhenWoken, Timing::AfterATurn];
const NAMES: [&str; 4] = ["never", "at once", "when it is woken", "after a turn"];

impl Sim {
    /// Runs a future that the seed may drop at any poll that is pending, as a timeout or a `select!` would. Gives `None`
    /// if it does.
    ///
    /// The future is dropped at once, after the other tasks have had a turn, or when it has been woken and before it is
    /// polled again. Each poll is a choice whose default is to go on, and a report gives the line of the await.
    ///
    /// ```
    /// # async fn scenario(sim: rerace::Sim, permits: tokio::sync::Semaphore) {
    /// drop(sim.cancellable(permits.acquire()).await);
    /// rerace::always!("no-permit-is-lost", permits.available_permits() == 1);
    /// # }
    /// ```
    #[track_caller]
    pub fn cancellable<F: IntoFuture>(&self, future: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        // Each has a label of its own, so that the polls of one do not renumber those of the next.
        static MARKED: kit::Unswitched<BTreeMap<NodeId, u64>> = kit::Unswitched::new(BTreeMap::new());
        let (node, style) = kernel(|kernel| (kernel.current_node(), kernel.run.style()));
        let number = MARKED.with(|marked| *marked.entry(node).and_modify(|count| *count += 1).or_insert(1));
        let (odds, marked_at, future) = (ODDS[style as usize % ODDS.len()], Location::caller(), future.into_future());
        async move { cancellable(&format!("{CANCEL_FUTURE}{number}"), odds, marked_at, future).await }
    }
}

/// [`Sim::cancellable`], with the label of its choices and the chance of a drop at each pending poll.
pub async fn cancellable<F: Future>(
    label: &str,
    odds: f64,
    marked_at: &'static Location<'static>,
    future: F,
) -> Option<F::Output> {
    let (mut future, mut finder) = (pin!(future), AwaitFinder::default());
    let (mut polls, mut timing) = (0_u64, 0);
    let output = std::future::poll_fn(|context| {
        if TIMINGS[timing] != Timing::Never {
            return Poll::Ready(None);
        }
        if let Poll::Ready(output) = finder.poll(context, |context| future.as_mut().poll(context)) {
            return Poll::Ready(Some(output));
        }
        polls += 1;
        let random = kit::random();
        let drawn = if f64::from(random as u32) < odds * 4_294_967_296.0 { 1 + (random >> 32) % 3 } else { 0 };
        timing = kit::pick(label, None, &NAMES, drawn as usize, true);
        match TIMINGS[timing] {
            Timing::AtOnce => return Poll::Ready(None),
            Timing::AfterATurn => {
                sys::yield_now();
                context.waker().wake_by_ref();
            }
            Timing::Never | Timing::WhenWoken => {}
        }
        Poll::Pending
    })
    .await;
    if output.is_none() {
        let text = format_args!("cancelled a future at its pending poll {polls}, {}", NAMES[timing]);
        let step = sys::inject(None, Family::Cancellation, text);
        kernel(|kernel| {
            if kernel.run.trace.is_kept() {
                kernel.run.findings.note_cancellation(step, finder.found, marked_at);
            }
        });
    }
    output
}
