//! What every command works with, and why one may fail.

use std::sync::Arc;

use super::console::{Console, Sink};
use super::invocation::Invocation;
use crate::runner::process::Entry;
use crate::runner::{self, Pools};

/// The workers that make a command's runs, and the means of telling its user about them.
pub(crate) struct Context {
    pub pools: Pools,
    pub console: Arc<Console>,
    pub invocation: Invocation,
}

impl Context {
    /// Uses every core unless `jobs` says otherwise.
    pub fn new(entry: &Entry, jobs: Option<usize>, sink: Sink) -> Context {
        let console = Arc::new(Console::new(sink));
        Context { pools: Pools::new(entry, jobs, console.clone()), console, invocation: Invocation::of(entry) }
    }
}

/// Why a command could not do its work.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Run(#[from] runner::Error),
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error::Input(message)
    }
}
