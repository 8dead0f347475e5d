//! Running one command, and measuring it together with every process that it starts.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;

use crate::Result;

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time.
    pub cpu_s: f64,
    pub wall_s: f64,
    /// The peak resident memory of the largest process.
    pub peak_bytes: u64,
}

/// The command's standard output, and what it cost. It must exit with this code.
#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
pub fn run(command: &mut Command, code: i32) -> Result<(String, Cost)> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(|error| format!("{command:?}: {error}"))?;
    let mut out = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut out)?;
    // SAFETY: all zeroes is a valid `rusage`, both pointers are to locals, and the process is our own child.
    let (waited, status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        (libc::wait4(child.id() as i32, &mut status, 0, &mut usage), status, usage)
    };
    if waited < 0 || status != code << 8 {
        return Err(format!("{command:?} did not exit with {code}\n{out}").into());
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_s = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok((out, Cost { cpu_s, wall_s: started.elapsed().as_secs_f64(), peak_bytes: usage.ru_maxrss as u64 * 1024 }))
}

/// Runs a command that sweeps one scenario and must exit with this code. Gives that scenario's part of the report.
pub fn json(command: &mut Command, code: i32) -> Result<(Value, Cost)> {
    // A sweep would first replay the seed files that it finds in the current folder.
    let saved = tempfile::tempdir()?;
    command.args(["--json", "--save-dir"]).arg(saved.path());
    let (out, cost) = run(command.env("RERACE_SHARD", "0/1").stderr(Stdio::null()), code)?;
    Ok((serde_json::from_str::<Value>(&out)?["scenarios"][0].take(), cost))
}

/// The same for an ordinary sweep.
pub fn report(binary: &Path, scenario: &str, options: &[&str], code: i32) -> Result<(Value, Cost)> {
    json(Command::new(binary).args(["sweep", scenario]).args(options), code)
}

/// One in which every seed must pass.
pub fn sweep(binary: &Path, scenario: &str, setting: Option<&str>, seeds: u64, jobs: u32) -> Result<(Value, Cost)> {
    let (range, jobs) = (format!("0..{seeds}"), jobs.to_string());
    let setting = setting.into_iter().flat_map(|setting| ["--set", setting]);
    let (report, cost) =
        report(binary, scenario, &Vec::from_iter(setting.chain(["--seeds", &range, "--jobs", &jobs])), 0)?;
    all_passed(&report, scenario, seeds).map(|()| (report, cost))
}

pub fn all_passed(report: &Value, scenario: &str, seeds: u64) -> Result<()> {
    if report["passed"] != seeds {
        return Err(format!("{scenario} passed {} of {seeds} seeds", report["passed"]).into());
    }
    Ok(())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
