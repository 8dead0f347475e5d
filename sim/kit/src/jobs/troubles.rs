//! The faults, and where they are aimed.
//!
//! The kit injects its own, and not [`Sim::chaos`]'s, because the judge must know of each. Every fault runs to its end
//! on the node `main`, in a task of its own.

use std::time::Duration;

use rerace::{FaultKind, Node, Sim, ms};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Terms;
use super::judge::MARGIN;
use super::ledger::{Harm, Ledger, Trouble};
use crate::shared::Shared;

pub(super) const KINDS: [FaultKind; 6] =
    [FaultKind::Hold, FaultKind::Pause, FaultKind::Crash, FaultKind::Reset, FaultKind::Partition, FaultKind::Clock];

/// A seed uses each kind with this chance. Faults hide each other's bugs: a crash clears a leak, and a stall excuses.
const KIND_IS_USED: f64 = 0.6;
/// The chance that a run of the handler is aimed at, and that a worker is at an enqueue.
const AT_A_RUN: f64 = 0.7;
const AT_AN_ENQUEUE: f64 = 0.15;

/// Each fault may have used up an attempt of any job that was waiting, so only a seed with few can show that one was lost.
const MOST_FAULTS: [(&str, usize); 3] = [("any number", usize::MAX), ("one", 1), ("two", 2)];

pub(super) struct Troubles {
    injector: Injector,
    kinds: Vec<(String, FaultKind)>,
    in_force: JoinSet<()>,
    /// How many more there may be.
    left: usize,
}

#[derive(Clone)]
struct Injector {
    sim: Sim,
    ledger: Shared<Ledger>,
    server: Option<Node>,
    lease: Duration,
}

impl Troubles {
    pub fn new(sim: &Sim, ledger: &Shared<Ledger>, server: Option<Node>, terms: &Terms, kinds: &[FaultKind]) -> Self {
        let is_possible =
            |kind: &&FaultKind| server.is_some() || !matches!(kind, FaultKind::Reset | FaultKind::Partition);
        let named = KINDS.iter().filter(|kind| kinds.contains(kind)).filter(is_possible);
        let mut kinds: Vec<_> = named.map(|&kind| (format!("{kind:?}").to_lowercase(), kind)).collect();
        kinds.retain(|(name, _)| sim.chance(&format!("faults include {name}"), KIND_IS_USED));
        let injector = Injector { sim: sim.clone(), ledger: ledger.clone(), server, lease: terms.lease };
        let limits = &MOST_FAULTS[..if terms.max_attempts.is_some() { MOST_FAULTS.len() } else { 1 }];
        let left = if kinds.is_empty() { 0 } else { sim.pick_value("the faults are at most", limits) };
        Self { injector, kinds, in_force: JoinSet::new(), left }
    }

    /// May strike in the middle of a run that has just begun, or as it ends and the queue is told.
    pub fn aim_at_run(&mut self, worker: Node, length: Duration) {
        let sim = &self.injector.sim;
        if self.left > 0 && sim.chance("a fault strikes the job", AT_A_RUN) {
            let moments = [
                ("midway", length / 2),
                ("at its end", length.saturating_sub(ms(1))),
                ("just after it", length + ms(2)),
            ];
            let delay = sim.pick_value("the fault comes", &moments);
            self.start(worker, delay);
        }
    }

    /// May strike a worker as it fetches the job that is about to be enqueued.
    pub fn aim_at_fetch(&mut self, workers: &[Node]) {
        let sim = &self.injector.sim;
        if self.left > 0 && sim.chance("a fault strikes a fetch", AT_AN_ENQUEUE) {
            let named: Vec<_> = workers.iter().map(|worker| (worker.name(), worker.clone())).collect();
            self.start(sim.pick_value("the fetch of", &named), Duration::ZERO);
        }
    }

    fn start(&mut self, worker: Node, delay: Duration) {
        self.left -= 1;
        let Injector { sim, lease, .. } = &self.injector;
        let kind = sim.pick_value("the fault is", &self.kinds);
        let lengths =
            [("briefly", *lease / 20), ("for part of a lease", *lease / 3), ("beyond a lease", *lease * 3 / 2)];
        let length =
            if kind == FaultKind::Reset { Duration::ZERO } else { sim.pick_value("the fault lasts", &lengths) };
        let injector = self.injector.clone();
        self.in_force.spawn(async move {
            sleep(delay).await;
            injector.inject(kind, &worker, length).await;
        });
    }

    /// Waits until every fault has run its course.
    pub async fn heal(self) {
        self.in_force.join_all().await;
    }
}

impl Injector {
    async fn inject(&self, kind: FaultKind, worker: &Node, length: Duration) {
        let server = || self.server.as_ref().expect("without a server there are no faults of the network");
        let _fault = match kind {
            FaultKind::Hold => return self.hold(worker, length).await,
            FaultKind::Reset => {
                self.write_down(worker, Harm::Disconnection, Duration::ZERO);
                return self.sim.reset_connections(worker, server());
            }
            FaultKind::Partition => {
                // TCP backs off, so it can stay silent for as long again.
                self.write_down(worker, Harm::Disconnection, 2 * length);
                self.sim.partition([worker], [server()])
            }
            FaultKind::Crash => {
                self.write_down(worker, Harm::Crash, length);
                worker.crash()
            }
            FaultKind::Pause => {
                self.write_down(worker, Harm::Stall, length);
                worker.pause()
            }
            FaultKind::Clock => {
                // Several of these may add up, and must stay within the judge's margin.
                let skew = self.lease.mul_f64(MARGIN / 10.0);
                if self.sim.chance("the clock is behind", 0.5) {
                    worker.clock_behind(skew)
                } else {
                    worker.clock_ahead(skew)
                }
            }
            _ => unreachable!("`JobQueue::faults` accepts no other kind"),
        };
        sleep(length).await;
    }

    /// A hold does harm only if it takes a point, and only from then on.
    async fn hold(&self, worker: &Node, length: Duration) {
        let end = self.sim.deadline("the stall's end", length);
        let hold = worker.hold_across(&end);
        hold.reached().await;
        if hold.point().is_some() {
            // It may end a millisecond after its deadline.
            let left = end.remaining() + ms(2);
            self.write_down(worker, Harm::Stall, left);
            sleep(left).await;
        }
    }

    fn write_down(&self, worker: &Node, harm: Harm, length: Duration) {
        let from = self.sim.now();
        self.ledger.with(|ledger| {
            ledger.troubles.push(Trouble { worker: worker.name().to_owned(), harm, from, until: from + length });
        });
    }
}
