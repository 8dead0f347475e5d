//! The verdict on one replayed run.

use serde::{Deserialize, Serialize};

use super::Expectation;
use crate::model::{FailureKind, Identity, Outcome, Request, Strategy};
use crate::runner::Status;
use crate::runner::catalog::Params;
use crate::runner::words::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Pass,
    Fail,
    /// It passed, and the search nearby for its file's failure was cut short.
    Stale,
}

/// How the search went for a failure that a file's own run did not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Nearby {
    pub runs: u64,
    pub found: bool,
    /// An interrupt, or the time that the user allowed, ended it first.
    pub cut_short: bool,
}

/// One entry of `runs` in the JSON of `replay`, `shrink` and `explain`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub scenario: String,
    #[serde(serialize_with = "crate::runner::catalog::write_without_secrets")]
    pub params: Params,
    pub seed: u64,
    pub strategy: Strategy,
    pub outcome: Ending,
    pub kind: Option<FailureKind>,
    pub check: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_place: Option<String>,
    pub as_expected: bool,
    pub fingerprint_changed: bool,
    /// If the failure was found there, the other fields are of that run, but for `unused`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearby: Option<Nearby>,
    /// Limits on the usual promises. A sweep reports them with those of its seeds.
    #[serde(skip)]
    pub notices: Vec<String>,
}

impl Run {
    /// A run that comes from no file is expected to pass.
    pub fn judge(request: &Request, outcome: &Outcome, file: Option<&Expectation>) -> Run {
        let failure = outcome.failure.as_ref();
        let ending = if failure.is_some() { Ending::Fail } else { Ending::Pass };
        let expected = file.filter(|file| file.must_fail).map(|file| &file.failure);
        let matches = match (expected, failure) {
            (Some(expected), Some(failure)) => expected.is(failure),
            (expected, _) => expected.is_none() && ending == Ending::Pass,
        };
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
            as_expected: trusted && matches,
            fingerprint_changed: file.is_some_and(|file| file.fingerprint != outcome.fingerprint),
            check: failure.map(|failure| failure.check.clone()),
            place: failure.and_then(|failure| failure.place.clone()),
            expected_failure: expected.map(|expected| expected.check.clone()),
            expected_place: expected.and_then(|expected| expected.place.clone()),
            nearby: None,
            notices: outcome.notices.clone(),
        }
    }

    pub fn status(&self) -> Status {
        if self.as_expected { Status::Passed } else { self.kind.map_or(Status::Failed, Status::of) }
    }

    /// What happened, against what was expected. Not yet escaped.
    pub fn summary(&self) -> String {
        let failed = self.check.as_deref().map(|check| Identity { check, place: self.place.as_deref() });
        let expected =
            self.expected_failure.as_deref().map(|check| Identity { check, place: self.expected_place.as_deref() });
        let runs = count(self.nearby.map_or(0, |nearby| nearby.runs), "run");
        let (there, elsewhere) = match self.nearby {
            Some(Nearby { found: true, .. }) => (format!(" in a run nearby, found after {runs}"), String::new()),
            Some(_) => (String::new(), format!("; its failure was not found in {runs} nearby")),
            None => Default::default(),
        };
        match (self.outcome, failed, expected) {
            (Ending::Stale, ..) => "stale: it passes, and the search nearby for its failure did not finish".to_owned(),
            (_, None, None) => format!("passes in {}{elsewhere}", count(self.steps, "step")),
            (_, None, Some(expected)) => format!("passes, but is expected to fail {expected}{elsewhere}"),
            (_, Some(failed), _) if self.as_expected => format!("fails {failed}{there}, as expected"),
            (_, Some(failed), Some(expected)) if failed != expected => {
                format!("fails {failed}, but is expected to fail {expected}{elsewhere}")
            }
            (_, Some(failed), _) => format!("fails {failed}{there}"),
        }
    }
}
