//! Deterministic simulation testing for unmodified Rust programs.

#![cfg_attr(not(native), allow(dead_code, unused_imports))]

mod api;
mod catalog;
mod choice;
mod cli;
mod explain;
mod kernel;
mod logging;
mod pool;
mod process;
mod replay;
mod run;
mod search;
mod seed_file;
mod shell;
mod story;
mod sweep;
mod sys;
mod testing;

pub use api::{
    Chaos, ChaosPlan, Crashed, Deadline, Fault, FaultKind, Fixture, Gate, Hold, Node, Scenario, Sim, Task, Verdict, ms,
    real_io, secs,
};
pub use cli::main;
pub use logging::trace_layer;
pub use rerace_hooks::{Operation, always, fault, is_simulated, measure, note, operation, point, sometimes};
pub use rerace_macros::test;
pub use run::EventKind;
