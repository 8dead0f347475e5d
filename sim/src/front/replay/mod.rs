//! Running one seed again: judging it against its seed file, showing it, and rewriting the file.

mod lines;
mod rewrite;
mod views;

use std::path::Path;

pub(crate) use lines::{Purpose, examine};
pub(crate) use rewrite::rewrite;
pub(crate) use views::{Views, show, write};

use super::context::{Context, Error};
use crate::api::Scenario;
use crate::model::{Choice, FailureKind, Outcome, Request};
use crate::report::results::headline;
use crate::report::seed_file::{Expect, Stored};
use crate::report::{story, text};
use crate::runner::replay::{Ending, Run, trace};

/// A run to replay, and the file that it came from, if any.
pub(crate) struct Subject<'a> {
    pub scenario: &'a Scenario,
    pub request: Request,
    pub stored: Option<Stored>,
}

impl<'a> Subject<'a> {
    pub fn load(path: &Path, scenarios: &'a [Scenario]) -> Result<Subject<'a>, String> {
        let stored = Stored::load(path)?;
        let (scenario, request) = stored.resolve(scenarios)?;
        Ok(Subject { scenario, request, stored: Some(stored) })
    }

    /// The verdict on an outcome of this run.
    pub fn judge(&self, outcome: &Outcome) -> Run {
        Run::judge(&self.request, outcome, self.stored.as_ref().map(Stored::expectation).as_ref())
    }
}

/// How much to say of a run that does what is expected of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Nothing,
    Line,
    Story,
}

/// Makes the run and says how it went.
pub(crate) fn replay(context: &Context, subject: &Subject<'_>, views: &Views, detail: Detail) -> Result<Run, Error> {
    let Subject { scenario, request, .. } = subject;
    let mut outcome = context.pools.first.run(scenario, request)?;
    let request = &Request { break_at: None, ..request.clone() };
    let expected = subject.judge(&outcome).as_expected;
    let tells = |outcome: &Outcome, expected: bool| outcome.failure.is_some() && (detail == Detail::Story || !expected);
    if tells(&outcome, expected) || views.any() {
        outcome = story::outcome_of(trace(&context.pools, scenario, request, &outcome)?);
        examine(context, scenario, request, &mut outcome, views.purpose());
        show(context, scenario, request, &outcome, views)?;
    }
    let mut run = subject.judge(&outcome);
    run.detail = run.detail.map(|_| story::detail(&outcome));
    if detail != Detail::Nothing || !run.as_expected {
        let brief = detail == Detail::Line && run.as_expected && run.fingerprint_changed;
        context.console.say(headline(&run) + if brief { "; its fingerprint has changed" } else { "" });
    }
    if let Some(failure) = outcome.failure.as_ref().filter(|_| tells(&outcome, run.as_expected)) {
        context.console.say(story::broken_rule(failure));
        context.console.say(story::account(&outcome));
    }
    if !run.as_expected || detail == Detail::Story {
        advise(context, subject, &run, &outcome, views);
    }
    if detail != Detail::Nothing {
        context.console.notify_all(&run.notices);
    }
    Ok(run)
}

/// What the result means, and what to do next.
fn advise(context: &Context, subject: &Subject<'_>, run: &Run, outcome: &Outcome, views: &Views) {
    let say = |line: String| context.console.say(line);
    if run.fingerprint_changed && run.kind != Some(FailureKind::Diverged) {
        say("note    the fingerprint has changed since the file was saved, so the code, its build or a fixture's server has".into());
    }
    let Some(Stored { path, file, .. }) = &subject.stored else {
        if outcome.failure.is_some() && views.trace.is_none() {
            say(format!("replay  {}", context.invocation.replay_seed(&subject.request)));
        }
        return;
    };
    match (run.outcome, file.expect) {
        (Ending::Stale, expect) => {
            say_lost(context, &outcome.unused);
            say("The run passed, but it is not the run that was saved, so that proves little.".into());
            say(match expect {
                Expect::Pass => "If you have just fixed the bug, that is to be expected. The command below searches \
                                     nearby for the same failure,\nand rewrites the file either way: to fail again if \
                                     the bug is still there, and to pass if it is not found."
                    .into(),
                Expect::Fail => "The command below searches nearby for the same failure, and rewrites the file.".into(),
            });
            say(format!("next    {}", context.invocation.shrink(path)));
        }
        (Ending::Pass, Expect::Fail) => {
            say("If the bug is fixed, set `expect = \"pass\"` in the file. If not, search nearby for the failure."
                .into());
            say(format!("next    {}", context.invocation.shrink(path)));
        }
        (Ending::Fail, _) if views.trace.is_none() => say(format!("replay  {}", context.invocation.replay_file(path))),
        _ => {}
    }
}

fn say_lost(context: &Context, lost: &[Choice]) {
    const SHOWN: usize = 5;
    let line = |Choice { key, value, .. }: &Choice| {
        format!(
            "  lost  {}",
            text::line(&format!("{}: {} (occurrence {}) = {value}", key.node, key.label, key.occurrence))
        )
    };
    let more = (lost.len() > SHOWN).then(|| format!("  and {} more", lost.len() - SHOWN));
    lost.iter().take(SHOWN).map(line).chain(more).for_each(|line| context.console.say(line));
}
