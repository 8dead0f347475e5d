//! A ready-made test for a lock that expires.
//!
//! Say how a client acquires, renews and releases it. The kit has three clients contend under chaos, with holds aimed
//! across the lock's end, and clients that oversleep and then use what they were given. Then it heals everything.
//!
//! | Check | Rule |
//! |---|---|
//! | `one-owner` | Nobody gets the lock while it runs. Nor does a stale client's release end it |
//! | `dead-renewal` | A renewal fails once another client has had the lock |
//! | `fencing-tokens-rise` | Each [fencing token](LockClient::fencing_token) is new, and above all that were handed out before it was asked for |
//! | `lock-comes-free` | Once the faults have healed and the clients have stopped, a new client gets the lock |
//! | `release-frees` | When that client releases it, another gets it before it would have expired |

mod contender;
mod fencing;

use std::sync::Arc;
use std::time::Duration;

use contender::{Contender, Rig};
use rerace::{FaultKind, Node, Sim, always, ms, note, sometimes};
use rerace_check::lease::{History, Rule};
use tokio::time::sleep;

use crate::cancellations::Cancellations;
use crate::shared::Shared;
use crate::{Error, LeaseHistory};

/// How long the clients contend, and how long the lock may then take to come free, in lives of the lock.
const CONTENTION: u32 = 8;
const RECOVERY: u32 = 10;

/// One client's way to one lock. An error means that the outcome is unknown, and the kit then connects again.
#[expect(async_fn_in_trait, reason = "a client stays on its node's thread, so its futures need not be `Send`")]
pub trait LockClient {
    /// What proves that the client has the lock.
    type Guard;

    /// Tries once to get the lock, and gives `None` if another has it.
    async fn acquire(&mut self) -> Result<Option<Self::Guard>, Error>;

    /// Extends the lock to a whole life from now, and says whether that worked. By default it never does.
    async fn renew(&mut self, _guard: &mut Self::Guard) -> Result<bool, Error> {
        Ok(false)
    }

    /// Gives the lock up, if the client still has it.
    async fn release(&mut self, guard: Self::Guard) -> Result<(), Error>;

    /// The number by which a store can tell this owner from earlier ones, if the lock hands one out.
    fn fencing_token(_guard: &Self::Guard) -> Option<u64> {
        None
    }
}

/// A lock under test.
#[must_use = "nothing happens until `check`"]
pub struct LockService<F> {
    life: Duration,
    connect: F,
    servers: Vec<Node>,
    faults: Vec<FaultKind>,
    waived: Vec<Rule>,
    cancels: bool,
}

impl<C: LockClient + 'static, F: AsyncFn() -> Result<C, Error> + Send + Sync + 'static> LockService<F> {
    /// The lock lasts for `life` unless it is renewed. `connect` is called on each client's node.
    ///
    /// # Panics
    /// If `life` is under 100 ms, which leaves no time for a call.
    #[track_caller]
    pub fn new(life: Duration, connect: F) -> Self {
        assert!(life >= ms(100), "a lock's life must be at least 100 ms; simulated time is free");
        use FaultKind::{Clock, Crash, Hold, Latency, Partition, Pause, Reset};
        let faults = vec![Hold, Pause, Crash, Partition, Latency, Reset, Clock];
        Self { life, connect, servers: Vec::new(), faults, waived: Vec::new(), cancels: true }
    }

    /// The nodes that the clients connect to. They suffer the faults of the network and the clocks, but never stop.
    pub fn servers<'a>(mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        self.servers = nodes.into_iter().cloned().collect();
        self
    }

    /// Limits the kinds of fault. By default they are `Hold`, `Pause`, `Crash`, `Partition`, `Latency`, `Reset` and
    /// `Clock`, which moves a clock by up to a fortieth of the lock's life.
    pub fn faults(mut self, kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        self.faults = kinds.into_iter().collect();
        self
    }

    /// Whether the seed may [drop](Sim::cancellable) a call while it is pending, as a timeout would. By default it may. The
    /// call's outcome is then unknown, and the client makes its next call on the same connection.
    pub fn cancel_calls(mut self, allowed: bool) -> Self {
        self.cancels = allowed;
        self
    }

    /// Leaves out [`Rule::OneOwner`] or [`Rule::DeadRenewal`], if the lock does not promise it.
    pub fn except(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.waived.extend(rules);
        self
    }

    /// Runs the test. A broken rule fails the seed under its name.
    pub async fn check(self, sim: &Sim) {
        let Self { life, connect, servers, faults, waived, cancels } = self;
        let skew = life / 40;
        // A clock can go from behind to ahead while a lock runs, and a store may count whole milliseconds.
        let history = LeaseHistory::new(sim, History::with_skew(4 * skew + ms(2)).except(waived));
        let (holds, grants) = (faults.contains(&FaultKind::Hold), Shared::new(fencing::Grants::default()));
        let rig = Arc::new(Rig { sim: sim.clone(), life, connect, history, grants, holds });

        let cancellations = Cancellations::new(sim, cancels);
        let calm = sim.now() + CONTENTION * life;
        let clients = ["client1", "client2", "client3"].map(|name| {
            let (rig, cancellations) = (rig.clone(), cancellations.clone());
            sim.node(name).start(move || Contender::new(rig.clone(), cancellations.clone()).contend_until(calm))
        });
        let stops = |kind: &FaultKind| matches!(kind, FaultKind::Hold | FaultKind::Pause | FaultKind::Crash);
        let (stopping, others): (Vec<_>, Vec<_>) = faults.into_iter().partition(stops);
        let chaos = [(stopping, &[][..]), (others, &servers[..])].map(|(kinds, servers)| {
            let plan = sim.chaos(clients.iter().chain(servers)).only(kinds);
            plan.every(life).lasting(ms(10)..2 * life).max_skew(skew).start()
        });
        sleep(CONTENTION * life).await;
        drop(chaos);
        note!("the faults have healed");
        sometimes!("the lock changed hands", rig.grants.with(|grants| grants.count()) > 1);

        // The clients' last turns run out, and so do the messages that the faults delayed.
        sleep(RECOVERY * life / 2).await;
        let [mut first, mut second] = [(); 2].map(|()| Contender::new(rig.clone(), Cancellations::new(sim, false)));
        let held = first.acquire_within(RECOVERY * life / 2).await;
        always!("lock-comes-free", held.is_some(), "nobody can get the lock, {RECOVERY} lives after the faults healed");
        if let Some(held) = held {
            first.release(held).await;
            let next = second.acquire_within(life / 2).await;
            always!(
                "release-frees",
                next.is_some(),
                "the lock was released, but nobody could get it for {:?}",
                life / 2
            );
        }
    }
}

impl<F> std::fmt::Debug for LockService<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LockService").field("life", &self.life).finish_non_exhaustive()
    }
}
