//! What happened in a run, as plain data.

use std::time::Duration;

use rerace::OperationId;

#[derive(Default)]
pub(super) struct Ledger {
    pub jobs: Vec<Job>,
    pub troubles: Vec<Trouble>,
}

pub(super) struct Job {
    pub name: String,
    /// When its enqueue began.
    pub offered: Duration,
    /// Whether its enqueue has succeeded. One that has not may still have taken effect.
    pub accepted: bool,
    /// How many of its first runs are to fail.
    pub failures: u32,
    pub runs: Vec<Run>,
}

/// One call of the handler.
pub(super) struct Run {
    pub worker: String,
    pub operation: OperationId,
    pub begun: Duration,
    /// Nothing while it runs, and for ever if its worker crashed.
    pub ended: Option<(Duration, Ending)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Succeeded,
    /// It returned an error, or the queue cancelled it.
    Failed,
}

/// A fault, as far as it can excuse the queue.
pub(super) struct Trouble {
    pub worker: String,
    pub harm: Harm,
    pub from: Duration,
    pub until: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Harm {
    /// The worker stood still. It may have held a lock, so any other may have waited for it.
    Stall,
    /// Its messages to the server were lost or late.
    Disconnection,
    Crash,
}

impl Job {
    pub fn has_succeeded(&self) -> bool {
        self.runs.iter().any(|run| matches!(run.ended, Some((_, Ending::Succeeded))))
    }
}

impl Trouble {
    /// How much of it falls between these times, if any does.
    pub fn within(&self, from: Duration, until: Duration) -> Option<Duration> {
        self.until.min(until).checked_sub(self.from.max(from))
    }
}
