//! The commands and their options.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::front::settings::parse_jobs;
use crate::model::{Seeds, Shard, Strategy, parse_duration, parse_seed};
use crate::report::story::Filter;

pub(super) const EXIT_CODES: &str = "\
Exit codes:
  0  All passed, and every seed file did what it expects
  1  A failure was found, or a seed file did not do what it expects
  2  Bad usage or input
  3  Runs diverged, the code made a call that is not simulated, or rerace itself failed";

/// Deterministic simulation testing: find a race, shrink it, and run it again
#[derive(Parser)]
#[command(name = "rerace", version, after_help = EXIT_CODES)]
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
    /// Show the scenarios, their parameters and the allowed values
    List {
        /// A scenario's name, or a leading part of its path [default: all]
        #[arg(value_name = "PATTERN")]
        patterns: Vec<String>,
    },
    /// Run many seeds, and shrink and save those that fail
    Sweep(Sweep),
    /// Run seed files, or one seed, again
    Replay(Replay),
    /// Make seed files shorter, and bring them up to date with the code and with this release
    Shrink(Shrink),
    /// Find the decision that made a seed file's failure certain
    Explain(Explain),
    /// Run each seed twice, in separate launches, and compare the runs
    Verify(Selection),
    /// Join the JSON reports of several shards
    Merge(Merge),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
pub(super) struct Selection {
    /// A scenario's name, or a leading part of its path [default: all]
    #[arg(value_name = "PATTERN")]
    pub patterns: Vec<String>,
    /// The seeds from A up to, but not including, B. Also A..+COUNT and A.., where A may be a commit hash
    #[arg(long, value_name = "A..B", allow_hyphen_values = true)]
    pub seeds: Option<Seeds>,
    /// How choices are drawn from a seed
    #[arg(long, value_name = "NAME", value_enum, default_value_t)]
    pub strategy: Strategy,
    /// Set a parameter in the scenarios that declare it
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub set: Vec<(String, String)>,
}

#[derive(Args, Clone)]
pub(super) struct Sweep {
    #[command(flatten)]
    pub selection: Selection,
    /// Sweep for this long, such as 10m, shared among the scenarios
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    pub time: Option<Duration>,
    /// Make every run that has at most K non-default choices, in place of random ones [default: 2]
    #[arg(long, value_name = "K", num_args = 0..=1, require_equals = true, default_missing_value = "2")]
    pub exhaust: Option<u8>,
    /// With --exhaust, vary the choices whose labels contain this [default: holds and the scenario's own]
    #[arg(long, value_name = "TEXT", requires = "exhaust")]
    pub label: Vec<String>,
    /// Run the Ith of N shares of the seeds, counting from 0
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Go on after a failure, and save one file for each distinct failure
    #[arg(long)]
    pub keep_going: bool,
    /// Where seed files are saved, and run from before new seeds [default: seeds]
    #[arg(long, value_name = "DIR")]
    pub save_dir: Option<PathBuf>,
    /// Save failures as they were found
    #[arg(long, conflicts_with = "shrink_for")]
    pub no_shrink: bool,
    /// The CPU time for shrinking each failure [default: 2m, or up to 10s for a plain test with no --seeds or --for]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub shrink_for: Option<Duration>,
    /// Fail if some sometimes! was never reached
    #[arg(long)]
    pub require_reached: bool,
    /// List the locks, atomics and awaits that never ran, or never met another thread, in your code or in these dependencies
    #[arg(long, value_name = "CRATE", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    pub untried: Option<Vec<String>>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write a timeline of each failure into this folder
    #[arg(long, value_name = "DIR")]
    pub html_dir: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub(super) struct Replay {
    /// Seed files, folders of them, or with --seed a scenario
    #[arg(value_name = "FILE|DIR|SCENARIO", required = true)]
    pub subjects: Vec<PathBuf>,
    /// Run this seed of a scenario
    #[arg(long, value_name = "N", value_parser = parse_seed, allow_negative_numbers = true)]
    pub seed: Option<u64>,
    /// With --seed, set a parameter
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting, requires = "seed")]
    pub set: Vec<(String, String)>,
    /// How choices are drawn from the seed. A file that lists its choices draws none
    #[arg(long, value_name = "NAME", value_enum)]
    pub strategy: Option<Strategy>,
    /// Print every step
    #[arg(long)]
    pub trace: bool,
    #[command(flatten)]
    pub filter: Filter,
    /// Write a timeline as one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the trace in the Chrome trace format, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub perfetto: Option<PathBuf>,
    /// Stop at this step and wait for a debugger
    #[arg(long, value_name = "STEP")]
    pub break_at: Option<u64>,
}

#[derive(Args, Clone)]
pub(super) struct Shrink {
    /// Seed files, or folders of them
    #[arg(value_name = "FILE|DIR", required = true)]
    pub files: Vec<PathBuf>,
    /// Write the result here, and leave FILE alone
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// The CPU time for each file [default: 1,000 runs to find its failure, and 2m to shrink it]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub shrink_for: Option<Duration>,
}

#[derive(Args, Clone)]
pub(super) struct Explain {
    /// A seed file
    pub file: PathBuf,
    /// Write a timeline with the chance of failure at each step
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub(super) struct Merge {
    /// What `sweep --json` printed
    #[arg(value_name = "REPORT.json", required = true)]
    pub reports: Vec<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

impl Command {
    /// Makes each path that was typed in `folder` mean the same from anywhere.
    pub fn anchor(&mut self, folder: &Path) {
        let paths: Vec<&mut Option<PathBuf>> = match self {
            Command::Sweep(Sweep { save_dir, html_dir, .. }) => vec![save_dir, html_dir],
            Command::Replay(Replay { html, perfetto, .. }) => vec![html, perfetto],
            Command::Shrink(Shrink { out: path, .. }) | Command::Explain(Explain { html: path, .. }) => vec![path],
            _ => Vec::new(),
        };
        paths.into_iter().flatten().for_each(|path| *path = folder.join(&path));
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as flaw=none")?;
    Ok((key.to_owned(), value.to_owned()))
}
