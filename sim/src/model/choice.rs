//! A decision that a run made, or could have made.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Names one decision. It holds no index into a list, so it still means the same after unrelated edits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub node: String,
    pub label: String,
    /// How many times the node had asked under this label before.
    pub occurrence: u64,
}

/// An answer other than the quiet one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Value {
    Yes,
    Number(u64),
    Duration(Duration),
    Name(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Yes => f.write_str("yes"),
            Value::Number(number) => number.fmt(f),
            Value::Duration(duration) => write!(f, "{duration:?}"),
            Value::Name(name) => f.write_str(name),
        }
    }
}

/// A non-zero choice. A run is its seed and these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub key: Key,
    pub class: Class,
    pub value: Value,
    /// The step that recorded it. A script ignores this.
    pub step: u64,
    /// The quiet value of a number or a duration, which is the least allowed. A script ignores this.
    pub floor: Option<Value>,
}

/// A decision that came up in a run, whatever the answer was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    pub key: Key,
    pub class: Class,
    /// The number of steps taken before it was asked.
    pub step: u64,
    /// The answers other than the quiet one.
    pub options: Vec<Value>,
    /// False when the range is too wide to list, and `options` holds its middle and its end.
    pub complete: bool,
}

impl Question {
    /// The choice that gives it this answer.
    pub fn answered(&self, value: &Value) -> Choice {
        Choice { key: self.key.clone(), class: self.class, value: value.clone(), step: self.step, floor: None }
    }
}

/// What a choice decides, from the most to the least telling for a reader. Whoever asks says which it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Class {
    /// Holding a node at a point.
    Hold,
    /// Anything that the scenario asked for: its workload and its faults.
    Scenario,
    /// Latency, buffer sizes and how a stream is cut into segments.
    Network,
    /// Which of several ready threads or tasks runs first.
    Order,
    /// A switch at an atomic operation. These are named by function, so most outlive a rebuild in the same profile.
    Atomic,
    /// A switch at a futex wake or an allocation. These are counted, so they hold for one build only.
    Preemption,
}
