//! The command line of `cargo rerace`: the usual commands, with cargo's options and those of test runners added.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches};

use super::Cargo;
use crate::front::args::{Cli, Command, Sweep};
use crate::front::commands::Habits;
use crate::front::settings::parse_jobs;
use crate::model::{SETUP, WITH, today};

/// The commands that have tests built.
const TAKE_TESTS: [&str; 3] = ["list", "sweep", "verify"];
const TAKE_FILES: [&str; 3] = ["replay", "shrink", "explain"];
const TAKE_SERVERS: [&str; 3] = ["sweep", "verify", "replay"];

const ABOUT: &str = "Run a package's tests, as they are, under many seeds of a deterministic simulation";
const FILTER: &str = "Only the tests whose names contain this [default: all]";
const SEEDS: &str = "The seeds from A up to, but not including, B. Also A..+COUNT and A.., where A may be a commit hash \
                     [default: as many as suit the suite, in about a minute]";

/// A whole command line.
pub(in crate::front) struct Typed {
    pub command: Command,
    pub json: bool,
    pub jobs: Option<usize>,
    pub cargo: Cargo,
    pub filter: Filter,
    pub habits: Habits,
}

pub(in crate::front) fn grammar() -> clap::Command {
    let add = |command: clap::Command, more: fn(clap::Command) -> clap::Command| {
        let about = command.get_about().cloned().unwrap_or_default();
        more(command).about(about).long_about(None)
    };
    let takes_tests = |command: clap::Command| {
        let command = command.mut_arg("patterns", |it| it.value_name("FILTER").help(FILTER));
        add(add(command, Filter::augment_args), Runner::augment_args)
    };
    let mut grammar = Cli::command().name("cargo-rerace").bin_name("cargo rerace").about(ABOUT);
    for name in TAKE_TESTS.into_iter().chain(TAKE_FILES) {
        grammar = grammar.mut_subcommand(name, |command| {
            let command = if TAKE_TESTS.contains(&name) { takes_tests(command) } else { command };
            let command = if TAKE_SERVERS.contains(&name) { add(command, Servers::augment_args) } else { command };
            add(command, Cargo::augment_args)
        });
    }
    let rename = |it: clap::Command| it.name("test").aliases(["sweep", "run"]).mut_arg("seeds", |it| it.help(SEEDS));
    grammar.mut_subcommand("sweep", rename)
}

impl Typed {
    pub fn read(words: &[OsString]) -> Result<Typed, clap::Error> {
        // `cargo test` wants `--` before libtest's options, and those are ours here.
        let takes_tests =
            words.iter().any(|word| ["test", "sweep", "run", "list", "verify"].iter().any(|it| word == it));
        let matches = grammar().try_get_matches_from(words.iter().filter(|word| !takes_tests || *word != "--"))?;
        let (name, own) = matches.subcommand().expect("a command is required");
        let mut command = match name {
            "test" => Command::Sweep(Sweep::from_arg_matches(own)?),
            _ => Command::from_arg_matches(&matches)?,
        };
        let name = if name == "test" { "sweep" } else { name };
        let (takes_tests, takes_files) = (TAKE_TESTS.contains(&name), TAKE_FILES.contains(&name));
        let (cargo, mut filter, runner): (Cargo, Filter, Runner) =
            (added(own, takes_tests || takes_files)?, added(own, takes_tests)?, added(own, takes_tests)?);
        runner.refuse_what_cannot_be_done()?;
        filter.ignored |= matches!(runner.run_ignored.as_deref(), Some("only" | "ignored-only"));
        filter.include_ignored |= runner.run_ignored.as_deref() == Some("all");
        let servers = added::<Servers>(own, TAKE_SERVERS.contains(&name))?.into_settings();
        if let Command::Replay(replay) = &mut command {
            if replay.seed.is_none() && !servers.is_empty() {
                let why = "a seed file records its servers, so --with and --setup are only for --seed\n";
                return Err(clap::Error::raw(ErrorKind::ArgumentConflict, why));
            }
            replay.set.extend(servers);
        } else if let Command::Sweep(Sweep { selection, .. }) | Command::Verify(selection) = &mut command {
            selection.set.extend(servers);
            let dates = selection.set.iter_mut().filter(|(key, value)| key == "date" && value == "today");
            dates.for_each(|(_, value)| *value = today());
            if runner.list || runner.no_run {
                command = Command::List { patterns: selection.patterns.clone() };
            }
        }
        let habits = Habits {
            is_verbose: runner.verbose > 0,
            shows_output: runner.nocapture,
            fails_fast: runner.fail_fast && !runner.no_fail_fast,
        };
        let jobs = matches.get_one("jobs").copied().or(runner.test_threads);
        Ok(Typed { command, json: matches.get_flag("json"), jobs, cargo, filter, habits })
    }
}

/// A group of options, or its defaults if this command lacks them.
fn added<T: FromArgMatches + Default>(matches: &ArgMatches, is_there: bool) -> Result<T, clap::Error> {
    if is_there { T::from_arg_matches(matches) } else { Ok(T::default()) }
}

/// What runs beside each plain test, inside its simulation.
#[derive(Args, Default)]
#[command(next_help_heading = "Servers")]
struct Servers {
    /// Start postgres, redis, the server that such a URL names, or any command. It can be repeated
    #[arg(long, value_name = "SERVER")]
    with: Vec<String>,
    /// Run this shell command once the servers are ready, before the test
    #[arg(long, value_name = "COMMAND")]
    setup: Vec<String>,
}

