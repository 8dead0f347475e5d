//! The commands that take seed files: `replay`, `shrink` and `explain`.

use std::path::PathBuf;

use serde_json::json;

use super::args::{Explain, Replay, Shrink};
use super::{Reply, leave_out_unrunnable};
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::front::replay::{self, Detail, Purpose, Subject, Views};
use crate::report::results::{FORMAT, headline};
use crate::report::seed_file;
use crate::report::story::{self, Filter};
use crate::runner::replay::Run;
use crate::runner::search::DEFAULT_BUDGET;
use crate::runner::words::count;
use crate::runner::{Status, catalog, explain};

pub(in crate::front) fn replay(context: &Context, scenarios: &[Scenario], args: Replay) -> Result<Reply, Error> {
    let mut subjects = match (args.seed, args.subjects.as_slice()) {
        (None, paths) => load_all(context, paths, scenarios)?,
        (Some(seed), [name]) if !name.is_file() => {
            let scenario = catalog::find(scenarios, &name.to_string_lossy())?;
            let target = catalog::select(std::slice::from_ref(scenario), &[], &args.set)?.0.remove(0);
            vec![Subject { scenario, request: target.request(seed, Default::default()), stored: None }]
        }
        (Some(_), _) => {
            return Err("--seed goes with one scenario's name; a seed file has its own seed".to_owned().into());
        }
    };
    if subjects.len() > 1 && (args.html.is_some() || args.perfetto.is_some() || args.break_at.is_some()) {
        return Err(format!("--html, --perfetto and --break-at take one run, not {}", subjects.len()).into());
    }
    let trace = (args.trace || args.filter != Filter::default()).then_some(args.filter);
    let views = Views { trace, output: false, html: args.html, perfetto: args.perfetto };
    let detail = if subjects.len() == 1 { Detail::Story } else { Detail::Line };
    let mut runs = Vec::new();
    for subject in &mut subjects {
        subject.request.strategy = args.strategy.unwrap_or(subject.request.strategy);
        subject.request.break_at = args.break_at;
        runs.push(replay::replay(context, subject, &views, detail)?);
    }
    if let Some((step, run)) = args.break_at.zip(runs.first()).filter(|(step, run)| *step >= run.steps) {
        return Err(format!("--break-at {step} was never reached: the run took {}", count(run.steps, "step")).into());
    }
    if runs.len() > 1 {
        let good = runs.iter().filter(|run| run.as_expected).count();
        context.console.say(format_args!("{} seed files: {good} as expected, {} not", runs.len(), runs.len() - good));
    }
    Ok(reply(&runs))
}

pub(in crate::front) fn shrink(context: &Context, scenarios: &[Scenario], args: &Shrink) -> Result<Reply, Error> {
    let subject = Subject::load(&args.file, scenarios)?;
    let out = args.out.as_ref().unwrap_or(&args.file);
    Ok(reply(&[replay::rewrite(context, &subject, out, args.shrink_for.unwrap_or(DEFAULT_BUDGET))?]))
}

pub(in crate::front) fn explain(context: &Context, scenarios: &[Scenario], args: &Explain) -> Result<Reply, Error> {
    let subject = Subject::load(&args.file, scenarios)?;
    context.console.remark(format_args!("making a few hundred runs that branch off this one"));
    let mut explanation = explain::explain(&context.pools.first, subject.scenario, &subject.request)?;
    let run = subject.judge(&explanation.outcome);
    context.console.say(headline(&run));
    context.console.notify_all(&run.notices);
    context.console.say(story::explanation(&explanation).trim_end());
    if let Some(path) = &args.html {
        replay::examine(context, subject.scenario, &subject.request, &mut explanation.outcome, Purpose::Timeline);
        replay::write(context, path, &story::html(&subject.request, &explanation.outcome, Some(&explanation)))?;
    }
    Ok(Reply::new(run.status(), &json!({ "format": FORMAT, "runs": [run], "explanation": explanation })))
}

/// Reads every file before any runs, so that a bad one is reported at once.
fn load_all<'a>(context: &Context, paths: &[PathBuf], scenarios: &'a [Scenario]) -> Result<Vec<Subject<'a>>, String> {
    let mut subjects = Vec::new();
    for path in paths {
        let name = path.to_string_lossy();
        if !path.exists() && catalog::find(scenarios, &name).is_ok() {
            return Err(format!("{name} is a scenario, so it needs --seed N"));
        }
        let files = seed_file::expand(path)?.into_iter().map(|file| Subject::load(&file, scenarios));
        let mut found = files.collect::<Result<Vec<_>, _>>()?;
        leave_out_unrunnable(context, &mut found, |subject| subject.scenario, path.is_dir())?;
        subjects.append(&mut found);
    }
    Ok(subjects)
}

fn reply(runs: &[Run]) -> Reply {
    Reply::new(Status::worst(runs.iter().map(Run::status)), &json!({ "format": FORMAT, "runs": runs }))
}
