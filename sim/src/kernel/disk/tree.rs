//! What is known of each file and folder: its names, and the number and the times that the program sees.

use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::kernel::ids::NodeId;

/// They count up from the root, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InodeId(u32);

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub folder: InodeId,
    pub name: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    /// A link, a socket or a pipe. It has a name and no data.
    Other,
}

/// From the Unix epoch. A read moves none of them, as under `noatime`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub created: Duration,
    pub accessed: Duration,
    pub modified: Duration,
    pub changed: Duration,
}

struct Inode {
    kind: Kind,
    /// Invariant: a folder has at most one, and following them never leads in a circle.
    names: SmallVec<[Entry; 1]>,
    disk: Option<NodeId>,
    length: u64,
    times: Times,
}

#[derive(Default)]
pub(crate) struct Tree {
    inodes: Vec<Inode>,
}

impl Tree {
    pub const ROOT: InodeId = InodeId(0);

    fn get(&self, id: InodeId) -> &Inode {
        &self.inodes[id.0 as usize]
    }

    fn get_mut(&mut self, id: InodeId) -> &mut Inode {
        &mut self.inodes[id.0 as usize]
    }

    /// Adds one with no name yet, on the same disk as the folder. Only the root has no folder.
    pub fn add(&mut self, kind: Kind, folder: Option<InodeId>, length: u64, now: Duration) -> InodeId {
        assert_eq!(folder.is_none(), self.inodes.is_empty(), "the root comes first");
        let times = Times { created: now, accessed: now, modified: now, changed: now };
        let disk = folder.and_then(|folder| self.disk_of(folder));
        self.inodes.push(Inode { kind, names: SmallVec::new(), disk, length, times });
        InodeId(self.inodes.len() as u32 - 1)
    }

    pub(super) fn mount(&mut self, top: InodeId, node: NodeId) {
        self.get_mut(top).disk = Some(node);
    }

    pub fn link(&mut self, id: InodeId, entry: &Entry) {
        let inode = self.get_mut(id);
        debug_assert!(inode.kind != Kind::Folder || inode.names.is_empty(), "a folder has one name");
        inode.names.push(entry.clone());
    }

    pub(super) fn unlink(&mut self, id: InodeId, entry: &Entry) {
        self.get_mut(id).names.retain(|name| name != entry);
    }

    pub fn kind(&self, id: InodeId) -> Kind {
        self.get(id).kind
    }

    pub fn disk_of(&self, id: InodeId) -> Option<NodeId> {
        self.get(id).disk
    }

    pub fn links(&self, id: InodeId) -> usize {
        self.get(id).names.len()
    }

    pub fn length(&self, id: InodeId) -> u64 {
        self.get(id).length
    }

    pub(super) fn set_length(&mut self, id: InodeId, length: u64) {
        self.get_mut(id).length = length;
    }

    pub fn times(&mut self, id: InodeId) -> &mut Times {
        &mut self.get_mut(id).times
    }

    /// Its contents have changed.
    pub fn touch(&mut self, id: InodeId, now: Duration) {
        let times = self.times(id);
        (times.modified, times.changed) = (now, now);
    }

    /// The folder itself, and then each that it lies in.
    pub(super) fn ancestry(&self, folder: InodeId) -> impl Iterator<Item = InodeId> {
        std::iter::successors(Some(folder), |&id| self.get(id).names.first().map(|entry| entry.folder))
    }

    /// From the root. `None` if it has been removed, or a folder above it has.
    pub fn path(&self, id: InodeId) -> Option<Vec<u8>> {
        if id == Tree::ROOT {
            return Some(b".".to_vec());
        }
        self.get(id).names.iter().find_map(|entry| self.path_of(entry))
    }

    pub fn path_of(&self, entry: &Entry) -> Option<Vec<u8>> {
        Some([&self.path(entry.folder)?[..], b"/", &entry.name].concat())
    }

    /// What a story calls it: its path from the folder that the program was given.
    pub fn title(&self, id: InodeId) -> String {
        self.titled(self.path(id), self.disk_of(id))
    }

    pub fn title_of(&self, entry: &Entry) -> String {
        self.titled(self.path_of(entry), self.disk_of(entry.folder))
    }

    fn titled(&self, path: Option<Vec<u8>>, disk: Option<NodeId>) -> String {
        // After the root come `scratch` or `tmp`, or else the top of a disk and the folder in it.
        let skipped = if disk.is_some() { 3 } else { 2 };
        path.map_or("a removed file".to_owned(), |path| {
            let rest = path.splitn(skipped + 1, |&byte| byte == b'/').nth(skipped);
            String::from_utf8_lossy(rest.unwrap_or(b".")).into_owned()
        })
    }

    /// Its inode number. No two share one, and their order says nothing.
    pub fn number(id: InodeId, seed: u64) -> u64 {
        let key = xxh3_64(&seed.to_le_bytes());
        2 + u64::from(id.0).wrapping_mul(key | 1).wrapping_add(key >> 32) % (1 << 31)
    }

    /// Where a name stands among its folder's entries, as by the salted hash of ext4's index.
    pub fn rank(name: &[u8], seed: u64) -> u64 {
        xxh3_64_with_seed(name, seed)
    }
}