impl Servers {
    fn into_settings(self) -> Vec<(String, String)> {
        let given = [(WITH, self.with), (SETUP, self.setup)].into_iter().filter(|(_, lines)| !lines.is_empty());
        given.map(|(key, lines)| (key.to_owned(), lines.join("\n"))).collect()
    }
}

/// The options of libtest and nextest that say how to run tests and what to show of them.
#[derive(Args, Default)]
#[command(next_help_heading = "As for cargo test and nextest")]
struct Runner {
    /// Show what each plain test prints, in its first failing seed or else in its first
    #[arg(long, aliases = ["no-capture", "show-output"])]
    nocapture: bool,
    /// The same as --jobs
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    test_threads: Option<usize>,
    /// Stop after the first test that fails
    #[arg(long)]
    fail_fast: bool,
    /// Run every test, whatever fails [default]
    #[arg(long)]
    no_fail_fast: bool,
    /// Give every test's result and every failure's story
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Which of the tests that are marked #[ignore] to run
    #[arg(long, value_name = "WHICH", value_parser = ["default", "only", "ignored-only", "all"])]
    run_ignored: Option<String>,
    /// Build and list the tests, and run none
    #[arg(long)]
    no_run: bool,
    #[arg(long, hide = true)]
    list: bool,
    /// These only change how another runner's own output looks, or how it repeats a flaky test.
    #[arg(long, hide = true, action = ArgAction::Append, aliases = [
        "message-format", "status-level", "final-status-level", "success-output", "failure-output", "show-progress",
        "retries", "no-tests",
    ])]
    format: Vec<String>,
    #[arg(long, hide = true, action = ArgAction::Count, aliases = ["no-output-indent", "no-input-handler", "report-time"])]
    hide_progress_bar: u8,
    #[arg(long, hide = true)]
    doc: bool,
    #[arg(short = 'E', long, hide = true, alias = "filter-expr")]
    filterset: Vec<String>,
    #[arg(long, hide = true)]
    partition: Option<String>,
}

impl Runner {
    /// Passing over one of these would run other tests than were asked for.
    fn refuse_what_cannot_be_done(&self) -> Result<(), clap::Error> {
        let refusals = [
            (self.doc, "--doc: a doctest has no binary of its own, so it cannot be simulated"),
            (!self.filterset.is_empty(), "-E: select tests with part of a name, --exact, --skip, --package and --test"),
            (self.partition.is_some(), "--partition: use --shard I/N, which shares out each test's seeds"),
        ];
        let refusal = refusals.into_iter().find(|(is_given, _)| *is_given);
        refusal.map_or(Ok(()), |(_, why)| Err(clap::Error::raw(ErrorKind::UnknownArgument, format!("{why}\n"))))
    }
}

/// libtest's options that select tests.
#[derive(Args, Default)]
#[command(next_help_heading = "Tests")]
pub(in crate::front) struct Filter {
    /// A filter must be a test's whole name
    #[arg(long)]
    exact: bool,
    /// Leave out the tests whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Run only the tests that are marked #[ignore]
    #[arg(long, conflicts_with = "include_ignored")]
    ignored: bool,
    /// Run the ignored tests too
    #[arg(long)]
    include_ignored: bool,
}

impl Filter {
    pub fn allows(&self, is_ignored: bool) -> bool {
        self.include_ignored || is_ignored == self.ignored
    }

    /// `own` is the name that libtest lists. `whole` has its package and target too, and is for filters with a slash.
    pub fn matches(&self, patterns: &[String], own: &str, whole: &str) -> bool {
        let fits = |pattern: &String| match (pattern.contains('/'), self.exact) {
            (false, false) => own.contains(pattern),
            (false, true) => own == pattern,
            (true, false) => whole.contains(pattern) || whole.replace("::", "/").contains(pattern),
            (true, true) => whole == pattern,
        };
        (patterns.is_empty() || patterns.iter().any(fits)) && !self.skip.iter().any(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Typed, String> {
        let words = ["cargo-rerace"].into_iter().chain(line.split(' ')).map(OsString::from);
        Typed::read(&Vec::from_iter(words)).map_err(|error| error.to_string())
    }

    #[test]
    fn the_commands_are_well_formed() {
        grammar().debug_assert();
        for line in ["merge a.json", "replay a.toml --release", "list a", "verify --skip a", "sweep --lib"] {
            assert_eq!(read(line).err(), None, "{line}");
        }
    }

    #[test]
    fn the_options_of_cargo_test_and_nextest_are_accepted_or_refused_with_a_way_out() {
        let line =
            "test a -v --no-fail-fast --color never --retries 2 --status-level all -- --nocapture --test-threads=3";
        let Typed { jobs, habits, cargo, .. } = read(line).unwrap();
        assert!(jobs == Some(3) && habits.is_verbose && habits.shows_output && !habits.fails_fast);
        assert!(cargo.arguments().contains(&"--color=never".to_owned()));
        assert!(read("run --run-ignored all").unwrap().filter.allows(true));
        assert!(matches!(read("test -- --list").unwrap().command, Command::List { .. }));
        assert!(read("test --partition count:1/2").err().unwrap().contains("--shard"));
    }
}
