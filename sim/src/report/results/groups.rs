//! The results of a test suite, in four groups that call for different things.

use super::Report;
use super::lines::extent;
use crate::report::text;
use crate::runner::Status;
use crate::runner::sweep::{Outside, Summary};
use crate::runner::words::count;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Passed,
    SomeSeeds,
    EverySeed,
    NotSimulated,
}

impl Group {
    const ALL: [(Group, &str); 4] = [
        (Group::Passed, "passed"),
        (Group::SomeSeeds, "failed in some seeds, which is a race"),
        (Group::EverySeed, "failed in every seed"),
        (Group::NotSimulated, "could not be simulated"),
    ];

    fn of(summary: &Summary) -> Group {
        match summary.status() {
            Status::Passed => Group::Passed,
            Status::Untrusted | Status::BadInput => Group::NotSimulated,
            Status::Failed if summary.passed == 0 && summary.failed > 0 => Group::EverySeed,
            Status::Failed => Group::SomeSeeds,
        }
    }
}

/// A test that has passed, in one line.
pub(crate) fn passing_line(summary: &Summary) -> String {
    let schedules = summary.explored.as_ref().filter(|_| summary.seeds > 1).map(|it| it.distinct_schedules());
    let schedules = schedules.map_or(String::new(), |schedules| format!(", {}", count(schedules, "schedule")));
    let word = text::verdict(if summary.seeds == 0 { "none" } else { "ok" }, true);
    format!("{word} {}  {}{schedules}", text::line(&summary.name), extent(summary))
}

fn entry(summary: &Summary) -> String {
    let worst = summary.problems().into_iter().rev().max_by_key(|problem| problem.status);
    let cause = worst.map(|problem| problem.text.lines().next().unwrap_or_default().to_owned()).unwrap_or_default();
    let share = match (Group::of(summary), summary.outside) {
        (Group::NotSimulated, _) => String::new(),
        (_, outside) => {
            let outside = match outside {
                Some(Outside::Passes) => "; it passes outside the simulation",
                Some(Outside::Fails) => "; it also fails outside the simulation",
                Some(Outside::Hangs) => "; it does not end outside the simulation either",
                None => "",
            };
            format!("  ({} of {}{outside})", summary.failed, count(summary.seeds, summary.unit()))
        }
    };
    let hint = match summary.failures.iter().any(|it| it.needs_stall) {
        true => "\n      it takes a slow thread; --set slow=none looks only for races that take none",
        false => "",
    };
    format!("  {}{share}\n      {}{hint}", text::line(&summary.name), text::line(&cause))
}

impl Report {
    /// The lines that follow those of a suite's tests.
    pub fn closing_in_groups(&self) -> Vec<String> {
        let mut lines = self.remarks();
        lines.push(format!("\n{}", count(self.scenarios.len() as u64, "test")));
        for (group, title) in Group::ALL {
            let members = Vec::from_iter(self.scenarios.iter().filter(|summary| Group::of(summary) == group));
            if group == Group::Passed || !members.is_empty() {
                lines.push(text::verdict(&format!("{} {title}", members.len()), group == Group::Passed));
            }
            lines.extend(members.into_iter().filter(|_| group != Group::Passed).map(entry));
        }
        lines.extend(self.own_problems());
        lines
    }
}
