//! Carries one client's requests to its backend, one gate at a time.

use std::hash::Hasher;
use std::sync::Arc;
use std::time::SystemTime;

use rerace::{EventKind, Node, always, ms};
use siphasher::sip::SipHasher13;
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};

use super::client::{Client, End, Request};
use super::{Commit, Proxy, SessionHandle};
use crate::backend::{Gate, GateKind, SessionId, Step, Stop, Turn};
use crate::sql::Statement;
use crate::wire::{Message, Parameters};
use crate::{ADMIN, APP};

/// The length of a ReadyForQuery message.
const READY: usize = 6;
/// After this many gates in one request each takes time, or a retry loop would spin for ever on a held row.
const FREE_GATES: u32 = 100;
/// A request stops after each of its first so many rows. Then the gaps double, so that a bulk write stays quick.
const GATED_ROWS: u32 = 16;

struct Session {
    proxy: Arc<Proxy>,
    id: SessionId,
    client: Client,
    /// The client's node, to which gates and events belong.
    node: Node,
    lock_granted: Arc<Notify>,
    notifications: mpsc::UnboundedReceiver<Vec<u8>>,
    has_backend: bool,
    transaction_start: Option<SystemTime>,
}

pub(super) async fn run(proxy: Arc<Proxy>, socket: TcpStream, node: Node) {
    let lock_granted = Arc::new(Notify::new());
    let (sender, notifications) = mpsc::unbounded_channel();
    let id = proxy.register(SessionHandle {
        client: node.clone(),
        lock_granted: lock_granted.clone(),
        notifications: sender,
    });
    let mut session = Session {
        client: Client::new(socket),
        proxy,
        id,
        node,
        lock_granted,
        notifications,
        has_backend: false,
        transaction_start: None,
    };
    let Err(end) = session.serve().await;
    match end {
        End::Closed => {}
        End::Malformed(cause) => session.reject("08P01", &cause.to_string()).await,
        End::Unsupported(what) => {
            let sim = &session.proxy.sim;
            sim.unsupported(format_args!("in PostgreSQL, {what}"))
        }
    }
    if session.has_backend {
        session.proxy.step("a backend to exit", |s| s.close(id));
    }
}

/// What a session's `random()` starts from, between 0 and 1. Its hash is a named one, so it is the same in every build.
fn random_seed(run: u64, session: SessionId) -> f64 {
    let mut hasher = SipHasher13::new();
    hasher.write(&run.to_le_bytes());
    hasher.write(&session.to_le_bytes());
    hasher.finish() as f64 / u64::MAX as f64
}

impl Session {
    async fn serve(&mut self) -> Result<std::convert::Infallible, End> {
        let parameters = self.client.opening().await?;
        self.open(&parameters).await?;
        loop {
            tokio::select! {
                biased;
                Some(bytes) = self.notifications.recv() => self.client.write(&bytes).await,
                request = self.client.request() => self.answer(&request?).await?,
            }
        }
    }

    async fn open(&mut self, parameters: &Parameters) -> Result<(), End> {
        let get = |name| parameters.iter().rfind(|p| p.0 == name).map(|p| &*p.1);
        // The cluster's other databases and its superuser have no gates.
        if get("database").or(get("user")) != Some(APP) || get("user") == Some(ADMIN) {
            let text = format!("connect to the database \"{APP}\", as Database::url does");
            self.reject("3D000", &text).await;
            return Err(End::Closed);
        }
        let seed = random_seed(self.proxy.sim.seed(), self.id);
        let step = self.proxy.step("a backend to start", |stepper| stepper.open(self.id, parameters, seed));
        self.has_backend = !matches!(step.stop, Stop::Exited);
        self.client.write(&step.reply).await;
        self.has_backend.then_some(()).ok_or(End::Closed)
    }

    async fn reject(&mut self, code: &str, text: &str) {
        self.client.write(Message::fatal(code, text).bytes()).await;
    }

    async fn answer(&mut self, request: &Request) -> Result<(), End> {
        let step = self.execute(request).await?;
        if let Some((code, text)) = &step.error {
            // Clients often retry a deadlock quietly, so it belongs in a failure's story.
            let deadlock = code == "40P01";
            let kind = if deadlock { EventKind::Note } else { EventKind::Sql };
            self.node.event(kind, format_args!("error {code}: {text}"));
            if deadlock && self.proxy.settings().forbid_deadlocks {
                let statement = request.statements.last().map(Statement::name).unwrap_or_default();
                always!("no-sql-deadlock", false, "{}'s {statement} ended in error {code}: {text}", self.node.name());
            }
        }
        match step.stop {
            Stop::Ready { in_transaction } if !in_transaction => self.transaction_start = None,
            Stop::Ready { .. } if request.statements.iter().any(|s| s.ends_transaction) => {
                self.transaction_start = Some(SystemTime::now());
            }
            Stop::Exited => self.has_backend = false,
            _ => {}
        }
        while let Ok(earlier) = self.notifications.try_recv() {
            self.client.write(&earlier).await;
        }
        let mut reply = &step.reply[..];
        if request.ends_in(b'H') && matches!(step.stop, Stop::Ready { .. }) {
            // It failed, and the backend has had its Sync early. Play its part until the client's.
            let (error, ready) = reply.split_at(reply.len() - READY);
            self.client.write(error).await;
            while !self.client.request().await?.ends_in(b'S') {}
            reply = ready;
        }
        self.client.write(reply).await;
        self.has_backend.then_some(()).ok_or(End::Closed)
    }

