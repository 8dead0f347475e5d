//! Sweeping a scenario inside `cargo test`, with environment variables in place of options.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Once;
use std::{slice, thread};

use clap::ValueEnum;

use super::case::{Case, Host};
use super::console::{Console, Sink};
use super::context::{Context, Error};
use super::registry::Registry;
use super::replay::{self, Detail, Subject, Views};
use super::settings::{Reader, parse_jobs, setting, switch, unheeded, variable};
use super::sweep::{self, Options};
use super::{commands, driven, entry};
use crate::api::Scenario;
use crate::model::{Shard, Strategy, parse_duration, parse_seed};
use crate::report::results::describe;
use crate::report::seed_file::{self, Stored};
use crate::report::text;
use crate::runner::Status;
use crate::runner::catalog::{self, Target};
use crate::runner::process::{self, Entry};
use crate::runner::sweep::{Scope, sites};

impl Scenario {
    /// Sweeps the scenario as the current `#[test]`. [`#[rerace::test]`](macro@crate::test) does the same.
    ///
    /// The test binary is started again for each job, and runs the test up to this call. So put nothing before
    /// it that must not be repeated.
    ///
    /// # Panics
    /// With the report, if a seed fails in any way. To demand a failure, use [`known_failure`](Scenario::known_failure)
    /// and not `#[should_panic]`, which only the attribute can see. It also panics if the test has called it before.
    #[inline(never)]
    pub fn test(self) {
        rerace_hooks::__register_test!("*");
        run(self);
    }

    /// The same, for a test that has put its own name in the binary's registry.
    #[doc(hidden)]
    pub fn __test_registered(self) {
        run(self);
    }
}

