//! What a scenario's database does at a gate: its client's holds may take it, it may be slow, and at a commit it may lose
//! its connection. A gate belongs to the client's node, and the choices to the database's.

use std::time::Duration;

use super::time::{Alarm, Due};
use super::{Call, Kernel, NodeId, ThreadId, Time, nanos};
use crate::model::Class;
use crate::model::source::Ask;

/// A run hangs if nothing but a database's housekeeping has run for this long, and nothing else has a timer.
const PATIENCE: Duration = Duration::from_secs(120);

/// A side of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// Just before it: the transaction rolls back.
    Before,
    /// Just after it: the transaction stands, but the client never hears so.
    After,
}

/// What the scenario has asked of one database.
pub(crate) struct Database {
    pub forbids_deadlocks: bool,
    pub gates_reads: bool,
    /// The clients whose next commit loses its connection.
    pub losses: Vec<(NodeId, Commit)>,
    pub loss_chance: f64,
    pub delay_chance: f64,
    pub longest_delay: Duration,
}

impl Default for Database {
    fn default() -> Database {
        Database {
            forbids_deadlocks: false,
            gates_reads: true,
            losses: Vec::new(),
            loss_chance: 0.0,
            delay_chance: 0.05,
            longest_delay: Duration::from_millis(20),
        }
    }
}

#[derive(Default)]
pub(super) struct Gates {
    databases: Vec<(NodeId, Database)>,
    /// When it last looked for a hang, and how many turns the threads other than housekeepers had had by then.
    last_look: Option<(Time, u64)>,
}

impl Kernel {
    /// Adds it if the node has none.
    pub fn database(&mut self, node: NodeId) -> &mut Database {
        let all = &mut self.gates.databases;
        let at = all.iter().position(|it| it.0 == node).unwrap_or_else(|| {
            all.push((node, Database::default()));
            all.len() - 1
        });
        &mut all[at].1
    }

    pub fn database_on(&self, node: NodeId) -> Option<&Database> {
        self.gates.databases.iter().find(|it| it.0 == node).map(|it| &it.1)
    }

    fn chance(&mut self, label: &str, chance: f64) -> bool {
        chance > 0.0 && self.run.offer_fault(self.current_node(), label, chance)
    }

    /// The current thread has passed a gate of this client's. If true, it is slow there, and is blocked.
    pub fn slow_at_gate(&mut self, client: NodeId, name: &str) -> bool {
        let Some(&Database { delay_chance, longest_delay, .. }) = self.database_on(self.current_node()) else {
            return false;
        };
        let label = format!("{} slow before {name}", self.run.nodes.name(client));
        if !self.chance(&label, delay_chance) {
            return false;
        }
        let (first, last) = (nanos(longest_delay / 2), nanos(longest_delay));
        let ask = Ask::Duration { first, last, aim: self.run.clock.until_next_deadline() };
        let more = self.run.choose(self.current_node(), Class::Scenario, &format!("{label}, by"), &ask);
        let delay = Duration::from_nanos(first + more);
        self.run.jitter(client, &format!("slowed by {} ms before {name}", delay.as_millis()));
        self.serve_for(delay);
        true
    }

    /// Blocks the current thread, which no signal then wakes.
    pub fn serve_for(&mut self, length: Duration) {
        let until = self.now() + length;
        self.sched().block(Call::Serve, Some(until));
    }

    /// Whether the commit that the current thread is about to make for this client loses its connection, and when.
    pub fn loss_at_commit(&mut self, client: NodeId) -> Option<Commit> {
        let node = self.current_node();
        let chance = self.database_on(node)?.loss_chance;
        let losses = &mut self.database(node).losses;
        if let Some(at) = losses.iter().position(|it| it.0 == client) {
            return Some(losses.remove(at).1);
        }
        let label = format!("{} loses its connection", self.run.nodes.name(client));
        self.chance(&label, chance).then(|| {
            let ask = Ask::Pick(&["before commit", "after commit"]);
            [Commit::Before, Commit::After]
                [self.run.choose(node, Class::Scenario, &format!("{label}, when"), &ask) as usize]
        })
    }

    /// Whether the run would be a deadlock, but for the timers of a database's own housekeeping, which never stop.
    pub fn hangs_beside(&mut self, has_client: impl Fn(ThreadId) -> bool) -> bool {
        let now = self.now();
        if self.gates.last_look.is_some_and(|(then, _)| now.since(then) < PATIENCE) {
            return false;
        }
        let matters = |thread: ThreadId| !self.serves(thread) || has_client(thread);
        let turns = self.threads.live().into_iter().filter(|&it| matters(it)).map(|it| self.threads.turns_of(it)).sum();
        let has_timer = self.run.clock.alarms().any(|alarm| match *alarm {
            Alarm::Wake(thread) => matters(thread),
            Alarm::Net(Due::Segment(_)) => self.gates.databases.len() == 1,
            _ => true,
        });
        let is_idle = !has_timer && self.threads.ready().all(|it| !matters(it));
        self.gates.last_look.replace((now, turns)).is_some_and(|(_, before)| before == turns) && is_idle
    }
}
