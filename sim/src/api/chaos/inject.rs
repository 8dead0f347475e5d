//! The faults that chaos has on offer, and beginning one.

use std::time::Duration;

use smallvec::SmallVec;

use super::ambush::{Ambush, PATIENCE};
use super::{ChaosPlan, Custom};
use crate::api::crash::Death;
use crate::api::{Disk, Fault, Hold, Node, ms, secs, span};
use crate::kernel::disk::{Access, Trouble};
use crate::kernel::net::Farewell;
use crate::kernel::{Kernel, NodeId, Trigger, nanos};
use crate::model::Family;
use crate::model::FaultKind;
use crate::model::source::Ask;
use crate::sys::kernel;

/// How often a crash does not wait for a point, and so mostly finds its node asleep.
const AT_ONCE: f64 = 0.2;
/// How often a pause or a partition does wait for one.
const AT_A_POINT: f64 = 0.7;
/// The weight of a fault that stops a node for a while, which is what a lease must survive, and the part of that which
/// an idle node gets too. Then that of losing datagrams in a run that has had none.
const STOPS: f64 = 2.0;
const IDLE: f64 = 0.2;
const UNFELT: f64 = 0.05;
/// The most bytes that a full disk still takes. A few records fit, so that the one which does not is cut anywhere.
const MOST_ROOM: u64 = 8192;
/// How often a call fails on a disk that fails only some.
const SOME_CALLS: f64 = 0.3;

/// One fault on one node.
pub(super) struct Offer<'a> {
    pub kind: FaultKind,
    /// As seed files have it.
    pub name: String,
    pub node: &'a Node,
    custom: Option<&'a Custom>,
}

/// A fault that has begun.
pub(super) struct Injected {
    _guard: Box<dyn Send>,
    /// How long to keep it.
    pub length: Duration,
    /// The nodes that it takes down.
    pub down: SmallVec<[NodeId; 4]>,
    /// It ends by itself, and `length` is only a bound.
    ambush: Option<Ambush>,
}

impl Injected {
    pub fn is_over(&self) -> bool {
        self.ambush.as_ref().is_some_and(Ambush::is_over)
    }
}

/// Whether chaos may do this to the node, which is one of so many. The node `main` runs the scenario and the chaos, so
/// it is never stopped.
fn suits(kind: FaultKind, node: &Node, nodes: usize) -> bool {
    match kind {
        FaultKind::Partition | FaultKind::Latency | FaultKind::Reset | FaultKind::Loss => nodes > 1,
        FaultKind::Pause | FaultKind::Hold | FaultKind::Crash | FaultKind::PowerCut => node.id() != NodeId::MAIN,
        FaultKind::Clock | FaultKind::Custom | FaultKind::DiskError | FaultKind::DiskFull | FaultKind::SlowDisk => true,
    }
}

/// Whether it keeps a node from its peers for a while, and then lets it go on from where it was.
fn stops(kind: FaultKind) -> bool {
    matches!(kind, FaultKind::Pause | FaultKind::Hold | FaultKind::Partition)
}

