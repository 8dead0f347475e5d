//! A seeded mix of faults.

mod ambush;
mod inject;

use std::fmt;
use std::ops::RangeBounds;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inject::{Injected, Offer, Round};

use super::node::start_thread;
use super::{Node, Sim, ms, secs, span};
use crate::kernel::{NodeId, nanos};
use crate::model::FaultKind;
use crate::model::source::Ask;
use crate::sys::kernel;

impl Sim {
    /// Plans a mix of faults among these nodes. Each seed uses its own subset of the kinds.
    ///
    /// ```
    /// # async fn scenario(sim: rerace::Sim) {
    /// # use rerace::secs;
    /// let (a, b) = (sim.node("a"), sim.node("b"));
    /// let chaos = sim.chaos([&a, &b]).start();
    /// tokio::time::sleep(secs(60)).await;
    /// chaos.heal();
    /// // Now demand progress.
    /// # }
    /// ```
    pub fn chaos<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> ChaosPlan {
        ChaosPlan {
            sim: self.clone(),
            nodes: nodes.into_iter().cloned().collect(),
            kinds: FaultKind::BUILT_IN.to_vec(),
            is_limited: false,
            every: secs(5),
            lasting: span(ms(10)..=secs(10)),
            max_skew: ms(500),
            most_down: None,
            custom: Vec::new(),
        }
    }
}

/// The settings of [`Sim::chaos`].
#[derive(Debug)]
#[must_use = "nothing happens until `start`"]
pub struct ChaosPlan {
    sim: Sim,
    nodes: Vec<Node>,
    kinds: Vec<FaultKind>,
    /// Whether the scenario has named the kinds.
    is_limited: bool,
    every: Duration,
    lasting: (u64, u64),
    max_skew: Duration,
    most_down: Option<usize>,
    custom: Vec<Custom>,
}

/// A fault that the scenario defines.
struct Custom {
    name: String,
    /// A panic in it ends the run, so nothing sees what it left half done.
    begin: AssertUnwindSafe<Box<Begin>>,
}

type Begin = dyn Fn(&Node) -> Box<dyn Send> + Send + Sync;

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// A fault in force, with its place among those on offer and the time at which it heals.
struct Active {
    offer: usize,
    until: Duration,
    fault: Injected,
}

#[derive(Default)]
struct State {
    stopped: bool,
    active: Vec<Active>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    stop: Condvar,
}

impl ChaosPlan {
    /// Limits the built-in kinds of fault. By default all are on offer, and those of a disk to each node that has one.
    /// Of these, a database's node is offered only power cuts, unless others are named here.
    pub fn only(self, kinds: impl IntoIterator<Item = FaultKind>) -> ChaosPlan {
        ChaosPlan { kinds: kinds.into_iter().collect(), is_limited: true, ..self }
    }

