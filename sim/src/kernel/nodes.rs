//! Who the nodes are: their names, their entropy and their process ids.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ids::NodeId;
use crate::model::source::generator;

pub(crate) struct Nodes {
    seed: u64,
    /// Keeps a set-up's entropy apart from that of its block's first seed.
    salt: u64,
    all: Vec<Node>,
    /// In lower case.
    by_name: FxHashMap<String, NodeId>,
}

struct Node {
    name: String,
    /// Of the name. Whatever is derived from it stays the same when other nodes are added.
    hash: u64,
    entropy: Option<Box<ChaCha8Rng>>,
    crashes: u64,
}

impl Nodes {
    pub(super) fn new(seed: u64, is_in_setup: bool) -> Nodes {
        Nodes { seed, salt: is_in_setup.into(), all: Vec::new(), by_name: FxHashMap::default() }
    }

    /// Gives each node the entropy of this seed, at a checkpoint.
    pub(super) fn reseed(&mut self, seed: u64) {
        (self.seed, self.salt) = (seed, 0);
        self.all.iter_mut().for_each(|node| node.entropy = None);
    }

    pub(super) fn add(&mut self, name: &str) -> NodeId {
        let id = NodeId(self.all.len() as u16);
        self.by_name.insert(name.to_ascii_lowercase(), id);
        self.all.push(Node { name: name.to_owned(), hash: xxh3_64(name.as_bytes()), entropy: None, crashes: 0 });
        id
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub fn name(&self, id: NodeId) -> &str {
        &self.all[id.index()].name
    }

    #[inline(always)]
    pub(super) fn hash(&self, id: NodeId) -> u64 {
        self.all[id.index()].hash
    }

    /// Names are matched as host names are, without regard to ASCII case.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(&name.to_ascii_lowercase()).copied()
    }

    pub(super) fn fill_random(&mut self, id: NodeId, bytes: &mut [u8]) {
        let Node { entropy, hash, .. } = &mut self.all[id.index()];
        entropy.get_or_insert_with(|| Box::new(generator(self.seed, self.salt, "entropy", *hash))).fill_bytes(bytes);
    }

    /// New after each crash, and above any that Linux hands out, so it can never name a real process.
    pub(super) fn process_id(&self, id: NodeId) -> i32 {
        self.numbered(id, self.all[id.index()].crashes)
    }

    pub(super) fn program_id(&self, id: NodeId, starts: u64) -> i32 {
        self.numbered(id, !starts)
    }

    fn numbered(&self, id: NodeId, number: u64) -> i32 {
        5_000_000 + (xxh3_64_with_seed(self.name(id).as_bytes(), number) % 900_000_000) as i32
    }

    #[inline]
    pub(super) fn crashes(&self, id: NodeId) -> u64 {
        self.all[id.index()].crashes
    }

    pub(super) fn count_crash(&mut self, id: NodeId) {
        self.all[id.index()].crashes += 1;
    }
}
