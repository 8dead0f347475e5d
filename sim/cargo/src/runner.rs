//! Learning how cargo runs each binary, by being its runner.
//!
//! Its environment comes from the manifest, from build scripts and from cargo's configuration. Only cargo knows it all.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use rerace::__suite::Executable;

/// Names the file that the runner adds a line to.
const RECORD: &str = "RERACE_INTERNAL_RECORD";
/// The one target where simulations run. A runner for it comes before any that the user has for a `cfg`.
const TARGET: &str = "x86_64-unknown-linux-gnu";

/// Notes down the binary in place of running it, if cargo has started this process as its runner.
pub fn record_if_asked() -> Option<ExitCode> {
    let (file, path) = (env::var_os(RECORD)?, env::args_os().nth(1)?);
    let record = || {
        let (folder, variables) = (env::current_dir()?, env::vars_os().filter(|(name, _)| name != RECORD).collect());
        let line = serde_json::to_string(&Executable { path: folder.join(path), folder, variables, libraries: None })?;
        writeln!(File::options().append(true).open(file)?, "{line}")
    };
    Some(record().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

/// The binaries that this `cargo test` would run, once they have been built.
pub fn executables(mut cargo_test: Command) -> io::Result<Vec<Executable>> {
    let file = tempfile::NamedTempFile::new()?;
    let runner = toml::Value::from(vec![env::current_exe()?.to_string_lossy().into_owned()]);
    let output =
        cargo_test.arg(format!("--config=target.{TARGET}.runner={runner}")).env(RECORD, file.path()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    let ours = BTreeMap::from_iter(env::vars_os());
    let read = |line: &str| {
        let mut executable: Executable = serde_json::from_str(line)?;
        executable.variables.retain(|(name, value)| ours.get(name) != Some(value));
        Ok(executable)
    };
    fs::read_to_string(file)?.lines().map(read).collect()
}
