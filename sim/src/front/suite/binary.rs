//! A binary of tests, and the workers that run its plain ones.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Cargo;
use crate::api::{Executable, Scenario};
use crate::front::console::Console;
use crate::front::context::Context;
use crate::front::registry::Registry;
use crate::front::settings::variable;
use crate::runner::build;
use crate::runner::catalog::Target;
use crate::runner::process::{self, Entry, SUITE_VARIABLE};

/// Has cargo build the tests, and gives their binaries.
pub type Build = fn(&Cargo) -> Result<Vec<Binary>, String>;

/// A binary that libtest runs.
#[derive(Serialize, Deserialize)]
pub struct Binary {
    /// What the names of its tests begin with: the package, and unless it is the library's, the target.
    pub prefix: String,
    /// cargo's option that selects it, as in `--test=queue`.
    pub target: String,
    /// How to run it.
    pub executable: Arc<Executable>,
    /// All that it has.
    pub tests: Vec<Listed>,
    /// The values that its manifests give to parameters.
    pub defaults: BTreeMap<String, String>,
}

/// A test, as libtest lists it.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// With its modules.
    pub name: String,
    /// Whether it is marked `#[ignore]`.
    pub is_ignored: bool,
}

impl Binary {
    pub(super) fn name_of(&self, test: &Listed) -> String {
        format!("{}/{}", self.prefix, test.name)
    }

    pub(super) fn scenario(&self, test: &Listed) -> Scenario {
        Scenario::of_plain_test(self.name_of(test), self.executable.clone(), test.name.clone())
    }

    /// Makes the manifests' values the defaults of those parameters that the scenario has.
    pub(super) fn configure(&self, scenario: &mut Scenario) -> Result<(), String> {
        for (key, value) in
            self.defaults.iter().filter(|(key, _)| scenario.params.contains_key(*key)).collect::<Vec<_>>()
        {
            Target::with_defaults(scenario).set(key, value).map_err(|cause| format!("in Cargo.toml, {cause}"))?;
            let values = scenario.params.get_mut(key).expect("it has the parameter");
            values.retain(|other| other != value);
            values.insert(0, value.clone());
        }
        Ok(())
    }
}

/// Serves and exits, if this process is a worker.
pub(super) fn serve_if_launched() {
    let read = |file| serde_json::from_slice::<Binary>(&fs::read(file).ok()?).ok();
    if let Some(binary) = variable(SUITE_VARIABLE).and_then(read) {
        process::serve_if_launched(binary.tests.iter().map(|test| binary.scenario(test)).collect());
    }
}

/// A binary that has been built, ready for its tests to be run.
pub(super) struct Loaded {
    pub binary: Binary,
    /// The options that it was built with.
    pub cargo: Cargo,
    pub registry: Registry,
    pub context: Rc<Context>,
    /// Tells the workers of the binary. It has no name, so that no kill can leave it behind.
    _description: File,
}

impl Loaded {
    pub fn new(binary: Binary, cargo: &Cargo, jobs: Option<usize>, console: Arc<Console>) -> Result<Loaded, String> {
        let path = &binary.executable.path;
        let prepare = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(&serde_json::to_vec(&binary)?)?;
            io::Result::Ok((file, Registry::of(path)?))
        };
        let (file, registry) = prepare().map_err(|error| format!("cannot run {}: {error}", path.display()))?;
        let entry = Entry::Suite(name_of_open(&file));
        let (invocation, build) = (cargo.invocation(&binary.target), build::Build::of(path));
        let context = Rc::new(Context { invocation, build, ..Context::new(&entry, jobs, console) });
        Ok(Loaded { binary, cargo: cargo.clone(), registry, context, _description: file })
    }
}

/// How another process can open a file that this one has open.
#[cfg(unix)]
fn name_of_open(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(not(unix))]
fn name_of_open(_: &File) -> PathBuf {
    PathBuf::new()
}
