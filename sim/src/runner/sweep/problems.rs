//! What makes a summary red. The exit code, the text, JUnit and GitHub's annotations all follow from this.

use std::collections::BTreeSet;

use super::summary::{Group, Mode, Summary};
use crate::model::Shard;
use crate::runner::Status;
use crate::runner::words::count;

/// One reason for a red result. Its text is not yet escaped.
#[derive(Debug, PartialEq)]
pub(crate) struct Problem {
    pub status: Status,
    /// A word or two, such as the name of the check.
    pub title: String,
    pub text: String,
    pub file: Option<String>,
}

impl Problem {
    pub fn new(title: &str, text: String) -> Problem {
        Problem { status: Status::Failed, title: title.to_owned(), text, file: None }
    }

    pub fn unreached(labels: &BTreeSet<String>) -> Option<Problem> {
        let list = labels.iter().map(|label| format!("{label:?}")).collect::<Vec<_>>().join(", ");
        (!labels.is_empty()).then(|| Problem::new("never reached", list))
    }
}

impl Summary {
    /// Whether all its runs are in, so that what it did not find means something.
    pub fn is_complete(&self) -> bool {
        self.shard == Shard::WHOLE && !self.stopped_early && self.mode != Mode::Verify
    }

    /// Whether an interrupt or an error came before it had anything to show.
    pub fn was_not_begun(&self) -> bool {
        self.seeds == 0 && self.stopped_early && self.status() == Status::Passed
    }

    pub fn problems(&self) -> Vec<Problem> {
        let files = self.seed_files.iter().filter(|run| !run.as_expected).map(|run| Problem {
            status: run.status(),
            title: "seed file".to_owned(),
            text: format!("{} {}", run.file.as_deref().unwrap_or_default(), run.summary()),
            file: run.file.clone(),
        });
        let failures = self.failures.iter().filter(|group| !self.declares(group)).map(|group| Problem {
            status: Status::of(group.kind),
            title: group.check.clone(),
            text: [
                group.message.trim_end(),
                group.detail.trim_end(),
                &format!("seed {} {}", group.first_seed, self.share(group)),
                &format!("replay  {}", group.replay),
            ]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n"),
            file: group.file.clone(),
        });
        files.chain(failures).chain(self.omissions()).collect()
    }

    /// The problems that lie in what did not happen.
    pub fn omissions(&self) -> Vec<Problem> {
        let found = self.failures.iter().any(|group| self.declares(group));
        let missing = self.known_failure.as_ref().filter(|_| !found).map(|check| {
            let runs = count(self.seeds, self.unit());
            Problem::new(
                "known failure",
                format!("{check} is declared to fail, but did not in {runs}; is the bug fixed?"),
            )
        });
        let unreached = Problem::unreached(&self.unreached).filter(|_| self.require_reached);
        if self.mode == Mode::Sweep && self.seeds == 0 && self.seeds_left() > 0 && !self.stopped_early {
            return vec![Problem::new("not run", "the time ran out before its first seed had ended".to_owned())];
        }
        missing.into_iter().chain(unreached).filter(|_| self.is_complete()).collect()
    }

    pub fn status(&self) -> Status {
        Status::worst(self.problems().iter().map(|problem| problem.status))
    }

    pub fn unit(&self) -> &'static str {
        if self.mode == Mode::Exhaust { "run" } else { "seed" }
    }

    /// As in `(13 of 300 seeds)`.
    pub fn share(&self, group: &Group) -> String {
        format!("({} of {})", group.count, count(self.seeds, self.unit()))
    }
}
