//! Making a scenario's [surveys](crate::model::Survey) when a run first needs one, and keeping them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::api::Scenario;
use crate::model::source::Aimer;
use crate::model::{Keep, Outcome, Plan, Request, Strategy};
use crate::runner::Error;
use crate::runner::catalog::Params;

/// The first seeds share a survey of a run's beginning only, so that a sweep of a few long runs pays little for it.
const FIRST_SEEDS: u64 = 16;
const SHORT_SURVEY_WORK: u64 = 1 << 17;
/// After them, so many seeds in a row share a survey, which adds a few percent to their cost.
const SEEDS_PER_SURVEY: u64 = 48;
/// The workload varies by seed, so one survey might miss a whole path. Each shard of a sweep makes them all.
const SURVEYS: u64 = 16;

/// A scenario, its parameters, and the seed of one of its surveys.
type Subject = (String, Params, u64);

/// Locked while its survey is being made, so that other jobs wait for that and do not repeat it.
type Slot = Arc<Mutex<Option<Arc<Aimer>>>>;

#[derive(Default)]
pub(super) struct Surveys(Mutex<BTreeMap<Subject, Slot>>);

impl Surveys {
    /// Makes the run with `run`, with an aim if it needs one. A run that needs none ignores it, so the outcome does not
    /// depend on whether an earlier run had the survey made.
    pub fn run(
        &self,
        scenario: &Scenario,
        request: &Request,
        mut run: impl FnMut(&Request) -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        if matches!(request.plan, Plan::Script(_)) {
            return run(request);
        }
        let (seed, most_work) = match request.seed.checked_sub(FIRST_SEEDS) {
            None => (0, SHORT_SURVEY_WORK),
            Some(later) => (1 + later / SEEDS_PER_SURVEY % SURVEYS, u64::MAX),
        };
        let subject = (request.scenario.clone(), request.params.clone(), seed);
        let slot = self.0.lock().expect("no holder panics").entry(subject).or_default().clone();
        let slow = !scenario.settings_for(&request.params).longest_stall.is_zero();
        let known = slot.lock().expect("no holder panics").clone();
        let known = known.map(|aimer| aimer.draw(request));
        if known.is_some() {
            return run(&Request { aim: known, ..request.clone() });
        }
        // A debugger must not be handed a run that may not count.
        let first = run(&Request { break_at: None, ..request.clone() })?;
        if !first.needs_survey {
            return if request.break_at.is_some() { run(request) } else { Ok(first) };
        }
        let (mut survey, mut cpu) = (slot.lock().expect("no holder panics"), first.cpu);
        if survey.is_none() {
            let (strategy, plan, keep) = (Strategy::Default, Plan::Survey { most_work }, Keep::default());
            let made = run(&Request { seed, strategy, plan, keep, break_at: None, ..request.clone() })?;
            (*survey, cpu) = (Some(Arc::new(Aimer::new(made.survey, slow))), cpu + made.cpu);
        }
        let aim = survey.as_ref().map(|aimer| aimer.draw(request));
        drop(survey);
        let outcome = run(&Request { aim, ..request.clone() })?;
        Ok(Outcome { cpu: cpu + outcome.cpu, ..outcome })
    }
}
