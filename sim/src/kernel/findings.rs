//! What a run finds out: failures, reached labels, measures and operations.

use super::{Halt, Kernel};
use crate::model::{EventKind, Failure, FailureKind, Outcome};

impl Kernel {
    /// Ends the run as soon as the current call leaves the kernel. The first failure stands.
    pub fn fail(&mut self, failure: Failure) {
        if !matches!(self.halt, Some(Halt::Fail(_))) {
            self.halt = Some(Halt::Fail(Box::new(failure)));
        }
    }

    pub fn sometimes(&mut self, label: &str, reached: bool) {
        match self.outcome.reached.get_mut(label) {
            Some(before) => *before |= reached,
            None => drop(self.outcome.reached.insert(label.to_owned(), reached)),
        }
    }

    pub fn measure(&mut self, label: &str, value: f64) {
        if value.is_finite() {
            self.outcome.measures.entry(label.to_owned()).or_default().record(value);
        } else {
            self.fail(Failure::new(
                FailureKind::Panic,
                format!("the measure {label:?} is {value}, not a finite number"),
            ));
        }
    }

    pub fn begin_operation(&mut self, name: &str) -> u64 {
        let node = self.current_node();
        let step = self.say(node, EventKind::Begin, None, name);
        self.operations.insert(step, (node, name.to_owned()));
        step
    }

    pub fn end_operation(&mut self, step: u64, result: &str, idle: bool) {
        if let Some((node, name)) = self.operations.remove(&step) {
            let kind = if idle { EventKind::Idle } else { EventKind::End };
            self.say(node, kind, Some(step), &format!("{name} -> {result}"));
        }
    }

    /// Closes the trace, and hands over all that was found.
    pub fn conclude(&mut self, failure: Option<Failure>) -> Outcome {
        if let Some(failure) = &failure {
            let node = self.threads.get(self.current as usize).map_or(super::NodeId::MAIN, |thread| thread.node);
            self.say(node, EventKind::Failure, None, &failure.message);
        }
        let unused = self.choices.source.unused();
        Outcome { failure, simulated: self.now.since_start(), unused, ..std::mem::take(&mut self.outcome) }
    }
}
