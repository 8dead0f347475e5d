//! What a rollout costs in time and in runners.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rerace::measure;

use crate::checks::view::View;
use crate::fleet::TRIAGE;
use crate::history::{History, RUNNERS, RunnerUser, Time};

/// The spans of time in which the number of `spans` that are open satisfies `wanted`.
fn spans_where(spans: impl Iterator<Item = Range<Time>>, wanted: impl Fn(usize) -> bool) -> Vec<Range<Time>> {
    let mut changes: BTreeMap<Time, isize> = BTreeMap::new();
    for span in spans {
        *changes.entry(span.start).or_default() += 1;
        *changes.entry(span.end).or_default() -= 1;
    }
    let mut open = 0_usize;
    let mut found = Vec::new();
    for ((from, change), to) in changes.iter().zip(changes.keys().skip(1)) {
        open = open.saturating_add_signed(*change);
        if wanted(open) {
            found.push(*from..*to);
        }
    }
    found
}

fn seconds(spans: &[Range<Time>]) -> f64 {
    spans.iter().map(|span| span.end - span.start).sum::<Duration>().as_secs_f64()
}

/// When every runner was busy.
pub fn full_spans(history: &History) -> Vec<Range<Time>> {
    let uses = history.runner_uses.iter().map(|it| it.started..it.ended.unwrap_or(Time::MAX));
    spans_where(uses, |busy| busy == RUNNERS)
}

/// Who held the runners at `time`.
pub fn holders(history: &History, time: Time) -> impl Iterator<Item = RunnerUser> {
    let uses = history.runner_uses.iter().filter(move |it| it.started <= time && it.ended.is_none_or(|at| time < at));
    uses.map(|it| it.user)
}

/// Measures a history with one release, whose updates have all merged.
pub fn measure_contention(history: &History) {
    // From each bot's start to the merge of its pull request.
    let mut in_flight = Vec::new();
    for update in &history.updates {
        let merged = update.merged.expect("without faults, an update merges");
        let bot = history.bot_runs.iter().find(|run| run.repository == update.repository);
        in_flight.push(bot.expect("a bot pushed the update").created..merged);
        if history.repositories[update.repository].name == TRIAGE {
            measure("triage's update, from push to merge (s)", (merged - update.pushed).as_secs_f64());
        }
    }
    let published = history.releases.iter().find_map(|release| release.published);
    let (Some((published, _)), Some(done)) = (published, in_flight.iter().map(|span| span.end).max()) else { return };
    let (total, full) = ((done - published).as_secs_f64(), seconds(&full_spans(history)));
    measure("total, from release to last merge (s)", total);
    measure("all runners busy (s)", full);
    measure("all runners busy (% of total)", 100.0 * full / total);
    measure("idle between updates (s)", seconds(&spans_where(in_flight.iter().cloned(), |updates| updates == 0)));
    measure("overlap of updates (s)", seconds(&spans_where(in_flight.iter().cloned(), |updates| updates > 1)));

    let mut first_runner: BTreeMap<usize, Duration> = BTreeMap::new();
    for it in &history.runner_uses {
        if let RunnerUser::Person(pull) = it.user {
            first_runner.entry(pull).or_insert(it.started - it.queued);
        }
    }
    for wait in first_runner.values() {
        measure("a person's wait for a runner (s)", wait.as_secs_f64());
    }
    if let Some(longest) = first_runner.values().max() {
        measure("the longest wait of a person (s)", longest.as_secs_f64());
    }
}

pub fn measure_failures(history: &History) {
    let failed = |view: &View| view.turns.iter().filter(|turn| turn.reported("failed")).count();
    measure("repositories reported as failed", View::all(history).iter().map(failed).sum::<usize>() as f64);
}

#[cfg(test)]
mod tests {
    use rerace::secs;

    use super::*;

    #[test]
    fn idle_time_and_overlap_are_told_apart() {
        let spans = [(10, 20), (15, 30), (30, 35), (42, 50)].map(|(from, to)| secs(from)..secs(to));
        assert_eq!(spans_where(spans.iter().cloned(), |open| open == 0), [secs(35)..secs(42)]);
        assert_eq!(seconds(&spans_where(spans.iter().cloned(), |open| open > 1)), 5.0);
    }
}
