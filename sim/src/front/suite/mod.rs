//! The commands of `cargo rerace`. Its own package builds the binaries and lists their tests, and the rest is here.
//!
//! A plain test runs as a program in a worker of this process's. A test with a scenario of its own has workers of its own,
//! so it is started for real, and is handed the command.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The commands, and cargo's options |
//! | `perform` | Does one test's share of a command, in whichever process has its scenario |
//! | `driven` | Hands a command to a test with a scenario of its own, and obeys one there |
//! | `cases` | Makes scenarios of the tests of each binary |
//! | `sweep`, `files` | The commands that take tests, and those that take seed files |

mod args;
mod cases;
mod driven;
mod files;
mod perform;
mod sweep;

use std::process::ExitCode;

pub use args::Cargo;
use args::{Cli, Command};
use cases::Suite;
pub use cases::{Binary, Build, Listed};
pub(super) use driven::obey_if_driven;

pub use crate::api::Executable;
use crate::front::cli::{self, Reply};
use crate::front::context::Error;
use crate::front::interrupt;
use crate::front::settings::{self, Reader};

/// Runs the command line of `cargo rerace`.
pub fn main(build: Build) -> ExitCode {
    cases::serve_if_launched();
    // cargo passes the subcommand's own name too.
    let words = std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "rerace").map(|(_, word)| word);
    let words = Vec::from_iter(words);
    cli::reply_to(Cli::read(&words), |cli| (cli::answer(|| run(&Suite::new(&cli, &words, build))), cli.json))
}

fn run(suite: &Suite<'_>) -> Result<Reply, Error> {
    let Suite { context, cli, .. } = suite;
    settings::unheeded(Reader::CommandLine).iter().for_each(|warning| context.console.notify("warning", warning));
    if matches!(cli.command, Command::Test { .. } | Command::Verify { .. } | Command::Shrink { .. }) {
        interrupt::catch().map_err(|error| format!("cannot catch Ctrl-C: {error}"))?;
    }
    match &cli.command {
        Command::Test { cargo, filter, sweep } => sweep::sweep(suite, cargo, filter, &sweep.selection, Some(sweep)),
        Command::Verify { cargo, filter, selection } => sweep::sweep(suite, cargo, filter, selection, None),
        Command::List { cargo, filter, patterns } => sweep::list(suite, cargo, filter, patterns),
        Command::Replay { cargo, replay } if replay.seed.is_some() => files::replay_seed(suite, cargo, replay),
        Command::Replay { cargo, replay } => files::run(suite, cargo, &replay.subjects),
        Command::Shrink { cargo, shrink } => files::run(suite, cargo, std::slice::from_ref(&shrink.file)),
        Command::Explain { cargo, explain } => files::run(suite, cargo, std::slice::from_ref(&explain.file)),
        Command::Merge(args) => cli::sweep::merge(context, args),
    }
}
