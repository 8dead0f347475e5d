//! A workload as choices, and as rounds.
//!
//! The steps form one list of slots, each empty by default. Dropping a choice therefore takes away a step, a burst or a
//! pause, or moves a step to the first client, and leaves every other step as it was.

use std::time::Duration;

use rerace::__kit::{self, WORKLOAD_CALLS, WORKLOAD_CLIENT, WORKLOAD_OPERATION};
use rerace::FaultKind;

use super::operation::{Manner, Spec};

pub(super) const SLOTS: usize = 64;
/// The client of the steps that run alone.
pub(super) const ALONE: u64 = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The operation at this place.
    Call(usize),
    /// The round ends.
    Rest,
    /// The round is cut short.
    Crash(FaultKind),
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub slot: u64,
    pub kind: Kind,
    pub client: u64,
    pub calls: u64,
    pub pause: Duration,
}

/// Steps that may overlap, unless they are one client's.
#[derive(Default)]
pub(super) struct Round {
    pub steps: Vec<Step>,
    pub crash: Option<Step>,
}

pub(super) fn name_of_crash(kind: FaultKind) -> &'static str {
    if kind == FaultKind::PowerCut { "(power cut)" } else { "(crash)" }
}

/// The steps as the run's source has them. Only a search takes those that are proposed.
pub(super) fn choose<T>(spec: &Spec<T>, proposed: &[Option<Step>; SLOTS], max_calls: u64) -> Vec<Step> {
    let calls = spec.operations.iter().enumerate().map(|(at, operation)| (Kind::Call(at), operation.name.as_str()));
    let crashes = spec.crash_kinds().iter().map(|&kind| (Kind::Crash(kind), name_of_crash(kind)));
    let (kinds, mut names): (Vec<_>, Vec<_>) = calls.chain(crashes).chain([(Kind::Rest, "(rest)")]).unzip();
    names.insert(0, "(nothing)");

    let mut steps: Vec<Step> = Vec::new();
    for slot in 0..SLOTS as u64 {
        let (at, proposed) = (Some(slot), proposed[slot as usize].as_ref());
        let drawn = proposed.and_then(|step| kinds.iter().position(|&kind| kind == step.kind)).map_or(0, |it| it + 1);
        // An exhaustive search fills the slots in order, since a gap changes nothing.
        let is_listed = slot == steps.len() as u64;
        let Some(kind) = __kit::pick(WORKLOAD_OPERATION, at, &names, drawn, is_listed).checked_sub(1) else { continue };
        let mut step = Step { slot, kind: kinds[kind], client: ALONE, calls: 1, pause: Duration::ZERO };
        if let Kind::Call(operation) = step.kind {
            let (operation, Step { client, calls, pause, .. }) =
                (&spec.operations[operation], *proposed.unwrap_or(&step));
            if operation.manner != Manner::Alone {
                let any_client = || __kit::number(WORKLOAD_CLIENT, at, 1..=spec.max_clients, client);
                step.client = operation.owner.unwrap_or_else(any_client);
                step.calls = __kit::number(WORKLOAD_CALLS, at, 1..=max_calls, calls);
            }
            step.pause = __kit::duration("workload pause", at, spec.longest_pause, pause);
        }
        steps.push(step);
    }
    steps
}

pub(super) fn rounds(steps: Vec<Step>) -> Vec<Round> {
    let (mut rounds, mut open) = (Vec::new(), Round::default());
    for step in steps {
        let is_alone = matches!(step.kind, Kind::Call(_)) && step.client == ALONE;
        if is_alone && !open.steps.is_empty() {
            rounds.push(std::mem::take(&mut open));
        }
        match step.kind {
            Kind::Call(_) => open.steps.push(step),
            // One that follows a step that ran alone cuts across that.
            Kind::Crash(_) => match rounds.last_mut().filter(|last| open.steps.is_empty() && last.crash.is_none()) {
                Some(last) => last.crash = Some(step),
                None => open.crash = Some(step),
            },
            Kind::Rest => {}
        }
        if step.client == ALONE && (!open.steps.is_empty() || open.crash.is_some()) {
            rounds.push(std::mem::take(&mut open));
        }
    }
    rounds.extend(Some(open).filter(|open| !open.steps.is_empty()));
    rounds
}
