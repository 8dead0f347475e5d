//! The commands, which are the same for a list of scenarios and for a package's tests.

mod files;
mod list;
mod sweep;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
pub(super) use sweep::annotate;

use super::args::{Command, Replay};
use super::case::{Case, Reply, Share};
use super::console::Console;
use super::context::Error;
use super::interrupt;
use super::settings::{self, Reader};
use crate::api::Scenario;
use crate::report::results::FORMAT;
use crate::report::seed_file::Stored;
use crate::runner::Status;

/// What the commands are run on.
pub(super) trait Cases {
    /// Those that the patterns match. There is at least one.
    fn select(&self, patterns: &[String]) -> Result<Vec<Case<'_>>, Error>;

    /// The one of this name, as a seed file or the user has given it.
    fn find(&self, name: &str, file: Option<&Stored>) -> Result<Case<'_>, Error>;

    /// After a selection, whether it is sure that none has this name.
    fn lacks(&self, name: &str) -> bool;

    /// The labels that belong to no case, if a sweep of so many cases should have reached them.
    fn unclaimed_labels(&self, _swept: usize) -> BTreeSet<String> {
        BTreeSet::new()
    }
}

/// Whom a command's results are for.
pub(super) enum Manner {
    /// Someone who reads a few lines for each scenario.
    Scenarios,
    /// Someone who reads one summary of many tests.
    Tests(Habits),
    /// `cargo rerace`, which has handed this test its share.
    Part(Share),
}

/// How someone who is used to `cargo test` wants a suite to be run.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    pub is_verbose: bool,
    pub shows_output: bool,
    pub fails_fast: bool,
}

pub(super) struct Front<'a> {
    pub cases: &'a dyn Cases,
    pub console: &'a Console,
    pub manner: Manner,
}

impl Front<'_> {
    /// `grammar` is that of the whole command line.
    pub fn run(&self, command: Command, grammar: fn() -> clap::Command) -> Result<Reply, Error> {
        if self.share().is_none() {
            settings::unheeded(Reader::CommandLine).iter().for_each(|warning| self.console.notify("warning", warning));
        }
        // A debugger's user expects Ctrl-C to end it all.
        if matches!(
            command,
            Command::Sweep(_)
                | Command::Verify(_)
                | Command::Shrink(_)
                | Command::Replay(Replay { break_at: None, .. })
        ) {
            interrupt::catch()?;
        }
        match command {
            Command::List { patterns } => self.list(&patterns),
            Command::Sweep(args) => self.sweep(&args),
            Command::Verify(args) => self.verify(&args),
            Command::Merge(args) => self.merge(&args),
            Command::Replay(args) => self.replay(args),
            Command::Shrink(args) => self.shrink(&args),
            Command::Explain(args) => self.explain(&args),
            Command::Completions { shell } => {
                let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
                let name = program.file_stem().map_or("rerace".into(), |name| name.to_string_lossy());
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut grammar(), name, &mut script);
                if self.console.is_stdout() {
                    self.console.write_long(|out| out.write_all(&script));
                }
                Ok(Reply::new(Status::Passed, &json!({ "format": FORMAT, "script": String::from_utf8_lossy(&script) })))
            }
        }
    }

    fn share(&self) -> Option<&Share> {
        if let Manner::Part(share) = &self.manner { Some(share) } else { None }
    }

    /// Leaves out, and names, whatever needs a program that is not installed. That is an error if nothing is left, or if it was
    /// asked for by name, as `is_in_bulk` denies.
    fn leave_out_unrunnable<'a, T>(
        &self,
        all: &mut Vec<T>,
        scenario_of: impl Fn(&T) -> &'a Scenario,
        is_in_bulk: bool,
    ) -> Result<(), String> {
        let mut lacking = BTreeMap::<String, BTreeSet<&str>>::new();
        all.retain(|item| {
            let scenario = scenario_of(item);
            scenario.missing_program().map(|why| lacking.entry(why).or_default().insert(scenario.name())).is_none()
        });
        for (why, names) in lacking {
            let names = Vec::from_iter(names).join(", ");
            if all.is_empty() || !is_in_bulk {
                return Err(format!("cannot run {names}: {why}"));
            }
            self.console.remark(format_args!("note: left out {names}: {why}"));
        }
        Ok(())
    }
}

/// Runs a command line, and prints its JSON if `command` says that it is wanted.
pub(super) fn reply_to<T>(parsed: Result<T, clap::Error>, command: impl FnOnce(T) -> (Reply, bool)) -> ExitCode {
    let (reply, json) = match parsed {
        Ok(parsed) => command(parsed),
        Err(usage) => {
            let _ = usage.print();
            if !usage.use_stderr() {
                return ExitCode::SUCCESS;
            }
            (Reply::error(usage.to_string().trim_end()), std::env::args_os().any(|word| word == "--json"))
        }
    };
    if json && let Err(error) = writeln!(std::io::stdout(), "{}", reply.json) {
        Console::complain(&format_args!("cannot write the JSON to standard output: {error}"));
        return ExitCode::from(reply.code.max(Status::BadInput as u8));
    }
    ExitCode::from(reply.code)
}

/// Turns every way in which a command can end into a reply, and says what went wrong.
pub(super) fn answer(command: impl FnOnce() -> Result<Reply, Error>) -> Reply {
    let reply = answer_quietly(command);
    if let Ok(Some(error)) = reply.get::<Option<String>>("error") {
        Console::complain(&error);
    }
    reply
}

pub(super) fn answer_quietly(command: impl FnOnce() -> Result<Reply, Error>) -> Reply {
    // None of the user's code runs in this process from here on, so a panic is ours.
    let (error, status) = match catch_unwind(AssertUnwindSafe(command)) {
        Ok(Ok(reply)) => return reply,
        Ok(Err(error)) => (error, Status::BadInput),
        Err(_) => (
            "rerace itself panicked, which says nothing about the code under test".to_owned().into(),
            Status::Untrusted,
        ),
    };
    Reply { code: status as u8, ..Reply::error(&error.to_string()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_of_the_runners_own_exits_3_and_says_whose_it_is() {
        let reply = answer(|| panic!("planted"));
        assert!(reply.code == 3 && reply.json.contains("rerace itself panicked"), "{}", reply.json);
    }
}
