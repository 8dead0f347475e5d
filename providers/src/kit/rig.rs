//! A test's beginning and end: connecting dispatchers, starting instances, and draining the queues for judgement.

use std::sync::Arc;
use std::time::Duration;

use duroxide::INITIAL_EXECUTION_ID;
use rerace::Deadline;

use super::dispatcher::{Dispatcher, Failure, Lease, Queue, Sends, spawn_on};
use super::items;
use super::ledger::{Ledger, fail};
use crate::history::Rule;
use crate::store::Factory;

#[derive(Clone)]
pub(super) struct Rig {
    factory: Factory,
    pub ledger: Arc<Ledger>,
    /// The length of a lease.
    pub lease: Duration,
    pub instances: Vec<String>,
}

impl Rig {
    /// Clocks may differ by up to `skew`.
    pub fn new(factory: Factory, instances: &[&str], skew: Duration) -> Self {
        // A real store may serve one test after another.
        let name = |name: &&str| match rerace::is_simulated() {
            true => name.to_string(),
            false => format!("{name}-{}", uuid::Uuid::new_v4()),
        };
        let lease = factory.lock_timeout();
        assert!(!lease.is_zero(), "the factory's lock_timeout() is zero, so no lease would ever run");
        Self { factory, ledger: Arc::new(Ledger::new(skew)), lease, instances: instances.iter().map(name).collect() }
    }

    /// Dispatchers A and B, and one started instance.
    pub async fn pair(factory: Factory) -> (Self, Dispatcher, Dispatcher) {
        let rig = Self::new(factory, &["order"], Duration::ZERO);
        let (a, b) = (rig.connect("a").await, rig.connect("b").await);
        rig.start_instances(&a, &b).await;
        (rig, a, b)
    }

    /// The same for a scenario of many seeds, which share the store's start and their warm connections.
    pub async fn warm_pair(factory: Factory) -> (Self, Dispatcher, Dispatcher) {
        let pair = Self::pair(factory).await;
        rerace::__kit::checkpoint();
        pair
    }

    /// A dispatcher with a connection made on its own node.
    pub async fn connect(&self, name: &'static str) -> Dispatcher {
        let node = self.ledger.sim.as_ref().map(|sim| sim.node(name));
        let rig = self.clone();
        spawn_on(node.as_ref(), async move { rig.connect_here(name).await }).await
    }

    /// A dispatcher for the node that is running.
    pub async fn connect_here(&self, name: &'static str) -> Dispatcher {
        Dispatcher {
            name,
            node: self.ledger.sim.as_ref().map(|sim| sim.current_node()),
            provider: self.factory.create_provider().await,
            ledger: Arc::clone(&self.ledger),
            lease: self.lease,
            loss: 0.0,
        }
    }

    /// Providers drop messages for an instance that has not started. None of this enters the history.
    pub async fn start_instances(&self, sender: &Dispatcher, receiver: &Dispatcher) {
        for instance in &self.instances {
            let start = items::start(instance);
            let sent = sender.run(|sender| async move { sender.provider.enqueue_for_orchestrator(start, None).await });
            sent.await.expect("the provider could not enqueue an instance's start");
            let instance = instance.clone();
            receiver.run(|receiver| first_turn(receiver, instance)).await;
        }
    }

    pub fn deadline(&self, label: &str, at: Duration) -> Option<Deadline> {
        Some(self.ledger.sim.as_ref()?.deadline(label, at.saturating_sub(self.ledger.now())))
    }

    /// Enqueues a message for the first instance.
    pub async fn enqueue(&self, by: &Dispatcher) {
        let sent = by.enqueue(&self.instances[0]).await;
        sent.unwrap_or_else(|failure| panic!("{}'s enqueue was {failure}", by.name));
    }

    /// Enqueues a message, and has `by` fetch it.
    pub async fn lease_new_message(&self, by: &Dispatcher) -> Lease {
        self.enqueue(by).await;
        must_fetch(by, Rule::NothingLost, "a message had just been enqueued").await
    }

    /// Waits out every lease, consumes what is left, and judges the whole history by what the store holds.
    pub async fn finish(&self, by: &Dispatcher) {
        let instances = self.instances.clone();
        by.run(|by| async move {
            by.ledger.sleep_until(by.ledger.last_lease_end()).await;
            drain(&by, Queue::Turns).await;
            drain(&by, Queue::Work).await;
            let mut stored = Vec::new();
            for instance in &instances {
                let history = by.provider.read(instance).await.expect("the provider could not read a history");
                stored.extend(history.into_iter().filter_map(items::event_name));
            }
            by.ledger.finish(stored);
        })
        .await;
    }
}

async fn first_turn(by: Dispatcher, instance: String) {
    let mut found = None;
    for _ in 0..3 {
        let fetched = by.provider.fetch_orchestration_item(by.lease, Duration::ZERO, None).await;
        found = fetched.expect("the provider could not fetch an instance's start");
        if found.is_some() {
            break;
        }
        tokio::time::sleep(by.lease / 50).await;
    }
    let Some((item, token, _)) = found else {
        panic!(
            "one provider cannot see what another enqueued: every create_provider() of one factory must connect to \
             the same store"
        );
    };
    assert!(item.instance == instance, "the store has a message for {}; its queues must begin empty", item.instance);
    let (event, metadata) = items::started(&instance);
    let acked =
        by.provider.ack_orchestration_item(&token, INITIAL_EXECUTION_ID, vec![event], vec![], vec![], metadata, vec![]);
    acked.await.expect("the provider could not acknowledge an instance's first turn");
}

/// This ends: an acknowledged message that came back would break `consumed-once`.
pub(super) async fn drain(by: &Dispatcher, queue: Queue) {
    while let Some(lease) = by.fetch_from(queue).await {
        if lease.messages.is_empty() {
            fail(Rule::NothingLost, format_args!("{}'s fetch was given a lease with no messages", by.name));
        }
        must_succeed(by.ack_sending(&lease, Sends::Nothing).await, Rule::NothingLost, "the ack of a fresh lease");
    }
}

/// Fetches, allowing a moment for clocks that round differently. `because` says why there must be a message.
pub(super) async fn must_fetch(by: &Dispatcher, rule: Rule, because: &str) -> Lease {
    for _ in 0..3 {
        if let Some(lease) = by.fetch().await {
            return lease;
        }
        tokio::time::sleep(by.lease / 50).await;
    }
    fail(rule, format_args!("{}'s fetch found nothing, though {because}", by.name))
}

/// The history checker usually objects first, and in more detail.
pub(super) async fn must_find_nothing(by: &Dispatcher, rule: Rule, because: &str) {
    if let Some(lease) = by.fetch().await {
        fail(rule, format_args!("{}'s fetch returned {}, though {because}", by.name, lease.messages.join(" ")));
    }
}

pub(super) fn must_succeed(result: Result<(), Failure>, rule: Rule, call: &str) {
    if let Err(failure) = result {
        fail(rule, format_args!("{call} should have succeeded, but was {failure}"));
    }
}

pub(super) fn must_be_refused(result: Result<(), Failure>, rule: Rule, call: &str) {
    match result {
        Err(Failure::Refused(_)) => {}
        Err(failure) => fail(rule, format_args!("{call} should have ended in a permanent error, but was {failure}")),
        Ok(()) => fail(rule, format_args!("{call} should have been refused, but succeeded")),
    }
}
