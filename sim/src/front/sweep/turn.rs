//! One turn of some cases, in whichever process makes their runs, and the end of a case's sweep.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use super::failure::{self, Stories};
use super::timetable::Timetable;
use super::{Chosen, Options, Tell, saved};
use crate::front::case::{Awake, Case, Host, Share};
use crate::front::context::{Context, Error};
use crate::front::replay::{Detail, Subject, Views, replay};
use crate::report::seed_file::{Provisional, SeedFile};
use crate::report::story;
use crate::runner::catalog::Target;
use crate::runner::sweep::{self, FirstFailure, Summary, Tally};

/// A case's sweep, as far as it has come.
pub(super) struct Entry<'a> {
    pub case: Case<'a>,
    pub tally: Tally<'a>,
    /// It is a plain test that draws seeds, so its turns can be any number of them.
    pub is_plain: bool,
    pub is_timed: bool,
    /// The CPU seconds of a seed, in its latest turn.
    pub cost: f64,
    pub is_done: bool,
    save_dir: PathBuf,
    /// The seed files that it has yet to run.
    saved: Vec<Subject<'a>>,
}

impl<'a> Entry<'a> {
    pub fn new(
        (case, params, labels): Chosen<'a>,
        options: &'a Options,
        times: &Timetable,
    ) -> Result<Entry<'a>, String> {
        let is_plain = case.scenario.is_plain_test() && options.scope.exhaust.is_none() && !options.verifies;
        let (is_timed, save_dir) = (times.limits(is_plain), options.save_dir(&case));
        let mut tally = Tally::new(Target { scenario: case.scenario, params }, &options.scope, labels, is_timed);
        let saved = match case.host {
            Host::Here(_) => saved::runs(&save_dir, &tally.target, options, &mut tally.summary)?,
            Host::Elsewhere(_) => Vec::new(),
        };
        Ok(Entry { case, tally, is_plain, is_timed, cost: 0.0, is_done: false, save_dir, saved })
    }
}

pub(super) struct Turns<'a> {
    options: &'a Options,
    pub timetable: Timetable,
    stories: Stories,
    tell: Tell<'a>,
    awake: Awake,
    /// Each with the name of its scenario.
    provisional: Mutex<Vec<(String, Provisional)>>,
}

