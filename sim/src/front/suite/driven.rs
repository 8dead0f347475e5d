//! Both sides of handing a command to a test that has a scenario of its own.
//!
//! Such a test is first run as a program, like any other. There it fails at once, with a description of its scenario.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use serde::{Deserialize, Serialize};

use super::args::Cli;
use super::perform::{Folders, Share, perform};
use crate::api::{Executable, Scenario, arguments_for};
use crate::front::cli::{self, Reply};
use crate::front::console::Sink;
use crate::front::context::Context;
use crate::front::interrupt;
use crate::front::invocation::Invocation;
use crate::front::settings::variable;
use crate::model::Failure;
use crate::runner::catalog::{self, Target};
use crate::runner::process::{COMMAND_VARIABLE, Entry};

/// The check that such a test fails as a program. A binary without these words has no such test.
pub(super) const OWN_SCENARIO: &str = "a sweep inside a simulation";

#[derive(Serialize, Deserialize)]
struct Description {
    name: String,
    about: String,
    seeds: u64,
    params: BTreeMap<String, Vec<String>>,
    known_failure: Option<String>,
}

/// A scenario that can be listed and selected as the test's own, if this failure describes one. It is never run.
pub(super) fn stand_in(failure: &Failure) -> Option<Scenario> {
    let described = Some(&failure.message).filter(|_| failure.check == OWN_SCENARIO)?;
    let Description { name, about, seeds, params, known_failure } = serde_json::from_str(described).ok()?;
    let mut scenario = Scenario::blocking(name, |_| ()).about(about).seeds(seeds);
    scenario.params = params;
    Some(known_failure.iter().fold(scenario, |scenario, check| scenario.known_failure(check)))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// The whole command line.
    pub words: Vec<OsString>,
    pub share: Share,
    pub invocation: Invocation,
    /// Where it was typed.
    pub folder: PathBuf,
}

/// Starts the test for real, and waits for its reply. What it says goes to standard output, unless that is kept for JSON.
pub(super) fn drive(executable: &Executable, test: &str, order: &Order, json: bool) -> io::Result<Reply> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, serde_json::to_vec(order)?)?;
    let mut command = for_real(executable, test);
    command.env(COMMAND_VARIABLE, file.path()).stderr(if json { Stdio::inherit() } else { io::stdout().into() });
    let (mut child, mut is_told) = (command.spawn()?, false);
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        } else if interrupt::requested() && !std::mem::replace(&mut is_told, true) {
            interrupt::pass_on(&child);
        }
        thread::sleep(Duration::from_millis(5));
    };
    let reply = serde_json::from_slice(&fs::read(&file)?);
    reply.map_err(|_| io::Error::other(format!("it ended ({status}) without a result")))
}

/// Runs a test for real, with no input and no output.
pub(super) fn for_real(executable: &Executable, test: &str) -> process::Command {
    let mut command = executable.command();
    command.args(arguments_for(test)).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Does what `cargo rerace` has started this test for, and exits. Under `cargo test` it just returns.
pub(in crate::front) fn obey_if_driven(scenario: &Scenario, entry: &Entry) {
    if rerace_hooks::is_simulated() {
        let Scenario { name, about, seeds, params, .. } = scenario;
        let known_failure = scenario.expected_failure(&Target::with_defaults(scenario).params).map(str::to_owned);
        let (name, about, seeds, params) = (name.clone(), about.clone(), *seeds, params.clone());
        let description = serde_json::json!(Description { name, about, seeds, params, known_failure });
        rerace_hooks::fail!(OWN_SCENARIO, "{description}");
    }
    let Some(file) = variable(COMMAND_VARIABLE) else { return };
    let reply = cli::answer(|| {
        let mismatch =
            |cause: String| format!("cargo-rerace and this test's rerace are of different releases: {cause}");
        let order = fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let Order { words, share, invocation, folder } = order.map_err(|error| mismatch(error.to_string()))?;
        let Cli { command, jobs, .. } = Cli::read(&words).map_err(|error| mismatch(error.to_string()))?;
        catalog::validate(std::slice::from_ref(scenario))?;
        interrupt::catch().map_err(|error| format!("cannot catch Ctrl-C: {error}"))?;
        // Its workers must start in the package's folder, so from anywhere else the paths are whole.
        let package = env::current_dir().unwrap_or_default();
        let [user, package] = if folder == package { Default::default() } else { [folder, package] };
        let context = Context { invocation, ..Context::new(entry, jobs, Sink::Stderr) };
        perform(&context, scenario, false, &command, &share, &Folders { user, package })
    });
    let written = fs::write(&file, serde_json::json!(reply).to_string());
    process::exit(i32::from(written.is_err()));
}
