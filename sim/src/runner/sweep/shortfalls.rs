//! The ways in which a sweep showed less than its options suggest.

use super::explored::Variety;
use super::{Mode, Summary};

/// A sweep of at least so many seeds is remarked on if this share of them made one run.
const ENOUGH_TO_COMPARE: u64 = 50;
const NEARLY_ALL: f64 = 0.95;

/// A notice for each. `runs` has counted its fingerprints.
pub(super) fn of(summary: &Summary, runs: &Variety) -> Vec<String> {
    let (name, asked) = (&summary.name, summary.shard.share(summary.range).len());
    let is_bounded = summary.mode == Mode::Sweep && summary.range.end.is_some();
    let out_of_time = (is_bounded && !summary.stopped_early && !summary.makes_no_choice && summary.seeds < asked)
        .then(|| format!("the time ran out after {} of the {asked} seeds of {name}", summary.seeds));
    let no_labels = (summary.require_reached && summary.reached.is_empty() && summary.unreached.is_empty())
        .then(|| format!("{name} has no sometimes! of its own that could be required"));
    let declared: Vec<_> = summary.failures.iter().filter(|group| summary.declares(group)).collect();
    let too_broad = (declared.len() > 1).then(|| {
        let (count, first) = (declared.len(), declared[0].identity().to_string());
        format!(
            "the known failure of {name} covers {count} different failures; to accept only one, declare it as {first:?}"
        )
    });
    let never_began = summary.began.iter().filter(|(_, began)| !**began).map(|(place, _)| {
        format!(
            "the work that {name} gives to a node at {place} never ran in a seed that passed; wait for it in the body"
        )
    });
    let is_monotonous = summary.mode == Mode::Sweep
        && summary.failed == 0
        && summary.seeds >= ENOUGH_TO_COMPARE
        && runs.commonest() as f64 >= NEARLY_ALL * summary.seeds as f64;
    let monotonous = is_monotonous.then(|| {
        format!(
            "nearly every seed of {name} took the same steps, so more seeds show little; seeds differ where threads or \
             tasks race, nodes talk, or the scenario asks for choices or faults"
        )
    });
    [out_of_time, no_labels, too_broad, monotonous].into_iter().flatten().chain(never_began).collect()
}
