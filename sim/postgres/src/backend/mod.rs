//! The real server's side of the bridge: blocking calls, which a run makes inside `real_io` only.

mod connection;
mod scrub;
mod stepper;
mod version;

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use connection::Connection;
pub(crate) use stepper::{Gate, GateKind, SessionId, Step, Stepper, Stop};

/// Where things are in a cluster's folder.
#[derive(Clone)]
pub(crate) struct ClusterPaths(PathBuf);

impl ClusterPaths {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(".s.PGSQL.5432")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn turn(&self) -> PathBuf {
        self.0.join("data/turn")
    }
}

/// What a backend is told, through a file, each time that it is let run. `gates.sql` reads it.
pub(crate) struct Turn<'a> {
    pub clock: SystemTime,
    pub statement_start: SystemTime,
    pub transaction_start: SystemTime,
    /// A table whose read gate is to be passed without stopping.
    pub skip: &'a str,
    /// After how many rows to stop next, or 0 for never.
    pub row_stride: u32,
}

impl Turn<'_> {
    /// Outside a run the gates are open and the clock stands at the start of 2000.
    pub const OUTSIDE: &'static str = "0\n946684800000000\n946684800000000\n946684800000000\n\n0\n";

    /// Whatever a longer turn left in the file comes after the last line, and is not read.
    fn encode(&self, lock: u32) -> String {
        let micros = |time: SystemTime| match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_micros() as i64,
            Err(before) => -(before.duration().as_micros() as i64),
        };
        let [clock, statement, transaction] = [self.clock, self.statement_start, self.transaction_start].map(micros);
        format!("{lock}\n{clock}\n{statement}\n{transaction}\n{}\n{}\n", self.skip.replace('\n', " "), self.row_stride)
    }
}

/// Signals a backend. Every `pid` comes from our own cluster, over its private socket.
pub(crate) fn signal(pid: i32, signal: i32) {
    assert!(pid > 1, "{pid} is not a backend's process id");
    // SAFETY: `kill` has no preconditions.
    unsafe { libc::kill(pid, signal) };
}
