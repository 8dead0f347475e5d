//! What one run has tried, which a sweep adds up to say what it never tried.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Family;

/// The most points that a run, or a sweep, tells of.
pub(crate) const MOST_POINTS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tried {
    /// How many of each took effect.
    pub faults: BTreeMap<Family, u64>,
    /// The [hash](super::source::name_hash) of each label under which it made a choice other than the default.
    pub choices: Vec<u64>,
    /// The statements and points that it passed, with `#` for each number or id, and whether anyone was held or stalled there.
    pub points: Vec<(String, bool)>,
}

impl Tried {
    pub fn fault_count(&self) -> u64 {
        self.faults.values().sum()
    }
}
