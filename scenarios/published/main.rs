//! Runs each case of the corpus on its buggy and its fixed release, and prints how soon the bug is found.
//!
//! A group of cases is a package beside this file, and a workspace of its own. It depends on the buggy releases, and
//! names the fixed ones in its metadata. A case that its [fixed twin](twin) leaves out has no fix yet.

#![forbid(unsafe_code)]

mod twin;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Fails unless every bug is found, and every fixed release and every case under `sound/` passes.
#[derive(Parser)]
struct Options {
    /// Groups, such as `threads`, or cases as `threads/NAME`. The default is all
    patterns: Vec<String>,
    /// How many seeds to run on each release. The default is each case's own count
    #[arg(long)]
    seeds: Option<u64>,
    /// Stop each buggy release at its first failure, and give each fixed one a tenth of the seeds
    #[arg(long)]
    quick: bool,
    /// Build the crates with optimisation
    #[arg(long)]
    release: bool,
}

#[derive(Deserialize)]
struct Listing<T> {
    scenarios: Vec<T>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    seeds: u64,
}

#[derive(Deserialize)]
struct Swept {
    seeds: u64,
    failed: u64,
    cpu_s: f64,
    failures: Vec<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    kind: String,
    message: String,
    first_seed: u64,
}

/// One group's cases, built against one set of releases.
struct Binary(PathBuf);

impl Binary {
    fn build(package: &Path, options: &[&str]) -> Result<Binary> {
        #[derive(Deserialize)]
        struct Message {
            executable: Option<PathBuf>,
        }
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--message-format=json-render-diagnostics"]).args(options).arg("--target-dir");
        let built = cargo.arg(target()?).current_dir(package).stderr(Stdio::inherit()).output()?;
        ensure!(built.status.success(), "{} does not build", package.display());
        let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Message>();
        messages.filter_map(|message| message.ok()?.executable).last().map(Binary).context("cargo built no binary")
    }

    /// Runs in an empty folder, so that no saved seed is replayed and none is left behind.
    fn run<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<Vec<T>> {
        let place = tempfile::tempdir()?;
        let ran = Command::new(&self.0)
            .args(arguments)
            .arg("--json")
            .current_dir(&place)
            .env("RERACE_SHARD", "0/1")
            .output()?;
        let listing: Listing<T> =
            serde_json::from_slice(&ran.stdout).with_context(|| String::from_utf8_lossy(&ran.stderr).into_owned())?;
        Ok(listing.scenarios)
    }

    fn sweep(&self, case: &str, seeds: u64, more: &[&str]) -> Result<Swept> {
        let range = format!("0..{seeds}");
        let swept: Swept = self
            .run(&[&["sweep", case, "--no-shrink", "--seeds", &range], more].concat())?
            .pop()
            .context("no result")?;
        if let Some(failure) =
            swept.failures.iter().find(|it| !["check", "panic", "deadlock", "livelock", "crash"].contains(&&*it.kind))
        {
            anyhow::bail!("{case} could not be judged at seed {}: {}", failure.first_seed, failure.message);
        }
        Ok(swept)
    }

    /// The CPU seconds in which a plain loop of the case fails. `None` if it finds nothing in a minute.
    fn repeat(&self, case: &str) -> Result<Option<f64>> {
        let ran = Command::new(&self.0).args(["loop", case]).output()?;
        ensure!(ran.status.success(), "the loop of {case} ended with {}", ran.status);
        Ok(String::from_utf8(ran.stdout)?.trim().parse().ok())
    }
}

fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// One target folder lets the packages share what they have in common.
fn target() -> Result<PathBuf> {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(folder().join("../../target"), PathBuf::from);
    Ok(std::path::absolute(target.join("published"))?)
}

fn row(columns: [&str; 6]) {
    let [case, rate, first, cpu, native, fixed] = columns;
    println!("{case:<44} {rate:>20} {first:>10} {cpu:>10} {native:>12}   {fixed}");
}

