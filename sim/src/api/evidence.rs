//! Pointing a report at the operations that broke a rule, or that caused something.

use std::fmt::Display;

use rerace_hooks::OperationId;

use super::Sim;
use crate::model::EventKind;
use crate::sys::{self, kernel};

impl Sim {
    /// Marks an [operation](crate::operation) as evidence for the failure that is about to be reported. The story keeps
    /// it however long ago it was, and the timeline draws it in the failure's colour. This takes no step.
    pub fn mark_evidence(&self, operation: OperationId) {
        if let Some(step) = rerace_hooks::__private::step_of(operation) {
            kernel(|kernel| kernel.run.trace.mark_evidence(step));
        }
    }

    /// A [`note!`](crate::note) of something that this [operation](crate::operation) has caused. Traces and the timeline
    /// link the two.
    pub fn note_effect_of(&self, operation: OperationId, text: impl Display) {
        sys::say(None, EventKind::Note, rerace_hooks::__private::step_of(operation), format_args!("{text}"));
    }
}
