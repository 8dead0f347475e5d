//! What a scenario and the platform layer tell each other of a program.

use std::ffi::OsString;
use std::path::PathBuf;

/// How to start one.
pub(crate) struct Recipe {
    pub program: OsString,
    /// Its first argument, unless that is `program`.
    pub title: Option<OsString>,
    pub arguments: Vec<OsString>,
    pub inherits_environment: bool,
    /// `None` removes one.
    pub variables: Vec<(OsString, Option<OsString>)>,
    pub folder: Option<PathBuf>,
    pub role: Role,
}

/// What a program is to its run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A node's.
    Program,
    /// libtest, running one test.
    Test,
    /// It serves such a test or a scenario, and is not itself under test.
    Server,
    /// Likewise, but it only prepares the servers, and runs as the user.
    Setup,
}

/// One start of a program. It holds the process id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProgramId(pub i32);

/// How a program ended.
pub(crate) struct Exit {
    /// As `wait` gives it.
    pub status: i32,
    /// As in `redis-server exited with status 1`.
    pub told: String,
    /// It died of a signal that the scenario sent.
    pub was_killed: bool,
    /// The end of its output.
    pub last_words: String,
    /// It is a test, and did nothing whose result may depend on the seed.
    pub is_invariant: bool,
}

/// The end of a sentence on why a program failed, with the end of its output.
pub(crate) fn last_lines(output: &str) -> String {
    const MOST: usize = 5;
    let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
    let said = String::from_iter(lines[lines.len().saturating_sub(MOST)..].iter().map(|line| format!("\n  {line}")));
    if said.is_empty() { said } else { format!(", after printing:{said}") }
}

/// Whoever started a program. It is called as the scenario's code, on one of the program's threads.
pub(crate) trait Owner: Send + Sync {
    fn has_begun(&self);
    /// It is not called if the node crashes.
    fn has_ended(self: std::sync::Arc<Self>, exit: &Exit);
}
