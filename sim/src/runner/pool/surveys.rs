//! Making a scenario's [surveys](Survey) when a run first needs one, and keeping them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::model::{Keep, Outcome, Plan, Request, Strategy, Survey};
use crate::runner::Error;
use crate::runner::catalog::Params;

/// How many surveys a scenario has. The workload varies by seed, so one might miss a whole path.
const SURVEYS: u64 = 4;

/// A scenario, its parameters, and the seed of one of its surveys.
type Subject = (String, Params, u64);

#[derive(Default)]
pub(super) struct Surveys(Mutex<BTreeMap<Subject, Survey>>);

impl Surveys {
    /// Makes the run with `run`, with a survey if it needs one. A run that needs none ignores it, so the outcome does
    /// not depend on whether an earlier run had it made.
    pub fn run(
        &self,
        request: &Request,
        mut run: impl FnMut(&Request) -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let subject = (request.scenario.clone(), request.params.clone(), request.seed % SURVEYS);
        let known = self.0.lock().expect("no holder panics").get(&subject).cloned();
        if known.is_some() {
            return run(&Request { survey: known, ..request.clone() });
        }
        // A debugger must not be handed a run that may not count.
        let first = run(&Request { break_at: None, ..request.clone() })?;
        if !first.needs_survey {
            return if request.break_at.is_some() { run(request) } else { Ok(first) };
        }
        let (seed, strategy, keep) = (subject.2, Strategy::Default, Keep::default());
        let made = run(&Request { seed, strategy, plan: Plan::Survey, keep, break_at: None, ..request.clone() })?;
        self.0.lock().expect("no holder panics").insert(subject, made.survey.clone());
        let outcome = run(&Request { survey: Some(made.survey), ..request.clone() })?;
        Ok(Outcome { cpu: first.cpu + made.cpu + outcome.cpu, ..outcome })
    }
}
