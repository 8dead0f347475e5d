//! The template's Release workflow, whose runs can be lost.

use rerace::{note, secs};
use tokio::time::sleep;

use super::GitHub;
use crate::history::{Cause, Conclusion, Release, ReleaseId, ReleaseRun, RunnerUser, TEMPLATE, tag};
use crate::system::trigger;

/// Spelled out here as it is in the Release workflow's own file. A test holds the Rollout to it.
pub const PUBLISH_JOB: &str = "publish the release";

#[derive(Clone, Copy, Debug)]
pub enum Merge {
    Ordinary,
    Release,
    Prerelease,
}

pub fn commit_sha(commit: usize) -> String {
    format!("{commit:040x}")
}

impl GitHub {
    /// Merges a pull request into the template's main branch.
    pub fn merge(&self, merge: Merge) {
        let mut world = self.world();
        let (cause, message) = match merge {
            Merge::Ordinary => (Cause::OrdinaryMerge, "fix: a typo".to_owned()),
            Merge::Release | Merge::Prerelease => {
                let version = tag(world.history.releases.len());
                let prerelease = matches!(merge, Merge::Prerelease);
                world.history.releases.push(Release { prerelease, published: None });
                (Cause::ReleaseMerge, format!("chore: release {}", version.trim_start_matches('v')))
            }
        };
        note!("merged {message:?} ({merge:?})");
        world.commits.push(message);
        drop(world);
        self.start_release_run(cause);
    }

    pub fn start_release_run(&self, cause: Cause) {
        let mut world = self.world();
        let id = world.history.release_runs.len();
        world.history.release_runs.push(ReleaseRun { cause, publishing_since: None, conclusion: None });
        let on_main = cause != Cause::ManualOnBranch;
        // A run knows the releases that were merged up to its own commit.
        let known = if on_main { world.history.releases.len() } else { 0 };
        let commit = world.commits.len() - 1;
        let head_commit_message = world.commits[commit].clone();
        drop(world);

        let turn = self.groups.join(TEMPLATE, "release");
        let github = self.clone();
        self.spawn_run(async move {
            let conclusion = match turn.await {
                Ok(_member) => github.run_release(id, known).await,
                Err(_displaced) => Conclusion::Cancelled,
            };
            github.world().history.release_runs[id].conclusion = Some(conclusion);
            note!("Release run {id} ({cause:?}) ends: {}", conclusion.as_str());
            let event = match cause {
                Cause::ReleaseMerge | Cause::OrdinaryMerge => "push",
                Cause::Schedule => "schedule",
                Cause::Manual | Cause::ManualOnBranch => "workflow_dispatch",
            };
            let payload = trigger::ReleaseRun {
                id: id as u64,
                event: event.to_owned(),
                conclusion: conclusion.as_str().to_owned(),
                head_branch: if on_main { "main" } else { "topic" }.to_owned(),
                head_sha: commit_sha(commit),
                head_commit_message,
            };
            github.start_rollout(trigger::Event::WorkflowRun(payload));
        });
    }

    /// Publishes every draft among the first `known` releases, whichever run should have done so.
    async fn run_release(&self, id: usize, known: usize) -> Conclusion {
        let faults = self.world().faults;
        self.occupy_runner(RunnerUser::Release, secs(15)).await;
        let is_draft = |release: &ReleaseId| self.world().history.releases[*release].published.is_none();
        let drafts: Vec<ReleaseId> = (0..known).filter(is_draft).collect();
        if drafts.is_empty() {
            return Conclusion::Success;
        }
        if self.fault_happens(faults.release_run_lost, format_args!("the Release run is lost")) {
            return Conclusion::Failure;
        }
        {
            let _runner = self.runner(RunnerUser::Release).await;
            self.world().history.release_runs[id].publishing_since = Some(self.now());
            sleep(self.sim.duration("signing takes", secs(20)..=secs(60))).await;
            for release in drafts {
                self.world().history.releases[release].published = Some((self.now(), id));
                note!("Release run {id} publishes {}", tag(release));
            }
        }
        self.occupy_runner(RunnerUser::Release, secs(5)).await;
        let fault = format_args!("the Release run fails after publishing");
        if self.fault_happens(faults.release_run_fails_after_publishing, fault) {
            return Conclusion::Failure;
        }
        Conclusion::Success
    }
}
