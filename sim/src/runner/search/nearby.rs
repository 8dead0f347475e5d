//! Looking for the same failure close to a script that no longer shows it.

use std::cmp::Reverse;

use super::{Found, Probe};
use crate::model::{Choice, Class, Plan, Question};

/// How many scripts with one added choice are tried. They are sorted by likeness, so later ones rarely succeed.
const SUBSTITUTES: usize = 200;
/// How many runs of the same seed get fresh choices. A failure that one run in 100 shows is then found 19 times in 20.
const BRANCHES: u64 = 300;
/// How many of the following seeds are tried last. That is five times a default sweep, which found the failure once.
const OTHER_SEEDS: u64 = 500;
/// How many choices a candidate is compared with. Each comparison is of two labels, and a run has thousands of
/// candidates.
const MODELS: usize = 8;

impl Probe<'_> {
    /// Tries the script with one choice added, then fresh choices under the same seed, then the seeds that follow.
    /// `lost` are the script's choices that no longer come up.
    pub fn recover(&mut self, seed: u64, script: &[Choice], lost: &[Choice]) -> Option<Found> {
        let models = if lost.is_empty() { script } else { lost };
        self.substitute(seed, script, models, Class::Preemption).or_else(|| {
            let branches = (0..BRANCHES).map(|salt| (seed, Plan::Branch { script: Vec::new(), step: 0, salt }));
            let others = (0..OTHER_SEEDS).map(|offset| (seed.wrapping_add(offset), Plan::Search));
            self.first(branches.chain(others)).map(|(_, found)| found)
        })
    }

    /// The same failure with one hold in place of its whole schedule, or failing that, with one choice that survives
    /// a rebuild in place of its preemptions.
    pub(super) fn simplify_schedule(&mut self, found: &Found) -> Option<Found> {
        let choices = &found.outcome.choices;
        let split =
            |keep: fn(Class) -> bool| -> (Vec<_>, Vec<_>) { choices.iter().cloned().partition(|it| keep(it.class)) };
        let (own, schedule) = split(|class| class == Class::Scenario);
        let (lasting, preemptions) = split(|class| class != Class::Preemption);
        let has_more_than_holds = schedule.iter().any(|choice| choice.class != Class::Hold);
        let held = has_more_than_holds.then(|| self.substitute(found.seed, &own, &schedule, Class::Hold)).flatten();
        if held.is_some() || preemptions.is_empty() {
            return held;
        }
        self.substitute(found.seed, &lasting, &preemptions, Class::Order)
    }

    /// Adds one choice of a class up to `worst` to the script, trying those most like the `models` first.
    fn substitute(&mut self, seed: u64, script: &[Choice], models: &[Choice], worst: Class) -> Option<Found> {
        let mut questions = self.questions(seed, script);
        questions.retain(|question| question.class <= worst);
        let models = &models[..models.len().min(MODELS)];
        questions.sort_by_cached_key(|question| {
            let closest = models.iter().map(|model| distance(question, model)).min();
            (closest, question.class)
        });
        let additions = questions.iter().flat_map(|question| {
            // A duration that was drawn from a wide range is on offer without being listed.
            let carried = models.iter().filter(|model| !question.complete && model.class == question.class);
            let values = carried.map(|model| &model.value).chain(&question.options);
            values.map(|value| question.answered(value))
        });
        let scripts = additions.take(SUBSTITUTES).map(|addition| {
            let others = script.iter().filter(|choice| choice.key != addition.key);
            others.cloned().chain([addition.clone()]).collect()
        });
        self.first_script(seed, scripts).map(|(_, found)| found)
    }
}

/// Orders questions by how well they could stand in for a choice. Within a class, that goes by label and occurrence.
fn distance(question: &Question, model: &Choice) -> (bool, bool, Reverse<u32>, u64) {
    let (key, other_node) = (&question.key, question.key.node != model.key.node);
    if question.class != model.class {
        return (true, other_node, Reverse(0), question.step.abs_diff(model.step));
    }
    // In whole percent, so that it can be ordered.
    let likeness = (strsim::sorensen_dice(&key.label, &model.key.label) * 100.0) as u32;
    (false, other_node, Reverse(likeness), key.occurrence.abs_diff(model.key.occurrence))
}
