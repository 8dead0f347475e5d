//! A sweep of one scenario as a user sees it: saved runs first, then new seeds, with each failure told and saved.

mod failure;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use super::context::{Context, Error};
use super::replay::{Detail, Subject, Views, replay};
use crate::report::seed_file::{self, Stored};
use crate::runner::catalog::Target;
use crate::runner::sweep::{self, Scope, Summary};

/// Which runs to make, and what to do with those that fail.
pub(crate) struct Options {
    pub scope: Scope,
    /// A seed that shows a declared failure is saved only if the user named a folder.
    pub save_dir: Option<PathBuf>,
    /// The folder whose `seeds` is the default.
    pub home: PathBuf,
    /// The CPU time for shrinking each failure.
    pub shrink: Option<Duration>,
    /// What to show of each failure.
    pub views: Views,
    pub html_dir: Option<PathBuf>,
}

impl Options {
    fn save_dir(&self) -> PathBuf {
        self.save_dir.clone().unwrap_or_else(|| self.home.join("seeds"))
    }
}

/// The files in the save folder that a sweep of this target runs first.
pub(crate) fn saved_runs<'a>(
    context: &Context,
    target: &Target<'a>,
    options: &Options,
) -> Result<Vec<Subject<'a>>, String> {
    let folder = seed_file::folder_of(&options.save_dir(), &target.scenario.name);
    if options.scope.shard.index != 0 || !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut subjects = Vec::new();
    for path in seed_file::list(&folder, false)? {
        let stored = Stored::load(&path)?;
        match stored.resolve(std::slice::from_ref(target.scenario)) {
            Ok((scenario, request)) if request.params == target.params => {
                subjects.push(Subject { scenario, request, stored: Some(stored) });
            }
            // The command line runs it under `--set`, which a test lacks.
            Ok(_) if context.console.is_test() => {
                context.console.notify("warning", &format!("not run: {} has other parameters", path.display()));
            }
            Ok(_) => {}
            // Another binary may share the folder, with other values for a parameter.
            Err(cause) => context.console.notify("warning", &format!("not run: {cause}")),
        }
    }
    Ok(subjects)
}

/// Replays the saved runs, runs the seeds, and tells and saves the failures. `labels` are those that it should reach.
/// After an error or an interrupt the summary still holds whatever was found.
pub(crate) fn run(
    context: &Context,
    target: &Target<'_>,
    saved: &[Subject<'_>],
    labels: BTreeSet<String>,
    options: &Options,
) -> (Summary, Result<(), Error>) {
    let mut summary = options.scope.empty_summary(target, labels);
    for subject in saved {
        match replay(context, subject, &Views::default(), Detail::Nothing) {
            Ok(run) => {
                summary.notices.extend(run.notices.iter().cloned());
                summary.seed_files.push(run);
            }
            Err(error) => return (Summary { stopped_early: true, ..summary }, Err(error)),
        }
    }
    let (firsts, result) = sweep::sweep(&context.pools.first, target, &options.scope, &mut summary);
    let mut result = result.map_err(Error::from);
    let mut groups = std::mem::take(&mut summary.failures);
    for (group, first) in groups.iter_mut().zip(firsts) {
        group.replay = context.invocation.replay_seed(&first.request);
        match failure::tell_and_save(context, target.scenario, &summary, group.clone(), first, options) {
            Ok(saved) => *group = saved,
            Err(error) => result = result.and(Err(error)),
        }
    }
    // Several groups may have turned out to be divergences.
    groups.into_iter().for_each(|group| _ = summary.add_group(group));
    (summary, result)
}
