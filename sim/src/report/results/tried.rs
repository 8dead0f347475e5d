//! What a green sweep has tried, and what it never did. Nothing here is escaped yet.

use std::collections::BTreeMap;

use super::Report;
use crate::runner::scene::Reach;
use crate::runner::sweep::{Explored, Summary, failure_bound};
use crate::runner::words::count;

/// How many points are named, and how many files.
const POINTS: usize = 6;
const FILES: usize = 12;

/// How much the runs differed, and whether more of them would try anything new.
pub(super) fn variety(explored: &Explored) -> String {
    let about = if explored.schedules.is_exact() { "" } else { "about " };
    let schedules = format!("explored {about}{}", count(explored.distinct_schedules(), "schedule"));
    let trend = match 100.0 * explored.chance_of_new_kind() {
        0.0 => "no new kind is turning up".to_owned(),
        ..1.0 => "under 1% of seeds bring a new kind".to_owned(),
        percent => format!("up to {percent:.0}% of seeds bring a new kind"),
    };
    match explored.kinds_of_choice() {
        0 => schedules,
        kinds => format!("{schedules} and {} of choice; {trend}", count(kinds, "kind")),
    }
}

/// What so many green seeds rule out.
pub(super) fn bound(seeds: u64) -> String {
    let percent = 100.0 * failure_bound(seeds);
    let decimals = (1.0 - percent.log10().floor()).max(0.0) as usize;
    format!("a failure in over {percent:.decimals$}% of seeds would have shown, with 95% confidence")
}

pub(super) fn faults(explored: &Explored) -> Option<String> {
    let total = format!("{} in {}", count(explored.faults, "fault"), count(explored.runs_with_faults, "seed"));
    let kinds = Vec::from_iter(explored.faults_by_kind.iter().map(|(kind, count)| format!("{kind} {count}")));
    (explored.faults > 0).then(|| if kinds.is_empty() { total } else { format!("{total}: {}", kinds.join(", ")) })
}

/// The statements and points at which no one was ever held.
pub(super) fn points(explored: &Explored) -> Option<String> {
    let never = Vec::from_iter(explored.points.iter().filter(|(_, is_held)| !**is_held).map(|(name, _)| &**name));
    let more = if never.len() > POINTS { format!(" | and {} more", never.len() - POINTS) } else { String::new() };
    let (all, named) = (count(explored.points.len() as u64, "point"), never[..never.len().min(POINTS)].join(" | "));
    (!never.is_empty()).then(|| format!("never held at {} of {all}: {named}{more}", never.len()))
}

/// How often each `sometimes!` was reached, in one line.
pub(super) fn reached(summary: &Summary) -> Option<String> {
    let labels = Vec::from_iter(summary.reached.iter().map(|(label, count)| format!("{label} ({count})")));
    (!labels.is_empty()).then(|| format!("reached: {}", labels.join(" | ")))
}

impl Report {
    /// The lines of source that no scenario ran, or ran beside another thread or task.
    pub(super) fn untried_lines(&self) -> Vec<String> {
        let mut best = BTreeMap::<(&str, u32), Reach>::new();
        for (file, lines) in self.scenarios.iter().flat_map(|summary| &summary.lines) {
            for (&line, &reach) in lines {
                best.entry((file, line)).and_modify(|best| *best = reach.max(*best)).or_insert(reach);
            }
        }
        let mut told = Vec::new();
        let titles = [(Reach::Never, "never ran, or never waited"), (Reach::Alone, "never met another thread or task")];
        for (wanted, title) in titles {
            let lines = Vec::from_iter(best.iter().filter(|(_, reach)| **reach == wanted).map(|(place, _)| *place));
            if !best.is_empty() {
                let all = count(best.len() as u64, "line");
                told.push(format!("{} of {all} with a lock, an atomic or an await {title}", lines.len()));
            }
            let files = Vec::from_iter(lines.chunk_by(|a, b| a.0 == b.0));
            for file in files.iter().take(FILES) {
                let numbers = Vec::from_iter(file.iter().map(|(_, line)| line.to_string()));
                told.push(format!("  {}: {}", file[0].0, numbers.join(", ")));
            }
            told.extend(
                (files.len() > FILES).then(|| format!("  ({} more files; --json has them)", files.len() - FILES)),
            );
        }
        told
    }
}
