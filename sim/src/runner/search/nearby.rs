//! Looking for the same failure close to a script that no longer shows it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Found, Probe};
use crate::model::{Choice, Class, Plan, Question, Value};

/// How many scripts with one added choice are tried. They are sorted by likeness, so later ones rarely succeed.
const SUBSTITUTES: usize = 200;
/// How many choices a candidate is compared with. Each comparison is of two labels, and a run has thousands of
/// candidates.
const MODELS: usize = 8;
/// An edit that adds or removes a call moves every later occurrence of its label by as much.
const SHIFTS: [i64; 4] = [1, -1, 2, -2];

impl Probe<'_> {
    /// Makes at most `most` runs: with the script's choices moved, then with one more, then with fresh ones. `lost` are
    /// those of its choices that no longer come up.
    pub fn recover(&mut self, seed: u64, script: &[Choice], lost: &[Choice], most: u64) -> Option<Found> {
        // The choices that an edit is likeliest to have moved come first. A scenario's own are its workload, and stay put.
        let mut models = Vec::from_iter(script.iter().cloned());
        models.sort_by_cached_key(|choice| (!is_among(lost, choice), choice.class == Class::Scenario, choice.class));
        models.truncate(MODELS);
        let (start, mut found) = (self.runs, None);
        if !script.is_empty() {
            self.allow(Some(start + most / 2));
            found = self.move_choices(seed, script, lost, &models, most as usize / 2);
        }
        let found = found.or_else(|| {
            self.allow(Some(self.runs + most / 8));
            self.substitute(seed, script, &models, Class::Preemption)
        });
        let found = found.or_else(|| {
            self.allow(Some(start + most));
            // Other seeds have other entropy too, on which the order of a hash map depends.
            let fresh = (0..most).flat_map(|salt| {
                [
                    (seed, Plan::Branch { script: Vec::new(), step: 0, salt }),
                    (seed.wrapping_add(salt + 1), Plan::Search),
                ]
            });
            self.first(fresh).map(|(_, found)| found)
        });
        self.allow(None);
        found
    }

    /// Tries each of the `models` at other occurrences and under labels like its own, and then several at once.
    fn move_choices(
        &mut self,
        seed: u64,
        script: &[Choice],
        lost: &[Choice],
        models: &[Choice],
        most: usize,
    ) -> Option<Found> {
        let (mut lists, mut nearest) = (Vec::new(), Vec::new());
        for model in models {
            // A hold that has been taken is asked about no more, so its other places show only without it.
            let rest = Vec::from_iter(script.iter().filter(|&choice| choice != model).cloned());
            let mut questions = self.questions(seed, &rest, model.class >= Class::Atomic);
            questions.retain(|question| question.class == model.class);
            questions.sort_by_cached_key(|question| distance(question, model));
            let moves = questions.iter().flat_map(|it| answers(it, model).map(|value| it.answered(value)));
            let moves =
                Vec::from_iter(moves.filter(|it| (&it.key, &it.value) != (&model.key, &model.value)).take(most));
            nearest.extend(moves.first().filter(|_| is_among(lost, model)).cloned());
            lists.push((rest, moves));
        }
        let kept = Vec::from_iter(script.iter().filter(|choice| !is_among(lost, choice)).cloned());
        let all_at_once = (nearest.len() > 1).then(|| with(&kept, &nearest));
        let one_moved = |rank| lists.iter().filter_map(move |(rest, moves)| Some(with(rest, moves.get(rank..=rank)?)));
        let shifted = SHIFTS.into_iter().filter_map(|by| shifted(script, by));
        let scripts = all_at_once.into_iter().chain((0..2).flat_map(one_moved)).chain(shifted);
        self.first_script(seed, scripts.chain((2..most).flat_map(one_moved))).map(|(_, found)| found)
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
        let mut questions = self.questions(seed, script, false);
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
        let scripts = additions.take(SUBSTITUTES).map(|addition| with(script, &[addition]));
        self.first_script(seed, scripts).map(|(_, found)| found)
    }
}

fn is_among(choices: &[Choice], choice: &Choice) -> bool {
    choices.iter().any(|other| other.key == choice.key)
}

/// The script with these choices, in place of any that it has under their keys.
fn with(script: &[Choice], added: &[Choice]) -> Vec<Choice> {
    let keys = BTreeSet::from_iter(added.iter().map(|choice| &choice.key));
    script.iter().filter(|choice| !keys.contains(&choice.key)).chain(added).cloned().collect()
}

/// The script with every choice but the scenario's own at a later or an earlier occurrence, if it has several such.
fn shifted(script: &[Choice], by: i64) -> Option<Vec<Choice>> {
    let mut script = script.to_vec();
    let mut moved = 0;
    for choice in script.iter_mut().filter(|choice| choice.class != Class::Scenario) {
        choice.key.occurrence = choice.key.occurrence.saturating_add_signed(by);
        moved += 1;
    }
    (moved > 1).then_some(script)
}

/// The model's own answer if the question may offer it, and otherwise the first few that it does.
fn answers<'a>(question: &'a Question, model: &'a Choice) -> impl Iterator<Item = &'a Value> {
    const OTHERS: usize = 3;
    let is_offered = question.options.contains(&model.value) || (!question.complete && question.key != model.key);
    is_offered.then_some(&model.value).into_iter().chain(question.options.iter().take(if is_offered {
        0
    } else {
        OTHERS
    }))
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