impl<'a> Turns<'a> {
    pub fn new(options: &'a Options, timetable: Timetable, stories: Stories, tell: Tell<'a>) -> Turns<'a> {
        Turns { options, timetable, stories, tell, awake: Awake::default(), provisional: Mutex::default() }
    }

    /// Gives each up to so many seeds. They have one host, and are the next of `waiting` cases.
    pub fn take(&mut self, batch: &mut [(&mut Entry<'_>, u64)], waiting: usize) -> Result<(), Error> {
        let (first, time) = (&mut *batch[0].0, self.timetable.share(waiting));
        let context = match first.case.host.clone() {
            Host::Here(context) => context,
            Host::Elsewhere(hand_over) => {
                let (params, tells) = (first.tally.target.params.clone(), self.stories.has_room());
                let reply = hand_over(Share { params, time, tells, ..Share::default() })?;
                [first.tally.summary] = reply.get("scenarios")?;
                self.stories.count_told(first.tally.summary.problems().len());
                return reply.get::<Option<String>>("error")?.map_or(Ok(()), |error| Err(error.into()));
            }
        };
        self.awake.turn_to(&context);
        if self.options.verifies {
            return self.verify(&context, first);
        }
        let until = match first.is_plain {
            true => self.timetable.end_of_round(),
            false => time.and_then(|time| Instant::now().checked_add(time)),
        };
        if first.is_plain && until.is_some_and(|until| until <= Instant::now()) {
            return Ok(());
        }
        for (entry, _) in batch.iter_mut() {
            for subject in std::mem::take(&mut entry.saved) {
                let detail = if self.stories.has_room() { Detail::Nothing } else { Detail::NothingEver };
                let run = replay(&context, &subject, &Views::default(), detail)?;
                self.stories.count_told(usize::from(!run.as_expected));
                entry.tally.summary.notices.extend(run.notices.iter().cloned());
                entry.tally.summary.seed_files.push(run);
            }
        }
        context.pools.first.set_deadline(self.timetable.deadline());
        let result = self.run_seeds(&context, batch, until);
        context.pools.first.set_deadline(None);
        result
    }

    fn verify(&self, context: &Context, Entry { tally, .. }: &mut Entry<'_>) -> Result<(), Error> {
        let (seeds, strategy) = (self.options.scope.seeds, self.options.scope.strategy);
        let result;
        (tally.summary, result) = sweep::verify(&context.pools, &tally.target, seeds, strategy, story::as_failure);
        for group in &mut tally.summary.failures {
            group.replay = context
                .invocation
                .replay_seed(tally.target.scenario, &tally.target.request(group.first_seed, strategy));
        }
        Ok(result?)
    }

    fn run_seeds(
        &mut self,
        context: &Context,
        batch: &mut [(&mut Entry<'_>, u64)],
        until: Option<Instant>,
    ) -> Result<(), Error> {
        let (Entry { save_dir, is_plain, case, .. }, pool) = (&*batch[0].0, &context.pools.first);
        let (save_dir, is_plain, scenario) = (save_dir.clone(), *is_plain, case.scenario);
        let (options, provisional) = (self.options, &self.provisional);
        let on_failure = |summary: &Summary, first: &FirstFailure| {
            // Until a seed has passed, a test may turn out to fail them all. Unless it keeps going, that is soon known.
            let is_due = summary.passed > 0 || !options.are_tests || options.scope.keep_going;
            let file = failure::provisional_file(context, scenario, summary, first).filter(|_| is_due);
            keep(provisional, &save_dir, file);
        };
        if let Some(exhaust) = &options.scope.exhaust {
            return Ok(batch[0].0.tally.exhaust(pool, exhaust, until, &on_failure)?);
        }
        let before = Vec::from_iter(batch.iter().map(|(it, _)| (it.tally.summary.seeds, it.tally.summary.cpu_s)));
        let (start, mut cpu) = (Instant::now(), 0.0);
        let mut turns = Vec::from_iter(batch.iter_mut().map(|(entry, count)| (&mut entry.tally, *count)));
        let result = sweep::advance(pool, &mut turns, until, &on_failure);
        for ((entry, _), (seeds, cpu_s)) in batch.iter_mut().zip(before) {
            let (seeds, spent) = (entry.tally.summary.seeds - seeds, entry.tally.summary.cpu_s - cpu_s);
            // A run that was given up would be again.
            (entry.cost, cpu) = (if seeds > 0 { spent / seeds as f64 } else { f64::MAX }, cpu + spent);
        }
        if is_plain {
            self.timetable.count(start.elapsed(), cpu, pool.jobs());
        }
        Ok(result?)
    }

    /// Tells and saves its failures, and then its result.
    pub fn finish(&mut self, entry: &mut Entry<'_>) -> Result<(), Error> {
        entry.is_done = true;
        let mut result = Ok(());
        if let Some(context) = entry.case.context().cloned().filter(|_| !self.options.verifies) {
            if !entry.tally.firsts.is_empty() {
                self.awake.turn_to(&context);
                context.pools.first.set_deadline(self.timetable.deadline().filter(|_| self.options.time.is_some()));
                result = self.conclude_failures(&context, entry);
                context.pools.first.set_deadline(None);
            }
            entry.tally.conclude();
            if let Some(crates) = self.options.untried.as_deref().filter(|_| entry.tally.summary.failed == 0) {
                self.awake.turn_to(&context);
                result = result.and(Ok(entry.tally.watch_lines(&context.pools.first, crates, &entry.case.home)?));
            }
        }
        (self.tell)(&entry.case, &entry.tally.summary, result.is_ok() && !self.options.verifies);
        result
    }

    fn conclude_failures(&mut self, context: &Context, entry: &mut Entry<'_>) -> Result<(), Error> {
        let Entry { tally, save_dir, is_plain, case, .. } = entry;
        let (scenario, options) = (case.scenario, self.options);
        let sought = if options.are_tests { tally.seek_a_pass(&context.pools.first) } else { Ok(()) };
        let (firsts, mut result) = (std::mem::take(&mut tally.firsts), sought.map_err(Error::from));
        let summary = &mut tally.summary;
        for first in &firsts {
            keep(&self.provisional, save_dir, failure::provisional_file(context, scenario, summary, first));
        }
        let (mut groups, mut are_all_saved) = (std::mem::take(&mut summary.failures), true);
        for (group, first) in groups.iter_mut().zip(firsts) {
            group.replay = context.invocation.replay_seed(scenario, &first.request);
            let budget = options.shrink_budget(self.timetable.for_shrinking(*is_plain));
            let telling = failure::Telling { context, scenario, summary, options, save_dir, budget };
            if let Err(error) = telling.tell_and_save(group, first, &mut self.stories) {
                (result, are_all_saved) = (result.and(Err(error)), false);
            }
        }
        // Several groups may have turned out to be divergences.
        groups.into_iter().for_each(|group| _ = summary.add_group(group));
        let provisional = self.provisional.get_mut().expect("no holder panics");
        let own = Vec::from_iter(provisional.extract_if(.., |(name, _)| are_all_saved && *name == summary.name));
        own.into_iter().rev().for_each(|(_, file)| file.withdraw());
        result
    }
}

fn keep(provisional: &Mutex<Vec<(String, Provisional)>>, save_dir: &Path, file: Option<SeedFile>) {
    let saved = file.and_then(|file| Some((file.scenario.clone(), Provisional::save(save_dir, &file)?)));
    provisional.lock().expect("no holder panics").extend(saved);
}
