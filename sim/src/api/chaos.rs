//! A seeded mix of faults.

use std::ops::RangeBounds;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::node::start_thread;
use super::{Node, Sim, ms, secs, span};
use crate::kernel::{NodeId, Trigger, nanos};
use crate::model::FaultKind;
use crate::model::source::Ask;
use crate::sys::kernel;

/// Whether chaos may do this to the node, which is one of so many. The node `main` runs the scenario and the chaos, so
/// it is never stopped.
fn suits(kind: FaultKind, node: &Node, nodes: usize) -> bool {
    match kind {
        FaultKind::Partition | FaultKind::Latency | FaultKind::Reset | FaultKind::Loss => nodes > 1,
        FaultKind::Pause | FaultKind::Hold | FaultKind::Crash => node.id() != NodeId::MAIN,
        FaultKind::Clock => true,
    }
}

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
            kinds: FaultKind::ALL.to_vec(),
            every: secs(5),
            lasting: span(ms(10)..=secs(10)),
            max_skew: ms(500),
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
    every: Duration,
    lasting: (u64, u64),
    max_skew: Duration,
}

/// A fault in force, with its place among those on offer and the time at which it heals.
struct Active {
    offer: usize,
    until: Duration,
    _guard: Box<dyn Send>,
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
    /// Limits the kinds of fault. By default all are on offer.
    pub fn only(self, kinds: impl IntoIterator<Item = FaultKind>) -> ChaosPlan {
        ChaosPlan { kinds: kinds.into_iter().collect(), ..self }
    }

    /// The length of a round, in which at most one fault begins. The default is 5 seconds.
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
        let kinds = FaultKind::ALL.iter().filter(|kind| self.kinds.contains(kind));
        let offers: Vec<(FaultKind, &Node, String)> = kinds
            .flat_map(|&kind| {
                self.nodes.iter().map(move |node| (kind, node, format!("{} {}", kind.verb(), node.name())))
            })
            .filter(|(kind, node, _)| suits(*kind, node, self.nodes.len()))
            .collect();
        let names: Vec<&str> = ["none"].into_iter().chain(offers.iter().map(|offer| offer.2.as_str())).collect();
        let mut state = shared.state.lock().ok()?;
        let mut begins = self.sim.now();
        loop {
            state = self.wait(shared, state, begins)?;
            let round = Round { bout, number: nanos(begins) / nanos(self.every) };
            if let Some(offer) = round
                .choose("fault", &Ask::Fault { names: &names, kind_of: &|answer| offers[answer - 1].0 })
                .checked_sub(1)
            {
                state = self.wait(shared, state, begins + round.duration("delay", (0, nanos(self.every) - 1)))?;
                if state.active.iter().all(|active| active.offer != offer) {
                    let (guard, length) = self.inject(&round, offers[offer].0, offers[offer].1);
                    state.active.push(Active { offer, until: self.sim.now() + length, _guard: guard });
                }
            }
            begins += self.every;
        }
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
            state.active.retain(|active| active.until > now);
            if now >= until {
                return Some(state);
            }
            let next = state.active.iter().map(|active| active.until).fold(until, Duration::min);
            state = shared.stop.wait_timeout(state, next - now).ok()?.0;
        }
        None
    }

    /// The fault's guard, and how long to keep it.
    fn inject(&self, round: &Round<'_>, kind: FaultKind, node: &Node) -> (Box<dyn Send>, Duration) {
        let sim = &self.sim;
        let others = || -> Vec<&Node> {
            let others: Vec<&Node> = self.nodes.iter().filter(|&other| other != node).collect();
            let names: Vec<&str> = ["all others"].into_iter().chain(others.iter().map(|other| other.name())).collect();
            let one = if others.len() > 1 { round.choose("peer", &Ask::Pick(&names)).checked_sub(1) } else { None };
            one.map_or(others.clone(), |one| vec![others[one]])
        };
        if kind == FaultKind::Reset {
            others().into_iter().for_each(|other| sim.reset_connections(node, other));
            return (Box::new(()), Duration::ZERO);
        }
        let length = round.duration("length", self.lasting);
        let fault = match kind {
            FaultKind::Partition => match round.choose("direction", &Ask::Pick(&["both", "outward", "inward"])) {
                0 => sim.partition([node], others()),
                1 => sim.partition_one_way([node], others()),
                _ => sim.partition_one_way(others(), [node]),
            },
            FaultKind::Latency => {
                let most = round.duration("latency", span(ms(20)..=secs(2)));
                sim.latency([node], others(), most / 2..=most)
            }
            FaultKind::Loss => sim.loss([node], others(), 0.3),
            FaultKind::Clock => {
                let skew = round.duration("skew", (nanos(self.max_skew) / 100, nanos(self.max_skew)));
                let drift = (skew.as_nanos() * 1_000_000 / length.as_nanos().max(1)).min(500_000) as i64;
                match round.choose("clock", &Ask::Pick(&["ahead", "behind", "fast", "slow"])) {
                    0 => node.clock_ahead(skew),
                    1 => node.clock_behind(skew),
                    2 => node.clock_drift(drift),
                    _ => node.clock_drift(-drift),
                }
            }
            FaultKind::Hold => {
                let at = kernel(|kernel| kernel.now() + length);
                // The guard must outlast a hold that ends 1 ms late.
                return (
                    Box::new(node.arm(|| Trigger::Across { name: "the fault's end".to_owned(), at })),
                    length + ms(2),
                );
            }
            FaultKind::Crash => node.crash(),
            FaultKind::Pause | FaultKind::Reset => node.pause(),
        };
        (Box::new(fault), length)
    }
}

/// Makes the choices of one round.
struct Round<'a> {
    bout: &'a str,
    number: u64,
}

impl Round<'_> {
    fn choose(&self, label: &str, ask: &Ask<'_>) -> usize {
        kernel(|kernel| kernel.run.choose_in_round(NodeId::MAIN, &format!("{} {label}", self.bout), self.number, ask))
            as usize
    }

    fn duration(&self, label: &str, (first, last): (u64, u64)) -> Duration {
        let aim = kernel(|kernel| kernel.run.clock.until_next_deadline());
        Duration::from_nanos(first + self.choose(label, &Ask::Duration { first, last, aim }) as u64)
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

impl std::fmt::Debug for Chaos {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Chaos").finish_non_exhaustive()
    }
}
