//! The command line.

pub(super) mod args;
pub(super) mod list;
pub(super) mod replay;
pub(super) mod sweep;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::Scenario;
use crate::front::console::{Console, Sink};
use crate::front::context::{Context, Error};
use crate::front::settings::{self, Reader};
use crate::front::{entry, interrupt};
use crate::report::results::FORMAT;
use crate::report::text;
use crate::runner::process::{self, Entry};
use crate::runner::{Status, catalog};

/// What a command hands back: its exit code, and what `--json` prints.
#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub code: u8,
    pub json: String,
}

impl Reply {
    pub fn new(status: Status, json: &impl Serialize) -> Reply {
        Reply { code: status as u8, json: serde_json::to_string_pretty(json).expect("every key is a string") }
    }

    /// What [`error`](Reply::error) was given.
    pub fn error_text(&self) -> String {
        let json = serde_json::from_str::<serde_json::Value>(&self.json).unwrap_or_default();
        json["error"].as_str().unwrap_or("the reply is of another release").to_owned()
    }

    fn error(message: &str) -> Reply {
        Reply::new(Status::BadInput, &json!({ "format": FORMAT, "error": message }))
    }
}

/// Runs the `rerace` command line over these scenarios: `list`, `sweep`, `replay`, `shrink`, `explain`, `verify`,
/// `merge` and `completions`.
///
/// Each job starts the binary again and runs `main` up to this call. So build the same scenarios every time, and do
/// nothing before it that must not be repeated.
///
/// ```no_run
/// use rerace::Scenario;
///
/// fn main() -> std::process::ExitCode {
///     rerace::main(vec![Scenario::new("dice/never-six", |sim| async move {
///         rerace::always!("not-six", sim.number("roll", 1..7) != 6);
///     })])
/// }
/// ```
pub fn main(scenarios: Vec<Scenario>) -> ExitCode {
    let scenarios = process::serve_if_launched(scenarios);
    reply_to(Cli::try_parse(), |Cli { command, json, jobs }| {
        let context = Context::new(&Entry::Main, jobs, Sink::beside(json));
        (answer(|| run(&context, command, &scenarios)), json)
    })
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
        complain(&format!("cannot write the JSON to standard output: {error}").into());
        return ExitCode::from(reply.code.max(Status::BadInput as u8));
    }
    ExitCode::from(reply.code)
}

/// Turns every way in which a command can end into a reply.
pub(super) fn answer(command: impl FnOnce() -> Result<Reply, Error>) -> Reply {
    // None of the user's code runs in this process from here on, so a panic is ours.
    let (error, status) = match catch_unwind(AssertUnwindSafe(command)) {
        Ok(Ok(reply)) => return reply,
        Ok(Err(error)) => (error, Status::BadInput),
        Err(_) => (
            "rerace itself panicked, which says nothing about the code under test".to_owned().into(),
            Status::Untrusted,
        ),
    };
    complain(&error);
    Reply { code: status as u8, ..Reply::error(&error.to_string()) }
}

fn run(context: &Context, command: Command, scenarios: &[Scenario]) -> Result<Reply, Error> {
    catalog::validate(scenarios)?;
    entry::claim(&Entry::Main)?;
    settings::unheeded(Reader::CommandLine).iter().for_each(|warning| context.console.notify("warning", warning));
    if matches!(command, Command::Sweep(_) | Command::Verify(_) | Command::Shrink(_)) {
        interrupt::catch().map_err(|error| format!("cannot catch Ctrl-C: {error}"))?;
    }
    match command {
        Command::List { patterns } => list::list(context, scenarios, &patterns),
        Command::Sweep(args) => sweep::sweep(context, scenarios, args),
        Command::Verify(args) => sweep::verify(context, scenarios, &args),
        Command::Merge(args) => sweep::merge(context, &args),
        Command::Replay(args) => replay::replay(context, scenarios, args),
        Command::Shrink(args) => replay::shrink(context, scenarios, &args),
        Command::Explain(args) => replay::explain(context, scenarios, &args),
        Command::Completions { shell } => {
            let program = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
            let name = program.file_stem().map_or("rerace".into(), |name| name.to_string_lossy());
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
            if context.console.is_stdout() {
                context.console.write_long(|out| out.write_all(&script));
            }
            Ok(Reply::new(Status::Passed, &json!({ "format": FORMAT, "script": String::from_utf8_lossy(&script) })))
        }
    }
}

fn complain(error: &Error) {
    Console::new(Sink::Stderr).say(format_args!(
        "{} {}",
        text::verdict("error:", false),
        text::block(&error.to_string())
    ));
}

/// Leaves out, and names, whatever needs a program that is not installed. That is an error if nothing is left, or if it was
/// asked for by name, as `is_in_bulk` denies.
fn leave_out_unrunnable<'a, T>(
    context: &Context,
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
        context.console.remark(format_args!("note: left out {names}: {why}"));
    }
    Ok(())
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
