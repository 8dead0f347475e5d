//! Measures the binaries that `run` has built, and prints the results.

mod compare;
mod finding;
mod sample;
mod scaling;
mod sizes;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use serde::Serialize;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Compares rerace with turmoil, madsim and shuttle, in CPU time
#[derive(Parser)]
#[command(bin_name = "sim/bench/run")]
struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Only check that everything runs, briefly and in a debug build. The figures mean nothing
    #[arg(long)]
    smoke: bool,
    /// A `rerace` binary to run lease/takeover-race with, in place of building one
    #[arg(long, value_name = "FILE")]
    scenarios: PathBuf,
    /// A `cargo-rerace` binary to run the plain tests with, in place of building one
    #[arg(long, value_name = "FILE")]
    cargo_rerace: PathBuf,
    #[arg(long, hide = true)]
    on_rerace: PathBuf,
    #[arg(long, hide = true)]
    on_turmoil: PathBuf,
    #[arg(long, hide = true)]
    on_madsim: PathBuf,
    #[arg(long, hide = true)]
    races_on_rerace: PathBuf,
    #[arg(long, hide = true)]
    races_on_shuttle: PathBuf,
}

impl Options {
    fn rounds(&self) -> u32 {
        if self.smoke { 1 } else { 5 }
    }

    /// How many starting seeds a time to the first failure is the median of.
    fn starts(&self) -> u64 {
        if self.smoke { 1 } else { 15 }
    }

    fn percent(&self) -> u64 {
        if self.smoke { 2 } else { 100 }
    }

    fn seeds(&self, full: u64) -> u64 {
        if self.smoke { full.div_ceil(200) } else { full }
    }
}

#[derive(Serialize)]
struct Report {
    workloads: Vec<compare::Row>,
    two_jobs_speed_up: f64,
    ten_times_the_length: scaling::Growth,
    ten_times_the_seeds: scaling::Growth,
    takeover_race: Vec<scaling::Rate>,
    own_workloads: Vec<scaling::Rate>,
    sizes: sizes::Sizes,
    thread_races: Vec<finding::ThreadRace>,
    lease_race: finding::LeaseRace,
}

impl Report {
    fn measure(options: &Options) -> Result<Report> {
        Ok(Report {
            workloads: compare::all(options)?,
            two_jobs_speed_up: scaling::two_jobs(options)?,
            ten_times_the_length: scaling::longer_run(options)?,
            ten_times_the_seeds: scaling::longer_sweep(options)?,
            takeover_race: scaling::takeover_race(options)?,
            own_workloads: scaling::own_workloads(options)?,
            sizes: sizes::all(options)?,
            thread_races: finding::thread_races(options)?,
            lease_race: finding::lease_race(options)?,
        })
    }

    fn print(&self) {
        let line = |name: &str, cells: [String; 5], peaks: &str| {
            println!("{name:<20}{}   {peaks}", cells.map(|cell| format!("{cell:>11}")).concat());
        };
        line("per CPU second", ["rerace", "turmoil", "madsim", "x turmoil", "x madsim"].map(String::from), "peak MB");
        for row in &self.workloads {
            let cells = [row.rerace, row.turmoil, row.madsim, row.rerace / row.turmoil, row.rerace / row.madsim];
            let peaks = [row.peak_bytes.rerace, row.peak_bytes.turmoil, row.peak_bytes.madsim].map(megabytes);
            line(&format!("{} ({})", row.name, row.unit), cells.map(figure), &peaks.join(" / "));
        }
        println!("\ntwo jobs: {}x one job", figure(self.two_jobs_speed_up));
        for (what, growth) in [("length", &self.ten_times_the_length), ("seeds", &self.ten_times_the_seeds)] {
            println!("ten times the {what}: {}x the CPU, {}x the memory", figure(growth.cpu), figure(growth.memory));
        }
        for (prefix, rates) in [("lease/takeover-race on ", &self.takeover_race), ("", &self.own_workloads)] {
            for it in rates {
                let (rate, peak) = (figure(it.seeds_per_cpu_s), megabytes(it.peak_bytes));
                println!("{prefix}{}: {rate} seeds per CPU second, peak {peak} MB", it.name);
            }
        }
        println!("\na native launch of a test: {} CPU ms", figure(self.sizes.launch_s * 1e3));
        for sizes::Row { name, size, cpu_s, peak_bytes } in &self.sizes.rows {
            let ([cpu, launches], peak) =
                ([cpu_s * 1e3, cpu_s / self.sizes.launch_s].map(figure), megabytes(*peak_bytes));
            println!("{name} at size {size}: {cpu} CPU ms, or {launches} launches, peak {peak} MB");
        }
        println!();
        line("CPU ms to a failure", ["first", "shuttle's", "each", "shuttle's", "x shuttle"].map(String::from), "");
        for finding::ThreadRace { name, to_first_failure: first, for_each_failure: each } in &self.thread_races {
            line(
                name,
                [first[0] * 1e3, first[1] * 1e3, each[0] * 1e3, each[1] * 1e3, each[0] / each[1]].map(figure),
                "",
            );
        }
        let finding::LeaseRace { rerace, turmoil, madsim } = self.lease_race;
        let [rerace, turmoil, madsim] = [rerace, turmoil, madsim].map(|seconds| figure(seconds * 1e3));
        println!("CPU ms to the lease race's first failure: rerace {rerace}, turmoil {turmoil}, madsim {madsim}");
    }
}

/// To three significant digits.
fn figure(value: f64) -> String {
    format!("{value:.2e}").parse().unwrap_or(value).to_string()
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / 1e6)
}

fn main() -> ExitCode {
    let options = Options::parse();
    match Report::measure(&options) {
        Ok(report) if options.json => println!("{}", serde_json::to_string_pretty(&report).expect("it has no maps")),
        Ok(report) => report.print(),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