    /// The length of a round, in which at most one fault is decided on. A crash may wait a few rounds for its
    /// point. The default is 5 seconds.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn every(self, round: Duration) -> ChaosPlan {
        assert!(!round.is_zero(), "a round of chaos cannot take no time");
        ChaosPlan { every: round, ..self }
    }

    /// How long a fault lasts. The default is 10 ms to 10 seconds.
    #[track_caller]
    pub fn lasting(self, range: impl RangeBounds<Duration>) -> ChaosPlan {
        ChaosPlan { lasting: span(range), ..self }
    }

    /// How far chaos may move a wall clock from true time, in either direction. The default is 500 ms.
    pub fn max_skew(self, skew: Duration) -> ChaosPlan {
        ChaosPlan { max_skew: skew, ..self }
    }

    /// Begins no fault that would leave more than this many of the nodes down at once. By default there is no limit.
    ///
    /// A node is down while chaos has it crashed, paused, held, on the smaller side of a partition, with a
    /// troubled disk, or under a [fault of your own](ChaosPlan::fault). So the rest are all running, and can all reach each other.
    pub fn at_most_down(self, nodes: usize) -> ChaosPlan {
        ChaosPlan { most_down: Some(nodes), ..self }
    }

    /// Keeps more than half of the nodes up and in touch. See [`at_most_down`](ChaosPlan::at_most_down).
    pub fn keep_majority(self) -> ChaosPlan {
        let minority = self.nodes.len().saturating_sub(1) / 2;
        self.at_most_down(minority)
    }

    /// Adds a fault of your own, whatever [`only`](ChaosPlan::only) says. `begin` does it to a node, and returns a
    /// guard, which chaos drops to heal it. It runs on a thread of `main`, and no other fault begins or heals meanwhile.
    ///
    /// # Panics
    /// If the name is that of another fault.
    #[track_caller]
    pub fn fault<G: Send + 'static>(
        mut self,
        name: &str,
        begin: impl Fn(&Node) -> G + Send + Sync + 'static,
    ) -> ChaosPlan {
        let built_in = FaultKind::BUILT_IN.iter().map(|kind| kind.verb());
        let is_taken = built_in.chain(self.custom.iter().map(|custom| custom.name.as_str())).any(|other| other == name);
        assert!(!is_taken, "chaos already has a fault named {name:?}");
        self.custom.push(Custom {
            name: name.to_owned(),
            begin: AssertUnwindSafe(Box::new(move |node| Box::new(begin(node)))),
        });
        self
    }

    /// Begins injecting faults.
    pub fn start(self) -> Chaos {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        // Bouts may overlap, so each has labels of its own.
        let bout = match STARTED.fetch_add(1, Ordering::Relaxed) {
            0 => "chaos".to_owned(),
            earlier => format!("chaos {}", earlier + 1),
        };
        let shared = Arc::new(Shared::default());
        let chaos = Chaos(shared.clone());
        start_thread(NodeId::MAIN, "chaos", move || {
            self.run(&bout, &shared);
        });
        chaos
    }

    /// Returns once the chaos has been healed.
    fn run(&self, bout: &str, shared: &Shared) -> Option<()> {
        let offers = self.offers();
        let names: Vec<&str> = ["none"].into_iter().chain(offers.iter().map(|offer| offer.name.as_str())).collect();
        let mut state = shared.state.lock().ok()?;
        let mut begins = self.sim.now();
        loop {
            state = self.wait(shared, state, begins)?;
            let round = Round { bout, number: nanos(begins) / nanos(self.every) };
            if let Some(offer) = self.pick(&round, &offers, &names) {
                state = self.wait(shared, state, begins + round.duration("delay", (0, nanos(self.every) - 1)))?;
                if state.active.iter().all(|active| active.offer != offer)
                    && let Some(fault) = self.inject(&round, &offers[offer], &|nodes| self.has_room(&state, nodes))
                {
                    state.active.push(Active { offer, until: self.sim.now() + fault.length, fault });
                }
            }
            begins += self.every;
        }
    }

    /// The round's fault, if it has one. `names` are those of no fault and of each offer.
    fn pick(&self, round: &Round<'_>, offers: &[Offer<'_>], names: &[&str]) -> Option<usize> {
        let (open, names, weights) = kernel(|kernel| {
            let needs_disk = |kind: FaultKind| kind.is_of_disk() && !(kind == FaultKind::PowerCut && self.is_limited);
            // A database answers a failing disk by stopping, which few scenarios about its clients mean to ask for.
            let is_spared = |offer: &Offer<'_>| {
                !self.is_limited && offer.kind != FaultKind::PowerCut && kernel.database_on(offer.node.id()).is_some()
            };
            let is_open =
                |offer: &Offer<'_>| !needs_disk(offer.kind) || (kernel.disks.has(offer.node.id()) && !is_spared(offer));
            let open = Vec::from_iter((0..offers.len()).filter(|&offer| is_open(&offers[offer])));
            if open.is_empty() && round.number > 0 {
                kernel.run.findings.notice("chaos had no fault to offer: none of its kinds applies to its nodes");
            }
            let names = Vec::from_iter([names[0]].into_iter().chain(open.iter().map(|offer| names[offer + 1])));
            let weights = Vec::from_iter(open.iter().map(|&offer| self.weight(kernel, &offers[offer])));
            (open, names, weights)
        });
        let ask = Ask::Fault { names: &names, kind_of: &|answer| (offers[open[answer - 1]].kind, weights[answer - 1]) };
        round.choose("fault", &ask).checked_sub(1).map(|answer| open[answer])
    }

    /// Heals faults as they fall due, until the time given.
    fn wait<'a>(
        &self,
        shared: &Shared,
        mut state: MutexGuard<'a, State>,
        until: Duration,
    ) -> Option<MutexGuard<'a, State>> {
        while !state.stopped {
            let now = self.sim.now();
            state.active.retain(|active| active.until > now && !active.fault.is_over());
            if now >= until {
                return Some(state);
            }
            let next = state.active.iter().map(|active| active.until).fold(until, Duration::min);
            state = shared.stop.wait_timeout(state, next - now).ok()?.0;
        }
        None
    }

    /// Whether these nodes may go down too.
    fn has_room(&self, state: &State, nodes: &[&Node]) -> bool {
        let is_down =
            |node: &&Node| nodes.contains(node) || state.active.iter().any(|it| it.fault.down.contains(&node.id()));
        self.most_down.is_none_or(|most| self.nodes.iter().filter(is_down).count() <= most)
    }
}

/// Chaos in progress. Dropping it heals every fault, and restarts crashed nodes.
#[must_use = "chaos ends when it is dropped"]
pub struct Chaos(Arc<Shared>);

impl Chaos {
    /// Heals every fault now, and injects no more.
    pub fn heal(self) {}
}

impl Drop for Chaos {
    fn drop(&mut self) {
        let mut state = self.0.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.stopped = true;
        state.active.clear();
        self.0.stop.notify_all();
    }
}

impl fmt::Debug for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chaos").finish_non_exhaustive()
    }
}
