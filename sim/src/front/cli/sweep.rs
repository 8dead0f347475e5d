//! The commands that end in a report: `sweep`, `verify` and `merge`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use super::args::{Merge, Selection, Sweep};
use super::{Reply, complain, leave_out_unrunnable};
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::front::interrupt;
use crate::front::replay::Views;
use crate::front::settings::variable;
use crate::front::sweep::{self, Options};
use crate::model::Shard;
use crate::report::results::{self, Report, describe};
use crate::report::{files, story};
use crate::runner::catalog::{self, Target};
use crate::runner::search::{DEFAULT_BUDGET, Exhaust};
use crate::runner::sweep::{Scope, Summary, sites};
use crate::runner::words::count;
use crate::runner::{self, Status};

/// What the arguments ask of each scenario, but for its share of the time.
pub(in crate::front) fn options(args: &Sweep) -> Result<Options, String> {
    Ok(Options {
        scope: Scope {
            seeds: args.selection.seeds.unwrap_or_default(),
            time: None,
            exhaust: args.exhaust.map(|most| Exhaust { max_choices: most.into(), labels: args.label.clone() }),
            strategy: args.selection.strategy,
            shard: args.shard.map_or_else(|| Shard::from_environment(variable), Ok)?,
            keep_going: args.keep_going,
            require_reached: args.require_reached,
            seeks_a_pass: false,
        },
        save_dir: args.save_dir.clone(),
        home: Default::default(),
        shrink: (!args.no_shrink).then(|| args.shrink_for.unwrap_or(DEFAULT_BUDGET)),
        views: Views::default(),
        html_dir: args.html_dir.clone(),
    })
}

pub(in crate::front) fn sweep(context: &Context, scenarios: &[Scenario], args: Sweep) -> Result<Reply, Error> {
    let (targets, mut options) = (select(context, scenarios, &args.selection)?, options(&args)?);
    let saved: Vec<_> =
        targets.iter().map(|target| sweep::saved_runs(context, target, &options)).collect::<Result<_, _>>()?;
    let (start, mut report) = (Instant::now(), Report::new(Vec::new()));
    for (done, (target, saved)) in targets.iter().zip(&saved).enumerate() {
        options.scope.time = args.time.map(|time| time.saturating_sub(start.elapsed()) / (targets.len() - done) as u32);
        let (summary, result) = sweep::run(context, target, saved, sites::covered(target.scenario), &options);
        // The sweep has told its failures in full, unless an error got in the way.
        let untold = if result.is_ok() { summary.omissions() } else { summary.problems() };
        context.console.say(describe(&summary, &untold, targets.len() == 1));
        if !add(&mut report, summary, result) {
            break;
        }
    }
    // A scenario that stopped early might have gone on to reach any of them.
    if targets.len() == scenarios.len() && !report.scenarios.iter().any(|summary| summary.stopped_early) {
        report.unreached = sites::unclaimed(scenarios);
        report.settle();
    }
    Ok(conclude(context, &report, args.junit.as_deref()))
}

pub(in crate::front) fn verify(context: &Context, scenarios: &[Scenario], args: &Selection) -> Result<Reply, Error> {
    let mut report = Report::new(Vec::new());
    for target in select(context, scenarios, args)? {
        let (summary, result) = verify_one(context, &target, args);
        context.console.say(describe(&summary, &summary.problems(), false));
        if !add(&mut report, summary, result) {
            break;
        }
    }
    Ok(conclude(context, &report, None))
}

pub(in crate::front) fn verify_one(
    context: &Context,
    target: &Target<'_>,
    args: &Selection,
) -> (Summary, Result<(), Error>) {
    let seeds = args.seeds.unwrap_or_default();
    let (mut summary, result) = runner::sweep::verify(&context.pools, target, seeds, args.strategy, story::as_failure);
    for group in &mut summary.failures {
        group.replay = context.invocation.replay_seed(&target.request(group.first_seed, args.strategy));
    }
    (summary, result.map_err(Error::from))
}

pub(in crate::front) fn merge(context: &Context, args: &Merge) -> Result<Reply, Error> {
    let load = |path: &Path| Report::load(path).map(|report| (path.display().to_string(), report));
    let reports: Vec<_> = args.reports.iter().map(|path| load(path)).collect::<Result<_, _>>()?;
    let report = results::merge(&reports)?;
    for summary in &report.scenarios {
        context.console.say(describe(summary, &summary.problems(), report.scenarios.len() == 1));
    }
    Ok(conclude(context, &report, args.junit.as_deref()))
}

fn select<'a>(context: &Context, scenarios: &'a [Scenario], args: &Selection) -> Result<Vec<Target<'a>>, String> {
    let (mut targets, left_out) = catalog::select(scenarios, &args.patterns, &args.set)?;
    leave_out_unrunnable(context, &mut targets, |target| target.scenario, args.patterns.is_empty())?;
    tell_left_out(context, left_out);
    Ok(targets)
}

pub(in crate::front) fn tell_left_out(context: &Context, left_out: usize) {
    if left_out > 0 {
        let left_out = count(left_out as u64, "scenario");
        context.console.remark(format_args!("note: left out {left_out} without the values that --set asks for"));
    }
}

/// False if the command must end here.
pub(in crate::front) fn add(report: &mut Report, summary: Summary, result: Result<(), Error>) -> bool {
    report.scenarios.push(summary);
    report.interrupted = interrupt::requested();
    // The signal may also have reached a process that was starting, or a fixture's server, and ended it.
    if let Some(error) = result.err().filter(|error| !(report.interrupted && matches!(error, Error::Run(_)))) {
        complain(&error);
        report.error = Some(error.to_string());
    }
    !report.interrupted && report.error.is_none()
}

fn conclude(context: &Context, report: &Report, junit: Option<&Path>) -> Reply {
    report.closing().into_iter().for_each(|line| context.console.say(line));
    publish(context, report, junit)
}

/// Gives a report its forms for machines.
pub(in crate::front) fn publish(context: &Context, report: &Report, junit: Option<&Path>) -> Reply {
    let mut status = report.status();
    if let Some((path, xml)) = junit.map(|path| (path, report.junit()))
        && let Err(error) = files::replace(path, &xml)
    {
        context.console.say(xml);
        complain(&format!("{error}; its content is printed above").into());
        status = status.max(Status::BadInput);
    }
    if variable("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        report
            .annotations(variable("GITHUB_WORKSPACE").as_deref().map(Path::new))
            .iter()
            .for_each(|line| context.console.annotate(line));
        let append =
            |path| File::options().append(true).create(true).open(path)?.write_all(report.step_summary().as_bytes());
        if let Some(Err(error)) = variable("GITHUB_STEP_SUMMARY").map(append) {
            context.console.remark(format_args!("warning: cannot write the step summary: {error}"));
        }
    }
    let mut reply = Reply::new(status, report);
    let nothing_found = status == Status::Failed && report.scenarios.iter().all(|it| it.status() == Status::Passed);
    if let Some(signal) = interrupt::signal().filter(|_| nothing_found) {
        reply.code = 128 + signal;
    }
    reply
}
