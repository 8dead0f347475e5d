//! Telling and saving one of a sweep's failures.

use std::path::Path;

use super::Options;
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::front::replay::{Purpose, Views, examine, show};
use crate::model::{Choice, Class, FailureKind, Plan, Value};
use crate::report::seed_file::{self, Expect, SeedFile};
use crate::report::{story, text};
use crate::runner::sweep::{Finding, FirstFailure, Group, Reduction, Summary, reduce};
use crate::runner::words::count;

/// Shrinks, tells and saves the first run of a group. Returns the group as it now stands.
pub(super) fn tell_and_save(
    context: &Context,
    scenario: &Scenario,
    summary: &Summary,
    mut group: Group,
    first: FirstFailure,
    options: &Options,
) -> Result<Group, Error> {
    let declared = summary.declares(&group);
    // A drawn run can be replayed by its seed, but an enumerated one only from a file.
    if declared && options.save_dir.is_none() && matches!(first.request.plan, Plan::Search) {
        return Ok(group);
    }
    // A saved run would keep a plain test red, though there is nothing to mend in it.
    let is_beyond_us = options.scope.seeks_a_pass && group.kind == FailureKind::Unsupported;
    let is_saved = scenario.expected_panic.is_none() && !is_beyond_us;
    let original = first.outcome.failure.clone();
    let Finding { request, run, reduction, uses_addresses } =
        reduce(&context.pools, scenario, first, options.shrink.filter(|_| is_saved), SeedFile::has_room_for)?;
    let mut outcome = story::outcome_of(run);
    if !declared {
        let purpose = if options.html_dir.is_some() { Purpose::Timeline } else { options.views.purpose() };
        examine(context, scenario, &request, &mut outcome, purpose);
    }
    let Some(failure) = &outcome.failure else { return Ok(group) };
    if failure.kind == FailureKind::Diverged {
        group = Group { count: group.count, replay: group.replay, ..Group::new(group.first_seed, failure) };
    }
    group.detail = story::detail(&outcome);
    let is_stall = |it: &Choice| it.class == Class::Atomic && matches!(it.value, Value::Duration(_));
    let is_shrunk = options.shrink.is_some() && !reduction.cut_short;
    let stalls = matches!(&request.plan, Plan::Script(choices) if choices.iter().any(is_stall));
    group.needs_stall = options.scope.seeks_a_pass && is_shrunk && stalls;
    let told = !summary.declares(&group);
    if told {
        let (word, name) = (text::verdict("FAIL", false), text::line(&summary.name));
        context.console.say(format_args!("{word} {name}  seed {}  {}", request.seed, summary.share(&group)));
        context.console.say(story::broken_rule(failure));
        if let Some(line) = original.and_then(|original| story::original(&original, failure)) {
            context.console.say(line);
        }
        context.console.say(story::account(&outcome));
    }
    if failure.kind == FailureKind::Diverged {
        return Ok(group);
    }
    let file = SeedFile::new(&request, &outcome, uses_addresses, if declared { Expect::Fail } else { Expect::Pass });
    let file = SeedFile { cargo: context.invocation.cargo_options(), ..file };
    let mut name = seed_file::file_name(&file.check, file.seed);
    match is_saved.then(|| seed_file::save(&options.save_dir(), &file)) {
        None => {}
        Some(Ok(path)) => {
            let specific = if file.is_build_specific() { ", for this build only" } else { "" };
            let (choices, history) = (count(outcome.nonzero, "choice"), history(&reduction));
            context.console.say(format_args!("saved   {}  ({choices}{history}{specific})", text::path(&path)));
            name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            group.replay = context.invocation.replay_file(&path);
            group.file = Some(path.to_string_lossy().into_owned());
        }
        Some(Err(error)) => {
            context.console.say(format_args!("{}; this is what it would hold:\n\n{file}", text::line(&error)))
        }
    }
    if told {
        context.console.say(format_args!("replay  {}\n", group.replay));
        let page = |folder: &Path| seed_file::folder_of(folder, &summary.name).join(format!("{name}.html"));
        let html = options.html_dir.as_deref().map(page).or(options.views.html.clone());
        // The failure matters more than its page, and must reach the report.
        if let Err(error) = show(context, scenario, &request, &outcome, &Views { html, ..options.views.clone() }) {
            context.console.remark(format_args!("warning: {}", text::block(&error.to_string())));
        }
    }
    Ok(group)
}

/// What is said after the number of a saved run's choices.
fn history(reduction: &Reduction) -> String {
    let parts = [
        reduction.shrunk_from.map(|before| format!(", shrunk from {before}")),
        reduction.cut_short.then(|| ", stopped before it was done".to_owned()),
        reduction.too_many.then(|| ", too many to list".to_owned()),
    ];
    parts.into_iter().flatten().collect()
}
