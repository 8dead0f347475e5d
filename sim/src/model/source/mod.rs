//! Where decisions come from. Searching, replaying, shrinking and explaining differ only in their [`Source`].

mod aim;
mod ask;
mod holds;
mod odds;
mod pct;
mod pos;
mod script;
mod setup;
mod strategy;
mod stream;
mod switches;
mod tasks;
mod tuning;

pub(crate) use aim::{Aim, Aimer};
pub(crate) use ask::{Ask, PointKind, Stall};
pub(crate) use holds::{HoldAim, Pull, name_hash, shape};
pub(crate) use odds::Odds;
pub(crate) use script::Script;
pub(crate) use setup::SetupSource;
pub(crate) use strategy::{EAGER_SURVEY, Search};
pub(crate) use stream::{Stream, generator};
pub(crate) use switches::{Access, Openings};

use crate::model::{Plan, Request};

pub(crate) trait Source {
    /// Answers the stream's current occurrence. Zero is the quiet answer.
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, step: u64) -> u64;

    /// The first occurrence, from the current one on, at which an allocation may be preempted. Allocations are too
    /// many to ask about each.
    fn quiet_until(&mut self, stream: &mut Stream, step: u64) -> u64;

    /// Its script, if it has one.
    fn script(&self) -> Option<&script::Script>;

    /// Its search, if it has one. Atomics and polls are too many to label each, so a search decides on them first.
    fn search(&mut self) -> Option<&mut Search>;
}

pub(crate) fn source(request: &Request) -> Box<dyn Source> {
    let search = |salt| Search::new(request, salt);
    match &request.plan {
        Plan::Search | Plan::Survey { .. } => Box::new(search(0)),
        Plan::Reschedule { salt, .. } => Box::new(search(salt.wrapping_add(1))),
        Plan::Script(choices) => Box::new(script::Script::new(choices)),
        Plan::Branch { script, step, salt } => Box::new(script::Branch {
            script: script::Script::new(script),
            from: *step,
            search: search(salt.wrapping_add(1)),
        }),
    }
}
