//! The faults that a failure cannot do without.
//!
//! A fault that only opens the way to a rare failure hardly raises its chance, while the last small delay takes it to
//! certainty. So the curve alone would blame the delay. Here each choice is left out in turn.

use crate::api::Scenario;
use crate::model::{Choice, Class, Event, Keep, Outcome, Plan, Request};
use crate::runner::Error;
use crate::runner::pool::Pool;

/// How many of the latest holds and scenario's choices are left out, and how many of those runs are then traced.
const TRIED: usize = 64;
const TRACED: usize = 12;

/// A fault, and the step of the choice without which there is neither that fault nor the failure.
pub(super) struct Needed<'a> {
    pub choice: u64,
    pub fault: &'a Event,
}

/// In the order of the faults.
pub(super) fn faults<'a>(
    pool: &Pool,
    scenario: &Scenario,
    request: &Request,
    failing: &'a Outcome,
) -> Result<Vec<Needed<'a>>, Error> {
    let Some(last) = failing.events.iter().rfind(|event| event.is_injected()) else { return Ok(Vec::new()) };
    let is_candidate = |choice: &&Choice| choice.class <= Class::Scenario && choice.step < last.step;
    let candidates = Vec::from_iter(failing.choices.iter().rev().filter(is_candidate).take(TRIED));
    let without = |left_out: &Choice, keep| {
        let script = failing.choices.iter().filter(|choice| choice.key != left_out.key).cloned().collect();
        Request { plan: Plan::Script(script), keep, ..request.clone() }
    };
    let requests = Vec::from_iter(candidates.iter().map(|choice| without(choice, Keep::default())));
    let outcomes = pool.run_all(scenario, &requests)?;
    let mut saving = Vec::from_iter(candidates.into_iter().zip(outcomes).filter(|(_, it)| it.failure.is_none()));
    saving.sort_by_key(|(_, outcome)| outcome.tried.fault_count() >= failing.tried.fault_count());

    let mut needed: Vec<Needed<'_>> = Vec::new();
    for (choice, _) in saving.into_iter().take(TRACED) {
        let passing = pool.run(scenario, &without(choice, Keep::trace()))?;
        let Some(fault) = missing(failing, &passing, choice.step) else { continue };
        // An earlier choice may only have led the run to where a later one brings the fault.
        match needed.iter_mut().find(|known| known.fault.step == fault.step) {
            Some(known) => known.choice = known.choice.max(choice.step),
            None => needed.push(Needed { choice: choice.step, fault }),
        }
    }
    needed.sort_by_key(|needed| needed.fault.step);
    Ok(needed)
}

/// The first fault after this step of whose kind the passing run has fewer. One that is only moved is not missing.
fn missing<'a>(failing: &'a Outcome, passing: &Outcome, step: u64) -> Option<&'a Event> {
    let count = |run: &Outcome, fault: &Event| {
        let is_like = |event: &&Event| event.is_injected() && event.is_like(fault);
        run.events.iter().filter(is_like).count()
    };
    let is_in_passing = |fault: &Event| {
        passing
            .events
            .iter()
            .any(|it| (it.kind, it.time, &it.node, &it.text) == (fault.kind, fault.time, &fault.node, &fault.text))
    };
    let mut later = failing.events.iter().filter(|event| event.step > step && event.is_injected());
    later.find(|fault| !is_in_passing(fault) && count(passing, fault) < count(failing, fault))
}
