//! Which run to make, and what to keep of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::Aim;
use super::{Choice, Logging, PlainSites, Startup, Watch};

/// How a search draws its choices. It is part of what a seed means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Strategy {
    /// One of the others for each seed, with fault and preemption rates that vary by seed
    #[default]
    Default,
    /// Every choice at random, at fixed rates
    Uniform,
    /// Threads run by priority, and a few random steps change the priorities
    Pct,
    /// Holds, pauses and skews aimed at the scenario's deadlines
    Deadline,
}

/// Where a run's choices come from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Plan {
    /// The strategy draws them from the seed.
    #[default]
    Search,
    /// Exactly these, and the quiet value everywhere else.
    Script(Vec<Choice>),
    /// The script for the steps before `step`, then the strategy, drawing afresh for each `salt`.
    Branch { script: Vec<Choice>, step: u64, salt: u64 },
    /// Exactly these among a workload's choices. The strategy draws all others, afresh for each `salt`.
    Reschedule { workload: Vec<Choice>, salt: u64 },
    /// Like `Search`, but no hold is taken, and the outcome has a [`Survey`](super::Survey). It ends early once the
    /// work clock has passed `most_work`. With `logging` it looks for plain accesses that threads share.
    Survey { most_work: u64, logging: Option<Logging> },
}

/// What to bring back beyond the verdict. None of it changes the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Keep {
    pub choices: bool,
    /// Every decision that came up, except preemptions at allocations and atomics.
    pub questions: bool,
    /// With `questions`, those preemptions too. There is one for each that is made while another thread is ready.
    pub preemptions: bool,
    /// The steps to keep. Unless this is empty, a failure also carries its backtraces, which are slow to make.
    pub events: Range<u64>,
    /// What a recorder is to see, for the outcome's recording.
    pub watch: Option<Box<Watch>>,
}

impl Keep {
    /// The choices and the whole trace.
    pub fn trace() -> Keep {
        Keep { choices: true, events: 0..u64::MAX, ..Keep::default() }
    }
}

/// The first part of a run, which is the same for a block of seeds. It ends at the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The block's first, which stands in for the run's own until then.
    pub seed: u64,
    pub end: Checkpoint,
}

impl Setup {
    /// Enough that a set-up of a second adds a few milliseconds to each.
    const SEEDS: u64 = 256;

    /// That of this seed's block.
    pub fn of(seed: u64, end: Checkpoint) -> Setup {
        Setup { seed: seed - seed % Setup::SEEDS, end }
    }
}

/// Where a set-up ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Checkpoint {
    /// Once the servers are ready.
    BeforeBody,
    /// Where the body first asks for one.
    InBody,
    /// Likewise, if it does. The run only finds that out, and ends there.
    Sought,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub scenario: String,
    /// A value for every parameter that the scenario declares.
    pub params: BTreeMap<String, String>,
    pub seed: u64,
    pub strategy: Strategy,
    pub plan: Plan,
    pub keep: Keep,
    /// Where a strategy puts its switches and holds. The pool fills it in from a survey.
    pub aim: Option<Aim>,
    /// The plain loads and stores at which threads can be switched. The pool fills it in too.
    pub plain_sites: Option<Arc<PlainSites>>,
    /// How to start the servers that the parameters name. The pool fills this in as well.
    pub servers: Vec<Startup>,
    /// And this, if the scenario has a checkpoint.
    pub setup: Option<Setup>,
    /// The pool has not yet worked out the aim and the sites, so the run must end as soon as it needs either.
    pub awaits_survey: bool,
    /// Stop at this step, on the simulated thread's stack, until a debugger attaches.
    pub break_at: Option<u64>,
    /// Unless zero, the heap and the stacks lie elsewhere than the seed puts them, as they would in another build.
    pub relocation: u64,
    /// Let panics unwind, whatever the scenario says.
    pub allows_panics: bool,
}

impl Request {
    /// Whether it wants to see or to stop at any step, which may be one of the set-up's.
    pub fn is_watched(&self) -> bool {
        !self.keep.events.is_empty() || self.keep.watch.is_some() || self.break_at.is_some()
    }
}
