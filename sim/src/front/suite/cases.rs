//! Making scenarios of the tests in each binary, and giving each its share of a command.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::args::{Cargo, Cli};
use super::driven::{self, OWN_SCENARIO, Order};
use super::perform::{Folders, Share, perform};
use crate::api::{Executable, Scenario};
use crate::front::cli::Reply;
use crate::front::console::Sink;
use crate::front::context::{Context, Error};
use crate::front::settings::variable;
use crate::model::{Plan, Request};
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

    fn scenario(&self, test: &Listed) -> Scenario {
        Scenario::of_plain_test(self.name_of(test), self.executable.clone(), test.name.clone())
    }
}

/// Serves and exits, if this process is a worker.
pub(super) fn serve_if_launched() {
    let read = |file| serde_json::from_slice::<Binary>(&fs::read(file).ok()?).ok();
    if let Some(binary) = variable(SUITE_VARIABLE).and_then(read) {
        process::serve_if_launched(binary.tests.iter().map(|test| binary.scenario(test)).collect());
    }
}

/// One test.
pub(super) struct Case<'a> {
    pub binary: &'a Binary,
    pub test: &'a Listed,
    /// Unless the test is plain, it only stands for the test's own.
    pub scenario: Scenario,
    pub is_plain: bool,
}

/// The workers of one binary. They keep a patched copy of it, so those of one binary at a time are kept.
struct Bench {
    executable: Arc<Executable>,
    context: Context,
    may_have_scenarios: bool,
    _file: NamedTempFile,
}

/// One command of `cargo rerace`.
pub(super) struct Suite<'a> {
    pub context: Context,
    pub cli: &'a Cli,
    pub build: Build,
    words: &'a [OsString],
    bench: RefCell<Option<Rc<Bench>>>,
}

impl<'a> Suite<'a> {
    pub fn new(cli: &'a Cli, words: &'a [OsString], build: Build) -> Suite<'a> {
        let context = Context::new(&Entry::Main, cli.jobs, Sink::beside(cli.json));
        Suite { context, cli, build, words, bench: RefCell::default() }
    }

    fn bench(&self, cargo: &Cargo, binary: &Binary) -> Result<Rc<Bench>, String> {
        let mut slot = self.bench.borrow_mut();
        if let Some(bench) = slot.take().filter(|bench| Arc::ptr_eq(&bench.executable, &binary.executable)) {
            return Ok(slot.insert(bench).clone());
        }
        let (executable, path) = (binary.executable.clone(), &binary.executable.path);
        let prepare = || {
            let file = NamedTempFile::new()?;
            fs::write(&file, serde_json::to_vec(binary)?)?;
            io::Result::Ok((file, memchr::memmem::find(&fs::read(path)?, OWN_SCENARIO.as_bytes()).is_some()))
        };
        let (file, may_have_scenarios) =
            prepare().map_err(|error| format!("cannot run {}: {error}", path.display()))?;
        build::turn_to(path);
        let context = Context::new(&Entry::Suite(file.path().to_owned()), self.cli.jobs, Sink::beside(self.cli.json));
        let context = Context { invocation: cargo.invocation(&binary.target), ..context };
        Ok(slot.insert(Rc::new(Bench { executable, context, may_have_scenarios, _file: file })).clone())
    }

    /// Finds out what kind of test this is. In a binary that links rerace, that takes one run.
    pub fn case<'b>(&self, cargo: &Cargo, binary: &'b Binary, test: &'b Listed) -> Result<Case<'b>, Error> {
        let (bench, scenario) = (self.bench(cargo, binary)?, binary.scenario(test));
        let request = Request {
            plan: Plan::Script(Vec::new()),
            ..Target::with_defaults(&scenario).request(0, Default::default())
        };
        let probed =
            bench.may_have_scenarios.then(|| bench.context.pools.first.run(&scenario, &request)).transpose()?;
        let own = probed.and_then(|outcome| driven::stand_in(&outcome.failure?));
        Ok(Case { binary, test, is_plain: own.is_none(), scenario: own.unwrap_or(scenario) })
    }

    pub fn perform(&self, cargo: &Cargo, case: &Case<'_>, share: Share) -> Result<Reply, Error> {
        let Binary { executable, target, .. } = case.binary;
        let folder = env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
        if case.is_plain {
            let package = executable.folder.strip_prefix(&folder).unwrap_or(&executable.folder).to_owned();
            let (bench, folders) = (self.bench(cargo, case.binary)?, Folders { user: Path::new("").into(), package });
            return perform(&bench.context, &case.scenario, true, &self.cli.command, &share, &folders);
        }
        let order = Order { words: self.words.to_vec(), share, invocation: cargo.invocation(target), folder };
        let reply = driven::drive(executable, &case.test.name, &order, self.cli.json);
        Ok(reply.map_err(|error| format!("cannot run {}: {error}", case.scenario.name))?)
    }
}
