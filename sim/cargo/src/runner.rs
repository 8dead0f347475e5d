//! Learning how cargo runs each binary, by being its runner.
//!
//! Its environment comes from the manifest, from build scripts and from cargo's configuration. Only cargo knows it all.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use rerace::__suite::Executable;

/// Tells this binary that cargo has started it as its runner.
const RECORD: &str = "RERACE_INTERNAL_RECORD";
/// The one target where simulations run.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

/// Prints how the binary was to be run in place of running it, if cargo has started this process as its runner. The
/// environment may hold secrets, so it goes through a pipe and never to a file.
pub fn record_if_asked() -> Option<ExitCode> {
    let path = env::var_os(RECORD).and(env::args_os().nth(1))?;
    let record = || {
        let (folder, variables) = (env::current_dir()?, env::vars_os().filter(|(name, _)| name != RECORD).collect());
        let line = serde_json::to_string(&Executable { path: folder.join(path), folder, variables, libraries: None })?;
        writeln!(io::stdout(), "{line}")
    };
    Some(record().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

/// The binaries that this `cargo test` would run, once they have been built for [`TARGET`].
pub fn executables(cargo_test: impl Fn() -> Command) -> io::Result<Vec<Executable>> {
    let own = env::current_exe()?.to_string_lossy().into_owned();
    // The last `--config` comes before any runner that the user has set, but cargo refuses a list in place of a string and a
    // string in place of a list. It splits a string at spaces, which this name for our own binary does not have.
    let forms = [toml::Value::from(vec![own]), format!("/proc/{}/exe", std::process::id()).into()];
    let mut refusals = Vec::new();
    for runner in forms {
        let mut command = cargo_test();
        command.arg(format!("--config=target.{TARGET}.runner={runner}")).env(RECORD, "1");
        // Even a binary that got past the runner would then run no test.
        let output = command.args(["--", "--list"]).output()?;
        if output.status.success() {
            return read(&String::from_utf8_lossy(&output.stdout));
        }
        refusals.push(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    }
    Err(io::Error::other(refusals.swap_remove(0)))
}

fn read(lines: &str) -> io::Result<Vec<Executable>> {
    let ours = BTreeMap::from_iter(env::vars_os());
    let read = |line: &str| {
        let mut executable: Executable = serde_json::from_str(line)?;
        executable.variables.retain(|(name, value)| ours.get(name) != Some(value));
        Ok(executable)
    };
    lines.lines().map(read).collect()
}
