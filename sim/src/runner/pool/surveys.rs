//! Making a scenario's [surveys](crate::model::Survey) when a run first needs one, and keeping them.
//!
//! A few runs that log their accesses come first, and find the [plain sites](PlainSites). The surveys then run with those
//! sites, as the seeds will. A seed's number alone says which of each it gets.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::cache::Cache;
use crate::api::Scenario;
use crate::model::source::{Aimer, EAGER_SURVEY};
use crate::model::{Logging, Outcome, PlainSites, Plan, Request, SharedAccess, SurveyedPlace};
use crate::runner::Error;

/// The first seeds share a survey of a run's beginning only, so that a sweep of a few long runs pays little for it.
const FIRST_SEEDS: u64 = 16;
const SHORT_SURVEY_WORK: u64 = 1 << 17;
const LONG_SURVEY_WORK: u64 = 1 << 24;
/// After them, so many seeds in a row share a survey, which adds a few percent to their cost.
const SEEDS_PER_SURVEY: u64 = 48;
/// The workload varies by seed, so one survey might miss a whole path. Each shard of a sweep makes them all.
const SURVEYS: u64 = 16;

/// How many runs log their accesses for the first seeds.
const FIRST_ROUNDS: u64 = 2;
/// A run with less work than this costs about a hundredth of what such a run does.
const TINY_WORK: u64 = 500;
/// Where the log of each later one begins, in eighths of a run that is too long for one log.
const WINDOWS: [u64; 6] = [8, 4, 2, 6, 1, 5];

/// How many runs log their accesses for the seeds of this survey.
fn rounds(survey: u64, first: &PlainSites) -> u64 {
    let more = if first.is_partial {
        2 * ((survey + 2) / 4)
    } else if first.is_tiny {
        0
    } else {
        (survey + 2) / 6
    };
    FIRST_ROUNDS + more.min(WINDOWS.len() as u64)
}

/// The least seed that has this survey.
pub(super) fn first_seed_of(survey: u64) -> u64 {
    survey.checked_sub(1).map_or(0, |later| FIRST_SEEDS + later * SEEDS_PER_SURVEY)
}

/// What some rounds of logging have found.
#[derive(Clone, Default)]
struct Found {
    sites: Arc<PlainSites>,
    accesses: Vec<SharedAccess>,
    /// The work that the first log had room for, unless it had room for the whole run.
    window: Option<u64>,
    /// The work of a whole run, once that is needed.
    work: Option<u64>,
    /// A run used up its real time, as each further one might.
    has_hung: bool,
}

type Run<'a> = dyn FnMut(&Request) -> Result<Outcome, Error> + 'a;

#[derive(Default)]
pub(super) struct Surveys {
    /// These two are by the number of rounds. The second has the places of a run in which new threads go first, since any
    /// one schedule misses the paths that the other order takes.
    found: Cache<Found>,
    eager: Cache<Vec<SurveyedPlace>>,
    /// These two are by survey. A script needs only the first.
    sites: Cache<Arc<PlainSites>>,
    aimers: Cache<Aimer>,
}

