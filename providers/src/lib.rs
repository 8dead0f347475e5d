//! The lease contract for queue providers, and a SQLite provider that honours it.
//!
//! | Part | Feature | Job |
//! |---|---|---|
//! | [`history`] | none | Judges any queue's recorded calls by the contract's rules. It comes from `rerace-check` |
//! | `lease_contract!` | `duroxide` | The whole kit as `cargo test` tests, for any duroxide provider |
//! | `test_*` | `duroxide` | The contract's six tests, in a simulation or on the real clock |
//! | `Store`, `lease_scenarios`, `runtime_scenarios` | `duroxide` | The kit as scenarios for a binary of your own |
//! | `sqlite` | `rusqlite` | A provider that keeps every rule, and flaws that can be planted in it |

#![forbid(unsafe_code)]

#[cfg(feature = "duroxide")]
mod contract;
pub mod history;
#[cfg(feature = "duroxide")]
mod kit;
#[cfg(feature = "duroxide")]
mod plan;
#[cfg(feature = "duroxide")]
mod runtime;
#[cfg(feature = "rusqlite")]
pub mod sqlite;
#[cfg(feature = "duroxide")]
mod store;

#[cfg(feature = "duroxide")]
pub use {
    kit::scripted::{
        test_ack_after_takeover_commits_nothing, test_orchestration_lock_renewal_extends_lock,
        test_orchestration_renewal_after_release_fails, test_orchestration_renewal_after_takeover_fails,
        test_orchestration_renewal_never_shortens,
    },
    kit::takeover_race::test_acknowledged_messages_never_redelivered_under_takeover_race,
    kit::{lease_scenarios, power_storm, store_disk},
    runtime::runtime_scenarios,
    store::Store,
};

/// What [`lease_contract!`] expands to. Not part of the API.
#[cfg(feature = "duroxide")]
#[doc(hidden)]
pub mod __private {
    pub use duroxide::provider_validations::ProviderFactory;
    pub use rerace::{Scenario, Sim};

    pub use crate::contract::run_as_test;
}

#[cfg(all(doctest, feature = "rusqlite"))]
#[doc = include_str!("../guide.md")]
struct ProviderGuide;
