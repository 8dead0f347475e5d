//! Holding a node at a point.
//!
//! A hold begins `Armed`. Each point that its node reaches is offered to it, and the one that it takes makes it
//! `Holding`, which stops the node. It is `Over` when its time is up, its guard is dropped or its node crashes while
//! held. An armed hold outlives a crash, and waits for the restart. A hold takes at most one point.

use std::time::Duration;

use super::{Object, Scheduler, State, Threads};
use crate::kernel::ids::{HoldId, NodeId};
use crate::kernel::table::Table;
use crate::kernel::time::{Alarm, AlarmId, Time, nanos};
use crate::model::source::{Ask, HoldAim, PointKind, name_hash};
use crate::model::{Class, EventKind};

/// What makes an armed hold take effect.
#[derive(Clone)]
pub(crate) enum Trigger {
    /// The seed picks a point before this deadline. A hold that was itself armed at a random time `takes_early` ones.
    Across { name: String, at: Time, takes_early: bool },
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

struct Hold {
    node: NodeId,
    trigger: Trigger,
    phase: Phase,
    armed_at: Time,
    aim: HoldAim,
    /// Whether a point other than a plain call has offered it.
    offered: bool,
    point: Option<String>,
    /// What will end it. Invariant: `None` once it is `Over`.
    alarm: Option<AlarmId>,
}

#[derive(Default)]
pub(crate) struct Holds {
    all: Table<Hold>,
    /// By node. Invariant: exactly its `Armed` holds, oldest first.
    armed: Vec<Vec<HoldId>>,
}

impl Holds {
    pub(super) fn add_node(&mut self) {
        self.armed.push(Vec::new());
    }

    pub fn is_armed(&self, id: HoldId) -> bool {
        self.all.get(id).is_some_and(|hold| matches!(hold.phase, Phase::Armed))
    }

    pub fn is_holding(&self, id: HoldId) -> bool {
        self.all.get(id).is_some_and(|hold| matches!(hold.phase, Phase::Holding { .. }))
    }

    /// Where the hold took effect, if it has.
    pub fn point(&self, id: HoldId) -> Option<&str> {
        self.all.get(id)?.point.as_deref()
    }

    /// Moves the hold on, and returns the phase that it was in.
    fn enter(&mut self, id: HoldId, phase: Phase) -> Phase {
        let hold = &mut self.all[id];
        let armed = &mut self.armed[hold.node.index()];
        debug_assert_eq!(armed.contains(&id), matches!(hold.phase, Phase::Armed));
        armed.retain(|&other| other != id);
        std::mem::replace(&mut hold.phase, phase)
    }
}

impl Threads {
    /// Whether reaching a point could have any effect on the current thread.
    #[inline]
    pub fn heeds_points(&self) -> bool {
        let node = self.current_node();
        !self.holds.armed[node.index()].is_empty() || self.is_stopped(node)
    }
}

impl Scheduler<'_> {
    pub fn arm_hold(&mut self, node: NodeId, trigger: Trigger) -> HoldId {
        let expiry = match trigger {
            Trigger::Across { at, .. } => Some(at),
            Trigger::At(_) => None,
        };
        let (armed_at, aim) = (self.run.clock.now(), HoldAim::Early);
        let Holds { all, armed } = &mut self.threads.holds;
        let phase = Phase::Armed;
        let id = all.insert(Hold { node, trigger, phase, armed_at, aim, offered: false, point: None, alarm: None });
        if let Trigger::Across { name, at, takes_early: false } = &all[id].trigger {
            let key = self.run.nodes.hash(node) ^ name_hash(name);
            all[id].aim = self.run.aim_hold(key, nanos(at.since(armed_at)));
            self.run.surveyor.iter_mut().for_each(|surveyor| surveyor.arm(id, key, armed_at));
        }
        // One nanosecond late, so that a point reached exactly at the deadline can still be held past it.
        all[id].alarm = expiry.map(|at| self.run.clock.set_alarm(at + Duration::from_nanos(1), Alarm::Release(id)));
        armed[node.index()].push(id);
        id
    }

