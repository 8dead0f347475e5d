//! One server: it puts each command into the replicated log, and answers when that command has been decided.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use omnipaxos::util::LogEntry;
use omnipaxos::{ClusterConfig, OmniPaxos, ServerConfig};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval};

use crate::flaw::Flaw;
use crate::log::Log;
use crate::peers::{self, Event};
use crate::wire::{Command, PORT, SERVERS};

const TICK: Duration = Duration::from_millis(250);

struct Server {
    id: u64,
    flaw: Option<Flaw>,
    paxos: OmniPaxos<Command, Log>,
    values: BTreeMap<char, u64>,
    /// How many entries of the log have been applied, and their commands' ids.
    applied: usize,
    seen: BTreeSet<u64>,
    waiting: BTreeMap<u64, oneshot::Sender<Option<u64>>>,
}

pub async fn serve(id: u64, folder: &'static Path, flaw: Option<Flaw>) -> Result<()> {
    let cluster = ClusterConfig { configuration_id: 1, nodes: SERVERS.to_vec(), flexible_quorum: None };
    let config = ServerConfig {
        pid: id,
        election_tick_timeout: 2,
        resend_message_tick_timeout: 4,
        buffer_size: 64,
        ..Default::default()
    };
    let paxos = cluster.build_for_server(config, Log::open(folder, flaw)?)?;
    let (values, seen, waiting) = Default::default();
    let mut server = Server { id, flaw, paxos, values, applied: 0, seen, waiting };

    let (sender, mut events) = mpsc::unbounded_channel();
    tokio::spawn(peers::accept(TcpListener::bind(("0.0.0.0", PORT)).await?, sender.clone()));
    let others = SERVERS.into_iter().filter(|&peer| peer != id);
    let peers: BTreeMap<_, _> = others.map(|peer| (peer, peers::dial(peer, sender.clone()))).collect();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut leader, mut outgoing) = (None, Vec::new());
    loop {
        tokio::select! {
            _ = ticks.tick() => server.paxos.tick(),
            Some(event) = events.recv() => server.handle(event),
        }
        let current = server.paxos.get_current_leader().map(|(leader, _)| leader);
        if std::mem::replace(&mut leader, current) != current {
            tracing::info!(leader, "the leader has changed");
        }
        server.apply_decided();
        server.paxos.take_outgoing_messages(&mut outgoing);
        for message in outgoing.drain(..) {
            if let Some(peer) = peers.get(&message.get_receiver()) {
                let _ = peer.send(message);
            }
        }
    }
}

impl Server {
    fn handle(&mut self, event: Event) {
        let reads_locally =
            self.flaw == Some(Flaw::StaleRead) && self.paxos.get_current_leader() == Some((self.id, true));
        match event {
            Event::Peer(message) => self.paxos.handle_incoming(message),
            Event::Reconnected(peer) => self.paxos.reconnected(peer),
            Event::Client(command, reply) if reads_locally && command.put.is_none() => {
                let _ = reply.send(self.values.get(&command.key).copied());
            }
            Event::Client(command, reply) => {
                self.waiting.insert(command.id, reply);
                // A command that is not taken times out, and its client tries again.
                let _ = self.paxos.append(command);
            }
        }
    }

    fn apply_decided(&mut self) {
        if self.paxos.get_decided_idx() <= self.applied {
            return;
        }
        for entry in self.paxos.read_decided_suffix(self.applied).unwrap_or_default() {
            let LogEntry::Decided(command) = entry else { break };
            self.applied += 1;
            if self.seen.insert(command.id) || self.flaw == Some(Flaw::NoDedupe) {
                self.values.extend(command.put.map(|value| (command.key, value)));
            }
            if let Some(reply) = self.waiting.remove(&command.id) {
                let _ = reply.send(self.values.get(&command.key).copied());
            }
        }
    }
}
