//! From a failing seed to a short story and a saved file.

use std::path::Path;

use super::Options;
use super::report::{Group, Summary};
use crate::Scenario;
use crate::model::{FailureKind, Keep, Outcome, Plan, Request};
use crate::replay::{self, Views};
use crate::search::{Found, Probe, Workers};
use crate::seed_file::{self, Expect, SeedFile};
use crate::shell::{Error, Session, interrupt, text};

/// A failing run as it will be saved.
struct Finding {
    request: Request,
    outcome: Outcome,
    /// Said after the number of its choices.
    history: String,
}

impl Session {
    /// Shrinks, tells and saves the first run of a group. Returns the group as it now stands.
    pub(super) fn pursue(
        &self,
        scenario: &Scenario,
        summary: &Summary,
        (mut group, request, outcome): (Group, Request, Outcome),
        options: &Options,
    ) -> Result<Group, Error> {
        let declared = summary.declares(&group);
        // A drawn run can be replayed by its seed, but an enumerated one only from a file.
        if declared && options.save_dir.is_none() && matches!(request.plan, Plan::Search) {
            return Ok(group);
        }
        let Finding { request, outcome, history } = self.refine(scenario, request, outcome, options)?;
        let Some(failure) = &outcome.failure else { return Ok(group) };
        if failure.kind == FailureKind::Diverged {
            group = Group { count: group.count, replay: group.replay, ..Group::new(group.first_seed, failure) };
        }
        group.detail.clone_from(&failure.detail);
        let told = !summary.declares(&group);
        if told {
            let (word, name) = (text::verdict("FAIL", false), text::line(&summary.name));
            self.console.say(format_args!("{word} {name}  seed {}  {}", request.seed, summary.share(&group)));
            self.console.say(replay::sentence(failure));
            self.say_story(&outcome);
        }
        if failure.kind == FailureKind::Diverged {
            return Ok(group);
        }
        let file = SeedFile::new(&request, &outcome, if declared { Expect::Fail } else { Expect::Pass });
        let mut name = seed_file::file_name(&file.check, file.seed);
        match seed_file::save(options.save_dir(), &file) {
            Ok(path) => {
                let specific = if file.is_build_specific() { ", for this build only" } else { "" };
                let choices = text::count(outcome.nonzero, "choice");
                self.console.say(format_args!("saved   {}  ({choices}{history}{specific})", text::path(&path)));
                name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                group.replay = self.invocation.replay_file(&path);
                group.file = Some(path.to_string_lossy().into_owned());
            }
            Err(error) => {
                self.console.say(format_args!("{}; this is what it would hold:\n\n{file}", text::line(&error)))
            }
        }
        if told {
            self.console.say(format_args!("replay  {}\n", group.replay));
            let page = |folder: &Path| seed_file::folder_of(folder, &summary.name).join(format!("{name}.html"));
            let html = options.html_dir.as_deref().map(page).or(options.views.html.clone());
            // The failure matters more than its page, and must reach the report.
            if let Err(error) = self.show(scenario, &request, &outcome, &Views { html, ..options.views.clone() }) {
                self.console.remark(format_args!("warning: {}", text::block(&error.to_string())));
            }
        }
        Ok(group)
    }

    fn refine(
        &self,
        scenario: &Scenario,
        request: Request,
        first: Outcome,
        options: &Options,
    ) -> Result<Finding, Error> {
        let failure = first.failure.as_ref().expect("only failures are pursued");
        let plain = |request, outcome| Ok(Finding { request, outcome, history: String::new() });
        if first.timed_out() && interrupt::requested() {
            return plain(request, first);
        }
        if matches!(failure.kind, FailureKind::Timeout | FailureKind::Unsupported) {
            let traced = self.trace(scenario, &request, &first)?;
            return plain(request, traced);
        }
        let again =
            self.pool.run(scenario, &Request { keep: Keep { choices: true, ..Keep::default() }, ..request.clone() })?;
        if first.differs_from(&again) {
            let diverged = self.divergence(scenario, [&request, &request], [&first, &again])?;
            return plain(request, diverged);
        }
        if again.timed_out() {
            return plain(request, first);
        }
        let (mut best, mut history) = (Found { seed: request.seed, outcome: again }, String::new());
        if let Some(budget) = options.shrink {
            let progress = self.console.progress("shrinking", None);
            let workers = Workers { pool: &self.pool, scenario, progress: &progress };
            let mut probe = Probe::new(&workers, &request, &failure.check, budget);
            best = probe.shrink(best);
            if best.outcome.nonzero != first.nonzero {
                history = format!(", shrunk from {}", first.nonzero);
            }
            match probe.error {
                Some(error) => {
                    progress.remark(format_args!("warning: shrinking stopped: {}", text::block(&error.to_string())))
                }
                None if probe.cut_short => history += ", stopped before it was done",
                None => {}
            }
        }
        let (request, known) = if best.outcome.truncated || !SeedFile::has_room_for(&best.outcome.choices) {
            history = ", too many to list".to_owned();
            (request, first)
        } else {
            (Request { plan: Plan::Script(best.outcome.choices.clone()), ..request }, best.outcome)
        };
        let outcome = self.trace(scenario, &request, &known)?;
        Ok(Finding { request, outcome, history })
    }
}
