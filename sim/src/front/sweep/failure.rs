//! Telling and saving one of a sweep's failures.

use std::path::Path;
use std::time::Duration;

use super::Options;
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::front::replay::{Purpose, Views, examine, show};
use crate::model::{Choice, Class, Failure, FailureKind, Keep, Outcome, Plan, Request, SERVER_STALL, Value};
use crate::report::seed_file::{self, Expect, SeedFile};
use crate::report::{story, text};
use crate::runner::Status;
use crate::runner::catalog::masked;
use crate::runner::sweep::{Finding, FirstFailure, Group, Reduction, Summary, passes_today, reduce};
use crate::runner::words::count;

/// When the number of stories is limited, none begins after they have taken this many lines.
const STORY_LINES: usize = 32;
const PASSES_TODAY: &str = "note: this run passes with --set date=today; by default the seed picks a date in 2026";
const NEEDS_A_SECRET: &str = "--with or --setup seems to hold a secret, and the seed file has it, since the test does not \
    fail alike without it. The server is simulated, so a made-up password will do";

/// Keeps a large suite's output short. The failures that are not told are in its summary.
pub(super) struct Stories {
    /// `None` is no limit.
    left: Option<usize>,
    lines: usize,
    /// A failure that is not saved has been told. Those come first, and must leave room for the races.
    has_told_unsaved: bool,
}

impl Stories {
    pub fn new(most: Option<usize>) -> Stories {
        Stories { left: most, lines: 0, has_told_unsaved: false }
    }

    pub fn has_room(&self) -> bool {
        self.left.is_none_or(|left| left > 0 && self.lines < STORY_LINES)
    }

    /// Counts some that were told elsewhere, whose length is not known.
    pub fn count_told(&mut self, told: usize) {
        (self.left, self.lines) =
            (self.left.map(|left| left.saturating_sub(told)), self.lines + told * STORY_LINES / 2);
    }

    fn take(&mut self, is_saved: bool) -> bool {
        let is_told = self.has_room() && (self.left.is_none() || is_saved || !self.has_told_unsaved);
        if is_told {
            (self.left, self.has_told_unsaved) = (self.left.map(|left| left - 1), self.has_told_unsaved || !is_saved);
        }
        is_told
    }
}

/// A file would keep a sweep red with nothing to mend, if its run says nothing about the code under test. And a test that
/// fails in every seed needs none to stay red.
fn is_worth_saving(scenario: &Scenario, summary: &Summary, failure: &Failure) -> bool {
    scenario.expected_panic.is_none() && !summary.fails_always && Status::of(failure.kind) != Status::Untrusted
}

/// The file of a failure that is news, as the sweep found it.
pub(super) fn provisional_file(
    context: &Context,
    scenario: &Scenario,
    summary: &Summary,
    FirstFailure { request, outcome }: &FirstFailure,
) -> Option<SeedFile> {
    let failure = outcome.failure.as_ref()?;
    let is_news = !summary.declares(&Group::new(request.seed, failure));
    let file = || SeedFile { params: masked(&request.params), ..file_of(context, request, outcome, false, false) };
    (is_news && is_worth_saving(scenario, summary, failure)).then(file)
}

fn file_of(context: &Context, request: &Request, outcome: &Outcome, uses_addresses: bool, declared: bool) -> SeedFile {
    let expect = if declared { Expect::Fail } else { Expect::Pass };
    let file = SeedFile::new(request, outcome, uses_addresses, &context.build, expect);
    SeedFile { cargo: context.invocation.cargo_options(), ..file }
}

/// What it takes to tell and save the failures of one sweep.
pub(super) struct Telling<'a> {
    pub context: &'a Context,
    pub scenario: &'a Scenario,
    pub summary: &'a Summary,
    pub options: &'a Options,
    pub save_dir: &'a Path,
    /// The CPU time for shrinking.
    pub budget: Option<Duration>,
}

