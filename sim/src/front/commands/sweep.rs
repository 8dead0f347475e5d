//! The commands that end in a report: `sweep`, `verify` and `merge`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::ptr;

use super::{Front, Habits, Manner};
use crate::front::args::{Merge, Selection, Sweep};
use crate::front::case::{Case, Reply};
use crate::front::console::Console;
use crate::front::context::Error;
use crate::front::interrupt;
use crate::front::replay::{self, Subject};
use crate::front::settings::{seeds_of_a_scheduled_job, variable};
use crate::front::sweep::{self, Chosen, Options};
use crate::model::{Seeds, Shard};
use crate::report::files;
use crate::report::results::{self, Report, describe, passing_line};
use crate::runner::Status;
use crate::runner::catalog::{self, Target};
use crate::runner::search::Exhaust;
use crate::runner::sweep::{Scope, Summary, sites};
use crate::runner::words::count;

/// How many of a suite's failures have their stories told, unless all are asked for.
const STORIES: usize = 3;
/// A suite of more tests than this has no line for each one that passes, unless those are asked for.
const FEW_TESTS: usize = 12;

fn scope(selection: &Selection) -> Scope {
    let (seeds, strategy) = (selection.seeds.unwrap_or_default(), selection.strategy);
    Scope { seeds, exhaust: None, strategy, shard: Shard::WHOLE, keep_going: false, require_reached: false }
}

