//! What every command works with, and why one may fail.

use std::sync::Arc;

use super::console::Console;
use super::invocation::Invocation;
use crate::runner::build::Build;
use crate::runner::process::Entry;
use crate::runner::{self, Pools};

/// The workers that make a command's runs, and the means of telling its user about them.
pub(crate) struct Context {
    pub pools: Pools,
    pub console: Arc<Console>,
    pub invocation: Invocation,
    pub build: Build,
}

impl Context {
    /// Uses every core unless `jobs` says otherwise.
    pub fn new(entry: &Entry, jobs: Option<usize>, console: Arc<Console>) -> Context {
        let pools = Pools::new(entry, jobs, console.clone());
        Context { pools, console, invocation: Invocation::of(entry), build: Build::of_this_process() }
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
