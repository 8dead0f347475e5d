//! `cargo rerace` on small packages that have never heard of rerace.

mod building;
mod files;
mod first_run;
mod harm;
mod races;
mod servers;
mod tools;
mod verdicts;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rerace_driver::{Driver, Ran};
use serde_json::Value;

/// A seat that two threads may both book.
const RACE: &str = include_str!("specimens/race.rs");

/// A folder of packages, in which commands are run.
struct Project(Driver);

impl Project {
    fn empty() -> Project {
        Project(Driver::new(env!("CARGO_BIN_EXE_cargo-rerace")))
    }

    /// One package named `shop`, with this library and more lines for its manifest.
    fn new(library: &str, manifest: &str) -> Project {
        let project = Project::empty();
        project.package(".", "shop", library, &format!("{manifest}\n[workspace]"));
        project
    }

    fn package(&self, folder: &str, name: &str, library: &str, manifest: &str) {
        let head = format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"");
        self.write(&format!("{folder}/Cargo.toml"), &format!("{head}\n{manifest}\n"));
        self.write(&format!("{folder}/src/lib.rs"), library);
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.folder().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(&format!("rerace {arguments}"));
        command.env("CARGO_TARGET_DIR", self.path("target")).env_remove("RUST_BACKTRACE");
        command
    }

    fn run_in(&self, folder: &str, arguments: &str) -> Ran {
        Ran::of(self.command(arguments).current_dir(self.path(folder)))
    }

    fn run(&self, arguments: &str) -> Ran {
        self.run_in(".", arguments)
    }

    /// Runs a command that a report has printed.
    fn obey(&self, command: &Value) -> Ran {
        self.run(command.as_str().unwrap().strip_prefix("cargo rerace ").unwrap())
    }
}

fn names(ran: &Ran) -> Vec<String> {
    ran.scenarios().iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

/// The result of the test whose name ends so.
#[track_caller]
fn result(ran: &Ran, name: &str) -> Value {
    let found = ran.scenarios().into_iter().find(|it| it["name"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {}", ran.out))
}
