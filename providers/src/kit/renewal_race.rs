//! A renewal that overlaps a takeover, an ack or an abandon.

use rerace::{Sim, ms, sometimes};

use super::dispatcher::{Dispatcher, Failure, Lease};
use super::rig::{Rig, must_be_refused, must_fetch, must_find_nothing, must_succeed};
use crate::history::Rule;
use crate::plan::Plan;
use crate::store::Factory;

pub(super) const PLAN: Plan = Plan {
    name: "lease/renewal-race",
    about: "A renewal races a takeover, an ack and an abandon",
    seeds: 300,
    covers: Some(module_path!()),
    known_failure: None,
    body: |sim, factory| Box::pin(run(sim, factory)),
};

async fn run(sim: Sim, factory: Factory) {
    let (rig, a, b) = Rig::warm_pair(factory).await;
    let lease = rig.lease_new_message(&a).await;
    // It arrives during the turn, so it must outlive whatever becomes of the lease.
    rig.enqueue(&b).await;
    match sim.pick("rival", &["takeover", "ack", "abandon"]) {
        0 => against_takeover(&sim, &rig, &a, &b, lease).await,
        rival => against_release(&sim, &rig, &a, &b, lease, rival == 1).await,
    }
    rig.finish(&b).await;
}

/// The history checker objects if both succeed.
async fn against_takeover(sim: &Sim, rig: &Rig, a: &Dispatcher, b: &Dispatcher, old: Lease) {
    let (end, margin) = (old.end, rig.lease / 10);
    let times =
        [("early", end - margin), ("1 ms before", end - ms(1)), ("at the lease's end", end), ("late", end + margin)];
    let renew_at = sim.pick_value("renewal begins", &times);
    let deadline = rig.deadline("takeover", end + margin);

    let (lease, stall) = (old.clone(), deadline.clone());
    let renewal = a.run(|a| async move {
        a.ledger.sleep_until(renew_at).await;
        let _stall = a.may_stall(stall.as_ref());
        a.renew(&lease, 2 * a.lease).await
    });
    let takeover = b.run(|b| async move {
        b.ledger.sleep_until(end).await;
        let _stall = b.may_stall(deadline.as_ref());
        b.fetch().await
    });
    let (renewal, takeover) = tokio::join!(renewal, takeover);
    sometimes!("the renewal beat the takeover", renewal.is_ok());
    sometimes!("the takeover beat the renewal", takeover.is_some());

    let Some(new) = takeover else { return };
    // Nothing that A does with its dead token may move the end of B's lease, either way.
    must_be_refused(a.renew(&old, 4 * rig.lease).await, Rule::DeadRenewal, "a's renewal after b's takeover");
    let _ = a.abandon(&old).await;
    must_find_nothing(a, Rule::OneOwner, "b had just taken over").await;
    rig.ledger.sleep_until(new.end).await;
    must_fetch(a, Rule::DeadRenewal, "b's lease had ended, and a's renewal was refused").await;
}

/// B stands in for A's renewal task, which uses the same token on another connection.
async fn against_release(sim: &Sim, rig: &Rig, a: &Dispatcher, b: &Dispatcher, lease: Lease, by_ack: bool) {
    let (start, margin) = (rig.ledger.now() + rig.lease / 10, rig.lease / 10);
    let times = [
        ("together", start),
        ("1 ms before", start - ms(1)),
        ("1 ms after", start + ms(1)),
        ("late", start + margin / 2),
    ];
    let renew_at = sim.pick_value("renewal begins", &times);
    let deadline = rig.deadline("the rival's finish", start + margin);

    let (token, stall) = (lease.clone(), deadline.clone());
    let release = a.run(|a| async move {
        a.ledger.sleep_until(start).await;
        let _stall = a.may_stall(stall.as_ref());
        if by_ack { a.ack(&token).await } else { a.abandon(&token).await }
    });
    let renewal = b.run(|b| async move {
        b.ledger.sleep_until(renew_at).await;
        let _stall = b.may_stall(deadline.as_ref());
        b.renew(&lease, 2 * b.lease).await
    });
    let (release, renewal) = tokio::join!(release, renewal);
    sometimes!("the renewal beat the release", renewal.is_ok());
    sometimes!("the release beat the renewal", matches!(renewal, Err(Failure::Refused(_))));

    must_succeed(release, Rule::OneOwner, "a's release within its lease");
    // A third message tells an instance that is locked again from one whose second message was lost.
    rig.enqueue(b).await;
    must_fetch(b, Rule::DeadRenewal, "a had released the instance, and only a renewal of its token came with that")
        .await;
}
