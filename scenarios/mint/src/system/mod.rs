//! The system under test: ordinary tokio code that never calls the simulator.

mod cache;
mod flags;
mod flaw;
mod grace;
mod hash;
mod keys;
mod plan;
mod pod;
mod reported;
mod resolve;
mod settings;
mod store;
mod write;

pub use flags::{Flag, Flags, Hosting, Page, Scope, Tables};
pub use flaw::Flaw;
pub use keys::{MintKind, ShardList, Target};
pub use plan::{Save, SaveError, SaveRoute};
pub use pod::{Decision, Lookup, Observed, Pod};
pub use resolve::Stale;
pub use settings::{Release, Settings};
pub use store::{Clock, FlagStore, LockId, Replica, Session, StoreError};
pub use write::save;

/// A reading of a wall clock.
pub type Time = chrono::DateTime<chrono::Utc>;
