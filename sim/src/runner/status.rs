//! How good a result is.

use crate::model::FailureKind;

/// The exit code. Of several, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    Untrusted = 3,
}

impl Status {
    pub fn of(kind: FailureKind) -> Status {
        match kind {
            FailureKind::Unsupported | FailureKind::Diverged | FailureKind::Internal => Status::Untrusted,
            _ => Status::Failed,
        }
    }

    pub fn worst(statuses: impl IntoIterator<Item = Status>) -> Status {
        statuses.into_iter().max().unwrap_or(Status::Passed)
    }
}
