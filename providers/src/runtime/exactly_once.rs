//! Two runtimes, one order, and a takeover: the history must show one charge.
//!
//! Besides the seed's holds, pauses and crashes, every run has one fixed fault: the node that first fetches the order
//! loses every renewal in that turn.
//!
//! An activity may run twice by design, so only what is committed counts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use duroxide::EventKind;
use duroxide::providers::{Provider, ProviderError, WorkItem};
use rerace::{FaultKind, Sim, always, fail, ms, sometimes};
use tokio::time::sleep;

use super::shop;
use super::tap::{Hooks, PendingCall, Turn, tap};
use crate::plan::Plan;
use crate::store::Factory;

pub(super) const PLAN: Plan = Plan {
    name: "runtime/exactly-once",
    about: "On two real runtimes, one queued event charges one order, though its first turn loses every renewal",
    seeds: 100,
    covers: Some(module_path!()),
    known_failure: None,
    body: |sim, factory| Box::pin(run(sim, factory)),
};

const ORDER: &str = "order 1";

async fn run(sim: Sim, factory: Factory) {
    let lease = factory.lock_timeout();
    let provider = factory.create_provider().await;
    let client = shop::open(&provider).await;

    let nodes = ["a", "b"].map(|name| {
        let (sim, factory) = (sim.clone(), Arc::clone(&factory));
        sim.node(name).start(move || {
            let (sim, factory) = (sim.clone(), Arc::clone(&factory));
            async move {
                let hooks = Arc::new(SlowTurns { sim, lease, stall_until: Mutex::default() });
                let _runtime = shop::serve(tap(factory.create_provider().await, hooks), lease, || ()).await;
                std::future::pending::<()>().await;
            }
        })
    });
    let has_begun =
        async || !provider.read(shop::INSTANCE).await.expect("the provider could not read a history").is_empty();
    let began = sim.wait_until(10 * lease, lease / 10, has_begun).await;
    always!("order-charged", began, "no runtime started the shop in ten leases");

    rerace::note!("{ORDER} is queued, once");
    client.enqueue_event(shop::INSTANCE, shop::ORDERS, ORDER).await.expect("the provider could not enqueue an order");
    let kinds = [FaultKind::Pause, FaultKind::Crash];
    let chaos = sim.chaos(&nodes).only(kinds).every(2 * lease).lasting(ms(10)..2 * lease).start();
    sleep(3 * lease).await;
    chaos.heal();

    // A second delivery can come only when a lease has ended, and each turn after it may lose one more.
    for _ in 0..6 {
        sleep(lease).await;
        count_charges(&provider).await;
    }
    always!("order-charged", count_charges(&provider).await == 1, "{ORDER} was never charged, though all faults ended");
}

/// The charges that have completed.
async fn count_charges(provider: &Arc<dyn Provider>) -> usize {
    let history = provider.read(shop::INSTANCE).await.expect("the provider could not read a history");
    let (mut scheduled, mut completed) = (Vec::new(), 0);
    for event in history {
        match event.kind {
            EventKind::ActivityScheduled { .. } => scheduled.push(event.event_id.to_string()),
            EventKind::ActivityCompleted { .. } => completed += 1,
            EventKind::OrchestrationFailed { details } => {
                fail!("order-charged", "the orchestration failed: {}", details.display_message());
            }
            _ => {}
        }
    }
    always!(
        "charged-once",
        scheduled.len() <= 1 && completed <= 1,
        "{ORDER} was queued once, but its history commits {} charges (events {}) and {completed} receipts",
        scheduled.len(),
        scheduled.join(" and ")
    );
    completed
}

/// Makes turns take time. In the order's first turn it fails every renewal, and lets the seed stall the acknowledge
/// until another node is in the middle of the same turn.
struct SlowTurns {
    sim: Sim,
    lease: Duration,
    stall_until: Mutex<Option<Duration>>,
}

impl SlowTurns {
    fn stall_until(&self) -> std::sync::MutexGuard<'_, Option<Duration>> {
        self.stall_until.lock().expect("a panic ends the seed")
    }
}

#[async_trait::async_trait]
impl Hooks for SlowTurns {
    async fn fetch(&self, call: PendingCall<'_, Turn>) -> Result<Turn, ProviderError> {
        let turn = call.await?;
        if let Some((item, _, attempt)) = &turn {
            let order = item.messages.iter().any(|message| matches!(message, WorkItem::QueueMessage { .. }));
            sometimes!("the order's turn was taken over", order && *attempt > 1);
            // A rival that polls takes over within a tenth of a lease, and acknowledges a fifth later.
            let mid_turn = self.sim.now() + self.lease + self.lease * 3 / 20;
            let orders_first_turn = order && *attempt == 1;
            *self.stall_until() = orders_first_turn.then_some(mid_turn);
            if orders_first_turn {
                self.sim.event(rerace::EventKind::Fault, "every renewal in this turn will fail");
            }
            sleep(self.lease / 5).await;
        }
        Ok(turn)
    }

    async fn ack(&self, call: PendingCall<'_, ()>) -> Result<(), ProviderError> {
        let until = *self.stall_until();
        let deadline = until.map(|until| self.sim.deadline("takeover", until.saturating_sub(self.sim.now())));
        let _stall = deadline.map(|deadline| self.sim.current_node().hold_across(&deadline));
        let result = call.await;
        sometimes!("an ack was refused", result.is_err());
        result
    }

    /// Where only a statement stalls and not its node, as on a database server, renewals would save the lease.
    async fn renew(&self, call: PendingCall<'_, ()>) -> Result<(), ProviderError> {
        if self.stall_until().is_some() {
            return Err(ProviderError::retryable("renew_orchestration_item_lock", "connection lost"));
        }
        call.await
    }
}
