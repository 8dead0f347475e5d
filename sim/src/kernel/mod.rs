//! The model of a machine: time, threads, nodes and sockets, in safe Rust with no system calls.
//!
//! Nothing here blocks. A call that must wait marks the current thread as blocked and returns; the caller, in
//! [`sys`](crate::sys), then asks [`Kernel::next_thread`] whom to switch to.

mod alarms;
mod choices;
mod clock;
mod findings;
#[cfg_attr(not(any(feature = "turmoil", madsim)), allow(dead_code))]
mod guest;
mod hold;
pub(crate) mod net;
mod node;
mod scheduler;
mod table;
#[cfg(test)]
mod tests;
mod trace;
mod wait;

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::AtomicU64;

use rustc_hash::FxHashMap;

pub(crate) use clock::{Time, nanos};
pub(crate) use hold::{HoldId, Trigger};
pub(crate) use node::NodeId;
pub(crate) use scheduler::ThreadId;
pub(crate) use wait::Object;

use crate::model::{Failure, Outcome, Request};

/// Why the run cannot simply go on.
pub(crate) enum Halt {
    Fail(Box<Failure>),
    /// The step that a debugger asked for has been taken.
    Break,
}

pub(crate) struct Kernel {
    pub seed: u64,
    pub now: Time,
    pub halt: Option<Halt>,
    /// Filled in as the run goes.
    pub outcome: Outcome,

    origins: clock::Origins,
    alarms: alarms::Alarms<clock::Alarm>,

    threads: Vec<scheduler::Thread>,
    /// Each thread's node and ordinal, as in `a.1`.
    labels: Vec<String>,
    ready: VecDeque<ThreadId>,
    current: ThreadId,
    waits: FxHashMap<Object, wait::WaitList>,

    nodes: Vec<node::Node>,
    node_names: FxHashMap<String, NodeId>,
    holds: table::Table<hold::Hold>,
    deadlines: BTreeSet<Time>,

    net: net::Net,
    choices: choices::Choices,
    trace: trace::Trace,
    operations: FxHashMap<u64, (NodeId, String)>,
}

impl Kernel {
    /// A machine with the node `main` and no thread. `progress` follows the step count, for a watchdog.
    pub fn new(request: &Request, max_steps: u64, progress: &'static AtomicU64) -> Kernel {
        let mut kernel = Kernel {
            seed: request.seed,
            now: Time::START,
            halt: None,
            outcome: Outcome::default(),
            origins: clock::Origins::new(request.seed),
            alarms: alarms::Alarms::new(),
            threads: Vec::new(),
            labels: Vec::new(),
            ready: VecDeque::new(),
            current: 0,
            waits: FxHashMap::default(),
            nodes: Vec::new(),
            node_names: FxHashMap::default(),
            holds: table::Table::default(),
            deadlines: BTreeSet::new(),
            net: net::Net::default(),
            choices: choices::Choices::new(request),
            trace: trace::Trace::new(request, max_steps, progress),
            operations: FxHashMap::default(),
        };
        kernel.node_named("main");
        kernel
    }
}
