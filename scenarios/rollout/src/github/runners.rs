//! The account's runners: first come, first served.

use std::time::Duration;

use tokio::sync::SemaphorePermit;

use super::GitHub;
use crate::history::{RunnerUse, RunnerUser};

/// A runner that is busy until this is dropped.
pub struct Runner<'a> {
    github: &'a GitHub,
    record: usize,
    _permit: SemaphorePermit<'a>,
}

impl GitHub {
    pub(super) async fn runner(&self, user: RunnerUser) -> Runner<'_> {
        let queued = self.now();
        let permit = self.runners.acquire().await.expect("the semaphore is never closed");
        let uses = &mut self.world().history.runner_uses;
        uses.push(RunnerUse { user, queued, started: self.now(), ended: None });
        Runner { github: self, record: uses.len() - 1, _permit: permit }
    }

    /// A job that only takes time.
    pub(super) async fn occupy_runner(&self, user: RunnerUser, duration: Duration) {
        let _runner = self.runner(user).await;
        tokio::time::sleep(duration).await;
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.github.world().history.runner_uses[self.record].ended = Some(self.github.now());
    }
}
