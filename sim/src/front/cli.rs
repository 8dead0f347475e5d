//! The command line of a binary that has a list of scenarios.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use clap::{CommandFactory, Parser};

use super::args::Cli;
use super::case::{Case, Host};
use super::commands::{self, Cases, Front, Manner};
use super::console::{Console, Sink};
use super::context::{Context, Error};
use super::entry;
use crate::api::Scenario;
use crate::report::seed_file::Stored;
use crate::runner::catalog;
use crate::runner::process::{self, Entry};
use crate::runner::sweep::sites;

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
    commands::reply_to(Cli::try_parse(), |Cli { command, json, jobs }| {
        let console = Console::new(Sink::beside(json));
        let context = Rc::new(Context::new(&Entry::Main, jobs, console.clone()));
        let cases = Scenarios { scenarios: &scenarios, context, home: PathBuf::new() };
        let reply = commands::answer(|| {
            catalog::validate(&scenarios)?;
            entry::claim(&Entry::Main)?;
            Front { cases: &cases, console: &console, manner: Manner::Scenarios }.run(command, Cli::command)
        });
        (reply, json)
    })
}

/// Scenarios whose runs this binary's workers make.
pub(super) struct Scenarios<'a> {
    pub scenarios: &'a [Scenario],
    pub context: Rc<Context>,
    pub home: PathBuf,
}

impl<'a> Scenarios<'a> {
    pub fn case(&self, scenario: &'a Scenario) -> Case<'a> {
        Case { scenario, home: self.home.clone(), host: Host::Here(self.context.clone()) }
    }
}

impl Cases for Scenarios<'_> {
    fn select(&self, patterns: &[String]) -> Result<Vec<Case<'_>>, Error> {
        Ok(catalog::select(self.scenarios, patterns)?.into_iter().map(|scenario| self.case(scenario)).collect())
    }

    fn find(&self, name: &str, _: Option<&Stored>) -> Result<Case<'_>, Error> {
        Ok(self.case(catalog::find(self.scenarios, name)?))
    }

    fn lacks(&self, name: &str) -> bool {
        self.scenarios.iter().all(|scenario| scenario.name != name)
    }

    fn unclaimed_labels(&self, swept: usize) -> BTreeSet<String> {
        if swept == self.scenarios.len() { sites::unclaimed(self.scenarios) } else { BTreeSet::new() }
    }
}
