//! Ready-made [rerace] tests for job queues and locks, and recorders for the history checkers.
//!
//! | You have | Use |
//! |---|---|
//! | A job queue that calls your handler | [`jobs::JobQueue`]. It brings the workers, the jobs, the faults and the checks |
//! | A lock that expires | [`lock::LockService`], which does the same |
//! | A store, and a workload of your own | [`StoreHistory`], with a model from [`linearizable`] |
//! | A queue whose fetches and acknowledges you call yourself | [`LeaseHistory`], with the calls of [`lease`] |
//!
//! Like `rerace`, keep this crate a dev-dependency.

#![forbid(unsafe_code)]

pub mod jobs;
mod lease_history;
pub mod lock;
mod shared;
mod store_history;

pub use lease_history::{LeaseCall, LeaseHistory};
pub use rerace_check::{lease, linearizable};
pub use store_history::{StoreCall, StoreHistory};

/// Any error of the code under test. `?` converts to it.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
