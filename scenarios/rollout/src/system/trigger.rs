//! Which Rollout runs are worth a runner.

use super::Variant;

pub const MAIN: &str = "main";
const RELEASE_PREFIX: &str = "chore: release ";

/// Why GitHub created a Rollout run.
#[derive(Clone, Debug)]
pub enum Event {
    /// A run of the Release workflow ended.
    WorkflowRun(ReleaseRun),
    /// A person started the Rollout.
    Manual,
}

/// The `workflow_run` object of the event's payload.
#[derive(Clone, Debug)]
pub struct ReleaseRun {
    pub id: u64,
    pub event: String,
    pub conclusion: String,
    pub head_branch: String,
    pub head_sha: String,
    pub head_commit_message: String,
}

impl ReleaseRun {
    pub(super) fn is_at_release_commit(&self) -> bool {
        self.head_commit_message.starts_with(RELEASE_PREFIX)
    }
}

/// The plan job's `if:` condition, which GitHub evaluates without a runner.
pub fn might_have_published(event: &Event, variant: Variant) -> bool {
    let Event::WorkflowRun(run) = event else { return true };
    if run.conclusion != "success" || run.head_branch != MAIN {
        return false;
    }
    if variant == Variant::MergeOnlyTrigger {
        return run.event == "push";
    }
    // A scheduled or manual run may have finished a release that a lost run left behind.
    run.event != "push" || run.is_at_release_commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_that_might_have_published_takes_a_runner() {
        for (event, conclusion, branch, message, expected) in [
            ("push", "success", "main", "chore: release 1.2.3", true),
            ("schedule", "success", "main", "fix: typo", true),
            ("workflow_dispatch", "success", "main", "fix: typo", true),
            ("push", "success", "main", "fix: typo", false),
            ("push", "success", "main", "chore: release-notes", false),
            ("push", "failure", "main", "chore: release 1.2.3", false),
            ("workflow_dispatch", "success", "topic", "chore: release 1.2.3", false),
        ] {
            let event = Event::WorkflowRun(ReleaseRun {
                id: 1,
                event: event.into(),
                conclusion: conclusion.into(),
                head_branch: branch.into(),
                head_sha: "abc".into(),
                head_commit_message: message.into(),
            });
            assert_eq!(might_have_published(&event, Variant::Accepted), expected, "{event:?}");
        }
        assert!(might_have_published(&Event::Manual, Variant::Accepted));
    }
}
