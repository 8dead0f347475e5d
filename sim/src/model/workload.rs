//! A workload that the seed wrote, and the futures that it dropped.

use serde::{Deserialize, Serialize};

use super::Frame;

/// The labels of a workload's choices begin with this. Shrinking keeps those while it looks for another schedule.
pub(crate) const WORKLOAD: &str = "workload ";
/// The label under which each step picks its operation. The occurrence is the step's number.
pub const WORKLOAD_OPERATION: &str = "workload operation";
/// Likewise, for which client takes the step.
pub const WORKLOAD_CLIENT: &str = "workload client";
/// Likewise, for how many calls it makes.
pub const WORKLOAD_CALLS: &str = "workload calls";

/// The label that decides whether clients are tasks or threads.
pub const WORKLOAD_HOSTS: &str = "workload clients are";
/// The labels of a step's numbers and cancellations begin with this, and go on with the step's number and a space.
pub const WORKLOAD_STEP: &str = "workload step ";
/// The label of a marked future's polls is this and the future's number on its node.
pub(crate) const CANCEL_FUTURE: &str = "cancel future ";

/// One client's calls of one operation, as far as they got. Its texts are not yet escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WorkloadStep {
    /// The steps of one round may overlap, unless they are one client's.
    pub round: u64,
    pub who: String,
    pub calls: u64,
    pub text: String,
}

/// A future that was dropped while it was pending.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cancellation {
    /// The step that recorded it.
    pub step: u64,
    /// The return addresses at which it last took its waker, innermost first. Empty if it never did.
    pub stack: Vec<u32>,
    /// Whether that was in its last poll.
    pub is_sure: bool,
    /// Where the test marked it.
    pub marked_at: (String, u32),
}

impl Cancellation {
    pub fn marked_at(&self) -> Frame {
        Frame { function: String::new(), line: Some(self.marked_at.clone()) }
    }
}