impl Telling<'_> {
    /// Shrinks, tells and saves the first run of a group, and brings the group up to date.
    pub fn tell_and_save(&self, group: &mut Group, first: FirstFailure, stories: &mut Stories) -> Result<(), Error> {
        let &Telling { context, scenario, summary, options, .. } = self;
        let (declared, original) = (summary.declares(group), first.outcome.failure.clone().expect("it has failed"));
        // A drawn run can be replayed by its seed, but an enumerated one only from a file.
        if declared && options.save_dir.is_none() && matches!(first.request.plan, Plan::Search) {
            return Ok(());
        }
        let is_saved = is_worth_saving(scenario, summary, &original);
        let has_story = !declared && stories.take(is_saved);
        if !is_saved && !has_story && options.html_dir.is_none() {
            return Ok(());
        }
        // A test that fails in every seed needs none of its switches, which shrinking soon finds.
        let brief = self.budget.filter(|_| summary.fails_always).map(|budget| budget.min(Duration::from_secs(1)));
        let budget = if is_saved { self.budget } else { brief };
        let Finding { request, run, reduction, uses_addresses } =
            reduce(&context.pools, scenario, first, budget, SeedFile::has_room_for)?;
        let mut outcome = story::outcome_of(run);
        if !declared {
            let purpose = if options.html_dir.is_some() { Purpose::Timeline } else { options.views.purpose() };
            examine(context, scenario, &request, &mut outcome, purpose);
        }
        let Some(failure) = &outcome.failure else { return Ok(()) };
        let has_diverged = failure.kind == FailureKind::Diverged;
        if has_diverged {
            *group =
                Group { count: group.count, replay: group.replay.clone(), ..Group::new(group.first_seed, failure) };
        }
        group.detail = story::detail(&outcome);
        if let Plan::Script(needed) = &request.plan
            && scenario.is_plain_test()
            && budget.is_some()
            && !reduction.cut_short
        {
            let is_stall = |it: &Choice| it.class == Class::Atomic && matches!(it.value, Value::Duration(_));
            group.needs_stall = needed.iter().any(is_stall);
            group.needs_server_stall = needed.iter().any(|it| it.key.label.starts_with(SERVER_STALL));
        }

        let mut lines = Vec::new();
        let is_told = has_story || has_diverged;
        if is_told {
            let (word, name) = (text::verdict("FAIL", false), text::line(&summary.name));
            lines.push(format!("{word} {name}  seed {}  {}", request.seed, summary.share(group)));
            lines.push(story::broken_rule(failure));
            lines.extend(story::original(&original, failure));
            lines.push(story::account(&outcome));
            lines.extend(passes_today(&context.pools, scenario, &request, &outcome).then(|| PASSES_TODAY.to_owned()));
        }
        let mut name = seed_file::file_name(&failure.check, request.seed);
        if is_saved && !has_diverged {
            let stand_in = self.without_secrets(&request, failure);
            let (request, outcome) = stand_in.as_ref().map_or((&request, &outcome), |(request, run)| (request, run));
            let file = file_of(context, request, outcome, uses_addresses, declared);
            match seed_file::save(self.save_dir, &file) {
                Ok(path) => {
                    let specific = if file.is_build_specific() { ", for this build only" } else { "" };
                    let (choices, history) = (count(outcome.nonzero, "choice"), history(&reduction));
                    let line = format!("saved   {}  ({choices}{history}{specific})", text::path(&path));
                    lines.extend((is_told || declared).then_some(line));
                    name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    group.replay = context.invocation.replay_file(&path);
                    group.file = Some(path.to_string_lossy().into_owned());
                }
                Err(error) => lines.push(format!("{}; this is what it would hold:\n\n{file}", text::line(&error))),
            }
        }
        lines.extend((has_story && !has_diverged).then(|| format!("replay  {}\n", group.replay)));
        stories.lines += lines.iter().map(|line| line.lines().count()).sum::<usize>();
        lines.into_iter().for_each(|line| context.console.say(line));
        if !declared && !has_diverged {
            self.show(&request, &outcome, &name);
        }
        Ok(())
    }

    /// The run to save in the place of one that was given secrets. A test that spells its password out has none.
    fn without_secrets(&self, request: &Request, failure: &Failure) -> Option<(Request, Outcome)> {
        let params = Some(masked(&request.params)).filter(|params| *params != request.params)?;
        let request = Request { params, keep: Keep::default(), ..request.clone() };
        let is_alike = |other: &Failure| other.identity() == failure.identity();
        let outcome = self.context.pools.first.run(self.scenario, &request).ok();
        let outcome = outcome.filter(|outcome| outcome.failure.as_ref().is_some_and(is_alike));
        if outcome.is_none() {
            self.context.console.notify("warning", NEEDS_A_SECRET);
        }
        Some((request, outcome?))
    }

    /// The failure matters more than its page and must reach the report, so an error is only a warning.
    fn show(&self, request: &Request, outcome: &Outcome, name: &str) {
        let &Telling { context, scenario, summary, options, .. } = self;
        let page = |folder: &Path| seed_file::folder_of(folder, &summary.name).join(format!("{name}.html"));
        let html = options.html_dir.as_deref().map(page).or(options.views.html.clone());
        if let Err(error) = show(context, scenario, request, outcome, &Views { html, ..options.views.clone() }) {
            context.console.remark(format_args!("warning: {}", text::block(&error.to_string())));
        }
    }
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
