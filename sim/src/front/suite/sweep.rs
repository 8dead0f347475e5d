//! The commands that take tests: `test`, `verify` and `list`.

use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use super::args::{Cargo, Filter};
use super::cases::{Binary, Case, Listed, Suite};
use super::driven::for_real;
use super::perform::Share;
use crate::api::Scenario;
use crate::front::cli::args::{Selection, Sweep};
use crate::front::cli::{self, Reply};
use crate::front::context::Error;
use crate::front::interrupt;
use crate::report::results::{Report, describe, passing_line};
use crate::runner::sweep::{Mode, Outside};
use crate::runner::words::{count, suggestion};
use crate::runner::{Status, catalog};

/// How long a test is given outside the simulation, beyond the simulated time that it took inside.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_PATIENCE: Duration = Duration::from_secs(60);

/// The tests that the filters leave. There is at least one.
fn select<'a>(
    suite: &Suite<'_>,
    cargo: &Cargo,
    binaries: &'a [Binary],
    filter: &Filter,
    patterns: &[String],
) -> Result<Vec<Case<'a>>, Error> {
    let all = || binaries.iter().flat_map(|binary| binary.tests.iter().map(move |test| (binary, test)));
    let matches = |(binary, test): &(&Binary, &Listed)| filter.matches(patterns, &test.name, &binary.name_of(test));
    let (wanted, unwanted): (Vec<_>, Vec<_>) = all().filter(matches).partition(|it| filter.allows(it.1.is_ignored));
    let ignored = unwanted.iter().filter(|(_, test)| test.is_ignored).count() as u64;
    let ignored =
        (ignored > 0).then(|| format!("left out {}; --include-ignored runs them", count(ignored, "ignored test")));
    if wanted.is_empty() {
        let names = all().flat_map(|(_, test)| [&*test.name, test.name.rsplit("::").next().unwrap_or_default()]);
        let hint = ignored.or_else(|| suggestion(patterns.first()?, names));
        let hint = hint.map_or(String::new(), |hint| format!("; {hint}"));
        return Err(match patterns {
            [] => format!("there is no test to run{hint}"),
            _ => format!(
                "no test matches {}{hint}",
                Vec::from_iter(patterns.iter().map(|it| format!("{it:?}"))).join(" or ")
            ),
        }
        .into());
    }
    ignored.into_iter().for_each(|ignored| suite.context.console.notify("note", &ignored));
    wanted
        .into_iter()
        .take_while(|_| !interrupt::requested())
        .map(|(binary, test)| suite.case(cargo, binary, test))
        .collect()
}

pub(super) fn list(suite: &Suite<'_>, cargo: &Cargo, filter: &Filter, patterns: &[String]) -> Result<Reply, Error> {
    let binaries = (suite.build)(cargo)?;
    let scenarios =
        Vec::from_iter(select(suite, cargo, &binaries, filter, patterns)?.into_iter().map(|it| it.scenario));
    cli::list::list(&suite.context, &scenarios, &[])
}

/// Without `sweep`, it verifies.
pub(super) fn sweep(
    suite: &Suite<'_>,
    cargo: &Cargo,
    filter: &Filter,
    selection: &Selection,
    sweep: Option<&Sweep>,
) -> Result<Reply, Error> {
    let (binaries, console) = ((suite.build)(cargo)?, &suite.context.console);
    let cases = select(suite, cargo, &binaries, filter, &selection.patterns)?;
    let scenarios: Vec<&Scenario> = cases.iter().map(|case| &case.scenario).collect();
    let (targets, left_out) = catalog::configure(scenarios, &selection.set)?;
    cli::sweep::tell_left_out(&suite.context, left_out);
    let (start, mut report) = (Instant::now(), Report::new(Vec::new()));
    for (done, target) in targets.iter().enumerate() {
        let case = cases.iter().find(|case| ptr::eq(&case.scenario, target.scenario)).expect("it is one of theirs");
        let time = sweep
            .and_then(|it| it.time)
            .map(|time| time.saturating_sub(start.elapsed()) / (targets.len() - done) as u32);
        let reply = cli::answer(|| {
            suite.perform(cargo, case, Share { params: target.params.clone(), time, ..Share::default() })
        });
        // A reply with no report has the error, which has been told.
        let Ok(part) = serde_json::from_str::<Report>(&reply.json) else {
            report.error = Some(reply.error_text());
            break;
        };
        for mut summary in part.scenarios {
            let fails_always = summary.status() == Status::Failed && summary.passed == 0 && summary.failed > 0;
            if case.is_plain && fails_always && !interrupt::requested() {
                let simulated = Duration::from_secs_f64(summary.simulated_s / summary.seeds as f64);
                summary.outside = run_outside(case, (PATIENCE + simulated).min(MOST_PATIENCE)).ok();
            }
            let is_told = summary.mode != Mode::Verify && part.error.is_none();
            match if is_told { summary.omissions() } else { summary.problems() } {
                _ if case.is_plain && summary.status() == Status::Passed => console.say(passing_line(&summary)),
                untold if case.is_plain && untold.is_empty() => {}
                untold => console.say(describe(&summary, &untold, targets.len() == 1)),
            }
            report.scenarios.push(summary);
        }
        report.error = part.error;
        if report.error.is_some() || part.interrupted || interrupt::requested() {
            report.interrupted = part.interrupted;
            break;
        }
    }
    report.interrupted |= interrupt::requested();
    report.closing_in_groups().into_iter().for_each(|line| console.say(line));
    Ok(cli::sweep::publish(&suite.context, &report, sweep.and_then(|it| it.junit.as_deref())))
}

/// Runs the test once as `cargo test` would.
fn run_outside(case: &Case<'_>, limit: Duration) -> io::Result<Outside> {
    let (mut child, start) = (for_real(&case.binary.executable, &case.test.name).spawn()?, Instant::now());
    while start.elapsed() < limit && !interrupt::requested() {
        match child.try_wait()? {
            Some(status) => return Ok(if status.success() { Outside::Passes } else { Outside::Fails }),
            None => thread::sleep(Duration::from_millis(5)),
        }
    }
    child.kill().and_then(|()| child.wait())?;
    if interrupt::requested() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(Outside::Hangs) }
}
