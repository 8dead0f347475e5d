//! The verdict on one replayed run.

use serde::{Deserialize, Serialize};

use crate::model::{FailureKind, Outcome, Request, Strategy};
use crate::runner::Status;
use crate::runner::catalog::Params;
use crate::runner::words::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Pass,
    Fail,
    /// It passed, but some of its choices never came up.
    Stale,
}

/// What a seed file says of its run.
pub(crate) struct Expectation {
    pub path: String,
    /// The check that must fail. `None` when the run must pass.
    pub failure: Option<String>,
    pub fingerprint: u64,
}

/// One entry of `runs` in the JSON of `replay`, `shrink` and `explain`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub scenario: String,
    pub params: Params,
    pub seed: u64,
    pub strategy: Strategy,
    pub outcome: Ending,
    pub kind: Option<FailureKind>,
    pub check: Option<String>,
    pub message: Option<String>,
    /// Backtraces, where there are any.
    pub detail: Option<String>,
    pub fingerprint: String,
    pub steps: u64,
    /// The non-zero choices that the run made, and those of its file that it did not.
    pub choices: u64,
    pub unused: u64,
    pub file: Option<String>,
    /// The check that the file expects to fail. `None` when the run is expected to pass.
    pub expected_failure: Option<String>,
    pub as_expected: bool,
    pub fingerprint_changed: bool,
}

impl Run {
    /// A run that comes from no file is expected to pass.
    pub fn judge(request: &Request, outcome: &Outcome, file: Option<&Expectation>) -> Run {
        let failure = outcome.failure.as_ref();
        let ending = match failure {
            Some(_) => Ending::Fail,
            None if outcome.unused.is_empty() => Ending::Pass,
            None => Ending::Stale,
        };
        let check = failure.map(|failure| failure.check.clone());
        let expected_failure = file.and_then(|file| file.failure.clone());
        let trusted = failure.is_none_or(|failure| Status::of(failure.kind) != Status::Untrusted);
        Run {
            scenario: request.scenario.clone(),
            params: request.params.clone(),
            seed: request.seed,
            strategy: request.strategy,
            outcome: ending,
            kind: failure.map(|failure| failure.kind),
            message: failure.map(|failure| failure.message.clone()),
            detail: failure.map(|failure| failure.detail.clone()),
            fingerprint: format!("{:016x}", outcome.fingerprint),
            steps: outcome.steps,
            choices: outcome.nonzero,
            unused: outcome.unused.len() as u64,
            file: file.map(|file| file.path.clone()),
            as_expected: trusted && ending != Ending::Stale && check == expected_failure,
            fingerprint_changed: file.is_some_and(|file| file.fingerprint != outcome.fingerprint),
            check,
            expected_failure,
        }
    }

    pub fn status(&self) -> Status {
        if self.as_expected { Status::Passed } else { self.kind.map_or(Status::Failed, Status::of) }
    }

    /// What happened, against what was expected. Not yet escaped.
    pub fn summary(&self) -> String {
        match (self.outcome, &self.check, &self.expected_failure) {
            (Ending::Stale, ..) => {
                format!("stale: {} of its {} did not come up", self.unused, count(self.unused + self.choices, "choice"))
            }
            (_, None, None) => format!("passes in {}", count(self.steps, "step")),
            (_, None, Some(expected)) => format!("passes, but is expected to fail {expected}"),
            (_, Some(check), Some(expected)) if check != expected => {
                format!("fails {check}, but is expected to fail {expected}")
            }
            (_, Some(check), _) if self.as_expected => format!("fails {check}, as expected"),
            (_, Some(check), _) => format!("fails {check}"),
        }
    }
}
