//! `shrink`: making a seed file shorter, or making a stale one apply again.

use std::path::Path;
use std::time::Duration;

use super::{Run, Subject, lost_choices};
use crate::model::{FailureKind, Keep, Outcome, Plan, Request};
use crate::search::{Found, Probe, Workers};
use crate::seed_file::{Expect, SeedFile, Stored};
use crate::shell::{Error, Session, files, interrupt, text};

/// How long one failure may be shrunk for, unless the user says otherwise.
pub(crate) const DEFAULT_BUDGET: Duration = Duration::from_secs(60);

impl Session {
    /// Writes the better file to `out`, if there is one, and returns the verdict on whichever file is now the latest.
    pub fn rewrite(&self, subject: &Subject<'_>, out: &Path, budget: Duration) -> Result<Run, Error> {
        let Subject { scenario, request, stored } = subject;
        let stored = stored.as_ref().expect("only files are rewritten");
        let old = &stored.file;
        let say = |line: String| self.console.say(line);
        let outcome =
            self.pool.run(scenario, &Request { keep: Keep { choices: true, ..Keep::default() }, ..request.clone() })?;
        let before = Run::judge(request, &outcome, Some(stored));
        say(text::line(&format!("{}  {}", stored.path.display(), before.summary())));
        if matches!(before.kind, Some(FailureKind::Timeout | FailureKind::Unsupported)) || outcome.truncated {
            say("A timeout, an unsupported call or a run with too many choices to keep cannot be shrunk.".into());
            return Ok(before);
        }

        let progress = self.console.progress("shrinking", None);
        let workers = Workers { pool: &self.pool, scenario, progress: &progress };
        let mut probe = Probe::new(&workers, request, &old.check, budget);
        let found = match before.check.as_ref() == Some(&old.check) {
            true => Some(Found { seed: request.seed, outcome: outcome.clone() }),
            false => probe.recover(request.seed, old.choices.as_deref().unwrap_or_default(), &outcome.unused),
        };
        let best = found.map(|found| probe.shrink(found));
        let Probe { runs, cut_short, error, .. } = probe;
        drop(progress);
        error.map_or(Ok(()), Err)?;
        let (runs, check) = (text::count(runs, "run"), text::line(&old.check));
        if cut_short && !interrupt::requested() {
            say("note    the time ran out before the search did; --shrink-for gives it longer".into());
        }

        let Found { seed, outcome } = match best {
            Some(best) => {
                say(format!("{check} fails with {}, after {runs}", text::count(best.outcome.nonzero, "choice")));
                best
            }
            None => {
                say(format!("{check} did not fail in {runs} nearby"));
                let mended = before.outcome == super::Ending::Stale && old.expect == Expect::Pass && !cut_short;
                if !mended {
                    let pinned = old.expect == Expect::Fail && !cut_short;
                    let advice =
                        if pinned { " If the bug is fixed, set `expect = \"pass\"` in it, or delete it." } else { "" };
                    say(format!("The file is left as it was.{advice}"));
                    return Ok(before);
                }
                say(lost_choices(&outcome.unused));
                say("The bug looks fixed, so the file now keeps only the choices that still come up.".into());
                Found { seed: request.seed, outcome }
            }
        };
        let request = Request { seed, plan: Plan::Script(outcome.choices.clone()), ..request.clone() };
        let again = self.pool.run(scenario, &request)?;
        if outcome.differs_from(&again) {
            let diverged = self.divergence(scenario, [&request, &request], [&outcome, &again])?;
            diverged.failure.iter().for_each(|failure| say(super::sentence(failure)));
            return Ok(Run::judge(&request, &diverged, Some(stored)));
        }
        self.overwrite(old, &request, &again, out)
    }

    fn overwrite(&self, old: &SeedFile, request: &Request, outcome: &Outcome, out: &Path) -> Result<Run, Error> {
        let mut new = old.clone();
        new.record(request, outcome);
        if let Err(error) = files::replace(out, &new.to_string()) {
            self.console.say(format_args!("\n{new}"));
            return Err(format!("{error}; its content is printed above").into());
        }
        self.console.say(format_args!("saved   {}", text::path(out)));
        if outcome.failure.is_some() {
            self.console.say(format_args!("replay  {}", self.invocation.replay_file(out)));
        }
        Ok(Run::judge(request, outcome, Some(&Stored::new(out, new))))
    }
}
