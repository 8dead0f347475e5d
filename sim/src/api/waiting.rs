//! Waiting for a condition, up to a time.

use std::time::Duration;

use super::Sim;

impl Sim {
    /// Asks `condition` now, and again after each `pause`, until it holds. Gives false if it still does not once `limit`
    /// has passed. An answer that is still to come one pause after the limit is cancelled, and counts as false.
    ///
    /// ```
    /// # async fn scenario(sim: rerace::Sim, queue: std::sync::Mutex<Vec<u8>>) {
    /// # use rerace::{always, secs};
    /// let drained = sim.wait_until(secs(60), secs(1), async || queue.lock().unwrap().is_empty()).await;
    /// always!("drains", drained, "jobs are left a minute after the faults ended");
    /// # }
    /// ```
    ///
    /// # Panics
    /// If `pause` is zero.
    pub async fn wait_until(&self, limit: Duration, pause: Duration, mut condition: impl AsyncFnMut() -> bool) -> bool {
        let next_pause = self.pauses(limit, pause);
        let asking = async {
            while !condition().await {
                let Some(pause) = next_pause() else { return false };
                tokio::time::sleep(pause).await;
            }
            true
        };
        tokio::time::timeout(limit.saturating_add(pause), asking).await.unwrap_or(false)
    }

    /// Like [`wait_until`](Sim::wait_until), for a plain thread. It cannot cancel a condition that blocks.
    pub fn block_until(&self, limit: Duration, pause: Duration, mut condition: impl FnMut() -> bool) -> bool {
        let next_pause = self.pauses(limit, pause);
        while !condition() {
            let Some(pause) = next_pause() else { return false };
            std::thread::sleep(pause);
        }
        true
    }

    /// Gives the pause before each further try, so that the last falls on the limit.
    fn pauses(&self, limit: Duration, pause: Duration) -> impl Fn() -> Option<Duration> {
        assert!(!pause.is_zero(), "a wait needs a pause between its tries, or no time would pass");
        let end = self.now().saturating_add(limit);
        move || Some(end.saturating_sub(self.now()).min(pause)).filter(|pause| !pause.is_zero())
    }
}