fn run(scenario: Scenario) {
    let scenario = process::serve_if_launched(vec![scenario]).remove(0);
    let entry = Entry::Test(test_name(&scenario));
    driven::obey_if_driven(&scenario, &entry);
    let jobs = entry::claim(&entry).and_then(|()| setting("RERACE_JOBS", parse_jobs));
    let context = jobs.map(|jobs| Rc::new(Context::new(&entry, jobs, Console::new(Sink::Test(Default::default())))));
    let context = context.unwrap_or_else(|error| panic!("{}", text::block(&error)));
    let (result, said) = (dispatch(&context, &scenario), context.console.take());
    drop(context);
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

fn dispatch(context: &Rc<Context>, scenario: &Scenario) -> Result<Status, Error> {
    catalog::validate(slice::from_ref(scenario))?;
    unheeded(Reader::Test).iter().for_each(|warning| context.console.notify("warning", warning));
    let target = Target::with_defaults(scenario);
    let strategy = setting("RERACE_STRATEGY", |text| Strategy::from_str(text, true))?.unwrap_or_default();
    let trace = switch("RERACE_TRACE")?.then(Default::default);
    let views = Views { trace, html: variable("RERACE_HTML").map(PathBuf::from), ..Views::default() };
    let one_run = Views { output: true, ..views.clone() };

    let mut runs = Vec::new();
    for subject in own_files(context, "RERACE_SHRINK", scenario)? {
        let path = &subject.stored.as_ref().expect("it came from a file").path;
        runs.push(replay::rewrite(context, &subject, path, None)?);
    }
    let mut subjects = own_files(context, "RERACE_REPLAY", scenario)?;
    let seed = setting("RERACE_SEED", parse_seed)?;
    subjects.extend(seed.map(|seed| Subject { scenario, request: target.request(seed, strategy), stored: None }));
    for subject in &subjects {
        runs.push(replay::replay(context, subject, &one_run, Detail::Story)?);
    }
    if !runs.is_empty() {
        return Ok(Status::worst(runs.iter().map(|run| run.status())));
    }

    let require_reached = switch("RERACE_REQUIRE_REACHED")?;
    let scope = Scope {
        seeds: setting("RERACE_SEEDS", str::parse)?.unwrap_or_default(),
        exhaust: None,
        strategy,
        shard: shard(context, require_reached || scenario.expected_failure(&target.params).is_some())?,
        keep_going: switch("RERACE_KEEP_GOING")?,
        require_reached,
    };
    let options = Options {
        time: setting("RERACE_FOR", parse_duration)?,
        save_dir: variable("RERACE_SAVE_DIR").map(PathBuf::from),
        shrinks: !switch("RERACE_NO_SHRINK")?,
        views,
        ..Options::new(scope)
    };
    sweep(context, target, &options)
}

/// The test's share of its seeds. Nothing merges the results of tests, so a cluster's own variables are not heeded, and a
/// test that is judged by all its seeds together is never split.
fn shard(context: &Context, needs_all_seeds: bool) -> Result<Shard, String> {
    let shard = setting("RERACE_SHARD", str::parse)?.unwrap_or(Shard::WHOLE);
    if shard != Shard::WHOLE {
        let notice = format!(
            "with RERACE_SHARD={shard}, a test runs only that share of its seeds, and its seed files only in shard 0, \
             unless it declares a failure or requires labels"
        );
        context.console.notify("note", &notice);
    }
    Ok(if needs_all_seeds { Shard::WHOLE } else { shard })
}

fn sweep(context: &Rc<Context>, Target { scenario, params }: Target<'_>, options: &Options) -> Result<Status, Error> {
    let (case, console) =
        (Case { scenario, home: PathBuf::new(), host: Host::Here(context.clone()) }, &context.console);
    warn_of_strays(context, options.save_dir(&case));
    let mut report =
        sweep::run(vec![(case, params, sites::of_test(scenario))], options, &mut |_, summary, is_told| {
            console.say(describe(summary, &if is_told { summary.omissions() } else { summary.problems() }, true));
        })?;
    // These must show even if the test passes, and its output is captured.
    console.notify_all(&report.files_left_out());
    let summary = &mut report.scenarios[0];
    console.notify_all(&std::mem::take(&mut summary.notices));
    summary.files_left_out.clear();
    if options.views.any() && summary.failed == 0 {
        console.notify("note", "no seed failed, so there is no run to show; RERACE_SEED=N picks one");
    }
    report.error.take().map_or(Ok(()), Err)?;
    report.closing().into_iter().for_each(|line| console.say(line));
    commands::annotate(console, &report);
    Ok(report.status())
}

/// Says, once in a process, which files in this crate's folder no test runs.
fn warn_of_strays(context: &Context, save_dir: PathBuf) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let registry = save_dir.is_dir().then(|| Registry::of(context.build.path()).ok()).flatten().unwrap_or_default();
        let Some(crate_name) = registry.crate_name().filter(|_| !registry.has_unnamed) else { return };
        // A library's folder is also that of its package's plain tests, whose files record how cargo built them.
        let lacks = |stored: &Stored| !registry.has_scenario(&stored.file.scenario) && !is_of_plain_test(stored);
        let strays = sweep::strays(&BTreeSet::from([save_dir]), crate_name, lacks);
        strays.iter().for_each(|stray| context.console.notify("warning", stray));
    });
}

fn is_of_plain_test(stored: &Stored) -> bool {
    !stored.file.cargo.is_empty() && stored.file.params.contains_key("slow")
}

/// This test's seed files among those that the variable names. Every test in a binary sees the same variable.
fn own_files<'a>(context: &Context, name: &str, scenario: &'a Scenario) -> Result<Vec<Subject<'a>>, String> {
    let Some(given) = variable(name).map(PathBuf::from) else { return Ok(Vec::new()) };
    // cargo runs a test in its package's folder, while PWD is still where the user typed the path.
    let typed = variable("PWD").map(|folder| Path::new(&folder).join(&given));
    let path = typed.filter(|typed| !given.exists() && typed.exists()).unwrap_or(given);
    let mut subjects = Vec::new();
    for file in seed_file::expand(&path)? {
        let stored = Stored::load(&file)?;
        if stored.file.scenario == scenario.name {
            subjects.push(Subject::of_file(stored, scenario)?);
        }
    }
    if subjects.is_empty() {
        context.console.notify("note", &format!("{name} names no run of {}, which sweeps as usual", scenario.name));
    }
    Ok(subjects)
}
