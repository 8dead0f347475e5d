//! Deterministic simulation testing for unmodified Rust programs.

mod api;
mod catalog;
mod cli;
mod explain;
mod pool;
mod process;
mod replay;
mod run;
mod search;
mod seed_file;
mod shell;
mod story;
mod sweep;
mod testing;

pub use api::{Fixture, Scenario, Sim, Verdict};
pub use cli::main;
pub use rerace_hooks::{Operation, always, fault, is_simulated, measure, note, operation, point, sometimes};
pub use rerace_macros::test;
pub use run::EventKind;