    /// The current thread has reached a point. If true, it is parked and must switch away.
    #[inline]
    pub fn reach_point(&mut self, name: &str, kind: PointKind) -> bool {
        let node = self.threads.current_node();
        self.offer_holds(node, name, kind, true);
        let parks = self.threads.is_stopped(node);
        if parks {
            self.stop_running(State::Parked);
            self.threads.groups[node.index()].parked.push(self.threads.current);
        }
        parks
    }

    /// Lets each of the node's armed holds take this point, and returns the one that did.
    #[inline]
    pub fn offer_holds(&mut self, node: NodeId, point: &str, kind: PointKind, stops_node: bool) -> Option<HoldId> {
        if self.threads.holds.armed[node.index()].is_empty() {
            return None;
        }
        self.offer_armed_holds(node, point, kind, stops_node)
    }

    #[inline(never)]
    fn offer_armed_holds(&mut self, node: NodeId, point: &str, kind: PointKind, stops_node: bool) -> Option<HoldId> {
        let armed = self.threads.holds.armed[node.index()].clone();
        armed.into_iter().find(|&id| self.offer_hold(id, point, kind, stops_node))
    }

    fn offer_hold(&mut self, id: HoldId, point: &str, kind: PointKind, stops_node: bool) -> bool {
        let hold = &mut self.threads.holds.all[id];
        let (node, first) = (hold.node, !hold.offered);
        hold.offered |= matches!(kind, PointKind::Boundary | PointKind::Inside);
        let (text, until) = match &hold.trigger {
            Trigger::At(text) if point.contains(text) => (format!("held before {point}"), None),
            Trigger::At(_) => return false,
            Trigger::Across { name, at, .. } => {
                let (hash, now) = (name_hash(point), self.run.clock.now());
                self.run.surveyor.iter_mut().for_each(|surveyor| surveyor.offer(id, hash, kind, now));
                let is_surveyed = self.run.choices.search().is_some_and(|search| search.knows_point(hash));
                let pull = hold.aim.pull(hash, is_surveyed, nanos(now.since(hold.armed_at)));
                let ask = Ask::Hold { deadline: name, kind, first, pull };
                let answer = self.run.choose(node, Class::Hold, &format!("hold before {point}"), &ask);
                if answer == 0 {
                    return false;
                }
                let until = Time(at.0.saturating_add(answer * 1_000_000).saturating_sub(2_000_000));
                (format!("held before {point}, {}", ask.value(answer)), Some(until))
            }
        };
        let step = self.run.say(node, EventKind::Fault, None, &text);
        let alarm = until.map(|until| self.run.clock.set_alarm(until, Alarm::Release(id)));
        hold.point = Some(point.to_owned());
        self.run.clock.cancel_alarm(std::mem::replace(&mut hold.alarm, alarm));
        self.threads.holds.enter(id, Phase::Holding { step, stops_node });
        if stops_node {
            self.stop(node);
        }
        self.wake(Object::Hold(id), usize::MAX);
        true
    }

    /// Disarms the hold, or releases its node.
    pub(in crate::kernel) fn end_hold(&mut self, id: HoldId) {
        let hold = &mut self.threads.holds.all[id];
        let (node, alarm) = (hold.node, hold.alarm.take());
        if let Phase::Holding { step, stops_node } = self.threads.holds.enter(id, Phase::Over) {
            self.run.say(node, EventKind::Heal, Some(step), "released");
            if stops_node {
                self.resume(node);
            }
        }
        self.run.clock.cancel_alarm(alarm);
        self.wake(Object::Hold(id), usize::MAX);
    }

    pub fn remove_hold(&mut self, id: HoldId) {
        self.end_hold(id);
        self.threads.holds.all.remove(id);
    }

    /// Ends the holds that have taken effect on a node that has crashed.
    pub(super) fn end_holds_of(&mut self, node: NodeId) {
        let holding = |hold: &Hold| hold.node == node && matches!(hold.phase, Phase::Holding { .. });
        for id in self.threads.holds.all.select(holding) {
            self.end_hold(id);
        }
    }
}
