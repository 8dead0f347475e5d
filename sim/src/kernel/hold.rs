//! Deadlines, and holding a node at a point across one.

use std::time::Duration;

use super::alarms::AlarmId;
use super::clock::Alarm;
use super::{Kernel, NodeId, Object, Time};
use crate::model::EventKind;
use crate::model::source::{Ask, Favour};

pub(crate) type HoldId = u64;

/// What makes an armed hold take effect.
#[derive(Clone)]
pub(crate) enum Trigger {
    /// The seed picks a point before this deadline.
    Across { name: String, at: Time },
    /// The first point whose name contains this.
    At(String),
}

enum Phase {
    Armed,
    /// `step` is the fault's. A hold at a gate stops one task, and not the node.
    Holding {
        step: u64,
        stops_node: bool,
    },
    Over,
}

pub(super) struct Hold {
    node: NodeId,
    trigger: Trigger,
    phase: Phase,
    /// Whether a point other than a plain call has offered it.
    offered: bool,
    point: Option<String>,
    alarm: Option<AlarmId>,
}

impl Kernel {
    pub fn declare_deadline(&mut self, name: &str, after: Duration) -> Time {
        let at = self.now + after;
        self.deadlines = self.deadlines.split_off(&self.now);
        self.deadlines.insert(at);
        self.record_until(EventKind::Deadline, name, at);
        at
    }

    /// The time until the next deadline, in nanoseconds.
    pub fn aim(&self) -> Option<u64> {
        self.deadlines.range(self.now + Duration::from_nanos(1)..).next().map(|at| at.0 - self.now.0)
    }

    pub fn arm_hold(&mut self, node: NodeId, trigger: Trigger) -> HoldId {
        let expiry = match trigger {
            Trigger::Across { at, .. } => Some(at),
            Trigger::At(_) => None,
        };
        let id =
            self.holds.insert(Hold { node, trigger, phase: Phase::Armed, offered: false, point: None, alarm: None });
        // One nanosecond late, so that a point reached exactly at the deadline can still be held past it.
        self.holds[id].alarm = expiry.map(|at| self.set_alarm(at + Duration::from_nanos(1), Alarm::Release(id)));
        self.node_mut(node).armed.push(id);
        id
    }

    /// Whether reaching a point could have any effect on the current thread.
    #[inline]
    pub fn heeds_points(&self) -> bool {
        let node = self.node(self.current_node());
        !node.armed.is_empty() || node.stops > 0
    }

    /// The current thread has reached a point. If true, it is parked and must switch away.
    #[inline]
    pub fn reach_point(&mut self, name: &str, favour: Favour) -> bool {
        self.offer_holds(self.current_node(), name, favour, true);
        self.park_if_stopped(self.current)
    }

    /// Lets each of the node's armed holds take this point, and returns the one that did.
    #[inline]
    pub fn offer_holds(&mut self, node: NodeId, point: &str, favour: Favour, stops_node: bool) -> Option<HoldId> {
        if self.node(node).armed.is_empty() {
            return None;
        }
        self.offer_armed_holds(node, point, favour, stops_node)
    }

    #[inline(never)]
    fn offer_armed_holds(&mut self, node: NodeId, point: &str, favour: Favour, stops_node: bool) -> Option<HoldId> {
        self.node(node).armed.clone().into_iter().find(|&id| self.offer_hold(id, point, favour, stops_node))
    }

    fn offer_hold(&mut self, id: HoldId, point: &str, favour: Favour, stops_node: bool) -> bool {
        let hold = &mut self.holds[id];
        let (node, first) = (hold.node, !hold.offered);
        hold.offered |= matches!(favour, Favour::Boundary | Favour::Inside);
        let (text, until) = match hold.trigger.clone() {
            Trigger::At(text) if point.contains(&text) => (format!("held before {point}"), None),
            Trigger::At(_) => return false,
            Trigger::Across { name, at } => {
                let ask = Ask::Hold { deadline: &name, favour, first };
                let answer = self.choose(node, &format!("hold before {point}"), &ask);
                if answer == 0 {
                    return false;
                }
                let until = Time(at.0.saturating_add(answer * 1_000_000).saturating_sub(2_000_000));
                (format!("held before {point}, {}", ask.value(answer)), Some(until))
            }
        };
        let step = self.say(node, EventKind::Fault, None, &text);
        let alarm = until.map(|until| self.set_alarm(until, Alarm::Release(id)));
        let hold = &mut self.holds[id];
        (hold.phase, hold.point) = (Phase::Holding { step, stops_node }, Some(point.to_owned()));
        let expiry = std::mem::replace(&mut hold.alarm, alarm);
        self.cancel_alarm(expiry);
        self.node_mut(node).armed.retain(|&other| other != id);
        if stops_node {
            self.stop(node);
        }
        self.wake(Object::Hold(id), usize::MAX);
        true
    }

    /// Disarms the hold, or releases its node.
    pub fn end_hold(&mut self, id: HoldId) {
        let hold = &mut self.holds[id];
        let (node, alarm) = (hold.node, hold.alarm.take());
        match std::mem::replace(&mut hold.phase, Phase::Over) {
            Phase::Armed => self.node_mut(node).armed.retain(|&other| other != id),
            Phase::Holding { step, stops_node } => {
                self.say(node, EventKind::Heal, Some(step), "released");
                if stops_node {
                    self.resume(node);
                }
            }
            Phase::Over => {}
        }
        self.cancel_alarm(alarm);
        self.wake(Object::Hold(id), usize::MAX);
    }

    pub fn remove_hold(&mut self, id: HoldId) {
        self.end_hold(id);
        self.holds.remove(id);
    }

    /// A crash ends the holds that have taken effect. Armed ones wait for the restart.
    pub(super) fn end_holds_of(&mut self, node: NodeId) {
        for id in self.holds.select(|hold| hold.node == node && matches!(hold.phase, Phase::Holding { .. })) {
            self.end_hold(id);
        }
    }

    pub fn hold_is_armed(&self, id: HoldId) -> bool {
        self.holds.get(id).is_some_and(|hold| matches!(hold.phase, Phase::Armed))
    }

    pub fn hold_is_holding(&self, id: HoldId) -> bool {
        self.holds.get(id).is_some_and(|hold| matches!(hold.phase, Phase::Holding { .. }))
    }

    /// Where the hold took effect, if it has.
    pub fn hold_point(&self, id: HoldId) -> Option<&str> {
        self.holds.get(id)?.point.as_deref()
    }
}
