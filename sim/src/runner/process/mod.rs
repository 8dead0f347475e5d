//! The processes that seeds run in.
//!
//! A job is a fresh launch of the same binary with address randomisation off. It forks a child for a seed, so
//! statics and hash keys always start equal, and a crash costs one seed. A child whose run changed nothing but memory may
//! rewind, and make the next run too. One that reaches a checkpoint may stay there, and fork a copy for each run of its
//! block. Fixtures live in a second launch beside the job.
//! Both end, and clean up, when their socket to the first process closes, however that comes about.

#[cfg(not(native))]
mod absent;
#[cfg(native)]
mod bell;
#[cfg(native)]
mod child;
#[cfg(native)]
mod family;
#[cfg(native)]
mod fixtures;
#[cfg(native)]
mod folder;
#[cfg(native)]
mod launch;
#[cfg(native)]
mod plan;
#[cfg(native)]
mod seed;
#[cfg(native)]
mod serve;
#[cfg(native)]
mod shared;
#[cfg(native)]
mod signals;
#[cfg(native)]
mod watchdog;
#[cfg(native)]
mod worker;

use std::path::PathBuf;

#[cfg(not(native))]
pub(crate) use absent::{Worker, serve_if_launched};
#[cfg(native)]
pub(crate) use {serve::serve_if_launched, worker::Worker};

/// How to launch this binary so that it reaches [`serve_if_launched`] with the same scenarios.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// Through `rerace::main`.
    Main,
    /// Through the `#[test]` of this name, as libtest lists it.
    Test(String),
    /// Through `cargo rerace`, which finds its tests in this file.
    Suite(PathBuf),
}

/// What a run may be made in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// A process that has just been forked. Whatever is reported has been confirmed in one.
    Forked,
    /// That, or one that has been rewound, or copied at a checkpoint.
    Any,
}

/// Names the file of an [`Entry::Suite`] to the processes that it launches.
pub(crate) const SUITE_VARIABLE: &str = "RERACE_INTERNAL_SUITE";
/// Tells a test with a scenario of its own that `cargo rerace` has an order for it. That test's workers never see it.
pub(crate) const COMMAND_VARIABLE: &str = "RERACE_INTERNAL_COMMAND";
