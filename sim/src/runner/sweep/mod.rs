//! Running many seeds of a scenario, and counting what they show.

mod explored;
mod finding;
mod problems;
mod shortfalls;
pub(crate) mod sites;
mod summary;
mod tally;
mod verify;

pub(crate) use explored::{Explored, failure_bound};
pub(crate) use finding::{Finding, FirstFailure, Reduction, passes_today, reduce, uses_addresses};
pub(crate) use problems::Problem;
pub(crate) use summary::{Group, Measure, Mode, Summary};
pub(crate) use tally::{Tally, advance};
pub(crate) use verify::verify;

use crate::model::{Seeds, Shard, Strategy};
use crate::runner::search::Exhaust;

/// Which runs a sweep makes, and what it demands of them.
pub(crate) struct Scope {
    pub seeds: Seeds,
    pub exhaust: Option<Exhaust>,
    pub strategy: Strategy,
    pub shard: Shard,
    pub keep_going: bool,
    pub require_reached: bool,
}