impl ChaosPlan {
    pub(super) fn offers(&self) -> Vec<Offer<'_>> {
        let is_wanted = |kind: &&FaultKind| self.kinds.contains(kind);
        let built_in = FaultKind::BUILT_IN.iter().filter(is_wanted).map(|&kind| (kind, None));
        let kinds = built_in.chain(self.custom.iter().map(|custom| (FaultKind::Custom, Some(custom))));
        let offers = kinds.flat_map(|(kind, custom)| {
            let verb = custom.map_or(kind.verb(), |custom| &custom.name);
            self.nodes.iter().map(move |node| Offer { kind, name: format!("{verb} {}", node.name()), node, custom })
        });
        offers.filter(|offer| suits(offer.kind, offer.node, self.nodes.len())).collect()
    }

    /// How likely an offer is beside others. Stopping a node shows most where that node does the work, as a leader does.
    pub(super) fn weight(&self, kernel: &Kernel, &Offer { kind, node, .. }: &Offer<'_>) -> f64 {
        // A database's work is its clients', whose gates count for them.
        let work = |node: &Node| match kernel.database_on(node.id()) {
            Some(_) => 0.0,
            None => kernel.threads.holds.points(node.id()) as f64,
        };
        let all: f64 = self.nodes.iter().map(work).sum();
        match kind {
            _ if stops(kind) => {
                let share = if all > 0.0 { work(node) / all } else { 1.0 / self.nodes.len() as f64 };
                STOPS * (IDLE + (1.0 - IDLE) * share * self.nodes.len() as f64)
            }
            FaultKind::Loss if !kernel.has_had_datagrams() => UNFELT,
            _ => 1.0,
        }
    }

    /// `None` if it would take down nodes for which there is no room.
    pub(super) fn inject(
        &self,
        round: &Round<'_>,
        offer: &Offer<'_>,
        has_room: &dyn Fn(&[&Node]) -> bool,
    ) -> Option<Injected> {
        let (sim, &Offer { kind, node, custom, .. }) = (&self.sim, offer);
        let down: SmallVec<[&Node; 4]> = match kind {
            FaultKind::Partition => self.group_of(round, node),
            FaultKind::Latency | FaultKind::Reset | FaultKind::Loss | FaultKind::Clock => SmallVec::new(),
            _ => SmallVec::from_slice(&[node]),
        };
        if !has_room(&down) {
            return None;
        }
        let injected = |guard, length| {
            Some(Injected { _guard: guard, length, down: down.iter().map(|it| it.id()).collect(), ambush: None })
        };
        if kind == FaultKind::Reset {
            self.peers(round, &[node]).into_iter().for_each(|other| sim.reset_connections(node, other));
            return injected(Box::new(()), Duration::ZERO);
        }
        // A stop does harm by outlasting a lease or a timeout. If no deadline says how long those are, it leans to the longest.
        let length = round.aimed("length", self.lasting, stops(kind).then_some(self.lasting.1));
        let lay = |label, strike: Box<dyn FnOnce(&Hold) -> Fault + Send>| {
            let ambush = Some(Ambush::lay(node, label, (self.every, length), strike));
            let bound = self.every.saturating_mul(PATIENCE + 1).saturating_add(length);
            injected(Box::new(()), bound).map(|injected| Injected { ambush, ..injected })
        };
        let waits = || {
            node.id() != NodeId::MAIN
                && round.choose("waits for a point", &Ask::Loss { chance: AT_A_POINT, most: 1 }) == 1
        };
        let fault = match kind {
            FaultKind::Partition => {
                let direction = round.choose("direction", &Ask::Pick(&["both", "outward", "inward"]));
                let [these, those] =
                    [&down[..], &self.peers(round, &down)].map(|all| Vec::from_iter(all.iter().copied().cloned()));
                let sim = sim.clone();
                let cut = move || match direction {
                    0 => sim.partition(&these, &those),
                    1 => sim.partition_one_way(&these, &those),
                    _ => sim.partition_one_way(&those, &these),
                };
                if waits() {
                    return lay("partition", Box::new(move |_| cut()));
                }
                cut()
            }
            FaultKind::Pause if waits() => {
                let node = node.clone();
                return lay("pause", Box::new(move |_| node.pause()));
            }
            FaultKind::Latency => {
                let most = round.duration("latency", span(ms(20)..=secs(2)));
                sim.latency([node], self.peers(round, &[node]), most / 2..=most)
            }
            FaultKind::Loss => sim.loss([node], self.peers(round, &[node]), 0.3),
            FaultKind::Clock => self.skew(round, node, length),
            FaultKind::Hold => {
                let at = kernel(|kernel| kernel.now() + length);
                let hold =
                    node.arm(|| Trigger::Across { name: "the fault's end".to_owned(), at, period: Some(self.every) });
                // The guard must outlast a hold that ends 1 ms late.
                return injected(Box::new(hold), length + ms(2));
            }
            FaultKind::Custom => {
                let Custom { name, begin } = custom.expect("it is offered with its definition");
                // The scenario's own code may block, so it runs outside the guard that tells of it.
                let told = Fault::new(node.id(), Family::Custom, format_args!("{name}"), "healed", |_| || ());
                return injected(Box::new((begin.0(node), told)), length);
            }
            FaultKind::Crash | FaultKind::PowerCut => {
                let death = round.death(kind == FaultKind::PowerCut);
                if round.choose("strikes at once", &Ask::Loss { chance: AT_ONCE, most: 1 }) == 0 {
                    let node = node.clone();
                    return lay(death.label(), Box::new(move |hold| node.die(death, Some(hold))));
                }
                node.die(death, None)
            }
            FaultKind::DiskError => round.disk_error(node.disk()),
            FaultKind::DiskFull => {
                node.disk().full(round.choose("room", &Ask::Loss { chance: 0.5, most: MOST_ROOM }) as u64)
            }
            FaultKind::SlowDisk => {
                let (name, calls) = round.one_of("stalls", &[("syncs", Access::SYNC), ("every call", Access::ANY)]);
                let stall = nanos(length);
                node.disk().trouble(format_args!("the disk stalls {name}"), |_| Trouble::Slow(calls, stall, stall))
            }
            FaultKind::Pause | FaultKind::Reset => node.pause(),
        };
        injected(Box::new(fault), length)
    }

    /// The smaller side of a partition, which has this node in it.
    fn group_of<'a>(&'a self, round: &Round<'_>, node: &'a Node) -> SmallVec<[&'a Node; 4]> {
        let mut group = SmallVec::from_slice(&[node]);
        let largest = self.most_down.unwrap_or(usize::MAX).clamp(1, self.nodes.len() / 2) as u64;
        for member in 0..round.choose("group size", &Ask::Number { first: 1, last: largest }) {
            let others: Vec<&Node> = self.nodes.iter().filter(|other| !group.contains(other)).collect();
            let names: Vec<&str> = others.iter().map(|other| other.name()).collect();
            if !names.is_empty() {
                group.push(others[round.choose(&format!("group member {}", member + 2), &Ask::Pick(&names))]);
            }
        }
        group
    }

    /// Those on the far side of a fault of the network: all the others, or for a single node perhaps one of them.
    fn peers(&self, round: &Round<'_>, group: &[&Node]) -> Vec<&Node> {
        let others: Vec<&Node> = self.nodes.iter().filter(|other| !group.contains(other)).collect();
        let names: Vec<&str> = ["all others"].into_iter().chain(others.iter().map(|other| other.name())).collect();
        let picks = others.len() > 1 && group.len() == 1;
        let one = if picks { round.choose("peer", &Ask::Pick(&names)).checked_sub(1) } else { None };
        one.map_or(others.clone(), |one| vec![others[one]])
    }

    fn skew(&self, round: &Round<'_>, node: &Node, length: Duration) -> Fault {
        let skew = round.duration("skew", (nanos(self.max_skew) / 100, nanos(self.max_skew)));
        let drift = (skew.as_nanos() * 1_000_000 / length.as_nanos().max(1)).min(500_000) as i64;
        match round.choose("clock", &Ask::Pick(&["ahead", "behind", "fast", "slow"])) {
            0 => node.clock_ahead(skew),
            1 => node.clock_behind(skew),
            2 => node.clock_drift(drift),
            _ => node.clock_drift(-drift),
        }
    }
}

