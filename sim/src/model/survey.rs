//! Where a scenario's holds could fall.
//!
//! A seed cannot know how many points are still to come, so by itself it would spend its hold on the first few. A survey
//! tells it. That is a run of a fixed seed in which no hold is taken, so it is the same for every sweep of one build.

use serde::{Deserialize, Serialize};

use super::source::PointKind;

/// The holds of one run, in the order in which they were armed.
pub(crate) type Survey = Vec<SurveyedHold>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SurveyedHold {
    pub node: String,
    pub deadline: String,
    /// In the order in which each first came up.
    pub points: Vec<SurveyedPoint>,
}

/// The points that were offered to a hold under one name, whatever numbers stand in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SurveyedPoint {
    /// A hash of that name.
    pub name: u64,
    pub kind: PointKind,
    pub count: u64,
}