impl Surveys {
    /// Makes the run with `run`, with sites and an aim if it needs them. A run that needs neither ignores them, so the
    /// outcome does not depend on whether an earlier run had the survey made.
    pub fn run(
        &self,
        scenario: &Scenario,
        request: &Request,
        mut run: impl FnMut(&Request) -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let survey = request.seed.checked_sub(FIRST_SEEDS).map_or(0, |later| 1 + later / SEEDS_PER_SURVEY % SURVEYS);
        let is_script = matches!(request.plan, Plan::Script(_));
        let prepared = |sites: &Arc<PlainSites>, aimer: Option<Arc<Aimer>>| {
            let aim = aimer.filter(|_| !is_script).map(|aimer| aimer.draw(request));
            Request { aim, plain_sites: Some(sites.clone()), ..request.clone() }
        };
        let aimer = self.aimers.get(request, survey);
        if let Some(sites) = self.sites.get(request, survey).filter(|_| is_script || aimer.is_some()) {
            return run(&prepared(&sites, aimer));
        }
        // A debugger must not be handed a run that may not count.
        let first = match scenario.has_servers(&request.params) {
            true => Outcome { needs_survey: true, ..Outcome::default() },
            false => run(&Request { break_at: None, awaits_survey: true, ..request.clone() })?,
        };
        if !first.needs_survey {
            return if request.break_at.is_some() { run(request) } else { Ok(first) };
        }
        let mut cpu: Duration = first.cpu;
        let mut run = |request: &Request| run(request).inspect(|outcome| cpu += outcome.cpu);
        let sites = self.sites.get_or_make(request, survey, || {
            let rounds = rounds(survey, &self.find(request, FIRST_ROUNDS, &mut run)?.sites);
            Ok(self.find(request, rounds, &mut run)?.sites.clone())
        })?;
        let make_aimer = || {
            let rounds = rounds(survey, &self.find(request, FIRST_ROUNDS, &mut run)?.sites);
            let mut make = |seed, most_work| {
                let plain_sites = Some(Arc::clone(&*sites));
                run(&Request { plain_sites, ..survey_of(request, seed, most_work, None) }).map(|made| made.survey)
            };
            let mut made = make(survey, if survey == 0 { SHORT_SURVEY_WORK } else { LONG_SURVEY_WORK })?;
            let eager =
                self.eager.get_or_make(request, rounds, || Ok(make(EAGER_SURVEY, SHORT_SURVEY_WORK)?.places))?;
            let reached = BTreeSet::from_iter(eager.iter().filter(|it| it.threads != 0).map(|it| it.place.id));
            made.places.retain(|it| it.threads != 0 || !reached.contains(&it.place.id));
            let known = BTreeSet::from_iter(made.places.iter().map(|it| it.place.id));
            made.places.extend(eager.iter().filter(|it| !known.contains(&it.place.id)).cloned());
            Ok(Aimer::new(made, !scenario.settings_for(&request.params).longest_stall.is_zero()))
        };
        let aimer = (!is_script).then(|| self.aimers.get_or_make(request, survey, make_aimer)).transpose()?;
        let outcome = run(&prepared(&sites, aimer))?;
        Ok(Outcome { cpu, ..outcome })
    }

    /// What this many rounds of logging find.
    fn find(&self, request: &Request, rounds: u64, run: &mut Run<'_>) -> Result<Arc<Found>, Error> {
        let Some(round) = rounds.checked_sub(1) else { return Ok(Arc::default()) };
        self.found.get_or_make(request, rounds, || {
            let mut found = Found::clone(&*self.find(request, round, run)?);
            if found.has_hung {
                return Ok(found);
            }
            let from_work = match (found.window, round.checked_sub(FIRST_ROUNDS)) {
                (None, _) => 0,
                (Some(window), None) => window,
                (Some(window), Some(later)) => {
                    let mut measure = || run(&survey_of(request, round, LONG_SURVEY_WORK, None)).map(|it| it.work);
                    let work = *found.work.insert(found.work.map_or_else(&mut measure, Ok)?);
                    work.saturating_sub(window / 2) * WINDOWS[later as usize] / 8
                }
            };
            let logging = Logging { round, from_work, known: found.accesses.clone() };
            let made = run(&survey_of(request, round, from_work + SHORT_SURVEY_WORK, Some(logging)))?;
            found.has_hung = made.timed_out();
            let discovery = made.survey.discovery;
            found.window = if round == 0 { discovery.full_at } else { found.window };
            // A run that was killed has lost what was known.
            if !discovery.accesses.is_empty() {
                found.accesses = discovery.accesses;
            }
            let sites = Arc::make_mut(&mut found.sites);
            sites.is_partial = found.window.is_some();
            sites.is_tiny = (round == 0 || sites.is_tiny) && made.work < TINY_WORK && !discovery.has_programs;
            sites.patches.retain(|old| discovery.patches.iter().all(|new| new.executable != old.executable));
            sites.patches.extend(discovery.patches);
            Ok(found)
        })
    }
}

/// It takes nothing from the request but its scenario, since it is kept for other requests.
fn survey_of(request: &Request, seed: u64, most_work: u64, logging: Option<Logging>) -> Request {
    let (scenario, params) = (request.scenario.clone(), request.params.clone());
    Request { scenario, params, seed, plan: Plan::Survey { most_work, logging }, ..Request::default() }
}
