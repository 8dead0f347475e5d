//! Ready-made [rerace] tests: workloads that the seed writes, tests for job queues and locks, and recorders for the history checkers.
//!
//! | You have | Use |
//! |---|---|
//! | Anything that has operations, such as a pool, a cache, a channel or a store | [`workload::Workload`]. The seed picks the clients and their calls |
//! | A job queue that calls your handler | [`jobs::JobQueue`]. It brings the workers, the jobs, the faults and the checks |
//! | A lock that expires | [`lock::LockService`], which does the same |
//! | A store, and a workload of your own | [`StoreHistory`], with a model from [`linearizable`] |
//! | A queue whose fetches and acknowledges you call yourself | [`LeaseHistory`], with the calls of [`lease`] |
//!
//! Like `rerace`, keep this crate a dev-dependency.

#![forbid(unsafe_code)]

mod cancellations;
pub mod jobs;
mod lease_history;
pub mod lock;
mod shared;
mod store_history;
pub mod workload;

pub use lease_history::{LeaseCall, LeaseHistory};
pub use rerace_check::{lease, linearizable};
pub use store_history::{StoreCall, StoreHistory};

/// The check that fails if no call of a history has been answered by the end of the run.
const NOTHING_ANSWERED: &str = "nothing-answered";

/// Any error of the code under test. `?` converts to it.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
