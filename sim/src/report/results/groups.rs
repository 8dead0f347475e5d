//! The results of a test suite, in groups that call for different things.

use std::collections::BTreeMap;

use super::lines::extent;
use super::{Report, tried};
use crate::report::text;
use crate::runner::Status;
use crate::runner::sweep::{Mode, Problem, Summary};
use crate::runner::words::{count, truncate};

/// How many tests of a group are listed with their cause, and how many more by name alone, unless all are asked for.
const LISTED: usize = 4;
const NAMED: usize = 40;
/// The most bytes of a cause.
const CAUSE_BYTES: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Passed,
    CutShort,
    SomeSeeds,
    EverySeed,
    FewSeeds,
    SeedFile,
    Other,
    NotSimulated,
    NotRun,
}

impl Group {
    const ALL: [(Group, &str); 9] = [
        (Group::Passed, "passed"),
        (Group::CutShort, "stopped early, with no failure so far"),
        (Group::SomeSeeds, "failed in some seeds, which is a race"),
        (Group::EverySeed, "failed in every seed"),
        (Group::FewSeeds, "failed, in too few seeds to tell whether it is a race"),
        (Group::SeedFile, "failed in a saved run"),
        (Group::Other, "did not find what was asked for"),
        (Group::NotSimulated, "could not be simulated"),
        (Group::NotRun, "got no seed"),
    ];

    fn of(summary: &Summary) -> Group {
        let has_news = summary.failures.iter().any(|group| !summary.declares(group));
        let is_bounded = summary.mode != Mode::Exhaust && summary.range.end.is_some();
        let is_short = is_bounded && summary.seeds_left() > 0 && !summary.makes_no_choice;
        match summary.status() {
            Status::Untrusted | Status::BadInput => Group::NotSimulated,
            _ if has_news && (summary.passed > 0 || summary.passing_seed.is_some()) => Group::SomeSeeds,
            _ if has_news && summary.fails_always => Group::EverySeed,
            _ if has_news => Group::FewSeeds,
            _ if summary.seed_files.iter().any(|run| !run.as_expected) => Group::SeedFile,
            _ if summary.seeds == 0 => Group::NotRun,
            Status::Failed => Group::Other,
            Status::Passed if summary.stopped_early || is_short => Group::CutShort,
            Status::Passed => Group::Passed,
        }
    }
}

/// A test that has not failed, in a line, and under it its faults and what it did and did not reach.
pub(crate) fn passing_line(summary: &Summary) -> String {
    let schedules = summary.explored.as_ref().filter(|_| summary.seeds > 1).map(|it| it.distinct_schedules());
    let schedules = schedules.map_or(String::new(), |schedules| format!(", {}", count(schedules, "schedule")));
    let word = text::verdict(if summary.seeds == 0 { "none" } else { "ok" }, true);
    let explored = summary.explored.iter().filter(|_| summary.seeds > 1);
    let more = explored.flat_map(|it| [tried::faults(it), tried::points(it)]).chain([tried::reached(summary)]);
    let more = String::from_iter(more.flatten().map(|line| format!("\n     {}", text::line(&line))));
    format!("{word} {}  {}{schedules}{more}", text::line(&summary.name), extent(summary))
}

/// The seeds that these tests really got.
fn seeds_of(members: &[&Summary]) -> String {
    let mut seeds = Vec::from_iter(members.iter().map(|it| it.seeds));
    seeds.sort_unstable();
    match seeds[..] {
        [] => String::new(),
        [only] => format!("  ({})", count(only, "seed")),
        [least, .., most] if least == most => format!("  ({} each)", count(most, "seed")),
        [least, .., most] => format!("  ({least} to {most} seeds each, with a median of {})", seeds[seeds.len() / 2]),
    }
}

fn worst(summary: &Summary) -> Option<Problem> {
    summary.problems().into_iter().rev().max_by_key(|problem| problem.status)
}

fn cause(summary: &Summary) -> String {
    let cause = worst(summary).map(|problem| truncate(problem.text.lines().next().unwrap_or_default(), CAUSE_BYTES));
    text::line(&cause.unwrap_or_default())
}