/// Prints the case's row. True if the bug was found and the fix is clean. If the case has a plain loop, the ratio of that one's
/// CPU time to the search's is added to `gains`.
fn judge(
    options: &Options,
    title: &str,
    case: &Case,
    buggy: &Binary,
    fixed: Option<&Binary>,
    gains: &mut Vec<f64>,
) -> Result<bool> {
    let seeds = options.seeds.unwrap_or(case.seeds);
    let first = buggy.sweep(&case.name, seeds, &[])?;
    if case.name.starts_with("sound/") {
        let seed = first.failures.first().map_or("none".to_owned(), |it| format!("FAILS {}", it.first_seed));
        row([title, &format!("{} of {}", first.failed, first.seeds), &seed, "", "", "no bug is known"]);
        return Ok(first.failed == 0);
    }
    let rate = if options.quick {
        "not measured".to_owned()
    } else {
        let Swept { failed, seeds, .. } = buggy.sweep(&case.name, seeds, &["--keep-going"])?;
        format!("{failed} of {seeds}, {:.1}%", 100.0 * failed as f64 / seeds as f64)
    };
    let after = fixed
        .map(|fixed| fixed.sweep(&case.name, if options.quick { seeds.div_ceil(10) } else { seeds }, &[]))
        .transpose()?;
    let verdict = match &after {
        None => "no fix yet".to_owned(),
        Some(Swept { seeds, failures, .. }) if failures.is_empty() => format!("passes {seeds}"),
        Some(Swept { failures, .. }) => format!("FAILS seed {}: {}", failures[0].first_seed, failures[0].message),
    };
    let seed = first.failures.first().map_or("NOT FOUND".to_owned(), |failure| failure.first_seed.to_string());
    let native = (title.starts_with("threads/") && !options.quick).then(|| buggy.repeat(&case.name)).transpose()?;
    gains.extend(native.map(|cpu| cpu.unwrap_or(60.0) / first.cpu_s));
    let native = native.map_or(String::new(), |cpu| cpu.map_or("nothing".to_owned(), |cpu| format!("{cpu:.3} s")));
    row([title, &rate, &seed, &format!("{:.3} s", first.cpu_s), &native, &verdict]);
    Ok(first.failed > 0 && after.is_none_or(|after| after.failed == 0))
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let is_wanted =
        |matches: &dyn Fn(&str) -> bool| options.patterns.is_empty() || options.patterns.iter().any(|it| matches(it));
    let mut groups = Vec::from_iter(folder().read_dir()?.flatten());
    groups.retain(|entry| entry.path().join("Cargo.toml").is_file());
    groups.sort_by_key(|entry| entry.file_name());
    let (mut judged, mut gains, mut is_good) = (Vec::new(), Vec::new(), true);
    let profile = if options.release { "--profile=release" } else { "--profile=dev" };
    for entry in groups {
        let group = entry.file_name().to_string_lossy().into_owned();
        if !is_wanted(&|pattern| pattern.split('/').next() == Some(&group)) {
            continue;
        }
        let buggy = Binary::build(&entry.path(), &[profile, "--locked"])?;
        let twin = twin::write(&entry.path(), &target()?.join("fixed").join(&group))
            .with_context(|| format!("the fixed releases of {group} cannot be set up"))?;
        let fixed = twin.map(|twin| Binary::build(&twin, &[profile])).transpose()?;
        let mended: Vec<Case> = fixed.as_ref().map_or(Ok(Vec::new()), |fixed| fixed.run(&["list"]))?;
        row(["case", "failing seeds", "first seed", "CPU to it", "plain loop", "fixed release"]);
        for case in buggy.run::<Case>(&["list"])? {
            let title = format!("{group}/{}", case.name);
            if is_wanted(&|pattern| pattern == group || pattern == title) {
                let fixed = fixed.as_ref().filter(|_| mended.iter().any(|it| it.name == case.name));
                is_good &= judge(&options, &title, &case, &buggy, fixed, &mut gains)?;
                judged.extend([group.clone(), title]);
            }
        }
    }
    if !gains.is_empty() {
        let mean = (gains.iter().map(|gain| gain.ln()).sum::<f64>() / gains.len() as f64).exp();
        println!(
            "A plain loop takes {mean:.1} times the CPU, by the geometric mean. One that finds nothing counts as a minute."
        );
    }
    let unknown = options.patterns.iter().find(|pattern| !judged.contains(pattern));
    ensure!(unknown.is_none(), "no group or case is named {:?}", unknown.unwrap_or(&String::new()));
    Ok(if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
