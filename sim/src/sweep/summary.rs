//! A report as lines for a terminal.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::ValueEnum;

use super::Shard;
use super::report::{Measure, Mode, Report, Summary};
use super::verdict::Problem;
use crate::model::Strategy;
use crate::shell::{Status, text};

impl Summary {
    /// The scenario's name, with its parameters and any strategy but the default. Not yet escaped.
    pub fn title(&self) -> String {
        let params = self.params.iter().map(|(key, value)| format!(" {key}={value}"));
        let strategy = self.strategy.to_possible_value().filter(|_| self.strategy != Strategy::Default);
        let strategy = strategy.map(|strategy| format!(" --strategy {}", strategy.get_name()));
        [self.name.clone()].into_iter().chain(params).chain(strategy).collect()
    }

    /// What was run, in a few words.
    pub fn extent(&self) -> String {
        let mut parts = vec![text::count(self.seeds, self.unit())];
        match self.mode {
            Mode::Sweep => {}
            Mode::Verify => parts[0] += " twice",
            Mode::Exhaust => parts.push(if self.exhausted { "exhausted" } else { "not exhausted" }.to_owned()),
        }
        if self.range.start > 0 || self.range.end.is_none() || self.covered.len() > 1 {
            let covered: Vec<_> = self.covered.iter().map(ToString::to_string).collect();
            parts[0] += &if covered.is_empty() { String::new() } else { format!(" ({})", covered.join(", ")) };
        }
        parts.extend((self.shard != Shard::WHOLE).then(|| format!("shard {}", self.shard)));
        parts.extend((self.failed > 0).then(|| format!("{} failed", self.failed)));
        parts.extend((!self.seed_files.is_empty()).then(|| text::count(self.seed_files.len() as u64, "seed file")));
        parts.join(", ")
    }

    /// The scenario's result, then the given problems. `counts` adds how often each label was reached.
    pub fn describe(&self, problems: &[Problem], counts: bool) -> String {
        let good = self.status() == Status::Passed;
        let word = match (good, self.seeds) {
            (false, _) => "FAIL",
            // Nothing ran, so nothing has passed.
            (true, 0) => "none",
            (true, _) => "ok",
        };
        let (word, title) = (text::verdict(word, good), text::line(&self.title()));
        let effort = format!(
            "{}, {} simulated, {} CPU",
            text::count(self.steps, "step"),
            span(self.simulated_s),
            span(self.cpu_s)
        );
        let mut out = format!("{word} {title}  {}; {effort}", self.extent());
        let mut add = |line: String| {
            write!(out, "\n     {}", text::block(&line).replace('\n', "\n   ")).expect("a String takes all")
        };
        problems.iter().for_each(|problem| add(format!("{}: {}", problem.title, problem.text)));
        for group in self.failures.iter().filter(|group| self.declares(group)) {
            add(format!(
                "known failure {}, at seed {} {}: {}",
                group.check,
                group.first_seed,
                self.share(group),
                group.replay
            ));
        }
        if self.stopped_early && self.failed > 0 {
            return out;
        }
        for (label, Measure(it)) in &self.measures {
            let [min, median, p95, max] = [it.min, it.quantile(0.5), it.quantile(0.95), it.max].map(figure);
            add(format!("{label}: min {min}, median {median}, p95 {p95}, max {max}"));
        }
        self.reached.iter().filter(|_| counts).for_each(|(label, count)| add(format!("reached {count:>6}  {label}")));
        if self.is_complete() && !self.require_reached {
            self.unreached.iter().for_each(|label| add(format!("never reached   {label}")));
        }
        out
    }
}

impl Report {
    /// The lines that follow those of the scenarios.
    pub fn closing(&self) -> Vec<String> {
        let problems = self.problems();
        let mut lines = Vec::new();
        if self.is_complete() && !self.scenarios.iter().any(|summary| summary.require_reached) {
            lines.extend(
                self.unreached.iter().map(|label| format!("never reached by any scenario: {}", text::line(label))),
            );
        }
        let notices: BTreeSet<_> = self.scenarios.iter().flat_map(|summary| &summary.notices).collect();
        lines.extend(notices.into_iter().map(|notice| format!("note: {}", text::block(notice))));
        if self.scenarios.len() > 1 {
            let red = self.scenarios.iter().filter(|summary| summary.status() != Status::Passed).count();
            lines.push(format!(
                "{} scenarios: {} passed, {red} failed",
                self.scenarios.len(),
                self.scenarios.len() - red
            ));
        }
        // An error is for standard error, where the caller puts it.
        let told = problems.iter().filter(|problem| problem.status != Status::BadInput);
        lines.extend(
            told.map(|problem| format!("{}: {}", text::verdict(&problem.title, false), text::block(&problem.text))),
        );
        lines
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
