//! Judges a queue's recorded calls by the lease contract.
//!
//! These are the items of [`rerace_check::lease`], which has the documentation. A crate that needs only the checker
//! can depend on `rerace-check` instead.

pub use rerace_check::lease::{Call, History, Pending, Reply, Rule, Violation};
