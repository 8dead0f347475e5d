//! The contract's sixth test: a takeover that falls inside the old owner's acknowledge.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use duroxide::provider_validations::ProviderFactory;
use rerace::{ms, sometimes};

use super::dispatcher::{Dispatcher, Queue};
use super::rig::{Rig, drain};
use crate::plan::Plan;

pub(super) const PLAN: Plan = Plan {
    name: "lease/takeover-race",
    about: "A acknowledges as its lease ends, while B takes over",
    seeds: 300,
    covers: Some(module_path!()),
    known_failure: None,
    body: |_, factory| Box::pin(async { run(Rig::warm_pair(factory).await, 1).await }),
};

/// In each round A fetches one message and acknowledges at about the lease's end, while B polls and acknowledges
/// whatever it gets. The message must be consumed once, and never come back.
///
/// In a simulation the seed places the takeover inside A's call, and `rounds` is 1 by default. On the real clock A's
/// timing is jittered, the default is 100, and a round takes up to two leases.
///
/// # Panics
/// If `rounds` is zero, and as [`test_ack_after_takeover_commits_nothing`](crate::test_ack_after_takeover_commits_nothing).
pub async fn test_acknowledged_messages_never_redelivered_under_takeover_race(
    factory: Arc<dyn ProviderFactory>,
    rounds: Option<u32>,
) {
    let rounds = rounds.unwrap_or(if rerace::is_simulated() { 1 } else { 100 });
    assert!(rounds > 0, "the takeover race needs at least one round");
    run(Rig::pair(factory).await, rounds).await;
}

async fn run((rig, a, b): (Rig, Dispatcher, Dispatcher), rounds: u32) {
    race(&rig, &a, &b).await;
    for _ in 1..rounds {
        rig.ledger.sleep_until(rig.ledger.last_lease_end()).await;
        drain(&b, Queue::Turns).await;
        race(&rig, &a, &b).await;
    }
    rig.finish(&b).await;
}

/// How far A's acknowledge has got.
#[derive(Default)]
struct Progress {
    begun: AtomicBool,
    ended: AtomicBool,
}

async fn race(rig: &Rig, a: &Dispatcher, b: &Dispatcher) {
    let lease = rig.lease_new_message(a).await;
    let (end, margin) = (lease.end, rig.lease / 10);
    let (ack_at, deadline) = match &rig.ledger.sim {
        // Mostly the ack begins in good time, and may stall until B has had time to take over.
        Some(sim) if !sim.chance("cut it fine", 0.25) => (end - margin, rig.deadline("takeover", end + margin)),
        Some(sim) => {
            let times = [
                ("early", end - margin),
                ("1 ms before", end - ms(1)),
                ("at the lease's end", end),
                ("1 ms after", end + ms(1)),
                ("late", end + margin),
            ];
            (sim.pick_value("ack begins", &times), rig.deadline("lease end", end))
        }
        None => (jittered(end, margin.min(ms(5))), None),
    };
    let progress = Arc::new(Progress::default());

    let seen = Arc::clone(&progress);
    let takeover = b.run(|b| async move { poll(&b, end, &seen).await });
    let ack = a.run(|a| async move {
        a.ledger.sleep_until(ack_at).await;
        let _stall = a.may_stall(deadline.as_ref());
        progress.begun.store(true, SeqCst);
        let won = a.ack(&lease).await.is_ok();
        progress.ended.store(true, SeqCst);
        won
    });
    let (a_won, b_won) = tokio::join!(ack, takeover);
    sometimes!("a won", a_won);
    sometimes!("b won", b_won);
}

/// B's part. Returns whether it consumed the message.
async fn poll(b: &Dispatcher, end: Duration, ack: &Progress) -> bool {
    // A real lease began at some point in A's fetch, so its end has to be felt for.
    let (first, interval) = if rerace::is_simulated() { (end, b.lease / 4) } else { (end - b.lease / 10, ms(1)) };
    b.ledger.sleep_until(first).await;
    while b.ledger.now() < end + b.lease {
        let (after, due) = (ack.ended.load(SeqCst), b.ledger.now() >= end);
        let found = b.fetch().await;
        let before = !ack.begun.load(SeqCst);
        sometimes!("b fetched before a's ack", before);
        sometimes!("b fetched inside a's ack", !before && !after);
        sometimes!("b fetched after a's ack", after);
        match found {
            Some(lease) => return b.ack(&lease).await.is_ok(),
            None if after && due => break,
            None => tokio::time::sleep(interval).await,
        }
    }
    false
}

/// Mostly just before `time`, since an ack that begins after it is simply refused.
fn jittered(time: Duration, spread: Duration) -> Duration {
    let fraction = (RandomState::new().hash_one(time) % 1000) as f64 / 1000.0;
    time - spread + spread.mul_f64(1.25 * fraction)
}
