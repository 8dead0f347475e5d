//! What a scenario's runs are like, as far as a search needs to know before it starts one.
//!
//! A seed cannot know which words will turn out to be shared, or how many points are still to come. By itself it would
//! spend its switches and its holds on the first few chances. A survey tells it. That is a run of a fixed seed, so it is
//! the same in every sweep of one build, and a seed still means one run.

use serde::{Deserialize, Serialize};

use super::Discovery;
use super::source::PointKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// The work clock at the run's end.
    pub work: u64,
    /// In the order in which each was first listed, which a new link does not change.
    pub places: Vec<SurveyedPlace>,
    /// In the order in which they were armed.
    pub holds: Vec<SurveyedHold>,
    /// Empty unless the run was asked to look for plain accesses that threads share.
    pub discovery: Discovery,
}

/// Where a thread may be switched: a kind of system call, or an instruction that touches shared memory, together with the
/// calls by which the program's own code reaches it through a lock or std.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// A hash of those addresses. It means something within one build only.
    pub id: u64,
    /// The instruction's number. A run sees an instruction's every execution only if it asks to.
    pub site: u32,
    pub priority: Priority,
}

/// How likely a switch at a place is to show a race, going by what its functions are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Priority {
    /// Bookkeeping, such as an `Arc`'s count, a `Once` or the start of a thread.
    Routine,
    /// An unlock, or an access that a lock seems to guard. A thread that stops there mostly just makes the others wait.
    Low,
    Full,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SurveyedPlace {
    pub place: Place,
    /// A hash of the name of the crate that it lies in.
    pub owner: u64,
    /// It touched a word that two threads touched, and that one of them wrote.
    pub is_shared: bool,
    /// How often a thread came here when it could have been switched.
    pub arrivals: u64,
    /// A bit for each thread that came here, by its number modulo 64. A plain site that races is listed even if none did.
    pub threads: u64,
    /// The operation may fail for no reason, as a weak compare-and-swap may.
    pub may_fail: bool,
    /// It begins a wait, which would then end at once.
    pub waits: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SurveyedHold {
    /// A hash of its node and its deadline's name.
    pub key: u64,
    /// In the order in which each first came up.
    pub points: Vec<SurveyedPoint>,
    /// The nanoseconds from its arming to the last of them.
    pub span: u64,
}

/// The points that were offered to a hold under one name, whatever numbers stand in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SurveyedPoint {
    /// A hash of that name.
    pub name: u64,
    pub kind: PointKind,
    pub count: u64,
}
