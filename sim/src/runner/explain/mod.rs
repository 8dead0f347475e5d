//! Finds the step that decided a failure.
//!
//! Keep the run up to some step, let the strategy draw the rest afresh many times, and count how often the same check
//! fails. The count rises at the decisions that matter.

mod curve;
mod needed;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::curve::{Curve, DRAWS, Rise};
use crate::api::Scenario;
use crate::model::{Choice, Class, Keep, Outcome, Plan, Request};
use crate::runner::Error;
use crate::runner::events::{operation_at, shared_steps};
use crate::runner::pool::Pool;

/// How many of the run's own choices are tried before any bisecting. A shrunk run seldom has more, and each costs two
/// places on the curve.
const SUSPECTS: usize = 4;
/// How many other answers to the deciding step are tried, in search of a run that passes. Each is a traced run,
/// made one at a time, and a continuation that passed stands in if none does.
const ALTERNATIVES: usize = 8;

/// Why a run failed.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Explanation {
    /// How many continuations were drawn at each step in `chances`.
    pub continuations: u32,
    pub chances: Vec<Chance>,
    /// The decisions that raised the chance, in step order.
    pub decisions: Vec<Decision>,
    /// The faults without which the run passes, in step order.
    pub needed_faults: Vec<NeededFault>,
    /// The step of the decision that multiplied the chance most. One that brings a needed fault comes first, and then
    /// holds and the scenario's own choices.
    pub decided_at: Option<u64>,
    /// With the steps before this one kept, every continuation failed.
    pub certain_from: Option<u64>,
    /// The first step at which the nearest passing run differs.
    pub parts_at: Option<u64>,
    /// The run itself, with its trace.
    #[serde(skip)]
    pub outcome: Outcome,
    #[serde(skip)]
    pub passing: Option<Outcome>,
}

/// How many continuations failed when the steps before `step` were kept.
#[derive(Debug, Serialize)]
pub(crate) struct Chance {
    pub step: u64,
    pub failed: u32,
}

#[derive(Debug, Serialize)]
pub(crate) struct Decision {
    pub step: u64,
    pub node: String,
    pub choice: String,
    /// The operation that the node was in.
    pub inside: Option<String>,
    pub failed_before: u32,
    pub failed_after: u32,
}

#[derive(Debug, Serialize)]
pub(crate) struct NeededFault {
    pub step: u64,
    pub node: String,
    pub text: String,
    /// The step of the choice that brings it.
    pub chosen_at: u64,
}

impl Explanation {
    pub fn decided(&self) -> Option<&Decision> {
        self.decisions.iter().find(|decision| Some(decision.step) == self.decided_at)
    }
}

/// Explains the run that `request` describes. The result does not depend on the number of jobs.
pub(crate) fn explain(pool: &Pool, scenario: &Scenario, request: &Request) -> Result<Explanation, Error> {
    let request = Request { keep: Keep { questions: true, ..Keep::trace() }, break_at: None, ..request.clone() };
    let outcome = pool.run(scenario, &request)?;
    if outcome.failure.is_none() || obstacle(&outcome).is_some() {
        return Ok(Explanation { outcome, ..Explanation::default() });
    }
    let asked = outcome.questions.iter().map(|question| question.step);
    let steps: BTreeSet<u64> = asked.chain(outcome.choices.iter().map(|choice| choice.step)).collect();
    let steps = Vec::from_iter(steps);
    let mut study =
        Study { pool, scenario, request: &request, outcome: &outcome, steps, passing_salts: BTreeMap::new() };

    let needed = needed::faults(pool, scenario, &request, &outcome)?;
    let faulty = Vec::from_iter(needed.iter().rev().take(SUSPECTS).map(|it| study.place_of(it.choice)));
    let suspects = [&study.suspects()[..], &faulty].concat();
    let curve = Curve::measure(study.steps.len(), &suspects, |place| study.failures(place))?;
    let mut rises = curve.rises();
    rises.retain(|rise| !faulty.contains(&rise.place));
    rises.extend(faulty.iter().map(|&place| Rise { place, before: curve.0[&place], after: curve.0[&(place + 1)] }));
    rises.sort_by_key(|rise| rise.place);
    rises.dedup();
    // Passing one point unheld raises the chance of a hold at the next, but the hold is what a reader needs to hear of.
    let deliberate = |rise: &Rise| (faulty.contains(&rise.place), study.is_deliberate(rise.place));
    let decided = rises.iter().max_by(|a, b| deliberate(a).cmp(&deliberate(b)).then(a.factor().total_cmp(&b.factor())));
    let passing = decided.map(|rise| study.nearest_pass(rise.place)).transpose()?.flatten();
    let needed_faults = needed.iter().map(|needed::Needed { choice, fault }| NeededFault {
        step: fault.step,
        node: fault.node.clone(),
        text: fault.text.clone(),
        chosen_at: *choice,
    });
    Ok(Explanation {
        needed_faults: needed_faults.collect(),
        continuations: DRAWS,
        chances: curve.0.iter().map(|(&place, &failed)| Chance { step: study.kept(place), failed }).collect(),
        decisions: rises.iter().map(|rise| study.decision(rise)).collect(),
        decided_at: decided.map(|rise| study.steps[rise.place]),
        certain_from: curve.certain().map(|place| study.kept(place)),
        parts_at: passing.as_ref().map(|passing| shared_steps(&outcome.events, &passing.events) as u64),
        passing,
        outcome,
    })
}

