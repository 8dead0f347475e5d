//! The ways in: the command line, `cargo test` and the library call. Only this layer prints or catches Ctrl-C.
//!
//! Each module imports only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`settings`] | Reads environment variables |
//! | [`entry`] | Refuses a second sweep in one test or one `main` |
//! | [`interrupt`] | Catches Ctrl-C, SIGTERM and SIGHUP |
//! | [`console`] | Where text goes. It is the runner's observer, and draws the progress bar |
//! | [`cargo`] | The cargo command that builds this test binary again |
//! | [`invocation`] | The commands that a report tells its reader to type |
//! | [`registry`] | The list of its `#[rerace::test]`s that a binary holds |
//! | [`context`] | What every command works with, and why one may fail |
//! | [`case`] | A scenario or a test, and the process that makes its runs |
//! | [`replay`] | Replays or shrinks one run, and tells how it went |
//! | [`sweep`] | The one loop over cases, which shares the time out and tells and saves each failure |
//! | [`args`], [`commands`] | The one set of commands |
//! | [`cli`] | [`main`], which gives them to a list of scenarios |
//! | [`suite`] | `cargo rerace`, which gives them to a package's tests |
//! | [`driven`] | A test with a scenario of its own, doing its share of such a command |
//! | [`cargo_test`] | [`Scenario::test`](crate::api::Scenario::test) and its variables |
//! | [`library`] | [`Sweep`], which returns data and prints nothing |

#![forbid(unsafe_code)]

mod args;
mod cargo;
mod cargo_test;
mod case;
mod cli;
mod commands;
mod console;
mod context;
mod driven;
mod entry;
mod interrupt;
mod invocation;
mod library;
mod registry;
mod replay;
mod settings;
pub mod suite;
mod sweep;

pub use cli::main;
pub use library::{Sweep, SweepError, SweepFailure, SweepReport};
