//! Deterministic simulation testing for unmodified Rust programs.

mod api;
mod cli;
mod explain;
mod interrupt;
mod pool;
mod process;
mod run;
mod story;
mod testing;

pub use api::{Fixture, Scenario, Sim, Verdict};
pub use cli::main;
pub use rerace_hooks::{Operation, always, fault, is_simulated, measure, note, operation, point, sometimes};
pub use rerace_macros::test;
pub use run::EventKind;
