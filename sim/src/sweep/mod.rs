//! Running many seeds of a scenario, and reporting on them.

mod ci;
mod finding;
mod merge;
mod report;
pub(crate) mod sites;
mod summary;
#[cfg(test)]
mod tests;
mod verdict;
mod verify;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) use crate::model::{Seeds, Shard, Stride, parse_duration, parse_number, parse_seed};
pub(crate) use merge::merge;
use report::Mode;
pub(crate) use report::{FORMAT, Report, Summary};

use crate::catalog::Target;
use crate::model::{Outcome, Request, Strategy};
use crate::replay::{Detail, Subject, Views};
use crate::search::{Coverage, Exhaust, Simulator, Workers};
use crate::seed_file::{self, Stored};
use crate::shell::{Error, Session, text};

pub(crate) struct Options {
    pub seeds: Seeds,
    /// How long to go on starting seeds of one scenario.
    pub time: Option<Duration>,
    pub exhaust: Option<Exhaust>,
    pub strategy: Strategy,
    pub shard: Shard,
    pub keep_going: bool,
    /// A seed that shows a declared failure is saved only if the user named a folder.
    pub save_dir: Option<PathBuf>,
    /// The time for shrinking each failure.
    pub shrink: Option<Duration>,
    pub require_reached: bool,
    /// What to show of each failure.
    pub views: Views,
    pub html_dir: Option<PathBuf>,
}

impl Options {
    fn save_dir(&self) -> &Path {
        self.save_dir.as_deref().unwrap_or(Path::new("seeds"))
    }
}

impl Session {
    /// The files in the save folder that a sweep of this target runs first.
    pub fn saved_runs<'a>(&self, target: &Target<'a>, options: &Options) -> Result<Vec<Subject<'a>>, String> {
        let folder = seed_file::folder_of(options.save_dir(), &target.scenario.name);
        if options.shard.index != 0 || !folder.is_dir() {
            return Ok(Vec::new());
        }
        let mut subjects = Vec::new();
        for path in seed_file::list(&folder, false)? {
            let stored = Stored::load(&path)?;
            match stored.resolve(std::slice::from_ref(target.scenario)) {
                Ok((scenario, request)) if request.params == target.params => {
                    subjects.push(Subject { scenario, request, stored: Some(stored) });
                }
                Ok(_) => {}
                // Another binary may share the folder, with other values for a parameter.
                Err(cause) => self.console.remark(format_args!("warning: not run: {}", text::block(&cause))),
            }
        }
        Ok(subjects)
    }

    /// Replays the saved runs, runs the seeds, and tells and saves the failures. `labels` are those that it should
    /// reach. After an error or an interrupt the summary still holds whatever was found.
    pub fn sweep(
        &self,
        target: &Target<'_>,
        saved: &[Subject<'_>],
        labels: BTreeSet<String>,
        options: &Options,
    ) -> (Summary, Result<(), Error>) {
        let (mode, range) = match (&options.exhaust, options.time) {
            (Some(_), _) => (Mode::Exhaust, options.seeds.or_count(1)),
            (None, Some(_)) => (Mode::Sweep, options.seeds),
            (None, None) => (Mode::Sweep, options.seeds.or_count(target.scenario.seeds)),
        };
        let mut summary = Summary::new(target, options.strategy, mode, range, options.shard);
        (summary.unreached, summary.require_reached) = (labels, options.require_reached);
        let mut firsts = Vec::new();
        let mut result = saved.iter().try_for_each(|subject| {
            summary.seed_files.push(self.replay(subject, &Views::default(), Detail::Nothing)?);
            Ok(())
        });
        result = result.and_then(|()| self.explore(target, options, &mut summary, &mut firsts));
        summary.stopped_early |= result.is_err();
        if mode == Mode::Sweep {
            summary.covered = vec![options.shard.share(range).first(summary.seeds)];
        }
        let mut groups = std::mem::take(&mut summary.failures);
        for (group, (request, outcome)) in groups.iter_mut().zip(firsts) {
            group.replay = self.invocation.replay_seed(&request);
            match self.pursue(target.scenario, &summary, (group.clone(), request, outcome), options) {
                Ok(pursued) => *group = pursued,
                Err(error) => result = result.and(Err(error)),
            }
        }
        // Several groups may have turned out to be divergences.
        groups.into_iter().for_each(|group| _ = summary.add_group(group));
        (summary, result)
    }

    /// Counts new runs into the summary, and keeps the first run of each group in `firsts`.
    fn explore(
        &self,
        target: &Target<'_>,
        options: &Options,
        summary: &mut Summary,
        firsts: &mut Vec<(Request, Outcome)>,
    ) -> Result<(), Error> {
        let (range, share) = (summary.range, options.shard.share(summary.range));
        let total = range.end.filter(|_| options.exhaust.is_none()).map(|_| share.len());
        let progress = self.console.progress(&summary.name, total);
        let workers = Workers { pool: &self.pool, scenario: target.scenario, progress: &progress };
        let deadline = options.time.and_then(|time| Instant::now().checked_add(time));
        let in_time = move || deadline.is_none_or(|deadline| Instant::now() < deadline);
        let request = |seed| target.request(seed, options.strategy);
        let mut take = |request: Request, outcome: Outcome| {
            let stop = outcome.failure.is_some() && !options.keep_going;
            if summary.record(request.seed, &outcome) {
                if let Some(group) = summary.failures.last().filter(|_| options.keep_going) {
                    // Said at once, since the sweep may be killed long before its end.
                    let found = format!("found {} in {} at seed {}", group.check, summary.name, request.seed);
                    progress.remark(text::line(&found));
                }
                firsts.push((Request { keep: Default::default(), ..request }, outcome));
            }
            summary.stopped_early = stop;
            if stop || (options.exhaust.is_some() && !in_time()) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let Some(exhaust) = &options.exhaust else {
            let seeds = share.seeds().take_while(|&seed| seed == share.start || in_time());
            return Ok(workers.stream(&mut seeds.map(request), &mut take)?);
        };
        let mut coverage = Coverage::default();
        for seed in Shard::WHOLE.share(range).seeds() {
            if exhaust.run(&workers, &request(seed), options.shard, &mut coverage, &mut take)?.is_break() {
                break;
            }
        }
        summary.exhausted = !coverage.unfinished;
        summary.notices.insert(exhaust.scope());
        let sampled = coverage.sampled.into_iter();
        summary.notices.extend(
            sampled.map(|label| format!("{label:?} has too many values, so only its ends and middle were tried")),
        );
        Ok(())
    }
}
