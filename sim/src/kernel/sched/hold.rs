//! Holding a node at a point.
//!
//! A hold begins `Armed`. Each point that its node reaches is offered to it, and the one that it takes makes it
//! `Holding`, which stops the node. It is `Over` when its time is up, its guard is dropped or its node crashes while
//! held. An armed hold outlives a crash, and waits for the restart. A hold takes at most one point.
//!
//! A crash at a point is a hold whose owner then kills the node. A failing call is one that is over as soon as it takes.

use std::time::Duration;

use super::pace::Pace;
use super::{Object, Scheduler, State, Threads};
use crate::kernel::ids::{HoldId, NodeId};
use crate::kernel::table::Table;
use crate::kernel::time::{Alarm, AlarmId, Time, nanos};
use crate::model::source::{Ask, HoldAim, PointKind, Pull, Search, name_hash};
use crate::model::{Class, EventKind, Family, Tag};

const FAILURE: &str = "the disk fails";
/// A slow statement and a stalled client are both common, and each hides some bugs that the other shows.
const WHOLE_NODE: f64 = 0.5;

/// What makes an armed hold take effect.
#[derive(Clone)]
pub(crate) enum Trigger {
    /// The seed picks a point before this deadline. With a `period`, it was armed at a random time, and is aimed at the
    /// points that its node is likely to reach in so long.
    Across { name: String, at: Time, period: Option<Duration> },
    /// The first point whose name contains this.
    At(String),
    /// The seed picks a point before this time, and `label` says what for. Its owner tells of it. `period` is as above.
    Strike { label: &'static str, at: Time, period: Option<Duration> },
    /// The seed picks a call that is [offered](Scheduler::offer_failure) as one that could fail.
    Failure,
}

enum Phase {
    Armed,
    /// `step` is the fault's, if it was told. A hold at a gate stops one task, and not the node.
    Holding {
        step: Option<u64>,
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
    /// By node.
    paces: Vec<Pace>,
}

impl Holds {
    pub(super) fn add_node(&mut self) {
        self.armed.push(Vec::new());
        self.paces.push(Pace::default());
    }

    /// How many points the node has reached.
    pub fn points(&self, node: NodeId) -> u64 {
        self.paces[node.index()].points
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
            Trigger::Across { at, .. } | Trigger::Strike { at, .. } => Some(at),
            Trigger::At(_) | Trigger::Failure => None,
        };
        let (armed_at, aim) = (self.run.clock.now(), HoldAim::Early);
        let Holds { all, armed, paces } = &mut self.threads.holds;
        let phase = Phase::Armed;
        let id = all.insert(Hold { node, trigger, phase, armed_at, aim, offered: false, point: None, alarm: None });
        let surveyed = match &all[id].trigger {
            Trigger::Across { name, period: None, .. } => Some(name.as_str()),
            Trigger::Strike { label, period: None, .. } => Some(*label),
            Trigger::Failure => Some(FAILURE),
            _ => None,
        };
        if let Some(name) = surveyed {
            let key = self.run.nodes.hash(node) ^ name_hash(name);
            all[id].aim = self.run.aim_hold(key, expiry.map_or(0, |at| nanos(at.since(armed_at))));
            self.run.surveyor.iter_mut().for_each(|surveyor| surveyor.arm(id, key, armed_at));
            if matches!(all[id].trigger, Trigger::Strike { .. })
                && self.run.choices.search().is_some_and(Search::strikes_last)
            {
                all[id].aim = HoldAim::Never;
            }
        } else if let Some(search) = self.run.choices.search() {
            let pace = &paces[node.index()];
            let mut by_name = |period| search.aim_by_name(&pace.recent_names(period, armed_at));
            all[id].aim = match all[id].trigger {
                // The wait for a point comes out of its length.
                Trigger::Across { period: Some(period), .. } => by_name(period).unwrap_or(HoldAim::Early),
                Trigger::Strike { period: Some(period), .. } => {
                    by_name(period).unwrap_or_else(|| search.aim_among(pace.expected(period, armed_at)))
                }
                _ => HoldAim::Early,
            };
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
        if kind != PointKind::Call {
            self.count_point(node);
        }
        let is_armed = !self.threads.holds.armed[node.index()].is_empty();
        let taken = if is_armed { self.offer_armed_holds(node, point, kind, stops_node) } else { None };
        // A plain test has no way to ask for a hold.
        if matches!(kind, PointKind::Boundary | PointKind::Inside) && !self.run.settings.takes_servers {
            let name = name_hash(point);
            self.threads.holds.paces[node.index()].pass(name, self.run.clock.now());
            self.run.trials.pass_point(name, point, taken.is_some());
        }
        taken
    }

