//! An empty folder to run commands in, and the files that they leave there.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rerace_testbed::driver::{Driver, Ran};
use serde_json::Value;

pub struct Place(Driver);

impl Place {
    /// Its commands go to the testbed's binary.
    pub fn new() -> Place {
        Place(rerace_testbed::driver!())
    }

    /// Its commands go to this test binary.
    pub fn for_tests() -> Place {
        Place(Driver::new(std::env::current_exe().unwrap().to_str().unwrap().to_owned().leak()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.folder().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Replaces text that the file must have.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{from} is not in\n{text}");
        self.write(name, &text.replace(from, to));
    }

    /// Leading `NAME=value` words set its environment, as in a shell.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.0.command("");
        let mut words = words.split_whitespace().peekable();
        while let Some((name, value)) = words.next_if(|word| word.contains('=')).and_then(|word| word.split_once('=')) {
            command.env(name, value);
        }
        command.args(words);
        command
    }

    /// Runs a command, which must exit with this code.
    #[track_caller]
    pub fn run(&self, code: i32, words: &str) -> Ran {
        Ran::of(&mut self.command(words)).exits(code)
    }

    /// Like [`run`](Place::run), with `--json`.
    #[track_caller]
    pub fn json(&self, code: i32, words: &str) -> Value {
        self.run(code, &format!("{words} --json")).json()
    }

    /// Sweeps until a seed fails, and returns its file.
    #[track_caller]
    pub fn failure(&self, words: &str) -> String {
        let report = self.json(1, &format!("sweep {words}"));
        report["scenarios"][0]["failures"][0]["file"].as_str().unwrap().to_owned()
    }
}
