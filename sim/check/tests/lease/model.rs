//! The checker never accuses a correct queue, however calls overlap and whichever replies are lost.

use std::time::Duration;

use proptest::prelude::*;
use rerace_check::lease::{Call, History, Pending, Reply, Violation};

const LEASE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
enum Action {
    Enqueue,
    Fetch,
    Renew(u64),
    Ack,
    Abandon,
}

/// A correct queue with one key.
#[derive(Default)]
struct Queue {
    /// Whether its calls name a message, and no token.
    tokenless: bool,
    messages: Vec<String>,
    /// The token, its end, and how many messages it was given.
    lease: Option<(String, Duration, usize)>,
    stored: Vec<String>,
}

impl Queue {
    /// `name` is the call's new message, token or write.
    fn apply(&mut self, action: Action, token: &str, name: &str, now: Duration) -> Reply {
        if self.tokenless {
            return self.apply_by_name(action, token, name, now);
        }
        let free = self.lease.as_ref().is_none_or(|&(_, end, _)| end <= now);
        match (action, self.lease.as_mut().filter(|(owner, ..)| owner == token)) {
            (Action::Enqueue, _) => self.messages.push(name.to_owned()),
            (Action::Fetch, _) if free && !self.messages.is_empty() => {
                self.lease = Some((name.to_owned(), now + LEASE, self.messages.len()));
                return Reply::leased("key", name, &self.messages);
            }
            (Action::Fetch, _) => return Reply::Empty,
            (_, None) => return Reply::Refused,
            (Action::Renew(by), Some((_, end, _))) => *end = (now + Duration::from_secs(by)).max(*end),
            (Action::Ack, Some(&mut (.., count))) => {
                self.messages.drain(..count);
                self.stored.push(name.to_owned());
                self.lease = None;
            }
            (Action::Abandon, Some(_)) => self.lease = None,
        }
        Reply::Done
    }

    /// Only the first message is ever visible.
    fn apply_by_name(&mut self, action: Action, message: &str, name: &str, now: Duration) -> Reply {
        let free = self.lease.as_ref().is_none_or(|&(_, end, _)| end <= now);
        match (action, self.messages.first().cloned()) {
            (Action::Enqueue, _) => self.messages.push(name.to_owned()),
            (Action::Fetch, Some(first)) if free => {
                self.lease = Some((first.clone(), now + LEASE, 1));
                return Reply::delivered(first);
            }
            (Action::Fetch, _) => return Reply::Empty,
            (_, first) if first.as_deref() != Some(message) => return Reply::Refused,
            (Action::Renew(by), _) => {
                let end = self.lease.as_ref().map_or(now, |lease| lease.1).max(now + Duration::from_secs(by));
                self.lease = Some((message.to_owned(), end, 1));
            }
            (Action::Ack, _) => {
                self.messages.remove(0);
                self.stored.push(name.to_owned());
                self.lease = None;
            }
            (Action::Abandon, _) => self.lease = None,
        }
        Reply::Done
    }
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Begun(Pending, Action, String),
    Applied(Pending, Reply),
}

#[derive(Default)]
struct World {
    history: History,
    queue: Queue,
    now: Duration,
    calls: u32,
    clients: [(Phase, String); 4],
}

impl World {
    /// Moves one client's call on by one phase.
    fn step(&mut self, client: usize, action: Action, lost: bool) -> Result<(), Violation> {
        let (phase, token) = &mut self.clients[client];
        *phase = match std::mem::take(phase) {
            Phase::Idle => {
                self.calls += 1;
                let name = format!("n{}", self.calls);
                let call = match action {
                    Action::Enqueue => Call::enqueue(&name),
                    Action::Fetch => Call::fetch(LEASE),
                    Action::Renew(by) => Call::renew(&*token, Duration::from_secs(by)),
                    Action::Ack => Call::ack_with(&*token, vec![name.clone()], Vec::new()),
                    Action::Abandon => Call::abandon(&*token),
                };
                Phase::Begun(self.history.begin(&client.to_string(), self.now, call), action, name)
            }
            Phase::Begun(..) | Phase::Applied(..) if lost => Phase::Idle,
            Phase::Begun(call, action, name) => Phase::Applied(call, self.queue.apply(action, token, &name, self.now)),
            Phase::Applied(call, reply) => {
                if let Reply::Leased { token: granted, .. } = &reply {
                    token.clone_from(granted);
                }
                self.history.end(call, self.now, reply)?;
                Phase::Idle
            }
        };
        Ok(())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_correct_queue_is_never_accused(tokenless: bool, steps in prop::collection::vec(
        (0..3usize, 0..8usize, 0..12u64, prop::bool::weighted(0.05), 0..1500u64),
        0..300,
    )) {
        use Action::*;
        let mut world = World::default();
        if tokenless {
            (world.history, world.queue.tokenless) = (History::new().without_tokens(), true);
        }
        for (client, action, extension, lost, wait) in steps {
            world.now += Duration::from_millis(wait.saturating_sub(500));
            world.step(client, [Enqueue, Fetch, Fetch, Fetch, Renew(extension), Ack, Ack, Abandon][action], lost)?;
        }
        world.now += 10 * LEASE;
        for _ in 0..world.queue.messages.len() {
            for action in [Fetch, Fetch, Fetch, Ack, Ack, Ack] {
                world.step(3, action, false)?;
            }
        }
        prop_assert!(world.queue.messages.is_empty());
        world.history.finish(world.queue.stored)?;
    }
}
