//! Several dispatchers on both queues, under every fault at once. Then the faults heal, and the queues must drain.

use std::time::Duration;

use rerace::{FaultKind, Node, Sim, ms, sometimes};
use tokio::time::{sleep, timeout};

use super::dispatcher::{Dispatcher, Failure, Lease, Queue, Sends};
use super::rig::Rig;
use crate::plan::Plan;
use crate::store::Factory;

pub(super) const PLAN: Plan = Plan {
    name: "lease/storm",
    about: "Three dispatchers on both queues, with holds, pauses, skew, crashes and lost replies",
    seeds: 100,
    covers: Some(module_path!()),
    known_failure: None,
    body: |sim, factory| Box::pin(run(sim, factory, None)),
};

pub(super) const POWER_PLAN: Plan = Plan {
    name: "lease/power-storm",
    about: "The storm, on a machine that loses power now and then",
    seeds: 50,
    body: |sim, factory| Box::pin(run(sim.clone(), factory, Some(sim.node(MACHINE)))),
    ..PLAN
};

/// The node whose disk has the store.
pub(super) const MACHINE: &str = "store";
/// How often the power is cut after a message has been sent.
const POWER_CUTS: f64 = 0.3;

/// The storm's length, in leases.
const LEASES: u32 = 6;
const MESSAGES: u32 = 10;

async fn run(sim: Sim, factory: Factory, machine: Option<Node>) {
    let lease = factory.lock_timeout();
    let skew = lease / 20;
    // One clock may be ahead while another is behind.
    let rig = Rig::new(factory, &["order-1", "order-2", "order-3"], 2 * skew);
    let client = rig.connect_here("main").await;
    rig.start_instances(&client, &client).await;
    // The history does not know of the starts, so they must not be what is lost.
    machine.iter().for_each(|machine| machine.disk().sync());

    let calm = sim.now() + LEASES * lease;
    let nodes = ["a", "b", "c"].map(|name| {
        let rig = rig.clone();
        sim.node(name).start(move || serve(rig.clone(), name, calm))
    });
    let chaos = sim
        .chaos(&nodes)
        .only([FaultKind::Pause, FaultKind::Hold, FaultKind::Clock, FaultKind::Crash])
        .every(lease)
        .lasting(ms(10)..2 * lease)
        .max_skew(skew)
        .start();
    let sending = send_messages(&sim, &rig, client, machine.as_ref().map(|machine| (machine, &nodes[..])));
    let (client, ()) = tokio::join!(sending, crash_mid_call(&sim, &nodes, lease));
    rig.ledger.sleep_until(calm).await;
    chaos.heal();

    // The longest plan sleeps for a lease and a quarter, and may be held for as long again.
    sleep(4 * lease).await;
    rig.finish(&client).await;
}

/// With `power`, which is the store's machine and the dispatchers on it, it also cuts the power between messages.
async fn send_messages(sim: &Sim, rig: &Rig, mut client: Dispatcher, power: Option<(&Node, &[Node])>) -> Dispatcher {
    for turn in 0..MESSAGES {
        sleep(rig.lease / 2 - sim.duration("message early by", ms(0)..=rig.lease * 9 / 20)).await;
        let instance = (turn as u64 + sim.number("instance", 0..3)) as usize % rig.instances.len();
        // One that is refused never enters the queue, and the history knows it.
        let _ = client.enqueue(&rig.instances[instance]).await;
        if let Some((machine, nodes)) = power.filter(|_| sim.chance("cut the power", POWER_CUTS)) {
            // `main` cannot crash, so it must have no connection across the cut.
            drop(client);
            let first = &nodes[sim.number("the power fails under", 0..nodes.len() as u64) as usize];
            let mid_call = first.crash_within(rig.lease / 2).await;
            let others = nodes.iter().filter(|&node| node != first);
            drop((mid_call, Vec::from_iter(others.map(Node::crash)), machine.power_cut()));
            client = rig.connect_here("main").await;
        }
    }
    client
}

/// A crash at a random time nearly always finds a node asleep. These find it between two statements.
async fn crash_mid_call(sim: &Sim, nodes: &[Node], lease: Duration) {
    for node in nodes {
        sleep(lease).await;
        if sim.chance("crash mid-call", 0.3) {
            let hold = node.hold_across(&sim.deadline("crash", lease / 2));
            if timeout(lease / 2, hold.reached()).await.is_ok() {
                sometimes!("a node crashed while held");
                let crash = node.crash();
                sleep(lease / 10).await;
                crash.heal();
            }
        }
    }
}

/// One node's life, until it crashes or the storm is over.
async fn serve(rig: Rig, name: &'static str, calm: Duration) {
    let dispatcher = Dispatcher { loss: 0.03, ..rig.connect_here(name).await };
    tokio::join!(dispatch(&rig, &dispatcher, Queue::Turns, calm), dispatch(&rig, &dispatcher, Queue::Work, calm));
}

async fn dispatch(rig: &Rig, me: &Dispatcher, queue: Queue, calm: Duration) {
    let interval = rig.lease / 2;
    while rig.ledger.now() < calm {
        let next_poll = rig.ledger.now() + interval;
        match me.poll(queue, interval).await {
            Ok(Some(lease)) => handle(rig, me, queue, &lease).await,
            Err(Failure::Refused(error)) => panic!("{}'s fetch was refused: {error}", me.name),
            Ok(None) | Err(_) => rig.ledger.sleep_until(next_poll).await,
        }
    }
}

/// Does something with a lease. The history checker judges every answer.
async fn handle(rig: &Rig, me: &Dispatcher, queue: Queue, lease: &Lease) {
    let sim = rig.ledger.sim.as_ref().expect("the storm is always simulated");
    let margin = rig.lease / 10;
    sleep(margin).await;

    let mut end = lease.end;
    if sim.chance("renew", 0.2) {
        sleep(rig.lease / 2).await;
        if me.renew(lease, rig.lease).await.is_ok() {
            end = rig.ledger.now() + rig.lease;
        }
        rig.ledger.sleep_until(lease.end + margin).await;
    } else if sim.chance("oversleep", 0.2) {
        rig.ledger.sleep_until(lease.end + margin / 2).await;
    }

    let deadline = sim.chance("stall", 0.25).then(|| rig.deadline("takeover", end + margin)).flatten();
    let _stall = me.may_stall(deadline.as_ref());
    if sim.chance("abandon", 0.2) {
        let _ = me.abandon(lease).await;
    } else {
        // Only the client's messages start activities, so the work dies out.
        let fresh = queue == Queue::Work || lease.messages.iter().any(|name| name.starts_with('m'));
        let result = me.ack_sending(lease, if fresh { Sends::OneItem } else { Sends::Nothing }).await;
        sometimes!("a turn's ack was refused", queue == Queue::Turns && matches!(result, Err(Failure::Refused(_))));
        sometimes!("a worker's ack was refused", queue == Queue::Work && matches!(result, Err(Failure::Refused(_))));
        sometimes!("an ack's reply was lost", matches!(result, Err(Failure::ReplyLost)));
    }
    if sim.chance("renew after release", 0.2) {
        let _ = me.renew(lease, rig.lease).await;
    }
}