    /// Takes a request through every gate and lock wait, and returns the step that ended it.
    async fn execute(&mut self, request: &Request) -> Result<Step, End> {
        let first = request.statements.first();
        if let Some(statement) = first {
            let boundary = self.transaction_start.is_none() || statement.ends_transaction;
            self.pass(&statement.name(), boundary).await;
        }
        for Statement { text, .. } in &request.statements {
            self.node.event(EventKind::Sql, format_args!("{text}"));
        }
        let what = match first {
            Some(statement) => format!("PostgreSQL to run {}", statement.text),
            None => "PostgreSQL to answer".to_owned(),
        };
        let place = match &request.statements[..] {
            [Statement { call: Some(call), .. }] => format!(" in {call}()"),
            _ => String::new(),
        };

        let statement_start = SystemTime::now();
        let transaction_start = *self.transaction_start.get_or_insert(statement_start);
        let turn = |clock, row_stops: u32| {
            let row_stride = 1 << (row_stops + 1).saturating_sub(GATED_ROWS).min(30);
            Turn { clock, statement_start, transaction_start, skip: "", row_stride }
        };
        let mut step = self.proxy.step(&what, |stepper| {
            if request.statements.iter().any(|statement| statement.listens) {
                stepper.watch_notifications(self.id);
            }
            stepper.begin(self.id, &request.messages, &turn(statement_start, 0))
        });
        let (mut gates, mut row_stops, mut lose_reply) = (0, 0, false);
        loop {
            let mut skip = "";
            match &step.stop {
                Stop::Gate(gate) => {
                    gates += 1;
                    row_stops += u32::from(gate.kind == GateKind::Row);
                    if gates > FREE_GATES {
                        tokio::time::sleep(ms(1)).await;
                    }
                    self.pass_gate(gate, &place).await;
                    if gate.kind == GateKind::Commit {
                        match self.loss() {
                            Some(Commit::Before) => return Err(self.lose("before")),
                            Some(Commit::After) => lose_reply = true,
                            None => {}
                        }
                    }
                    skip = &gate.table;
                }
                Stop::Blocked { lock, by } => self.wait_for_lock(lock, by, &place).await,
                Stop::Unsupported(what) => return Err(End::Unsupported(what.clone())),
                Stop::Ready { .. } | Stop::Flushed if lose_reply => return Err(self.lose("after")),
                Stop::Ready { .. } | Stop::Flushed | Stop::Exited => return Ok(step),
            }
            let turn = Turn { skip, ..turn(SystemTime::now(), row_stops) };
            step = self.proxy.step(&what, |s| s.resume(self.id, &turn));
        }
    }

    async fn pass_gate(&self, gate: &Gate, place: &str) {
        if let GateKind::Sleep(length) = gate.kind {
            return tokio::time::sleep(length).await;
        }
        let is_own = place.strip_prefix(" in ") == Some(&gate.label);
        let name = format!("{}{}", gate.label, if is_own { "" } else { place });
        self.pass(&name, !matches!(gate.kind, GateKind::Step | GateKind::Row)).await;
    }

    async fn wait_for_lock(&self, lock: &str, holders: &[SessionId], place: &str) {
        let holders = self.proxy.client_names(holders).join(", ");
        self.node.event(EventKind::Note, format_args!("waits for {holders} ({lock}){place}"));
        self.lock_granted.notified().await;
        self.pass(&format!("the end of a lock wait{place}"), false).await;
    }

    /// A point of the client's, at which the backend may also be slow.
    async fn pass(&self, name: &str, boundary: bool) {
        let gate = self.node.gate(name);
        if boundary { gate.boundary() } else { gate }.await;

        let (chance, longest) = {
            let settings = self.proxy.settings();
            (settings.delay_chance, settings.longest_delay)
        };
        let label = format!("{} slow before {name}", self.node.name());
        if chance > 0.0 && self.proxy.sim.chance(&label, chance) {
            let label = format!("{label}, by");
            let delay = self.proxy.sim.duration(&label, longest / 2..=longest);
            self.node.jitter(format_args!("slowed by {} ms before {name}", delay.as_millis()));
            tokio::time::sleep(delay).await;
        }
    }

    /// Whether this commit loses its connection, and when.
    fn loss(&self) -> Option<Commit> {
        let name = self.node.name();
        let chance = {
            let mut settings = self.proxy.settings();
            let scripted = settings.scripted_losses.iter().position(|l| l.0 == name);
            if let Some(index) = scripted {
                return Some(settings.scripted_losses.remove(index).1);
            }
            settings.loss_chance
        };
        let (sim, label) = (&self.proxy.sim, format!("{name} loses its connection"));
        (chance > 0.0 && sim.chance(&label, chance)).then(|| {
            let when = sim.pick(&format!("{label}, when"), &["before commit", "after commit"]);
            [Commit::Before, Commit::After][when]
        })
    }

    fn lose(&self, when: &str) -> End {
        let text = format_args!("connection lost {when} commit");
        self.node.event(EventKind::Fault, text);
        End::Closed
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sessions_random_seed_is_that_of_the_saved_runs() {
        assert_eq!([super::random_seed(0, 1), super::random_seed(7, 3)], [0.11276499785774685, 0.8995882574057933]);
    }
}
