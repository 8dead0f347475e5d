//! Running one seed again: judging it against its seed file, showing it, and rewriting the file.

mod rewrite;
mod run;
mod view;

use std::path::Path;

pub(crate) use rewrite::DEFAULT_BUDGET;
pub(crate) use run::{Ending, Run};
pub(crate) use view::Views;

use crate::model::{Choice, FailureKind, Outcome, Request};
use crate::seed_file::{Expect, Stored};
use crate::shell::{Error, Session, text};
use crate::{Scenario, story};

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
}

/// How much to say of a run that does what is expected of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Nothing,
    Line,
    Story,
}

impl Session {
    /// Makes the run and says how it went.
    pub fn replay(&self, subject: &Subject<'_>, views: &Views, detail: Detail) -> Result<Run, Error> {
        let Subject { scenario, request, stored } = subject;
        let mut outcome = self.pool.run(scenario, request)?;
        let request = &Request { break_at: None, ..request.clone() };
        let expected = Run::judge(request, &outcome, stored.as_ref()).as_expected;
        let tell = outcome.failure.is_some() && (detail == Detail::Story || !expected);
        if tell || views.any() {
            outcome = self.trace(scenario, request, &outcome)?;
            self.show(scenario, request, &outcome, views)?;
        }
        let run = Run::judge(request, &outcome, stored.as_ref());
        if detail != Detail::Nothing || !run.as_expected {
            let brief = detail == Detail::Line && run.as_expected && run.fingerprint_changed;
            self.console.say(run.headline() + if brief { "; its fingerprint has changed" } else { "" });
        }
        if let Some(failure) = outcome.failure.as_ref().filter(|_| tell) {
            self.console.say(sentence(failure));
            self.say_story(&outcome);
        }
        if !run.as_expected || detail == Detail::Story {
            self.advise(subject, &run, &outcome, views);
        }
        Ok(run)
    }

    /// The events that led to the failure and then its backtraces, set off by empty lines.
    pub fn say_story(&self, outcome: &Outcome) {
        let detail = outcome.failure.iter().flat_map(|failure| failure.detail.lines());
        let detail = detail.map(|line| format!("  {}\n", text::line(line))).collect();
        let parts = [story::tell(outcome), detail].into_iter().filter(|part| !part.is_empty());
        self.console.say(parts.map(|part| format!("\n{part}")).collect::<String>());
    }

    /// What the result means, and what to do next.
    fn advise(&self, subject: &Subject<'_>, run: &Run, outcome: &Outcome, views: &Views) {
        let say = |line: String| self.console.say(line);
        outcome.notices.iter().for_each(|notice| say(format!("note    {}", text::block(notice))));
        if run.fingerprint_changed && run.kind != Some(FailureKind::Diverged) {
            say("note    the fingerprint has changed since the file was saved, so the code or its build has".into());
        }
        let Some(Stored { path, file, .. }) = &subject.stored else {
            if outcome.failure.is_some() && views.trace.is_none() {
                say(format!("replay  {}", self.invocation.replay_seed(&subject.request)));
            }
            return;
        };
        match (run.outcome, file.expect) {
            (Ending::Stale, expect) => {
                say(lost_choices(&outcome.unused));
                say("The run passed, but it is not the run that was saved, so that proves little.".into());
                say(match expect {
                    Expect::Pass => {
                        "If you have just fixed the bug, that is to be expected. The command below searches \
                                     nearby for the same failure,\nand rewrites the file either way: to fail again if \
                                     the bug is still there, and to pass if it is not found."
                            .into()
                    }
                    Expect::Fail => {
                        "The command below searches nearby for the same failure, and rewrites the file.".into()
                    }
                });
                say(format!("next    {}", self.invocation.shrink(path)));
            }
            (Ending::Pass, Expect::Fail) => {
                say("If the bug is fixed, set `expect = \"pass\"` in the file. If not, search nearby for the failure."
                    .into());
                say(format!("next    {}", self.invocation.shrink(path)));
            }
            (Ending::Fail, _) if views.trace.is_none() => say(format!("replay  {}", self.invocation.replay_file(path))),
            _ => {}
        }
    }
}

/// The broken rule. A divergence is a table, and is shown whole.
pub(crate) fn sentence(failure: &crate::model::Failure) -> String {
    match failure.kind {
        FailureKind::Diverged => format!("diverged: {}", text::block(&failure.message)),
        _ => story::sentence(failure),
    }
}

fn lost_choices(lost: &[Choice]) -> String {
    const SHOWN: usize = 5;
    let line = |Choice { key, value, .. }: &Choice| {
        format!(
            "  lost  {}",
            text::line(&format!("{}: {} (occurrence {}) = {value}", key.node, key.label, key.occurrence))
        )
    };
    let more = (lost.len() > SHOWN).then(|| format!("  and {} more", lost.len() - SHOWN));
    lost.iter().take(SHOWN).map(line).chain(more).collect::<Vec<_>>().join("\n")
}