/// Why a run's failure cannot be explained, if it cannot.
pub(crate) fn obstacle(outcome: &Outcome) -> Option<&'static str> {
    if outcome.timed_out() {
        Some("each continuation would have to run out of real time too")
    } else {
        outcome.truncated.then_some("the run is too long to keep whole")
    }
}

/// A failing run under examination.
struct Study<'a> {
    pool: &'a Pool,
    scenario: &'a Scenario,
    request: &'a Request,
    outcome: &'a Outcome,
    /// The steps at which something was decided. A place on the curve is an index into these.
    steps: Vec<u64>,
    /// For each place, the salt of the passing continuation with the fewest choices.
    passing_salts: BTreeMap<usize, u64>,
}

impl Study<'_> {
    /// The places of the most telling choices.
    fn suspects(&self) -> Vec<usize> {
        let mut choices: Vec<&Choice> = self.outcome.choices.iter().rev().collect();
        choices.sort_by_key(|choice| choice.class);
        choices.iter().take(SUSPECTS).map(|choice| self.place_of(choice.step)).collect()
    }

    fn place_of(&self, step: u64) -> usize {
        self.steps.partition_point(|&earlier| earlier < step)
    }

    /// Whether the decision at `place` was a hold, or a fault or a workload that the scenario offered, and was taken.
    fn is_deliberate(&self, place: usize) -> bool {
        let made = self.outcome.choices.iter().find(|choice| choice.step == self.steps[place]);
        made.is_some_and(|choice| choice.class <= Class::Scenario)
    }

    /// How many steps to keep so that the decisions before `place` stand.
    fn kept(&self, place: usize) -> u64 {
        place.checked_sub(1).map_or(0, |last| self.steps[last] + 1)
    }

    fn branch(&self, place: usize, salt: u64) -> Plan {
        let step = self.kept(place);
        let script = self.outcome.choices.iter().filter(|choice| choice.step < step).cloned().collect();
        Plan::Branch { script, step, salt }
    }

    fn with(&self, plan: Plan, keep: Keep) -> Request {
        Request { plan, keep, ..self.request.clone() }
    }

    /// Every place draws with the same salts, so that neighbours differ by their decision more than by luck.
    fn failures(&mut self, place: usize) -> Result<u32, Error> {
        let salts = 1..=u64::from(DRAWS);
        let requests: Vec<_> = salts.clone().map(|salt| self.with(self.branch(place, salt), Keep::default())).collect();
        let outcomes = self.pool.run_all(self.scenario, &requests)?;
        let passed = salts.zip(&outcomes).filter(|(_, outcome)| outcome.failure.is_none());
        self.passing_salts.extend(passed.min_by_key(|(_, outcome)| outcome.nonzero).map(|(salt, _)| (place, salt)));
        Ok(outcomes.iter().filter(|outcome| check(outcome) == check(self.outcome)).count() as u32)
    }

    /// The same run with another answer at `place` if one passes, or else a continuation from there that did.
    fn nearest_pass(&self, place: usize) -> Result<Option<Outcome>, Error> {
        let (step, choices) = (self.steps[place], &self.outcome.choices);
        let quiet = choices.iter().filter(|choice| choice.step == step).map(|choice| (&choice.key, None));
        let questions = self.outcome.questions.iter().filter(|question| question.step == step);
        let others = questions
            .flat_map(|question| question.options.iter().map(|value| (&question.key, Some(question.answered(value)))));
        let scripts = quiet.chain(others).take(ALTERNATIVES).map(|(key, answer)| {
            Plan::Script(choices.iter().filter(|choice| choice.key != *key).cloned().chain(answer).collect())
        });
        for plan in scripts.chain(self.passing_salts.get(&place).map(|&salt| self.branch(place, salt))) {
            let outcome = self.pool.run(self.scenario, &self.with(plan, Keep::trace()))?;
            if outcome.failure.is_none() {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    fn decision(&self, rise: &Rise) -> Decision {
        let step = self.steps[rise.place];
        let (node, choice) = decided_at(self.outcome, step);
        let inside = operation_at(&self.outcome.events, &node, step).map(str::to_owned);
        Decision { step, node, choice, inside, failed_before: rise.before, failed_after: rise.after }
    }
}

/// The node that decided something at this step, and what it decided.
fn decided_at(outcome: &Outcome, step: u64) -> (String, String) {
    if let Some(choice) = outcome.choices.iter().find(|choice| choice.step == step) {
        return (choice.key.node.clone(), format!("{} = {}", choice.key.label, choice.value));
    }
    // A quiet answer takes no step, so several questions can share one.
    let mut asked: Vec<_> = outcome.questions.iter().filter(|question| question.step == step).collect();
    asked.sort_by_key(|question| question.class);
    let node = asked.first().map(|question| question.key.node.clone()).unwrap_or_default();
    let labels: Vec<&str> = asked.iter().map(|question| question.key.label.as_str()).collect();
    (node, format!("the quiet answer to {}", labels.join(" and ")))
}

fn check(outcome: &Outcome) -> Option<&str> {
    outcome.failure.as_ref().map(|failure| failure.check.as_str())
}
