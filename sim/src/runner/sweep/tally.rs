//! A sweep that is under way. It may be advanced a few seeds at a time, in turn with others.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::explored::Variety;
use super::{FirstFailure, Mode, Scope, Summary, shortfalls};
use crate::model::{Outcome, Request, Seeds, Shard};
use crate::runner::catalog::Target;
use crate::runner::observer::Stage;
use crate::runner::search::{Coverage, Exhaust, Workers};
use crate::runner::{Error, Pool, scene};

/// A test that has passed no seed gets up to so many, each count with the CPU seconds that may be spent in reaching it.
const SEEKING: [(u64, f64); 2] = [(12, 3.0), (100, 0.5)];
/// If it has then failed so many, it is taken to fail them all. A race that fails half its seeds does so once in 256 times.
const ALL_SEEDS: u64 = 8;

/// The seeds of a test that makes no choice differ only in its addresses. It gets so many, or so many CPU seconds.
const WITHOUT_CHOICE: (u64, f64) = (100, 0.5);

/// Is told of each new way to fail as soon as it shows. Any job's thread may call it.
pub(crate) type OnFailure<'a> = &'a (dyn Fn(&Summary, &FirstFailure) + Sync);

pub(crate) struct Tally<'a> {
    pub target: Target<'a>,
    scope: &'a Scope,
    /// Invariant: the seeds that it has counted are the first of its shard's share.
    pub summary: Summary,
    /// The first run of each of the summary's groups of failures.
    pub firsts: Vec<FirstFailure>,
    fingerprints: Variety,
    /// Some seed has failed in a way that is not declared.
    has_news: bool,
}

impl<'a> Tally<'a> {
    /// `labels` are those that it should reach. If it `is_timed`, a range with no end stays open.
    pub fn new(target: Target<'a>, scope: &'a Scope, labels: BTreeSet<String>, is_timed: bool) -> Tally<'a> {
        let (mode, range) = match (&scope.exhaust, is_timed) {
            (Some(_), _) => (Mode::Exhaust, scope.seeds.or_count(1)),
            (None, true) => (Mode::Sweep, scope.seeds),
            (None, false) => (Mode::Sweep, scope.seeds.or_count(target.scenario.seeds)),
        };
        let mut summary = Summary::new(&target, scope.strategy, mode, range, scope.shard);
        (summary.unreached, summary.require_reached) = (labels, scope.require_reached);
        summary.update_covered();
        Tally { target, scope, summary, firsts: Vec::new(), fingerprints: Variety::default(), has_news: false }
    }

    /// How many more seeds it could use.
    pub fn seeds_wanted(&self) -> u64 {
        let Summary { stopped_early, makes_no_choice, seeds, cpu_s, .. } = self.summary;
        match makes_no_choice {
            _ if stopped_early => 0,
            true if cpu_s >= WITHOUT_CHOICE.1 && seeds > 1 => 0,
            true => self.summary.seeds_left().min(WITHOUT_CHOICE.0.saturating_sub(seeds)),
            false => self.summary.seeds_left(),
        }
    }

    /// Counts a run. True if it is the first to fail in its way.
    fn count(&mut self, request: Request, outcome: Outcome) -> bool {
        let summary = &mut self.summary;
        self.has_news |= outcome.failure.as_ref().is_some_and(|it| !summary.declares_failure(it.kind, it.identity()));
        (summary.stopped_early, summary.makes_no_choice) =
            (self.has_news && !self.scope.keep_going, outcome.is_invariant);
        self.fingerprints.record(outcome.fingerprint);
        let is_first = summary.record(request.seed, &outcome);
        if is_first {
            self.firsts.push(FirstFailure { request: Request { keep: Default::default(), ..request }, outcome });
        }
        is_first
    }

    fn take(&mut self, pool: &Pool, request: Request, outcome: Outcome, on_failure: OnFailure<'_>) {
        if self.count(request, outcome)
            && let Some((group, first)) = self.summary.failures.last().zip(self.firsts.last())
        {
            on_failure(&self.summary, first);
            if self.scope.keep_going {
                pool.observer().failure_found(&self.summary.name, &group.identity().to_string(), first.request.seed);
            }
        }
    }

    /// Makes every run that has few enough choices, or those that begin before `until`.
    pub fn exhaust(
        &mut self,
        pool: &Pool,
        exhaust: &Exhaust,
        until: Option<Instant>,
        on_failure: OnFailure<'_>,
    ) -> Result<(), Error> {
        let workers = Workers::begin(pool, self.target.scenario, &self.summary.name, None);
        let (mut coverage, scope) = (Coverage::default(), self.scope);
        for seed in Shard::WHOLE.share(self.summary.range).seeds() {
            let base = self.target.request(seed, scope.strategy);
            let mut take = |request, outcome| {
                self.take(pool, request, outcome, on_failure);
                let is_over = self.summary.stopped_early || self.summary.makes_no_choice || !is_before(until);
                if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let flow = exhaust.run(&workers, &base, scope.shard, &mut coverage, &mut take);
            coverage.unfinished |= flow.is_err();
            if unless_overdue(pool, flow)?.is_none_or(|flow| flow.is_break()) {
                break;
            }
        }
        self.summary.exhausted = !coverage.unfinished;
        let notices = &mut self.summary.notices;
        notices.insert(exhaust.scope(&coverage));
        notices.extend(exhaust.unvaried(&coverage));
        let sampled = coverage.sampled.into_iter();
        notices.extend(sampled.map(|it| format!("{it:?} has too many values, so only its ends and middle were tried")));
        Ok(())
    }

    /// If every seed has failed, runs some more, to tell a race from a test that cannot pass. Those that lie beyond its
    /// range are not counted.
    pub fn seek_a_pass(&mut self, pool: &Pool) -> Result<(), Error> {
        let Summary { mode, seeds: mut tried, passed, cpu_s: mut spent, range, .. } = self.summary;
        let may_pass = self.summary.failures.iter().all(|group| group.kind.can_be_shrunk());
        if mode != Mode::Sweep || passed > 0 || !self.has_news || !may_pass {
            return Ok(());
        }
        // The first seed pays for the worker and the survey too, so one more is always tried.
        let goes_on = |tried, spent| tried < 2 || SEEKING.iter().any(|&(seeds, cpu)| tried < seeds && spent < cpu);
        if goes_on(tried, spent) {
            let later = self.scope.shard.share(Seeds { end: None, ..range }).after(tried).seeds();
            let (target, strategy) = (self.target.clone(), self.scope.strategy);
            spent = 0.0;
            let sought =
                pool.stream(target.scenario, later.map(|it| target.request(it, strategy)), |request, outcome| {
                    let has_passed = outcome.failure.is_none();
                    (tried, spent) = (tried + 1, spent + outcome.cpu.as_secs_f64());
                    if self.summary.seeds_left() > 0 {
                        self.count(request, outcome);
                    } else if has_passed {
                        self.summary.passing_seed = Some(request.seed);
                    }
                    if !has_passed && goes_on(tried, spent) {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    }
                });
            self.summary.update_covered();
            unless_overdue(pool, sought)?;
        }
        let has_passed = self.summary.passed > 0 || self.summary.passing_seed.is_some();
        self.summary.fails_always = !has_passed && (self.summary.makes_no_choice || tried >= ALL_SEEDS);
        Ok(())
    }

    /// Makes its first runs again, to see which lines of these crates they reach. With none, those of the package in `home`.
    pub fn watch_lines(&mut self, pool: &Pool, crates: &[String], home: &Path) -> Result<(), Error> {
        let (target, strategy) = (&self.target, self.scope.strategy);
        let seeds =
            Vec::from_iter(self.summary.covered.iter().flat_map(|stride| stride.seeds()).take(scene::MOST_WATCHED));
        let requests = seeds.into_iter().map(|seed| target.request(seed, strategy));
        let (lines, notices) = scene::lines(pool, target.scenario, requests, crates, home)?;
        self.summary.lines = lines;
        self.summary.notices.extend(notices);
        Ok(())
    }

    /// Adds the notices that depend on all its runs.
    pub fn conclude(&mut self) {
        // Among a suite's plain tests these are no news, and its summary says how many seeds they got.
        if !self.target.scenario.is_plain_test() {
            let notices = shortfalls::of(&self.summary, &self.fingerprints);
            self.summary.notices.extend(notices);
        }
    }
}

