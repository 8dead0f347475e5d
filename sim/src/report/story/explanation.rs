//! An explanation as text.

use std::fmt;

use super::beside::beside;
use super::short::sentence;
use super::table::{BOLD, DIM};
use super::wording::clip;
use crate::runner::explain::{Decision, Explanation, NeededFault, obstacle};

const WIDTH: usize = 130;

/// Who decided what, in one line.
pub(super) fn decision_line(Decision { node, inside, choice, .. }: &Decision) -> String {
    let inside = inside.as_ref().map_or(String::new(), |operation| format!(", inside {}", clip(operation, WIDTH)));
    format!("{}{inside}: {}", clip(node, WIDTH), clip(choice, WIDTH))
}

/// The text of the `explain` command.
pub(crate) fn explanation(explanation: &Explanation) -> String {
    let mut text = String::new();
    write(&mut text, explanation).expect("a String takes all");
    text
}

fn write(f: &mut impl fmt::Write, explanation: &Explanation) -> fmt::Result {
    let Some(failure) = &explanation.outcome.failure else {
        return writeln!(f, "the run passes, so there is no failure to explain");
    };
    writeln!(f, "{}\n", sentence(failure))?;
    if let Some(reason) = obstacle(&explanation.outcome) {
        return writeln!(f, "this failure is not explained: {reason}");
    }
    let draws = explanation.continuations;
    let Some(decided) = explanation.decided() else {
        return match explanation.certain_from {
            Some(0) => {
                writeln!(f, "no step decided it: all {draws} runs of this seed with fresh choices failed too")
            }
            _ => writeln!(f, "no step decided it: some continuations escaped even after the run's last decision"),
        };
    };
    writeln!(f, "{BOLD}decided at step {}{BOLD:#} on {}\n", decided.step, decision_line(decided))?;

    for NeededFault { step, node, text, .. } in &explanation.needed_faults {
        writeln!(f, "it needs the fault at step {step} on {}: {}", clip(node, WIDTH), clip(text, WIDTH))?;
    }
    if !explanation.needed_faults.is_empty() {
        writeln!(f)?;
    }

    let width = explanation.outcome.steps.to_string().len().max(4);
    writeln!(f, "{DIM}  {:>width$}   failing, of {draws}   decision{DIM:#}", "step")?;
    for decision in &explanation.decisions {
        let Decision { step, failed_before, failed_after, .. } = decision;
        writeln!(f, "  {step:>width$}   {failed_before:>5} -> {failed_after:<5}   {}", decision_line(decision))?;
    }
    if let Some(step) = explanation.certain_from {
        writeln!(f, "  all {draws} continuations fail from step {step} on")?;
    }

    match explanation.passing.as_ref().zip(explanation.parts_at) {
        Some((passing, step)) => {
            writeln!(f, "\nthe nearest passing run parts from this one at step {step}\n")?;
            f.write_str(&beside(&explanation.outcome, passing))
        }
        None => writeln!(f, "\nno run near this one passed; the others failed other checks"),
    }
}
