//! The commands of `cargo rerace`, and the options that it passes on to cargo.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches, Parser, Subcommand};

use crate::front::cli::args::{EXIT_CODES, Explain, Merge, Replay, Selection, Shrink, Sweep};
use crate::front::invocation::Invocation;
use crate::front::settings::parse_jobs;

const FILTER: &str = "Only the tests whose names contain this [default: all]";

/// Run a package's tests, as they are, under many seeds of a deterministic simulation
#[derive(Parser)]
#[command(name = "cargo-rerace", bin_name = "cargo rerace", version, after_help = EXIT_CODES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object on standard output, and everything else on standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// How many seeds to run at once [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = parse_jobs)]
    pub jobs: Option<usize>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run each test under many seeds, and shrink and save those that fail
    #[command(alias = "sweep", mut_arg("patterns", |it| it.value_name("FILTER").help(FILTER)))]
    Test {
        #[command(flatten)]
        sweep: Sweep,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Show the tests, their parameters and the allowed values
    List {
        #[arg(value_name = "FILTER", help = FILTER)]
        patterns: Vec<String>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Run each seed twice, in separate launches, and compare the runs
    #[command(mut_arg("patterns", |it| it.value_name("FILTER").help(FILTER)))]
    Verify {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Run seed files, or one seed, again
    #[group(skip)]
    Replay {
        #[command(flatten)]
        replay: Replay,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Make a seed file shorter, or find a stale one's failure again
    #[group(skip)]
    Shrink {
        #[command(flatten)]
        shrink: Shrink,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Find the decision that made a seed file's failure certain
    #[group(skip)]
    Explain {
        #[command(flatten)]
        explain: Explain,
        #[command(flatten)]
        cargo: Cargo,
    },
    /// Join the JSON reports of several shards
    Merge(Merge),
}

impl Cli {
    /// `cargo test` wants `--` before libtest's options, and those are ours here.
    pub fn read(words: &[OsString]) -> Result<Cli, clap::Error> {
        let takes_tests = words.iter().any(|word| ["test", "sweep", "list", "verify"].iter().any(|it| word == it));
        Cli::try_parse_from(words.iter().filter(|word| !takes_tests || *word != "--"))
    }
}

/// libtest's options that select tests.
#[derive(Args, Default)]
#[command(next_help_heading = "Tests")]
pub(super) struct Filter {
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

/// The options of `cargo test` that say what to build.
#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "As for cargo test", about = None, long_about = None)]
pub struct Cargo {
    /// Test this package
    #[arg(short, long, value_name = "SPEC")]
    package: Vec<String>,
    /// Test every package of the workspace
    #[arg(long, alias = "all")]
    workspace: bool,
    /// Leave out this package
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Test the library
    #[arg(long)]
    lib: bool,
    /// Test this binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Test all binaries
    #[arg(long)]
    bins: bool,
    /// Test this integration test
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Test all targets that have tests [default]
    #[arg(long)]
    tests: bool,
    /// Test this example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// Test all examples
    #[arg(long)]
    examples: bool,
    /// Test this benchmark
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Test all benchmarks
    #[arg(long)]
    benches: bool,
    /// Test all targets
    #[arg(long)]
    all_targets: bool,
    /// Turn on these features
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Turn off the default features
    #[arg(long)]
    no_default_features: bool,
    /// Build in the release profile
    #[arg(short, long)]
    release: bool,
    /// Build in this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Build for this target
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// The folder for what is built
    #[arg(long, value_name = "DIR")]
    target_dir: Option<PathBuf>,
    /// Override a value of cargo's configuration
    #[arg(long, value_name = "KEY=VALUE|PATH")]
    config: Vec<String>,
    /// Demand that Cargo.lock stays as it is
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
    /// Do not print cargo's own messages
    #[arg(short, long)]
    quiet: bool,
}

/// Each value is joined to its option, so that none can be taken for another.
fn words<'a>(switches: &[(&str, bool)], settings: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> Vec<String> {
    let switches = switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}"));
    let joined = |(name, values): (&'a str, Vec<String>)| values.into_iter().map(move |it| format!("--{name}={it}"));
    switches.chain(settings.into_iter().flat_map(joined)).collect()
}

impl Cargo {
    /// The arguments for `cargo test`. They never ask for doctests, which have no binary.
    pub fn arguments(&self) -> Vec<String> {
        let all = [self.place(), self.build(), self.targets()].concat();
        [all, words(&[("tests", self.targets().is_empty()), ("quiet", self.quiet)], [])].concat()
    }

    /// Whether it asks for a target on which simulations do not run.
    pub fn is_for_another_target(&self) -> bool {
        self.target.as_ref().is_some_and(|target| !["x86_64-unknown-linux-gnu", "host-tuple"].contains(&&**target))
    }

    /// Those that a seed file records: what decides the code in a binary.
    fn build(&self) -> Vec<String> {
        words(
            &[
                ("workspace", self.workspace),
                ("all-features", self.all_features),
                ("no-default-features", self.no_default_features),
                ("release", self.release),
            ],
            [
                ("package", self.package.clone()),
                ("exclude", self.exclude.clone()),
                ("features", self.features.clone()),
                ("profile", Vec::from_iter(self.profile.clone())),
                ("target", Vec::from_iter(self.target.clone())),
            ],
        )
    }

    fn targets(&self) -> Vec<String> {
        let Cargo { lib, bins, tests, examples, benches, all_targets, .. } = *self;
        words(
            &[
                ("lib", lib),
                ("bins", bins),
                ("tests", tests),
                ("examples", examples),
                ("benches", benches),
                ("all-targets", all_targets),
            ],
            [("bin", &self.bin), ("test", &self.test), ("example", &self.example), ("bench", &self.bench)]
                .map(|(name, it)| (name, it.clone())),
        )
    }

    /// Those that belong to one checkout, or could have cargo run anything. A seed file has none of them.
    fn place(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| Vec::from_iter(path.iter().map(|it| it.to_string_lossy().into_owned()));
        words(
            &[("locked", self.locked), ("offline", self.offline), ("frozen", self.frozen)],
            [
                ("manifest-path", path(&self.manifest_path)),
                ("target-dir", path(&self.target_dir)),
                ("config", self.config.clone()),
            ],
        )
    }

    /// How to run the tests of one target again. `target` is cargo's option for it, as in `--test=queue`.
    pub(super) fn invocation(&self, target: &str) -> Invocation {
        let cargo = [self.build(), vec![target.to_owned()]].concat();
        Invocation::Main { program: "cargo rerace".to_owned(), cargo, selection: self.place() }
    }

    /// The options for a seed file: those that it records, unless the user has said how to build.
    pub(super) fn for_file(&self, file: &Path, recorded: &[String]) -> Result<Cargo, String> {
        let command = Cargo::augment_args(clap::Command::new("cargo").no_binary_name(true));
        let parsed = command.try_get_matches_from(recorded).and_then(|matches| Cargo::from_arg_matches(&matches));
        let recorded = parsed.ok().filter(|it| it.place().is_empty()).ok_or_else(|| {
            format!(
                "{}: `cargo` may hold only cargo's options for packages, targets, features and profiles",
                file.display()
            )
        })?;
        let Cargo { manifest_path, target_dir, config, locked, offline, frozen, quiet, .. } = self.clone();
        Ok(match self.build().is_empty() && self.targets().is_empty() {
            true => Cargo { manifest_path, target_dir, config, locked, offline, frozen, quiet, ..recorded },
            false => self.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_commands_are_well_formed() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
