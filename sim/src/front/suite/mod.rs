//! `cargo rerace`. Its own package builds the binaries and lists their tests, and the rest is here.
//!
//! A plain test runs as a program in a worker of this process's. A test with a scenario of its own has workers of its own,
//! so it is handed its share of the command.
//!
//! | Module | Job |
//! |---|---|
//! | `cargo_options`, `args` | The options that go to cargo, and the whole command line |
//! | `binary` | A binary of tests, and its workers |
//! | `handover` | Starts a test with a scenario of its own, and hands it an order |
//! | `cases` | Makes cases of the tests |
//!
//! | Problem | Answer |
//! |---|---|
//! | A test's environment comes from cargo's configuration and build scripts, and cargo does not print it | `cargo-rerace` makes itself cargo's runner, and writes down how it was called |
//! | libtest's first thread would make every test a race of two | It is never switched away, and what it prints stays out of the trace |
//! | Whether a test makes a choice is not known beforehand | A run that made only calls from a short list, on one thread, is the same under any seed |
//! | A `#[rerace::test]` has workers of its own | Its name is in a section of the binary, which is read without running anything. It is started for real, and handed the command. A test that calls `Scenario::test` itself is first run as a program, where that call ends it |

mod args;
mod binary;
mod cargo_options;
mod cases;
mod handover;

use std::process::ExitCode;

pub(super) use args::{Typed, grammar};
pub use binary::{Binary, Build, Listed};
pub use cargo_options::Cargo;
use cases::Suite;
pub(super) use handover::{Description, OWN_SCENARIO, Order, REPLY};

pub use crate::api::Executable;
use crate::front::commands::{self, Front, Manner};
use crate::front::console::{Console, Sink};

/// Runs the command line of `cargo rerace`.
pub fn main(build: Build) -> ExitCode {
    binary::serve_if_launched();
    // cargo passes the subcommand's own name too.
    let words = std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "rerace").map(|(_, word)| word);
    let words = Vec::from_iter(words);
    commands::reply_to(Typed::read(&words), |Typed { command, json, jobs, cargo, filter, habits }| {
        cargo.use_colours();
        let console = Console::new(Sink::beside(json));
        let (words, cargo, filter, state) = (&words, &cargo, &filter, Default::default());
        let suite = Suite { words, cargo, filter, json, jobs, console: console.clone(), build, state };
        let front = Front { cases: &suite, console: &console, manner: Manner::Tests(habits) };
        (commands::answer(|| front.run(command, grammar)), json)
    })
}