impl Front<'_> {
    pub(super) fn sweep(&self, args: &Sweep) -> Result<Reply, Error> {
        let is_drawn = args.selection.seeds.is_none() && args.exhaust.is_none();
        let fresh = is_drawn.then(seeds_of_a_scheduled_job).flatten();
        if let Some(Seeds { start, .. }) = fresh.filter(|_| self.share().is_none()) {
            self.console.remark(format_args!("note: this job is scheduled, so it takes --seeds {start}.."));
        }
        let scope = Scope {
            seeds: fresh.or(args.selection.seeds).unwrap_or_default(),
            exhaust: args.exhaust.map(|most| Exhaust { max_choices: most.into(), labels: args.label.clone() }),
            shard: args.shard.map_or_else(|| Shard::from_environment(variable), Ok)?,
            keep_going: args.keep_going,
            require_reached: args.require_reached,
            ..scope(&args.selection)
        };
        let mut options = Options {
            time: args.time,
            set: args.selection.set.iter().cloned().collect(),
            save_dir: args.save_dir.clone(),
            shrinks: !args.no_shrink,
            shrink_for: args.shrink_for,
            html_dir: args.html_dir.clone(),
            untried: args.untried.clone(),
            are_tests: !matches!(self.manner, Manner::Scenarios),
            ..Options::new(scope)
        };
        match &self.manner {
            Manner::Scenarios => {}
            Manner::Tests(habits) => {
                (options.stories, options.fails_fast) = ((!habits.is_verbose).then_some(STORIES), habits.fails_fast);
            }
            Manner::Part(share) => (options.time, options.stories) = (share.time, (!share.tells).then_some(0)),
        }
        let chosen = self.choose(&args.selection)?;
        let save_dirs = BTreeSet::from_iter(chosen.iter().map(|(case, ..)| options.save_dir(case)));
        if self.share().is_none() && options.scope.shard.index == 0 {
            let strays = sweep::strays(&save_dirs, "", |stored| self.cases.lacks(&stored.file.scenario));
            strays.iter().for_each(|stray| self.console.notify("warning", stray));
        }
        let mut report = self.run_all(chosen, &options)?;
        // A scenario that stopped early might have gone on to reach any of them.
        if self.share().is_none() && !report.scenarios.iter().any(|summary| summary.stopped_early) {
            report.unreached = self.cases.unclaimed_labels(report.scenarios.len());
            report.settle();
        }
        Ok(self.conclude(&report, args.junit.as_deref()))
    }

    pub(super) fn verify(&self, args: &Selection) -> Result<Reply, Error> {
        let report = self.run_all(self.choose(args)?, &Options { verifies: true, ..Options::new(scope(args)) })?;
        Ok(self.conclude(&report, None))
    }

    pub(super) fn merge(&self, args: &Merge) -> Result<Reply, Error> {
        let load = |path: &Path| Report::load(path).map(|report| (path.display().to_string(), report));
        let reports: Vec<_> = args.reports.iter().map(|path| load(path)).collect::<Result<_, _>>()?;
        let report = results::merge(&reports)?;
        for summary in &report.scenarios {
            if matches!(self.manner, Manner::Scenarios) || summary.status() != Status::Passed {
                self.console.say(describe(summary, &summary.problems(), report.scenarios.len() == 1));
            } else if report.scenarios.len() <= FEW_TESTS || !summary.reached.is_empty() {
                self.console.say(passing_line(summary));
            }
        }
        Ok(self.conclude(&report, args.junit.as_deref()))
    }

    fn choose(&self, args: &Selection) -> Result<Vec<Chosen<'_>>, Error> {
        let (patterns, set) = match self.share() {
            Some(share) => (&[][..], Vec::from_iter(share.params.clone())),
            None => (&args.patterns[..], args.set.clone()),
        };
        let cases = self.cases.select(patterns)?;
        let (mut targets, left_out) = catalog::configure(cases.iter().map(|case| case.scenario).collect(), &set)?;
        self.leave_out_unrunnable(&mut targets, |target| target.scenario, patterns.is_empty())?;
        if left_out > 0 {
            let left_out = count(left_out as u64, "scenario");
            self.console.remark(format_args!("note: left out {left_out} without the values that --set asks for"));
        }
        let labels = if matches!(self.manner, Manner::Scenarios) { sites::covered } else { sites::of_test };
        // The targets are in the order of their cases.
        let mut cases = cases.into_iter();
        let chosen = targets.into_iter().map(|Target { scenario, params }| {
            let case = cases.find(|case| ptr::eq(case.scenario, scenario)).expect("it is one of theirs");
            (case, params, labels(scenario))
        });
        Ok(chosen.collect())
    }

    fn run_all(&self, chosen: Vec<Chosen<'_>>, options: &Options) -> Result<Report, String> {
        let all = chosen.len();
        sweep::run(chosen, options, &mut |case, summary, is_told| self.tell(case, summary, is_told, all))
    }

    /// Gives the result of one of `all` cases.
    fn tell(&self, case: &Case<'_>, summary: &Summary, is_told: bool, all: usize) {
        let untold = if is_told { summary.omissions() } else { summary.problems() };
        match self.manner {
            Manner::Part(_) => {}
            _ if summary.was_not_begun() => {}
            Manner::Scenarios => self.console.say(describe(summary, &untold, all == 1)),
            Manner::Tests(Habits { is_verbose, shows_output, .. }) => {
                if shows_output {
                    self.show_output(case, summary);
                }
                let (has_passed, is_listed) = (summary.status() == Status::Passed, is_verbose || all <= FEW_TESTS);
                match case.scenario.is_plain_test() {
                    true if has_passed && is_listed => self.console.say(passing_line(summary)),
                    false if is_listed => self.console.say(describe(summary, &untold, all == 1)),
                    _ if has_passed && !summary.reached.is_empty() => self.console.say(passing_line(summary)),
                    _ if !is_told && !has_passed => self.console.say(describe(summary, &untold, false)),
                    _ => {}
                }
            }
        }
    }

    /// What a plain test prints in its first failing seed, or else in its first.
    fn show_output(&self, case: &Case<'_>, summary: &Summary) {
        let seed = summary.failures.first().map(|it| it.first_seed).or(summary.covered.first().map(|it| it.start));
        let Some((context, seed)) = case.context().zip(seed).filter(|_| !interrupt::requested()) else { return };
        let request =
            Target { scenario: case.scenario, params: summary.params.clone() }.request(seed, summary.strategy);
        let subject = Subject { scenario: case.scenario, request, stored: None };
        if let Err(error) = replay::show_output(context, &subject) {
            self.console.notify("warning", &error.to_string());
        }
    }

    /// Ends a report's text, and gives it its forms for machines.
    fn conclude(&self, report: &Report, junit: Option<&Path>) -> Reply {
        let mut status = report.status();
        let closing = match self.manner {
            Manner::Scenarios => report.closing(),
            Manner::Tests(habits) => report.closing_in_groups(habits.is_verbose),
            Manner::Part(_) => return Reply::new(status, report),
        };
        closing.into_iter().for_each(|line| self.console.say(line));
        if let Some((path, xml)) = junit.map(|path| (path, report.junit()))
            && let Err(error) = files::replace(path, &xml)
        {
            self.console.say(xml);
            Console::complain(&format_args!("{error}; its content is printed above"));
            status = status.max(Status::BadInput);
        }
        let append =
            |path| File::options().append(true).create(true).open(path)?.write_all(report.step_summary().as_bytes());
        if annotate(self.console, report)
            && let Some(Err(error)) = variable("GITHUB_STEP_SUMMARY").map(append)
        {
            self.console.remark(format_args!("warning: cannot write the step summary: {error}"));
        }
        let mut reply = Reply::new(status, report);
        let nothing_found = status == Status::Failed && report.scenarios.iter().all(|it| it.status() == Status::Passed);
        if let Some(signal) = interrupt::signal().filter(|_| nothing_found) {
            reply.code = 128 + signal;
        }
        reply
    }
}

/// Gives GitHub Actions the report's problems. False if this is not one of its jobs.
pub(in crate::front) fn annotate(console: &Console, report: &Report) -> bool {
    let is_job = variable("GITHUB_ACTIONS").is_some_and(|value| value == "true");
    if is_job {
        let annotations = report.annotations(variable("GITHUB_WORKSPACE").as_deref().map(Path::new));
        annotations.iter().for_each(|line| console.annotate(line));
    }
    is_job
}
