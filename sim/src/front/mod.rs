//! The ways in: the command line, `cargo test` and the library call. Only this layer prints or catches Ctrl-C.
//!
//! Each module imports only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`settings`] | Reads environment variables |
//! | [`entry`] | Refuses a second sweep in one test or one `main` |
//! | [`interrupt`] | Catches Ctrl-C and SIGTERM |
//! | [`console`] | Where text goes. It is the runner's observer, and draws the progress bar |
//! | [`cargo`] | The cargo command that builds this test binary again |
//! | [`invocation`] | The commands that a report tells its reader to type |
//! | [`context`] | What every command works with, and why one may fail |
//! | [`replay`] | Replays or shrinks one run, and tells how it went |
//! | [`sweep`] | Sweeps one scenario, and tells and saves each failure |
//! | [`cli`] | [`main`] and its commands |
//! | [`suite`] | The commands of `cargo rerace` |
//! | [`cargo_test`] | [`Scenario::test`](crate::api::Scenario::test) and its variables |
//! | [`library`] | [`Sweep`], which returns data and prints nothing |

#![forbid(unsafe_code)]

mod cargo;
mod cargo_test;
mod cli;
mod console;
mod context;
mod entry;
mod interrupt;
mod invocation;
mod library;
mod replay;
mod settings;
pub mod suite;
mod sweep;

pub use cli::main;
pub use library::{Sweep, SweepError, SweepFailure, SweepReport};
