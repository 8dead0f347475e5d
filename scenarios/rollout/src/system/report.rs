//! The last job: one outcome for each planned repository, and the names of those that missed the release.

use super::output::{Level, Output};
use super::plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The bot succeeded.
    Updated(Checks),
    /// The bot was started, but its end was never seen.
    Unconfirmed,
    NoBot,
    /// Another rollout's job took this one's place in the queue, and reports for the repository.
    Superseded,
    /// The only outcome that turns the run red.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    Passed,
    Failed(usize),
    Unfinished,
    NotAwaited,
    NoOpenPull,
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    fn word(&self) -> &'static str {
        match self {
            Self::Updated(_) => "updated",
            Self::Unconfirmed => "unconfirmed",
            Self::NoBot => "no-bot",
            Self::Superseded => "superseded",
            Self::Failed(_) => "failed",
        }
    }

    pub(super) fn detail(&self) -> String {
        match self {
            Self::Updated(Checks::Passed) => "its checks passed".into(),
            Self::Updated(Checks::Failed(count)) => format!("{count} of its checks failed"),
            Self::Updated(Checks::Unfinished) => "the polls ran out before its checks ended".into(),
            Self::Updated(Checks::NotAwaited) => "it is last, so its checks were not awaited".into(),
            Self::Updated(Checks::NoOpenPull) => "no pull request is left open".into(),
            Self::Unconfirmed => "the bot was started, but its end was not seen".into(),
            Self::NoBot => "it has no update bot".into(),
            Self::Superseded => "another rollout took over".into(),
            Self::Failed(reason) => reason.clone(),
        }
    }
}

/// What GitHub tells the report about the jobs before it.
#[derive(Debug, Default)]
pub struct Needs {
    /// The outputs of the jobs that ran to their end.
    pub outcomes: Vec<(String, Outcome)>,
    /// The repositories whose job was cancelled before it started.
    pub cancelled: Vec<String>,
}

impl Needs {
    fn outcome(&self, repository: &String) -> Outcome {
        match self.outcomes.iter().find(|(name, _)| name == repository) {
            Some((_, outcome)) => outcome.clone(),
            None if self.cancelled.contains(repository) => Outcome::Superseded,
            None => Outcome::Failed("its job ended without a result".into()),
        }
    }
}

/// Runs the job, and returns whether it passes.
pub fn run(plan: &Plan, needs: &Needs, output: &mut Output) -> bool {
    let mut missed = Vec::new();
    let mut rows = Vec::new();
    for repository in &plan.repositories {
        let outcome = needs.outcome(repository);
        if outcome.is_failure() {
            missed.push(repository.as_str());
        }
        rows.push([repository.clone(), outcome.word().to_owned(), outcome.detail()]);
    }
    output.table(["Repository", "Outcome", "Detail"], &rows);
    if !missed.is_empty() {
        // One annotation for all, because GitHub keeps only ten errors of a step.
        output.annotate(Level::Error, &format!("Missed {}", plan.release), &missed.join(", "));
    }
    missed.is_empty()
}
