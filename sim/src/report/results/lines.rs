//! Results as lines for a terminal.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::ValueEnum;

use super::{Report, tried};
use crate::model::{Shard, Strategy};
use crate::report::text;
use crate::runner::catalog::without_secrets;
use crate::runner::replay::{Ending, Run};
use crate::runner::sweep::{Measure, Mode, Problem, Summary};
use crate::runner::{Status, words};

/// The scenario's name, with its parameters and any strategy but the default. Not yet escaped.
pub(super) fn title(summary: &Summary) -> String {
    let params = without_secrets(&summary.params).into_iter().map(|(key, value)| format!(" {key}={value}"));
    let strategy = summary.strategy.to_possible_value().filter(|_| summary.strategy != Strategy::Default);
    let strategy = strategy.map(|strategy| format!(" --strategy {}", strategy.get_name()));
    [summary.name.clone()].into_iter().chain(params).chain(strategy).collect()
}

/// What was run, in a few words.
pub(super) fn extent(summary: &Summary) -> String {
    let mut parts = vec![words::count(summary.seeds, summary.unit())];
    match summary.mode {
        Mode::Sweep => {}
        Mode::Verify => parts[0] += " twice",
        Mode::Exhaust => parts.push(if summary.exhausted { "exhausted" } else { "not exhausted" }.to_owned()),
    }
    if summary.range.start > 0 || summary.range.end.is_none() || summary.covered.len() > 1 {
        let covered: Vec<_> = summary.covered.iter().map(ToString::to_string).collect();
        parts[0] += &if covered.is_empty() { String::new() } else { format!(" ({})", covered.join(", ")) };
    }
    parts.extend(summary.makes_no_choice.then(|| "with no choice to make".to_owned()));
    parts.extend((summary.shard != Shard::WHOLE).then(|| format!("shard {}", summary.shard)));
    parts.extend((summary.failed > 0).then(|| format!("{} failed", summary.failed)));
    parts.extend((!summary.seed_files.is_empty()).then(|| words::count(summary.seed_files.len() as u64, "seed file")));
    parts.join(", ")
}

/// The scenario's result, then the given problems. If it `is_alone`, each label that was reached has a line.
pub(crate) fn describe(summary: &Summary, problems: &[Problem], is_alone: bool) -> String {
    let good = summary.status() == Status::Passed;
    let word = match (good, summary.seeds) {
        (false, _) => "FAIL",
        // Nothing ran, so nothing has passed.
        (true, 0) => "none",
        (true, _) => "ok",
    };
    let (word, title) = (text::verdict(word, good), text::line(&title(summary)));
    let effort = format!(
        "{}, {} simulated, {} CPU",
        words::count(summary.steps, "step"),
        span(summary.simulated_s),
        span(summary.cpu_s)
    );
    let mut out = format!("{word} {title}  {}; {effort}", extent(summary));
    let mut add =
        |line: String| write!(out, "\n     {}", text::block(&line).replace('\n', "\n   ")).expect("a String takes all");
    problems.iter().for_each(|problem| add(format!("{}: {}", problem.title, problem.text)));
    for group in summary.failures.iter().filter(|group| summary.declares(group)) {
        add(format!(
            "known failure {}, at seed {} {}: {}",
            group.identity(),
            group.first_seed,
            summary.share(group),
            group.replay
        ));
    }
    if summary.stopped_early && summary.failed > 0 {
        return out;
    }
    if let Some(explored) =
        summary.explored.as_ref().filter(|_| good && summary.mode == Mode::Sweep && summary.seeds > 1)
    {
        add(tried::variety(explored));
        add(tried::faults(explored).unwrap_or_else(|| "no faults".to_owned()));
        tried::points(explored).into_iter().for_each(&mut add);
        if summary.failed == 0 {
            add(tried::bound(summary.seeds));
        }
    }
    for (label, Measure(it)) in &summary.measures {
        let [min, median, p95, max] = [it.min, it.quantile(0.5), it.quantile(0.95), it.max].map(figure);
        add(format!("{label}: min {min}, median {median}, p95 {p95}, max {max}"));
    }
    match is_alone {
        true => summary.reached.iter().for_each(|(label, count)| add(format!("reached {count:>6}  {label}"))),
        false => tried::reached(summary).into_iter().for_each(&mut add),
    }
    if summary.is_complete() && !summary.require_reached {
        summary.unreached.iter().for_each(|label| add(format!("never reached   {label}")));
    }
    out
}

/// The verdict on a replayed run, in one line.
pub(crate) fn headline(run: &Run) -> String {
    let word = match run.outcome {
        _ if run.as_expected => "ok",
        Ending::Stale => "STALE",
        _ => "FAIL",
    };
    let subject = match &run.file {
        Some(file) => format!("{file}  {}", run.summary()),
        None if run.as_expected => format!("{}  seed {}  {}", run.scenario, run.seed, run.summary()),
        None => format!("{}  seed {}", run.scenario, run.seed),
    };
    format!("{} {}", text::verdict(word, run.as_expected), text::line(&subject))
}

impl Report {
    /// The lines that follow those of the scenarios.
    pub fn closing(&self) -> Vec<String> {
        let red = self.scenarios.iter().filter(|it| it.status() != Status::Passed).count();
        let (all, unrun) = (self.scenarios.len(), self.scenarios.iter().filter(|it| it.was_not_begun()).count());
        let rest = if unrun > 0 { format!(", {unrun} not run") } else { String::new() };
        let count = (all > 1).then(|| format!("{all} scenarios: {} passed, {red} failed{rest}", all - red - unrun));
        self.remarks().into_iter().chain(count).chain(self.own_problems()).collect()
    }

    /// What was never reached, and each notice once.
    pub(super) fn remarks(&self) -> Vec<String> {
        let is_told = self.is_complete() && !self.scenarios.iter().any(|summary| summary.require_reached);
        let unreached = self.unreached.iter().filter(|_| is_told);
        let notices: BTreeSet<_> = self.scenarios.iter().flat_map(|summary| &summary.notices).collect();
        let notices = notices.into_iter().cloned().chain(self.files_left_out());
        let notices = notices.map(|notice| format!("note: {}", text::block(&notice)));
        let unreached = unreached.map(|label| format!("never reached by any scenario: {}", text::line(label)));
        let untried = self.untried_lines().into_iter().map(|line| text::block(&line));
        unreached.chain(untried).chain(notices).collect()
    }

    /// One notice for all the seed files that have other parameters than the sweep.
    pub fn files_left_out(&self) -> Option<String> {
        let files = Vec::from_iter(self.scenarios.iter().flat_map(|summary| &summary.files_left_out));
        let more = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
        let (count, first) = (words::count(files.len() as u64, "seed file"), files.first()?);
        Some(format!("left out {count} saved with other parameters, which `replay` runs: {first}{more}"))
    }

    /// An error is not among them. That is for standard error, where the caller puts it.
    pub(super) fn own_problems(&self) -> impl Iterator<Item = String> {
        let told = self.problems().into_iter().filter(|problem| problem.status != Status::BadInput);
        told.map(|problem| format!("{}: {}", text::verdict(&problem.title, false), text::block(&problem.text)))
    }
}

fn span(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3_600.0, "h"), (60.0, "min")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "s"));
    format!("{:.1} {unit}", seconds / size)
}

/// At most six significant digits.
fn figure(value: f64) -> String {
    format!("{value:.5e}").parse().unwrap_or(value).to_string()
}
