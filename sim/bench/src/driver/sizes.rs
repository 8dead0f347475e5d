//! What a seed or a shrink costs by each way of calling rerace, at a small and a large size.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use serde_json::Value;

use crate::sample::{self, Cost};
use crate::{Options, Result};

/// A size, and how many seeds to run at it.
type Sweep = (u64, u64);

/// The tests of `tests/plain.rs`, each with its options, and with a small and a large sweep.
const PLAIN: [(&str, &[&str], [Sweep; 2]); 4] = [
    ("messages", &[], [(1, 2000), (10_000, 500)]),
    ("selects", &["--with", "postgres"], [(1, 500), (100, 200)]),
    ("children", &[], [(1, 500), (10, 200)]),
    ("megabytes", &[], [(20, 100), (200, 20)]),
];

#[derive(Serialize)]
pub struct Sizes {
    /// The CPU time of a native launch of `messages` at size 1.
    pub launch_s: f64,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: &'static str,
    pub size: u64,
    pub cpu_s: f64,
    pub peak_bytes: u64,
}

pub fn all(options: &Options) -> Result<Sizes> {
    let (launch_s, mut rows) = (launch(options)?, Vec::new());
    let mut add = |name, size, times: u64, cost: Cost, less: f64| {
        rows.push(Row { name, size, cpu_s: (cost.cpu_s - less) / times as f64, peak_bytes: cost.peak_bytes });
    };
    let sizes = if options.smoke { 1 } else { 2 };
    for (name, with, both) in PLAIN {
        eprintln!("measuring {name}");
        for (size, seeds) in both.into_iter().take(sizes) {
            let (sweep, seeds) = (|seeds| plain_sweep(options, name, with, size, seeds), options.seeds(seeds));
            // The first fills the caches. The second is what cargo and the launch cost.
            let (_, one) = (sweep(1)?, sweep(1)?);
            add(name, size, seeds, sweep(1 + seeds)?, one.cpu_s);
        }
    }
    eprintln!("measuring a workload and a shrink");
    for size in [100, 10_000].into_iter().take(sizes) {
        let seeds = options.seeds(1000);
        let (_, cost) = sample::sweep(&options.on_rerace, "workload", Some(&format!("calls={size}")), seeds, 1)?;
        add("workload", size, seeds, cost, 0.0);
    }
    for size in [100, 10_000].into_iter().take(sizes) {
        let (_, cost) =
            sample::report(&options.on_rerace, "shrink", &["--set", &format!("draws={size}"), "--jobs", "1"], 1)?;
        add("shrink", size, 1, cost, 0.0);
    }
    Ok(Sizes { launch_s, rows })
}

/// Has cargo, or `cargo-rerace`, build the plain tests.
fn on_plain_tests<'a>(options: &Options, command: &'a mut Command) -> &'a mut Command {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    command.args(["test", "--test", "plain", "--features", "plain", "--manifest-path"]).arg(manifest);
    command.args((!options.smoke).then_some("--release")).stderr(Stdio::null())
}

fn launch(options: &Options) -> Result<f64> {
    let mut cargo = Command::new("cargo");
    let (out, _) = sample::run(on_plain_tests(options, &mut cargo).args(["--no-run", "--message-format=json"]), 0)?;
    let executable = |line| serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(PathBuf::from);
    let binary = out.lines().find_map(executable).ok_or("cargo built no test")?;
    let once = |_| Ok(sample::run(Command::new(&binary).args(["--exact", "messages"]).env("SIZE", "1"), 0)?.1.cpu_s);
    Ok(sample::median((0..options.seeds(1000)).map(once).collect::<Result<Vec<_>>>()?))
}

fn plain_sweep(options: &Options, test: &str, with: &[&str], size: u64, seeds: u64) -> Result<Cost> {
    let mut command = Command::new(&options.cargo_rerace);
    on_plain_tests(options, command.arg("rerace")).args([test, "--seeds", &format!("0..{seeds}"), "--jobs", "1"]);
    let (report, cost) = sample::json(command.args(with).env("SIZE", size.to_string()), 0)?;
    sample::all_passed(&report, test, seeds).map(|()| cost)
}
