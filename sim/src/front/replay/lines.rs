//! Finding the source lines of a run that is about to be shown.

use crate::api::Scenario;
use crate::front::context::Context;
use crate::model::{Event, FailureKind, Outcome, Request};
use crate::report::{story, text};
use crate::runner::{Error, scene};

/// What the lines are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Report,
    Trace,
    Timeline,
}

/// Gives a traced run its scene, if that would add anything. The failure matters more, so an error is only a warning.
pub(crate) fn examine(
    context: &Context,
    scenario: &Scenario,
    request: &Request,
    traced: &mut Outcome,
    purpose: Purpose,
) {
    let is_wanted = match purpose {
        Purpose::Report => scene::is_wanted(traced),
        Purpose::Trace => scene::is_wanted(traced) || traced.events.iter().any(Event::is_switch),
        Purpose::Timeline => true,
    };
    let is_repeatable = traced.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::Diverged);
    if !is_wanted || !is_repeatable || traced.events.is_empty() || context.pools.first.observer().is_interrupted() {
        return;
    }
    let told = (purpose == Purpose::Timeline).then(|| story::told_steps(traced));
    match scene::examine(&context.pools.first, scenario, request, traced, told.as_deref()) {
        Ok(scene) => traced.scene = scene,
        Err(Error::Cancelled) => {}
        Err(error) => {
            context.console.remark(format_args!("warning: no source lines: {}", text::block(&error.to_string())))
        }
    }
}
