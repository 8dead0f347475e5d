//! Marking, after the fact, the operations that a failure rests on.

use super::Trace;
use crate::model::Tag;

impl Trace {
    /// Tags the beginning and the end of the operation that began at this step, as far as they were kept.
    pub fn mark_evidence(&mut self, begin: u64) {
        let first = self.events.partition_point(|event| event.step < begin);
        let own = self.events[first..].iter_mut().filter(|event| event.step == begin || event.link == Some(begin));
        own.take(2).for_each(|event| event.tag = Some(Tag::Evidence));
    }
}
