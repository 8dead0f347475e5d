//! Pointing a report at the operations that broke a rule.

use rerace_hooks::OperationId;

use super::Sim;
use crate::sys::kernel;

impl Sim {
    /// Marks an [operation](crate::operation) as evidence for the failure that is about to be reported. The story keeps
    /// it however long ago it was, and the timeline draws it in the failure's colour. This takes no step.
    pub fn mark_evidence(&self, operation: OperationId) {
        if let Some(step) = rerace_hooks::__private::step_of(operation) {
            kernel(|kernel| kernel.run.trace.mark_evidence(step));
        }
    }
}