/// Makes the choices of one round.
pub(super) struct Round<'a> {
    pub bout: &'a str,
    pub number: u64,
}

impl Round<'_> {
    pub fn choose(&self, label: &str, ask: &Ask<'_>) -> usize {
        kernel(|kernel| kernel.run.choose_in_round(NodeId::MAIN, &format!("{} {label}", self.bout), self.number, ask))
            as usize
    }

    /// The first is the quiet one.
    fn one_of<T: Copy>(&self, label: &str, options: &[(&'static str, T)]) -> (&'static str, T) {
        options[self.choose(label, &Ask::Pick(&Vec::from_iter(options.iter().map(|(name, _)| *name))))]
    }

    fn death(&self, cuts_power: bool) -> Death {
        let all =
            [("a reset", Farewell::Reset), ("an end of file", Farewell::EndOfFile), ("silence", Farewell::Silence)];
        Death { cuts_power, farewell: self.one_of("peers see", &all[..2 + usize::from(cuts_power)]).1 }
    }

    fn disk_error(&self, disk: Disk) -> Fault {
        let errors = |calls, chance| Some((calls, chance));
        let kinds = [
            ("every call", errors(Access::ANY, 1.0)),
            ("some calls", errors(Access::ANY, SOME_CALLS)),
            ("syncs", errors(Access::SYNC, 1.0)),
            ("writes", errors(Access::WRITE, 1.0)),
            ("reads", errors(Access::READ, 1.0)),
            ("to finish writes", None),
        ];
        match self.one_of("the disk fails", &kinds) {
            (name, Some((calls, chance))) => {
                disk.trouble(format_args!("the disk fails {name}"), |_| Trouble::Errors(calls, chance))
            }
            (_, None) => disk.short_writes(),
        }
    }

    pub fn duration(&self, label: &str, range: (u64, u64)) -> Duration {
        self.aimed(label, range, None)
    }

    fn aimed(&self, label: &str, (first, last): (u64, u64), otherwise: Option<u64>) -> Duration {
        let aim = kernel(|kernel| kernel.run.clock.until_next_deadline()).or(otherwise);
        Duration::from_nanos(first + self.choose(label, &Ask::Duration { first, last, aim }) as u64)
    }
}