    /// Counts a point of the node's. One that is offered has been counted.
    #[inline]
    pub fn count_point(&mut self, node: NodeId) {
        self.threads.holds.paces[node.index()].count(self.run.clock.now());
    }

    /// Whether the hold takes this call, which must then fail.
    pub(in crate::kernel) fn offer_failure(&mut self, id: HoldId, call: &str) -> bool {
        let takes = self.threads.holds.is_armed(id)
            && self.strikes(id, &format!("{FAILURE} {call}"), call, PointKind::Boundary);
        if takes {
            self.end_hold(id);
        }
        takes
    }

    fn strikes(&mut self, id: HoldId, label: &str, point: &str, kind: PointKind) -> bool {
        let pull = self.pull(id, point, kind);
        self.run.choose(self.threads.holds.all[id].node, Class::Hold, label, &Ask::Strike { kind, pull }) != 0
    }

    /// How strongly the hold is drawn to this point. Call it once for each.
    fn pull(&mut self, id: HoldId, point: &str, kind: PointKind) -> Pull {
        let (hold, hash, now) = (&mut self.threads.holds.all[id], name_hash(point), self.run.clock.now());
        self.run.surveyor.iter_mut().for_each(|surveyor| surveyor.offer(id, hash, kind, now));
        let is_surveyed = self.run.choices.search().is_some_and(|search| search.knows_point(hash));
        hold.aim.pull(hash, kind, is_surveyed, nanos(now.since(hold.armed_at)))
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
        let (text, until) = match hold.trigger.clone() {
            Trigger::At(text) if point.contains(&text) => (Some(format!("held before {point}")), None),
            Trigger::Strike { label, .. } if self.strikes(id, &format!("{label} before {point}"), point, kind) => {
                (None, None)
            }
            Trigger::At(_) | Trigger::Strike { .. } | Trigger::Failure => return false,
            Trigger::Across { name, at, .. } => {
                let ask = Ask::Hold { deadline: &name, kind, first, pull: self.pull(id, point, kind) };
                let answer = self.run.choose(node, Class::Hold, &format!("hold before {point}"), &ask);
                if answer == 0 {
                    return false;
                }
                let until = Time(at.0.saturating_add(answer * 1_000_000).saturating_sub(2_000_000));
                (Some(format!("held before {point}, {}", ask.value(answer))), Some(until))
            }
        };
        let step = text.map(|text| self.run.inject(node, Family::Hold, &text));
        step.inspect(|&step| self.run.tag(step, Tag::Lasting));
        let hold = &mut self.threads.holds.all[id];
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

    /// A hold has stopped one statement. If the seed picked that point, it may stop the whole node as well, and with it any
    /// heartbeat that would hide the stall.
    pub fn offer_whole_node(&mut self, id: HoldId) {
        let Hold { node, trigger: Trigger::Across { .. }, phase: Phase::Holding { step, stops_node: false }, .. } =
            self.threads.holds.all[id]
        else {
            return;
        };
        if self.run.choose(node, Class::Hold, "hold stops the node", &Ask::Flag(WHOLE_NODE)) != 0 {
            self.run.say(node, EventKind::Fault, None, "stopped as a whole, while that hold lasts");
            self.threads.holds.all[id].phase = Phase::Holding { step, stops_node: true };
            self.stop(node);
        }
    }

    /// Disarms the hold, or releases its node.
    pub fn end_hold(&mut self, id: HoldId) {
        let hold = &mut self.threads.holds.all[id];
        let (node, alarm) = (hold.node, hold.alarm.take());
        if let Phase::Holding { step, stops_node } = self.threads.holds.enter(id, Phase::Over) {
            if step.is_some() {
                self.run.say(node, EventKind::Heal, step, "released");
            }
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
