//! How a run ended.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cancellation, Choice, Event, Histogram, Question, Recording, Scene, Survey, Tried, WorkloadStep};

/// The notice of a run whose addresses differ in each launch.
pub(crate) const RANDOM_ADDRESSES: &str = "address randomisation could not be turned off, so code that depends on addresses, as hashbrown's default hasher does, \
    may run differently in each launch; allow the personality call (in Docker, with --security-opt seccomp=unconfined), or \
    link the binary as position-independent, which is cargo's default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FailureKind {
    Check,
    Panic,
    Deadlock,
    Livelock,
    Crash,
    Timeout,
    Unsupported,
    Diverged,
    /// A fault of the simulator's own.
    Internal,
}

impl FailureKind {
    pub fn name(self) -> &'static str {
        match self {
            FailureKind::Check => "check",
            FailureKind::Panic => "panic",
            FailureKind::Deadlock => "deadlock",
            FailureKind::Livelock => "livelock",
            FailureKind::Crash => "crash",
            FailureKind::Timeout => "timeout",
            FailureKind::Unsupported => "unsupported",
            FailureKind::Diverged => "diverged",
            FailureKind::Internal => "internal",
        }
    }

    /// Whether the run fails by getting nowhere.
    pub fn is_stuck(self) -> bool {
        matches!(self, FailureKind::Deadlock | FailureKind::Livelock | FailureKind::Timeout)
    }

    /// Whether simpler runs that fail so are worth looking for.
    pub fn can_be_shrunk(self) -> bool {
        !matches!(self, FailureKind::Timeout | FailureKind::Unsupported | FailureKind::Internal)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    /// The name given to `always!`; `error` when the scenario returned one; otherwise the kind's name.
    pub check: String,
    /// The same in every run of the seed. It may have several lines.
    pub message: String,
    /// What tells it from other failures of its check. See [`Identity`](super::Identity).
    pub place: Option<String>,
    /// Backtraces, where there are any to show. Not part of the fingerprint.
    pub detail: String,
}

impl Failure {
    /// A failure that has no check of its own.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Failure {
        Failure { kind, check: kind.name().to_owned(), message: message.into(), place: None, detail: String::new() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub failure: Option<Failure>,
    /// A hash of every step. Two plans that make the same choices give the same one.
    pub fingerprint: u64,
    /// A hash of the order in which threads ran, were switched and met each kind of step, whatever the time or the text.
    pub schedule: u64,
    pub steps: u64,
    pub tried: Tried,
    /// The work clock at the run's end.
    pub work: u64,
    pub simulated: Duration,
    /// What it cost, with its share of starting or rewinding a process.
    pub cpu: Duration,
    /// How many choices were not the quiet one.
    pub nonzero: u64,
    /// Each `sometimes!` whose line ran, and whether its condition was ever true.
    pub reached: BTreeMap<String, bool>,
    pub measures: BTreeMap<String, Histogram>,
    /// Each place at which work was given to a node or a runtime, and whether any of that work began.
    pub began: BTreeMap<String, bool>,
    /// The choices of a script that never came up, or whose value was no longer on offer.
    pub unused: Vec<Choice>,
    /// Limits on the usual promises, to tell the user once.
    pub notices: Vec<String>,
    /// It came to need an aim and had none, so it ended there, and must be made again with one.
    pub needs_survey: bool,
    /// A checkpoint was [sought](super::Checkpoint::Sought), and was reached.
    pub has_checkpoint: bool,
    /// Empty unless the plan was to make one.
    pub survey: Survey,
    /// A thread was busy for long enough that counts of its operations steered the run. Any rebuild may change those.
    pub was_busy: bool,
    /// Address randomisation was on, so the run may differ in another launch.
    pub has_random_addresses: bool,
    /// Nothing in it depended on its seed, so any other seed would make the same run.
    pub is_invariant: bool,
    /// These three are in step order, and empty unless the request kept them.
    pub choices: Vec<Choice>,
    pub questions: Vec<Question>,
    pub events: Vec<Event>,
    /// These two are in order, and empty unless the request kept events.
    pub workload: Vec<WorkloadStep>,
    pub cancellations: Vec<Cancellation>,
    /// What was to be kept outgrew its buffer, so the lists above stop early.
    pub truncated: bool,
    /// Only if the request had something watched.
    pub recording: Option<Box<Recording>>,
    /// What the runner has made of the recording of the same run.
    #[serde(skip)]
    pub scene: Scene,
}
