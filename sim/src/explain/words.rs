//! An explanation as text.

use std::fmt;

use super::{Decision, Explanation, obstacle};
use crate::model::Outcome;
use crate::story::{self, BOLD, DIM, clip};

const WIDTH: usize = 130;

/// The node that decided something at this step, and what it decided.
pub(super) fn decided_at(outcome: &Outcome, step: u64) -> (String, String) {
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

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", clip(&self.node, WIDTH))?;
        if let Some(operation) = &self.inside {
            write!(f, ", inside {}", clip(operation, WIDTH))?;
        }
        write!(f, ": {}", clip(&self.choice, WIDTH))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(failure) = &self.outcome.failure else {
            return writeln!(f, "the run passes, so there is no failure to explain");
        };
        writeln!(f, "{}\n", story::sentence(failure))?;
        if let Some(reason) = obstacle(&self.outcome) {
            return writeln!(f, "this failure is not explained: {reason}");
        }
        let draws = self.continuations;
        let Some(decided) = self.decided() else {
            return match self.certain_from {
                Some(0) => {
                    writeln!(f, "no step decided it: all {draws} runs of this seed with fresh choices failed too")
                }
                _ => writeln!(f, "no step decided it: some continuations escaped even after the run's last decision"),
            };
        };
        writeln!(f, "{BOLD}decided at step {}{BOLD:#} on {decided}\n", decided.step)?;

        let width = self.outcome.steps.to_string().len().max(4);
        writeln!(f, "{DIM}  {:>width$}   failing, of {draws}   decision{DIM:#}", "step")?;
        for decision in &self.decisions {
            let Decision { step, failed_before, failed_after, .. } = decision;
            writeln!(f, "  {step:>width$}   {failed_before:>5} -> {failed_after:<5}   {decision}")?;
        }
        if let Some(step) = self.certain_from {
            writeln!(f, "  all {draws} continuations fail from step {step} on")?;
        }

        match self.passing.as_ref().zip(self.parts_at) {
            Some((passing, step)) => {
                writeln!(f, "\nthe nearest passing run parts from this one at step {step}\n")?;
                f.write_str(&story::beside(&self.outcome, passing))
            }
            None => writeln!(f, "\nno run near this one passed; the others failed other checks"),
        }
    }
}
