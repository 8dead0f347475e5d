//! Sweeping a scenario inside `cargo test`, with environment variables in place of options.

use std::path::{Path, PathBuf};
use std::{slice, thread};

use clap::ValueEnum;

use crate::catalog::{self, Target};
use crate::model::Strategy;
use crate::process::{self, Entry};
use crate::replay::{DEFAULT_BUDGET, Detail, Subject, Views};
use crate::seed_file::{self, Stored};
use crate::shell::{Console, Error, Session, Status, text, variable};
use crate::sweep::{Options, Report, Shard, parse_duration, parse_seed, sites};
use crate::{Scenario, cli};

pub(crate) fn run(scenario: Scenario) {
    let scenario = process::serve_if_launched(vec![scenario]).remove(0);
    let session = setting("RERACE_JOBS", cli::parse_jobs)
        .map(|jobs| Session::new(Entry::Test(test_name(&scenario)), jobs, Console::Test(Default::default())));
    let session = session.unwrap_or_else(|error| panic!("{}", text::block(&error)));
    let (result, said) = (dispatch(&session, &scenario), session.console.take());
    drop(session);
    match result {
        Ok(Status::Passed) => print!("{said}"),
        Ok(_) => panic!("\n{said}"),
        Err(error) => panic!("\n{said}{}", text::block(&error.to_string())),
    }
}

/// libtest names a test's thread after it, except when it runs the test on the main thread.
fn test_name(scenario: &Scenario) -> String {
    match thread::current().name() {
        Some(name) if name != "main" => name.to_owned(),
        _ => scenario.name.split_once('/').map_or(&*scenario.name, |(_, path)| path).replace('/', "::"),
    }
}

fn dispatch(session: &Session, scenario: &Scenario) -> Result<Status, Error> {
    catalog::validate(slice::from_ref(scenario))?;
    let target = Target::with_defaults(scenario);
    let strategy = setting("RERACE_STRATEGY", |text| Strategy::from_str(text, true))?.unwrap_or_default();
    let trace = switch("RERACE_TRACE")?.then(Default::default);
    let views = Views { trace, html: variable("RERACE_HTML").map(PathBuf::from), ..Views::default() };
    let one_run = Views { output: true, ..views.clone() };

    let mut runs = Vec::new();
    for subject in own_files(session, "RERACE_SHRINK", scenario)? {
        let path = &subject.stored.as_ref().expect("it came from a file").path;
        runs.push(session.rewrite(&subject, path, DEFAULT_BUDGET)?);
    }
    let mut subjects = own_files(session, "RERACE_REPLAY", scenario)?;
    let seed = setting("RERACE_SEED", parse_seed)?;
    subjects.extend(seed.map(|seed| Subject { scenario, request: target.request(seed, strategy), stored: None }));
    for subject in &subjects {
        runs.push(session.replay(subject, &one_run, Detail::Story)?);
    }
    if !runs.is_empty() {
        return Ok(Status::worst(runs.iter().map(|run| run.status())));
    }

    let options = Options {
        seeds: setting("RERACE_SEEDS", str::parse)?.unwrap_or_default(),
        time: setting("RERACE_FOR", parse_duration)?,
        exhaust: None,
        strategy,
        shard: Shard::from_environment(variable)?,
        keep_going: switch("RERACE_KEEP_GOING")?,
        save_dir: variable("RERACE_SAVE_DIR").map(PathBuf::from),
        shrink: (!switch("RERACE_NO_SHRINK")?).then_some(DEFAULT_BUDGET),
        require_reached: switch("RERACE_REQUIRE_REACHED")?,
        views,
        html_dir: None,
    };
    sweep(session, &target, &options)
}

fn sweep(session: &Session, target: &Target<'_>, options: &Options) -> Result<Status, Error> {
    let scenario = target.scenario;
    let labels = if scenario.covers.is_empty() { sites::of_test(&scenario.name) } else { sites::covered(scenario) };
    let (summary, result) = session.sweep(target, &session.saved_runs(target, options)?, labels, options);
    let untold = if result.is_ok() { summary.omissions() } else { summary.problems() };
    session.console.say(summary.describe(&untold, true));
    result?;
    if options.views.any() && summary.failed == 0 {
        session.console.say("note: no seed failed, so there is no run to show; RERACE_SEED=N picks one");
    }
    let report = Report::new(vec![summary]);
    report.closing().into_iter().for_each(|line| session.console.say(line));
    if variable("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        report.annotations().into_iter().for_each(|line| session.console.say(line));
    }
    Ok(report.status())
}

/// This test's seed files among those that the variable names. Every test in a binary sees the same variable.
fn own_files<'a>(session: &Session, name: &str, scenario: &'a Scenario) -> Result<Vec<Subject<'a>>, String> {
    let Some(given) = variable(name).map(PathBuf::from) else { return Ok(Vec::new()) };
    // cargo runs a test in its package's folder, while PWD is still where the user typed the path.
    let typed = variable("PWD").map(|folder| Path::new(&folder).join(&given));
    let path = typed.filter(|typed| !given.exists() && typed.exists()).unwrap_or(given);
    let mut subjects = Vec::new();
    for file in seed_file::expand(&path)? {
        let stored = Stored::load(&file)?;
        if stored.file.scenario == scenario.name {
            let (scenario, request) = stored.resolve(slice::from_ref(scenario))?;
            subjects.push(Subject { scenario, request, stored: Some(stored) });
        }
    }
    if subjects.is_empty() {
        session
            .console
            .say(text::line(&format!("note: {name} names no run of {}, which sweeps as usual", scenario.name)));
    }
    Ok(subjects)
}

fn setting<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    variable(name).map(|text| parse(&text).map_err(|cause| format!("{name}={text}: {cause}"))).transpose()
}

fn switch(name: &str) -> Result<bool, String> {
    let parse = |text: &str| match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".to_owned()),
    };
    Ok(setting(name, parse)?.unwrap_or(false))
}
