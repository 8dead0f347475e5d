//! The simulated side of the bridge: ordinary tokio code on the database's node.

mod client;
mod real;
mod session;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rerace::{Node, Sim, ms};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};

use crate::Error;
use crate::backend::{SessionId, Step, Stepper};
use real::RealServer;

pub(crate) const PORT: u16 = 5432;

/// A side of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// Just before it: the transaction rolls back.
    Before,
    /// Just after it: the transaction stands, but the client never hears so.
    After,
}

/// What the scenario has asked for.
pub(crate) struct Settings {
    pub forbid_deadlocks: bool,
    /// Connections to lose, once each, by the client's name.
    pub scripted_losses: Vec<(String, Commit)>,
    pub loss_chance: f64,
    pub delay_chance: f64,
    pub longest_delay: Duration,
}

/// How one session hears of another's steps.
struct SessionHandle {
    client: Node,
    lock_granted: Arc<Notify>,
    notifications: mpsc::UnboundedSender<Vec<u8>>,
}

pub(crate) struct Proxy {
    sim: Sim,
    node: Node,
    server: RealServer,
    settings: Mutex<Settings>,
    /// Every session there has been. Entries stay, so that no number is used twice.
    sessions: Mutex<BTreeMap<SessionId, SessionHandle>>,
}

impl Proxy {
    pub fn new(sim: &Sim, name: &str) -> Self {
        Self {
            sim: sim.clone(),
            node: sim.node(name),
            server: RealServer::new(sim, name),
            settings: Mutex::new(Settings {
                forbid_deadlocks: false,
                scripted_losses: Vec::new(),
                loss_chance: 0.0,
                delay_chance: 0.05,
                longest_delay: ms(20),
            }),
            sessions: Mutex::default(),
        }
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap()
    }

    /// The node's main task. After a crash it runs again, and open transactions roll back.
    pub async fn serve(self: Arc<Self>, listening: Arc<Notify>) -> std::io::Result<()> {
        self.server.call("PostgreSQL to start", Stepper::close_all);
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        listening.notify_one();
        loop {
            let (socket, peer) = listener.accept().await?;
            let client = self.sim.node_at(peer.ip());
            let client = client.unwrap_or_else(|| self.node.clone());
            tokio::spawn(session::run(self.clone(), socket, client));
        }
    }

    fn register(&self, handle: SessionHandle) -> SessionId {
        let mut sessions = self.sessions.lock().unwrap();
        let id = sessions.len() as SessionId + 1;
        sessions.insert(id, handle);
        id
    }

    fn client_names(&self, ids: &[SessionId]) -> Vec<String> {
        let sessions = self.sessions.lock().unwrap();
        let handles = ids.iter().filter_map(|id| sessions.get(id));
        handles.map(|handle| handle.client.name().to_owned()).collect()
    }

    /// Lets one backend run, then tells the other sessions what that did to them.
    fn step(&self, what: &str, run: impl FnOnce(&mut Stepper) -> Result<Step, Error>) -> Step {
        let mut step = self.server.call(what, run);
        if step.woken.len() > 1 {
            let names = self.client_names(&step.woken);
            let first = self.sim.pick("first to wake", &names);
            step.woken.rotate_left(first);
        }
        let sessions = self.sessions.lock().unwrap();
        for id in &step.woken {
            sessions[id].lock_granted.notify_one();
        }
        for (id, bytes) in step.notifications.drain(..) {
            let _ = sessions[&id].notifications.send(bytes);
        }
        step
    }
}
