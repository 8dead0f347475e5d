//! `shrink`: making a seed file shorter, or making a stale one apply again.

use std::path::Path;
use std::time::Duration;

use super::{Subject, say_lost};
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::front::interrupt;
use crate::model::{Keep, Outcome, Plan, Request};
use crate::report::seed_file::{Expect, SeedFile, Stored};
use crate::report::{files, story, text};
use crate::runner::replay::{Ending, Rerun, Reshrunk, Run, confirm, lasting_run, reshrink};
use crate::runner::search::Found;
use crate::runner::sweep::uses_addresses;
use crate::runner::words::count;

/// Writes the better file to `out`, if there is one, and returns the verdict on whichever file is now the latest.
pub(crate) fn rewrite(context: &Context, subject: &Subject<'_>, out: &Path, budget: Duration) -> Result<Run, Error> {
    let Subject { scenario, request, stored } = subject;
    let stored = stored.as_ref().expect("only files are rewritten");
    let old = &stored.file;
    let say = |line: String| context.console.say(line);
    let outcome = context
        .pools
        .first
        .run(scenario, &Request { keep: Keep { choices: true, ..Keep::default() }, ..request.clone() })?;
    let before = subject.judge(&outcome);
    say(text::line(&format!("{}  {}", stored.path.display(), before.summary())));
    context.console.notify_all(&before.notices);
    if before.kind.is_some_and(|kind| !kind.can_be_shrunk()) || outcome.truncated {
        say("A timeout, an unsupported call or a run with too many choices to keep cannot be shrunk.".into());
        return Ok(before);
    }

    let saved = stored.expectation().failure;
    let Reshrunk { best, runs, cut_short } = reshrink(&context.pools, scenario, request, &outcome, &saved, budget)?;
    let (runs, check) = (count(runs, "run"), text::line(&saved.identity().to_string()));
    if cut_short && !interrupt::requested() {
        let remedy = if context.console.is_test() { "run it again to go on" } else { "--shrink-for gives it longer" };
        say(format!("note    the time ran out before the search did; {remedy}"));
    }

    let Found { seed, outcome } = match best {
        Some(best) => {
            say(format!("{check} fails with {}, after {runs}", count(best.outcome.nonzero, "choice")));
            best
        }
        None => {
            say(format!("{check} did not fail in {runs} nearby"));
            let looks_fixed = before.outcome == Ending::Stale && old.expect == Expect::Pass && !cut_short;
            if !looks_fixed {
                let pinned = old.expect == Expect::Fail && !cut_short;
                let advice =
                    if pinned { " If the bug is fixed, set `expect = \"pass\"` in it, or delete it." } else { "" };
                say(format!("The file is left as it was.{advice}"));
                return Ok(before);
            }
            say_lost(context, &outcome.unused);
            say("The bug looks fixed, so the file now keeps only the choices that still come up in any build.".into());
            let outcome = lasting_run(&context.pools, scenario, request, outcome, SeedFile::has_room_for)?;
            Found { seed: request.seed, outcome }
        }
    };
    let request = Request { seed, plan: Plan::Script(outcome.choices.clone()), ..request.clone() };
    match confirm(&context.pools, scenario, &request, &outcome)? {
        Rerun::Same(again) => overwrite(context, scenario, stored, &request, &again, out),
        Rerun::Diverged(divergence) => {
            let diverged = story::as_failure(&divergence);
            diverged.failure.iter().for_each(|failure| say(story::broken_rule(failure)));
            Ok(Run::judge(&request, &diverged, Some(&stored.expectation())))
        }
    }
}

fn overwrite(
    context: &Context,
    scenario: &Scenario,
    old: &Stored,
    request: &Request,
    outcome: &Outcome,
    out: &Path,
) -> Result<Run, Error> {
    let mut new = old.file.clone();
    new.record(request, outcome, uses_addresses(&context.pools, scenario, request, outcome)?);
    let new = old.rewritten(out, &new);
    if let Err(error) = files::replace(out, new.text()) {
        context.console.say(format_args!("\n{}", new.text()));
        return Err(format!("{error}; its content is printed above").into());
    }
    context.console.say(format_args!("saved   {}", text::path(out)));
    if outcome.failure.is_some() {
        context.console.say(format_args!("replay  {}", context.invocation.replay_file(out)));
    }
    Ok(Run::judge(request, outcome, Some(&new.expectation())))
}