fn entry(summary: &Summary) -> String {
    let elsewhere = summary.passing_seed.map_or(String::new(), |seed| format!("; seed {seed} passes"));
    let share = format!("  ({} of {}{elsewhere})", summary.failed, count(summary.seeds, summary.unit()));
    let share = if summary.failed > 0 { &share } else { "" };
    let mut lines = vec![format!("  {}{share}", text::line(&summary.name)), cause(summary)];
    if summary.failures.iter().any(|it| it.needs_stall) {
        lines.push("it takes a slow thread; --set slow=none looks only for races that take none".to_owned());
    }
    if summary.failures.iter().any(|it| it.needs_server_stall) {
        lines.push("it takes a slow server; --set servers=prompt looks only for races that take none".to_owned());
    }
    lines.extend(summary.failures.iter().find(|group| !summary.declares(group)).map(|it| text::line(&it.replay)));
    lines.join("\n      ")
}

fn names(members: &[&Summary], most: usize) -> String {
    let names = Vec::from_iter(members.iter().take(most).map(|summary| text::line(&summary.name))).join(", ");
    if members.len() > most { format!("{names} and {} more", members.len() - most) } else { names }
}

/// One line for each kind of call that was refused, or other reason, with the tests that met it.
fn refusals(members: &[&Summary], most: usize) -> Vec<String> {
    let mut kinds = BTreeMap::<String, Vec<&Summary>>::new();
    for &summary in members {
        let place = summary.failures.iter().find(|it| Status::of(it.kind) == Status::Untrusted).map(|it| it.identity());
        let kind = place.filter(|it| it.place.is_some()).map_or_else(|| cause(summary), |it| it.to_string());
        kinds.entry(kind).or_default().push(summary);
    }
    let mut kinds = Vec::from_iter(kinds.into_values());
    kinds.sort_by_key(|tests| std::cmp::Reverse(tests.len()));
    kinds.iter().map(|tests| format!("  {}: {}", names(tests, most), cause(tests[0]))).collect()
}

impl Report {
    /// The lines that follow those of a suite's tests. `lists_all` lifts the limits on their number.
    pub fn closing_in_groups(&self, lists_all: bool) -> Vec<String> {
        let most = |most: usize| if lists_all { usize::MAX } else { most };
        let mut lines = self.remarks();
        lines.push(format!("\n{}", count(self.scenarios.len() as u64, "test")));
        for (group, title) in Group::ALL {
            let members = Vec::from_iter(self.scenarios.iter().filter(|summary| Group::of(summary) == group));
            if group != Group::Passed && members.is_empty() {
                continue;
            }
            let heading = text::verdict(&format!("{} {title}", members.len()), group == Group::Passed);
            let is_counted = matches!(group, Group::Passed | Group::CutShort);
            lines.push(heading + &if is_counted { seeds_of(&members) } else { String::new() });
            let listed = match group {
                Group::Passed => continue,
                Group::NotSimulated => {
                    lines.extend(refusals(&members, most(3)));
                    continue;
                }
                Group::CutShort | Group::NotRun => 0,
                _ => most(LISTED).min(members.len()),
            };
            lines.extend(members[..listed].iter().copied().map(entry));
            lines.extend((members.len() > listed).then(|| format!("  {}", names(&members[listed..], most(NAMED)))));
        }
        lines.extend(self.what_is_ruled_out());
        lines.extend(self.what_was_not_tried());
        lines.extend(self.own_problems());
        lines
    }

    /// After a green run, going by the test with choices that got the fewest seeds.
    fn what_is_ruled_out(&self) -> Option<String> {
        let searched =
            self.scenarios.iter().filter(|it| it.mode == Mode::Sweep && !it.makes_no_choice && it.failed == 0);
        let seeds = searched.map(|it| it.seeds).min().filter(|&seeds| seeds > 1 && self.status() == Status::Passed)?;
        Some(format!("In any one test, {}.", tried::bound(seeds)))
    }

    /// After a green run of plain tests, how to ask more of them.
    fn what_was_not_tried(&self) -> Option<String> {
        let is_idle = |it: &Summary| !it.makes_no_choice && it.params.get("slow").is_some_and(|slow| slow == "none");
        (self.status() == Status::Passed && self.scenarios.iter().any(is_idle)).then(|| {
            "No thread was stalled, as on an idle machine. --set slow=200ms also finds the races of a loaded one."
                .to_owned()
        })
    }
}
