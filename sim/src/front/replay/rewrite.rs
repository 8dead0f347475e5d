//! `shrink`: making a seed file shorter, and making it a run of today's code and today's release.

use std::path::Path;
use std::time::Duration;

use super::Subject;
use crate::front::context::{Context, Error};
use crate::front::interrupt;
use crate::model::{Outcome, Plan, Request};
use crate::report::seed_file::{Expect, SeedFile, Stored};
use crate::report::{files, story, text};
use crate::runner::build::RELEASE;
use crate::runner::replay::{Effort, Rerun, Run, confirm, reshrink};
use crate::runner::search::{DEFAULT_BUDGET, Found};
use crate::runner::sweep::uses_addresses;
use crate::runner::words::count;

/// Writes the better file to `out`, if there is one, and returns the verdict on whichever file is now the latest.
/// `budget` is CPU time. Without it, the search nearby is bounded by its count of runs alone.
pub(crate) fn rewrite(
    context: &Context,
    subject: &Subject<'_>,
    out: &Path,
    budget: Option<Duration>,
) -> Result<Run, Error> {
    let stored = subject.stored.as_ref().expect("only files are rewritten");
    let (scenario, expectation) = (subject.scenario, stored.expectation(&context.build));
    let say = |line: &str| context.console.say(line);
    let (settled, before) = subject.settle(context, Effort::Thorough(budget.unwrap_or(Duration::MAX)))?;
    say(&text::line(&format!("{}  {}", stored.path.display(), before.summary())));
    context.console.notify_all(&before.notices);
    let say_if_out_of_time = |cut_short: bool| {
        if cut_short && !interrupt::requested() {
            let remedy =
                if context.console.is_test() { "run it again to go on" } else { "--shrink-for gives it longer" };
            say(&format!("note    the time ran out before the search did; {remedy}"));
        }
    };

    let Some(failure) = settled.outcome.failure.as_ref().filter(|failure| expectation.failure.is(failure)) else {
        let cut_short = settled.nearby.is_some_and(|nearby| nearby.cut_short);
        say_if_out_of_time(cut_short);
        if before.as_expected {
            // The script is minimal, so without any one of its choices the file would pass with the bug too.
            say("The bug looks fixed. The file keeps every choice, so that it fails again if the bug comes back.");
            write(context, stored, &SeedFile { release: Some(RELEASE.to_owned()), ..stored.file.clone() }, out)?;
        } else if stored.file.expect == Expect::Fail && !cut_short {
            say("The file is left as it was. If the bug is fixed, set `expect = \"pass\"` in it, or delete it.");
        } else {
            say("The file is left as it was.");
        }
        return Ok(before);
    };
    if !failure.kind.can_be_shrunk() || settled.outcome.truncated {
        say("A timeout, an unsupported call or a run with too many choices to keep cannot be shrunk.");
        return overwrite(context, subject, &settled.request, &settled.outcome, out);
    }

    let (request, budget) = (settled.request.clone(), budget.unwrap_or(DEFAULT_BUDGET));
    let (Found { seed, outcome }, runs, cut_short) =
        reshrink(&context.pools.first, scenario, settled, &expectation.failure, budget)?;
    say_if_out_of_time(cut_short);
    let check = text::line(&expectation.failure.identity().to_string());
    say(&format!("{check} fails with {}, after {}", count(outcome.nonzero, "choice"), count(runs, "run")));
    if !SeedFile::has_room_for(&outcome.choices) {
        say("They are too many to list, so the file is left as it was.");
        return Ok(before);
    }
    let request = Request { seed, plan: Plan::Script(outcome.choices.clone()), ..request };
    match confirm(&context.pools, scenario, &request, &outcome)? {
        Rerun::Same(again) if again.failure.is_some() => overwrite(context, subject, &request, &again, out),
        // A timeout is the machine's doing, and need not come again.
        Rerun::Same(_) => Ok(before),
        Rerun::Diverged(divergence) => {
            let diverged = story::as_failure(&divergence);
            diverged.failure.iter().for_each(|failure| say(&story::broken_rule(failure)));
            Ok(Run::judge(&request, &diverged, Some(&expectation)))
        }
    }
}

/// Saves a run that shows the file's failure.
fn overwrite(
    context: &Context,
    subject: &Subject<'_>,
    request: &Request,
    outcome: &Outcome,
    out: &Path,
) -> Result<Run, Error> {
    let old = subject.stored.as_ref().expect("only files are rewritten");
    let mut new = old.file.clone();
    new.record(request, outcome, uses_addresses(&context.pools, subject.scenario, request, outcome)?, &context.build);
    let new = write(context, old, &new, out)?;
    context.console.say(format_args!("replay  {}", context.invocation.replay_file(out)));
    Ok(Run::judge(request, outcome, Some(&new.expectation(&context.build))))
}

fn write(context: &Context, old: &Stored, new: &SeedFile, out: &Path) -> Result<Stored, Error> {
    let new = old.rewritten(out, new);
    if let Err(error) = files::replace(out, new.text()) {
        context.console.say(format_args!("\n{}", new.text()));
        return Err(format!("{error}; its content is printed above").into());
    }
    context.console.say(format_args!("saved   {}", text::path(out)));
    Ok(new)
}
