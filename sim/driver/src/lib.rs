//! Running a rerace binary from a test, as a user would.

#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// Runs a binary in a folder of its own, where whatever it saves is thrown away.
pub struct Driver {
    binary: &'static str,
    folder: TempDir,
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl Driver {
    /// Takes the binary's path, as `env!("CARGO_BIN_EXE_name")` gives it.
    pub fn new(binary: &'static str) -> Driver {
        Driver { binary, folder: TempDir::new().expect("a temporary folder") }
    }

    /// The folder that commands run in.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A command with these arguments, split at spaces, and none of the variables that the runner heeds.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.binary);
        command.args(arguments.split_whitespace()).current_dir(self.folder());
        let heeded = ["RERACE_", "GITHUB_", "SLURM_", "JOB_COMPLETION_", "CI_PIPELINE_"];
        for (name, _) in std::env::vars_os() {
            if heeded.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a command to its end, with more arguments, such as paths, that are not split at spaces.
    pub fn run_on(&self, arguments: &str, more: impl IntoIterator<Item: AsRef<OsStr>>) -> Ran {
        Ran::of(self.command(arguments).args(more))
    }
}

impl Ran {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().expect("the binary starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// Demands this exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}\n{}", self.out, self.err);
        self
    }

    /// Demands this text on standard output or standard error.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Ran {
        assert!(self.out.contains(text) || self.err.contains(text), "{text:?} is not in\n{}{}", self.out, self.err);
        self
    }

    /// Its standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.out, self.err))
    }

    /// The result of each scenario, from the JSON of a `sweep`, `verify` or `merge`.
    #[track_caller]
    pub fn scenarios(&self) -> Vec<Value> {
        let Value::Array(scenarios) = self.json()["scenarios"].take() else { panic!("no scenarios in {}", self.out) };
        scenarios
    }
}

/// The step of the first line of a story or a trace that has these words.
pub fn step_of<'a>(lines: &'a str, words: &str) -> &'a str {
    let line = lines.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("no {words:?} in\n{lines}"));
    line.split_whitespace().next().unwrap()
}

/// Runs a replay with `--break-at`, gives gdb these commands there, and lets the run end. Returns gdb's run, and the
/// replay's output.
pub fn debug(replay: &mut Command, commands: &[&str]) -> (Ran, String) {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    Ran::of(Command::new("gdb").arg("--version")).exits(0);
    let mut replay = replay.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut remarks = BufReader::new(replay.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut after = |words: &str| remarks.find_map(|line| Some(line.split_once(words)?.1.to_owned())).unwrap();
    let (process, advice) = (after("attach with: gdb -p "), after("before you continue there: "));
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-p", &process, "-ex", &advice]).env_remove("DEBUGINFOD_URLS");
    let gdb = Ran::of(gdb.args(commands.iter().chain(&["delete", "continue"]).flat_map(|command| ["-ex", command])));
    if !gdb.out.contains("exited normally") {
        replay.kill().unwrap();
    }
    (gdb, String::from_utf8(replay.wait_with_output().unwrap().stdout).unwrap())
}
