//! Running one seed again: judging it against its seed file, showing it, and rewriting the file.

mod lines;
mod rewrite;
mod views;

pub(crate) use lines::{Purpose, examine};
pub(crate) use rewrite::rewrite;
pub(crate) use views::{Views, show, write};

use super::context::{Context, Error};
use crate::api::Scenario;
use crate::model::{Choice, FailureKind, Request};
use crate::report::results::headline;
use crate::report::seed_file::{Expect, Stored};
use crate::report::{story, text};
use crate::runner::replay::{Effort, Ending, Expectation, Run, Settled, settle, trace};

/// A run to replay, and the file that it came from, if any.
pub(crate) struct Subject<'a> {
    pub scenario: &'a Scenario,
    pub request: Request,
    pub stored: Option<Stored>,
}

impl<'a> Subject<'a> {
    pub fn of_file(stored: Stored, scenario: &'a Scenario) -> Result<Subject<'a>, String> {
        Ok(Subject { scenario, request: stored.request(scenario)?, stored: Some(stored) })
    }

    pub fn expectation(&self, context: &Context) -> Option<Expectation> {
        self.stored.as_ref().map(|stored| stored.expectation(&context.build))
    }

    /// The run by which it is judged, and the verdict.
    pub fn settle(&self, context: &Context, effort: Effort) -> Result<(Settled, Run), Error> {
        let expectation = self.expectation(context);
        let settled = settle(&context.pools.first, self.scenario, &self.request, expectation.as_ref(), effort)?;
        let run = settled.judge(expectation.as_ref());
        Ok((settled, run))
    }
}

/// How much to say of a run that does what is expected of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// Nor anything of one that does not. The caller's summary has it.
    NothingEver,
    Nothing,
    Line,
    Story,
}

/// Makes the run and says how it went.
pub(crate) fn replay(context: &Context, subject: &Subject<'_>, views: &Views, detail: Detail) -> Result<Run, Error> {
    let (scenario, (mut settled, mut run)) = (subject.scenario, subject.settle(context, Effort::Routine)?);
    if detail == Detail::NothingEver {
        return Ok(run);
    }
    if views.break_at.is_some() {
        context.pools.first.run(scenario, &Request { break_at: views.break_at, ..settled.request.clone() })?;
    }
    let tells = |run: &Run| run.outcome == Ending::Fail && (detail == Detail::Story || !run.as_expected);
    if tells(&run) || views.any() {
        let Settled { request, outcome, .. } = &mut settled;
        *outcome = story::outcome_of(trace(&context.pools, scenario, request, outcome)?);
        examine(context, scenario, request, outcome, views.purpose());
        show(context, scenario, request, outcome, views)?;
        run = settled.judge(subject.expectation(context).as_ref());
    }
    run.detail = run.detail.map(|_| story::detail(&settled.outcome));
    if detail != Detail::Nothing || !run.as_expected {
        let brief = detail == Detail::Line && run.as_expected && run.fingerprint_changed && run.nearby.is_none();
        context.console.say(headline(&run) + if brief { "; its fingerprint has changed" } else { "" });
    }
    if let Some(failure) = settled.outcome.failure.as_ref().filter(|_| tells(&run)) {
        context.console.say(story::broken_rule(failure));
        context.console.say(story::account(&settled.outcome));
    }
    if !run.as_expected || detail == Detail::Story {
        advise(context, subject, &run, &settled.lost, views);
    }
    if run.as_expected
        && run.nearby.is_some()
        && subject.expectation(context).is_some_and(|it| it.is_from_another_release)
    {
        context.console.notify("note", OF_ANOTHER_RELEASE);
    }
    if detail != Detail::Nothing {
        context.console.notify_all(&run.notices);
    }
    Ok(run)
}

/// Makes a seed's run, and shows only what it prints.
pub(crate) fn show_output(context: &Context, Subject { scenario, request, .. }: &Subject<'_>) -> Result<(), Error> {
    let outcome = context.pools.first.run(scenario, request)?;
    let traced = story::outcome_of(trace(&context.pools, scenario, request, &outcome)?);
    show(context, scenario, request, &traced, &Views { output: true, ..Views::default() })
}

const OF_ANOTHER_RELEASE: &str =
    "a seed file of another release gets up to 1,000 runs each time; `shrink` upgrades it, or a folder of them";

/// What the result means, and what to do next.
fn advise(context: &Context, subject: &Subject<'_>, run: &Run, lost: &[Choice], views: &Views) {
    let say = |line: &str| context.console.say(line);
    let shows_replay = run.outcome == Ending::Fail && views.trace.is_none();
    let Some(Stored { path, file, .. }) = &subject.stored else {
        if shows_replay {
            say(&format!("replay  {}", context.invocation.replay_seed(subject.scenario, &subject.request)));
        }
        return;
    };
    match (run.nearby, run.outcome) {
        (Some(nearby), _) if nearby.found => {
            say_lost(context, lost);
            say(
                "The file's own run no longer shows the failure, but the bug is still there. This saves the run above:",
            );
            say(&format!("next    {}", context.invocation.shrink(path)));
        }
        (Some(_), Ending::Stale) => say("A pass proves little until that search has ended, so run this again."),
        (Some(_), Ending::Pass) if file.expect == Expect::Fail => {
            say("If the bug is fixed, set `expect = \"pass\"` in the file, or delete it.");
        }
        (None, _) if run.fingerprint_changed && run.kind != Some(FailureKind::Diverged) => {
            say("note    the fingerprint has changed since the file was saved, so the code, its build or rerace has")
        }
        _ => {}
    }
    if shows_replay {
        say(&format!("replay  {}", context.invocation.replay_file(path)));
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
