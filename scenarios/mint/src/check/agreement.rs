//! Compares what pods serve at the same moment, and measures how long they differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rerace::{measure, note, sometimes};

use super::reference::{Group, Value};
use super::timeline::{Cause, Timeline};
use super::{Answer, Check, Time, Violation, seconds};
use crate::system::{Flag, Flags, Lookup};

/// Answers this close together count as simultaneous: one trigger sent to every pod, some of which had to read.
const MOMENT: Duration = Duration::from_millis(60);

struct View {
    pod: &'static str,
    at: Time,
    value: Value,
    rows: Arc<Flags>,
}

struct Split {
    began: Time,
    ended: Option<Time>,
    cause: Cause,
    unheard: Vec<&'static str>,
}

/// The fleet's views of one group.
#[derive(Default)]
struct GroupViews {
    /// The latest moment: when it began, who answered, what they serve, and why that differs if it does.
    began: Option<Time>,
    answered: BTreeSet<&'static str>,
    views: Vec<View>,
    differ: Option<Cause>,
    split: Option<Split>,
    last_served: BTreeMap<&'static str, Value>,
}

#[derive(Default)]
pub struct Agreement {
    kind: GroupViews,
    list: GroupViews,
}

impl Agreement {
    pub fn observe(&mut self, answer: &Answer<'_>, timeline: &Timeline) -> Vec<Violation> {
        let (pod, decision) = (answer.pod, answer.decision);
        let mut found = Vec::new();
        if let (Lookup::Read(seen), Some(value)) = (&decision.kind, answer.serves(Group::Kind)) {
            let view = View { pod, at: answer.time_of(seen), value, rows: Arc::clone(&seen.rows) };
            found.extend(self.kind.observe(Group::Kind, view, timeline));
        }
        if let (Lookup::Read(seen), Some(value)) = (&decision.list, answer.serves(Group::List)) {
            let view = View { pod, at: answer.time_of(seen), value, rows: Arc::clone(&seen.rows) };
            found.extend(self.list.observe(Group::List, view, timeline));
        }
        // A pod that has no use for the list is not at odds with anyone over it.
        if matches!((&decision.kind, &decision.list), (Lookup::Read(_), Lookup::Skipped)) {
            self.list.join_moment(pod, answer.time);
        }
        if matches!(decision.list, Lookup::Failed) {
            let sharded = |view: &View| {
                view.at + MOMENT >= answer.time && matches!(view.value, Value::List(keys) if !keys.is_empty())
            };
            sometimes!("weak spot 4: a failed read sent one pod to new", self.list.views.iter().any(sharded));
        }
        found
    }
}

impl GroupViews {
    fn observe(&mut self, group: Group, view: View, timeline: &Timeline) -> Option<Violation> {
        if self.last_served.insert(view.pod, view.value) != Some(view.value) {
            note!("serves {}", view.value);
        }
        if !self.join_moment(view.pod, view.at) {
            return None;
        }
        let mut violation = None;
        for other in self.views.iter().filter(|other| other.pod != view.pod) {
            if group == Group::List {
                let differ = other.rows.get(&Flag::Override) != view.rows.get(&Flag::Override);
                sometimes!("weak spot 3: an override reached pods at different times", differ);
            }
            if other.value == view.value {
                continue;
            }
            let cause = timeline.cause(group, [other.at, view.at]);
            count(cause);
            self.differ = self.differ.max(Some(cause));
            if cause == Cause::Unexcused {
                violation = Some(Check::FleetAgrees.broken(format!(
                    "{} serves {} while {} serves {}, away from any cutover",
                    view.pod, view.value, other.pod, other.value
                )));
            }
        }
        self.views.push(view);
        violation
    }

    /// Returns false if that moment has passed, as it may have after a slow read of the pins.
    fn join_moment(&mut self, pod: &'static str, at: Time) -> bool {
        let began = *self.began.get_or_insert(at);
        if at + MOMENT < began {
            return false;
        }
        if at > began + MOMENT {
            self.end_moment(began);
            self.began = Some(at);
        }
        self.answered.insert(pod);
        true
    }

    /// A split lasts from the first moment at which pods differ to the first at which they no longer do. It is not over
    /// until each pod has been seen to agree with another, since the odd one out may only have missed a trigger.
    fn end_moment(&mut self, at: Time) {
        if let Some(cause) = self.differ.take() {
            let (began, cause) = self.split.take().map_or((at, cause), |split| (split.began, split.cause.max(cause)));
            self.split = Some(Split { began, ended: None, cause, unheard: self.last_served.keys().copied().collect() });
        } else if let Some(split) = &mut self.split {
            let ended = *split.ended.get_or_insert(at);
            if self.answered.len() > 1 {
                split.unheard.retain(|pod| !self.answered.contains(pod));
            }
            if split.unheard.is_empty() {
                measure(label(split.cause), seconds(split.began, ended));
                self.split = None;
            }
        }
        self.answered.clear();
        self.views.clear();
    }
}

fn count(cause: Cause) {
    match cause {
        Cause::Cutover => sometimes!("skewed clocks split the fleet at a cutover"),
        Cause::LateFlip => sometimes!("weak spot 1: a second flip late in the window split the fleet"),
        Cause::Deletion => sometimes!("weak spot 3: deleting a group split the fleet"),
        Cause::OldPage => sometimes!("weak spot 6: the previous release's page split the fleet"),
        Cause::HandEdit => sometimes!("a malformed value split the fleet"),
        Cause::Stale => sometimes!("staleness beyond the bound split the fleet"),
        Cause::Unexcused => {}
    }
}

fn label(cause: Cause) -> &'static str {
    match cause {
        Cause::Cutover => "split at a cutover (s)",
        Cause::LateFlip => "split after a late flip (s)",
        Cause::Deletion => "split after a deletion (s)",
        Cause::OldPage => "split after the previous release's page (s)",
        Cause::HandEdit => "split after a malformed value (s)",
        Cause::Stale => "split from staleness beyond the bound (s)",
        Cause::Unexcused => "split without excuse (s)",
    }
}
