//! Nodes: groups of threads with a name, a clock and entropy of their own, which stop and crash together.

use std::collections::BTreeSet;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::choices::StreamId;
use super::clock::Skew;
use super::scheduler::State;
use super::{HoldId, Kernel, ThreadId};
use crate::model::source::generator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub u16);

impl NodeId {
    pub const MAIN: NodeId = NodeId(0);
    /// As many as 127.77.0.0/16 has room for.
    pub const LIMIT: usize = 65_000;
}

pub(super) struct Node {
    pub name: String,
    /// Of the name. Whatever is derived from it stays the same when other nodes are added.
    pub hash: u64,
    pub skew: Skew,
    entropy: Option<Box<ChaCha8Rng>>,
    pub streams: FxHashMap<String, StreamId>,
    pub threads: BTreeSet<ThreadId>,
    pub threads_started: u32,
    /// The pauses and holds in force. While there is one, ready threads wait in `parked`.
    pub stops: u32,
    pub parked: Vec<ThreadId>,
    /// Holds that are waiting for a point.
    pub armed: Vec<HoldId>,
    pub last_port: u16,
    crashes: u64,
}

impl Kernel {
    #[inline]
    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[usize::from(id.0)]
    }

    #[inline]
    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[usize::from(id.0)]
    }

    pub fn node_name(&self, id: NodeId) -> &str {
        &self.node(id).name
    }

    /// Names are matched as host names are, without regard to ASCII case.
    pub fn find_node(&self, name: &str) -> Option<NodeId> {
        self.node_names.get(&name.to_ascii_lowercase()).copied()
    }

    /// Finds the node, or adds it.
    pub fn node_named(&mut self, name: &str) -> NodeId {
        if let Some(id) = self.find_node(name) {
            return id;
        }
        let id = NodeId(self.nodes.len() as u16);
        // Programs take identities from the clock's nanoseconds, so no two of a thousand nodes share them.
        let offset = (self.seed % 1000 + u64::from(id.0) * 37) % 1000;
        self.node_names.insert(name.to_ascii_lowercase(), id);
        self.nodes.push(Node {
            name: name.to_owned(),
            hash: xxh3_64(name.as_bytes()),
            skew: Skew::new(offset.into()),
            entropy: None,
            streams: FxHashMap::default(),
            threads: BTreeSet::new(),
            threads_started: 0,
            stops: 0,
            parked: Vec::new(),
            armed: Vec::new(),
            last_port: 0,
            crashes: 0,
        });
        id
    }

    pub fn fill_random(&mut self, bytes: &mut [u8]) {
        let seed = self.seed;
        let node = self.node_mut(self.current_node());
        node.entropy.get_or_insert_with(|| Box::new(generator(seed, 0, "entropy", node.hash))).fill_bytes(bytes);
    }

    /// New after each crash, and above any that Linux hands out, so it can never name a real process.
    pub fn process_id(&self) -> i32 {
        let node = self.node(self.current_node());
        5_000_000 + (xxh3_64_with_seed(node.name.as_bytes(), node.crashes) % 900_000_000) as i32
    }

    /// Keeps the node's threads from running until a matching [`resume`](Kernel::resume).
    pub fn stop(&mut self, node: NodeId) {
        self.node_mut(node).stops += 1;
    }

    pub fn resume(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        node.stops -= 1;
        if node.stops == 0 {
            for thread in std::mem::take(&mut node.parked) {
                self.enqueue(thread, false);
            }
        }
    }

    /// Whether a stopped node still has a thread that must run on before it is safe to kill.
    pub fn is_midway(&self, node: NodeId) -> bool {
        self.node(node).threads.iter().any(|&id| self.thread(id).state == State::Ready && self.thread(id).midway)
    }

    /// Ends the node's threads where they stand, and resets its sockets.
    pub fn kill(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        node.crashes += 1;
        node.parked.clear();
        let threads = std::mem::take(&mut node.threads);
        self.ready.retain(|thread| !threads.contains(thread));
        for thread in threads {
            self.stop_waiting(thread);
            self.thread_mut(thread).state = State::Dead;
        }
        self.end_holds_of(id);
        self.abort_sockets_of(id);
    }
}
