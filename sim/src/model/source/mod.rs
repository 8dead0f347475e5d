//! Where decisions come from. Searching, replaying, shrinking and explaining differ only in their [`Source`].

mod ask;
mod pct;
mod script;
mod strategy;
mod stream;
mod tuning;

pub(crate) use ask::{Ask, PointKind};
pub(crate) use stream::{Stream, generator};

use crate::model::{Choice, Plan, Request};

pub(crate) trait Source {
    /// Answers the stream's current occurrence. Zero is the quiet answer.
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, step: u64) -> u64;

    /// The first occurrence, from the current one on, at which an allocation may be preempted. Allocations are too
    /// many to ask about each.
    fn quiet_until(&mut self, stream: &mut Stream, step: u64) -> u64;

    /// The scripted choices that were never made.
    fn unused(&self) -> Vec<Choice>;
}

pub(crate) fn source(request: &Request) -> Box<dyn Source> {
    let search = |salt| strategy::Search::new(request.strategy, request.seed, salt);
    match &request.plan {
        Plan::Search | Plan::Survey => Box::new(search(0)),
        Plan::Script(choices) => Box::new(script::Script::new(choices)),
        Plan::Branch { script, step, salt } => Box::new(script::Branch {
            script: script::Script::new(script),
            from: *step,
            search: search(salt.wrapping_add(1)),
        }),
    }
}
