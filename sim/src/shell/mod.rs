//! The runner's dealings with whoever started it: the terminal, files, signals and the exit code.

mod console;
pub(crate) mod files;
pub(crate) mod interrupt;
mod invocation;
pub(crate) mod text;

pub(crate) use console::{Console, Progress};
pub(crate) use invocation::Invocation;

use crate::model::FailureKind;
use crate::pool::Pool;
use crate::process::{self, Entry};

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
            FailureKind::Unsupported | FailureKind::Diverged => Status::Untrusted,
            _ => Status::Failed,
        }
    }

    pub fn worst(statuses: impl IntoIterator<Item = Status>) -> Status {
        statuses.into_iter().max().unwrap_or(Status::Passed)
    }
}

/// Why a command could not do its work.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Run(#[from] process::Error),
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error::Input(message)
    }
}

/// What every command works with.
pub(crate) struct Session {
    pub pool: Pool,
    /// Its workers are other launches than those of `pool`, for comparing two runs of one seed.
    pub second_pool: Pool,
    pub console: Console,
    pub invocation: Invocation,
}

impl Session {
    /// Uses every core unless `jobs` says otherwise.
    pub fn new(entry: Entry, jobs: Option<usize>, console: Console) -> Session {
        let jobs = jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let invocation = Invocation::of(&entry);
        Session { pool: Pool::new(entry.clone(), jobs), second_pool: Pool::new(entry, jobs), console, invocation }
    }
}

/// An environment variable. An empty one counts as unset, since that is how CI files leave one out.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