/// Runs more seeds of each sweep, up to the count beside it, with no job idle between one sweep and the next. After
/// `until` it starts none but the very first. After an error or an interrupt, each still holds whatever was found.
pub(crate) fn advance(
    pool: &Pool,
    turns: &mut [(&mut Tally<'_>, u64)],
    until: Option<Instant>,
    on_failure: OnFailure<'_>,
) -> Result<(), Error> {
    let plans = Vec::from_iter(turns.iter().map(|(Tally { target, scope, summary, .. }, count)| {
        let seeds = scope.shard.share(summary.range).after(summary.seeds).first(*count);
        (target.clone(), scope.strategy, seeds, AtomicBool::new(false))
    }));
    let total = plans.iter().try_fold(0_u64, |total, plan| total.checked_add(plan.2.len()));
    let title = match &turns[..] {
        [(only, _)] => only.summary.name.clone(),
        all => format!("{} tests", all.len()),
    };
    let stage = Stage::begin(pool.observer(), &title, total.filter(|&total| total < u64::from(u32::MAX)));
    let runs = plans.iter().enumerate().flat_map(|(at, (target, strategy, seeds, is_over))| {
        let wanted = seeds.seeds().take_while(|_| !is_over.load(Relaxed));
        wanted.map(move |seed| (at, target.scenario, target.request(seed, *strategy)))
    });
    let in_time = runs.enumerate().take_while(|(started, _)| *started == 0 || is_before(until)).map(|(_, run)| run);
    let made = pool.stream_many(
        in_time,
        |at| plans[at].3.load(Relaxed),
        |at, request, outcome| {
            stage.count_run();
            turns[at].0.take(pool, request, outcome, on_failure);
            plans[at].3.store(turns[at].0.seeds_wanted() == 0, Relaxed);
            ControlFlow::Continue(())
        },
    );
    turns.iter_mut().for_each(|(tally, _)| tally.summary.update_covered());
    unless_overdue(pool, made).map(drop)
}

fn is_before(until: Option<Instant>) -> bool {
    until.is_none_or(|until| Instant::now() < until)
}

/// A run that the pool has given up for its deadline is no error. It only ends the runs.
fn unless_overdue<T>(pool: &Pool, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Cancelled) if !pool.observer().is_interrupted() => Ok(None),
        result => result.map(Some),
    }
}
