//! All the inodes, and the names by which folders hold them. Nothing here checks a permission.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::content::Content;
use super::inode::{Body, Entry, Folder, Inode, InodeId, Kind, Named, Origin, Stamp};
use super::locks::Locks;
use super::watches::Watches;
use super::{Description, Machine};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::ids::NodeId;

/// What an inode counts for against the run's limit.
const INODE_BYTES: u64 = 512;

/// What one call does to folders.
#[derive(Clone, Debug)]
pub(in crate::kernel) enum Change {
    /// A new file or folder, or another name for a file.
    Add(Entry, InodeId),
    Remove(Entry, InodeId),
    Move {
        from: Entry,
        to: Entry,
        inode: InodeId,
        replaced: Option<InodeId>,
    },
    /// Each entry, with what it named before.
    Swap([(Entry, InodeId); 2]),
}

impl Change {
    pub fn entries(&self) -> SmallVec<[&Entry; 2]> {
        match self {
            Change::Add(entry, _) | Change::Remove(entry, _) => smallvec![entry],
            Change::Move { from, to, .. } | Change::Swap([(from, _), (to, _)]) => smallvec![from, to],
        }
    }

    pub fn inodes(&self) -> SmallVec<[InodeId; 2]> {
        match *self {
            Change::Add(_, inode) | Change::Remove(_, inode) => smallvec![inode],
            Change::Move { inode, replaced, .. } => [inode].into_iter().chain(replaced).collect(),
            Change::Swap([(_, one), (_, other)]) => smallvec![one, other],
        }
    }

    /// What loses a name.
    pub fn removed(&self) -> Option<InodeId> {
        match *self {
            Change::Remove(_, inode) => Some(inode),
            Change::Move { replaced, .. } => replaced,
            Change::Add(..) | Change::Swap(_) => None,
        }
    }
}

#[derive(Default)]
pub(in crate::kernel) struct Tree {
    machine: Option<&'static dyn Machine>,
    seed: u64,
    /// Empty until the run first uses a file.
    inodes: Vec<Inode>,
    /// The time of every file that the run has not made.
    pub(super) long_ago: Stamp,
    /// What the run's files count for, and may.
    used: u64,
    pub(super) limit: u64,
    made: u64,
    numbers: FxHashSet<u64>,
    /// The machine's files that have several names.
    by_identity: FxHashMap<(u64, u64), InodeId>,
    pub(super) by_made_up_path: FxHashMap<String, InodeId>,
    /// See [`Facts::mentions`](super::Facts::mentions).
    pub(super) mentions: Vec<Vec<u8>>,
    /// The worker's working folder, once it has been found.
    pub(super) first_folder: Option<InodeId>,
    pub(super) locks: Locks,
    pub(super) watches: Watches,
}

impl Tree {
    pub const ROOT: InodeId = InodeId(0);

    /// `start` is what the wall clock reads as the run begins.
    pub fn mount(&mut self, machine: &'static dyn Machine, seed: u64, start: Duration, limit: u64) {
        self.long_ago = Duration::from_secs(start.as_secs().saturating_sub(86_400)).as_nanos() as Stamp;
        (self.machine, self.seed, self.limit) = (Some(machine), seed, limit);
    }

    pub fn machine(&self) -> &'static dyn Machine {
        self.machine.expect("a run that uses files or processes has a machine")
    }

    pub(super) fn root(&mut self) -> InodeId {
        if self.inodes.is_empty() {
            self.insert(Inode::new(
                Folder::body(Origin::Machine(Vec::new()), Tree::ROOT),
                0o755,
                (0, 0),
                self.long_ago,
            ));
        }
        Tree::ROOT
    }

    pub(super) fn get(&self, id: InodeId) -> &Inode {
        &self.inodes[id.0 as usize]
    }

    pub(super) fn get_mut(&mut self, id: InodeId) -> &mut Inode {
        &mut self.inodes[id.0 as usize]
    }

    pub(super) fn insert(&mut self, inode: Inode) -> InodeId {
        self.inodes.push(inode);
        InodeId(self.inodes.len() as u32 - 1)
    }

    /// Adds one that the run has made. No two share a number, and their order says nothing.
    pub(super) fn create(&mut self, inode: Inode) -> InodeId {
        let key = xxh3_64(&self.seed.to_le_bytes());
        (self.made, self.used) = (self.made + 1, self.used + INODE_BYTES);
        self.insert(Inode { number: 2 + self.made.wrapping_mul(key | 1).wrapping_add(key >> 32) % (1 << 30), ..inode })
    }

    /// Adds a file of the machine's, unless it is known by another name.
    pub(super) fn adopt(&mut self, path: Vec<u8>, found: Description, folder: InodeId) -> InodeId {
        if let Some(&known) = self.by_identity.get(&found.identity) {
            let unseen = &mut self.get_mut(known).unseen_names;
            *unseen = unseen.saturating_sub(1);
            return known;
        }
        // A package's files have the same times wherever it is installed, and Python's compiled modules rely on them.
        let is_installed = path.starts_with(b"/usr/") && found.kind == Kind::File;
        let time =
            if is_installed { self.long_ago.min(Stamp::from(found.modified) * 1_000_000_000) } else { self.long_ago };
        let id = InodeId(self.inodes.len() as u32);
        let body = match found.kind {
            Kind::File => Body::File(Content::over(id, path, found.length)),
            Kind::Folder => Folder::body(Origin::Machine(path), folder),
            Kind::Link => Body::Link(found.target),
            Kind::Pipe => Body::Pipe(None),
            Kind::Socket => Body::Socket(Vec::new()),
            Kind::Device => Body::Device(None),
        };
        let unseen_names = if found.kind == Kind::Folder { 0 } else { found.links.saturating_sub(1) };
        if unseen_names > 0 {
            self.by_identity.insert(found.identity, id);
        }
        let &Inode { disk, user, group, .. } = self.get(folder);
        // What is laid on a disk belongs to whoever has it there.
        let owner = if disk.is_some() { (user, group) } else { (found.user, found.group) };
        self.insert(Inode { unseen_names, disk, ..Inode::new(body, found.mode, owner, time) })
    }

    /// Takes the lengths of the machine's files anew, since something outside the simulation may have written them.
    pub fn refresh(&mut self) {
        for inode in &mut self.inodes {
            if let (Body::File(content), Some(machine)) = (&mut inode.body, self.machine)
                && let Some(Ok(found)) = content.real_path().map(|path| machine.describe(path))
            {
                content.refresh(found.length);
            }
        }
    }

    /// A file of the machine's is numbered by its name, so that the number is the same in every checkout.
    pub(super) fn number(&mut self, id: InodeId) -> u64 {
        if self.get(id).number == 0 {
            let first = self.rank(self.get(id).names.first().map_or(&[], |entry| &entry.name)) % (1 << 29);
            let free = ((1 << 30) + 2 + first..).find(|&number| self.numbers.insert(number));
            self.get_mut(id).number = free.expect("the range has no end");
        }
        self.get(id).number
    }

    /// Where a name stands among its folder's entries, as by the salted hash of ext4's index. The dots have 0 and 1.
    pub(super) fn rank(&self, name: &[u8]) -> u64 {
        2 + (xxh3_64_with_seed(name, self.seed) >> 2)
    }

    pub fn kind(&self, id: InodeId) -> Kind {
        match self.get(id).body {
            Body::File(_) => Kind::File,
            Body::Folder(_) => Kind::Folder,
            Body::Link(_) => Kind::Link,
            Body::Pipe(_) => Kind::Pipe,
            Body::Socket(_) => Kind::Socket,
            Body::Device(_) => Kind::Device,
            Body::MadeUp(kind, _) => kind,
        }
    }

    pub(super) fn folder(&self, id: InodeId) -> Result<&Folder> {
        if let Body::Folder(folder) = &self.get(id).body { Ok(folder) } else { Err(Errno::NOTDIR) }
    }

    pub(super) fn folder_mut(&mut self, id: InodeId) -> Result<&mut Folder> {
        if let Body::Folder(folder) = &mut self.get_mut(id).body { Ok(folder) } else { Err(Errno::NOTDIR) }
    }

    pub fn content(&self, id: InodeId) -> Option<&Content> {
        if let Body::File(content) = &self.get(id).body { Some(content) } else { None }
    }

    /// Changes a file's bytes, and counts what they take.
    pub fn edit<T>(&mut self, id: InodeId, edit: impl FnOnce(&mut Content, &dyn Machine) -> Result<T>) -> Result<T> {
        let machine = self.machine();
        let Body::File(content) = &mut self.inodes[id.0 as usize].body else { return Err(Errno::INVAL) };
        self.used -= content.footprint();
        let result = edit(content, machine);
        self.used += content.footprint();
        result
    }

    /// How many more bytes the run's files may take.
    pub(super) fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    pub fn length(&self, id: InodeId) -> u64 {
        self.content(id).map_or(0, Content::length)
    }

    /// Short if the file ends first, or if the machine's copy cannot be read.
    pub fn bytes(&self, id: InodeId, range: std::ops::Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end.min(self.length(id)).saturating_sub(range.start)) as usize];
        let count = self.content(id).and_then(|content| content.read(self.machine(), range.start, &mut bytes).ok());
        bytes.truncate(count.unwrap_or(0));
        bytes
    }

    pub fn disk_of(&self, id: InodeId) -> Option<NodeId> {
        self.get(id).disk
    }

    /// How many names it has.
    pub fn links(&self, id: InodeId) -> u32 {
        self.get(id).names.len() as u32 + self.get(id).unseen_names + u32::from(id == Tree::ROOT)
    }

    /// Its contents have changed.
    pub(super) fn touch(&mut self, id: InodeId, now: Stamp) {
        let times = &mut self.get_mut(id).times;
        (times.modified, times.changed) = (now, now);
    }

    pub(super) fn link(&mut self, id: InodeId, entry: &Entry) {
        let (rank, inode) = (self.rank(&entry.name), self.get_mut(id));
        inode.names.push(entry.clone());
        let is_folder = self.folder_mut(id).map(|moved| moved.parent = entry.folder).is_ok();
        debug_assert!(!is_folder || self.get(id).names.len() == 1, "a folder has one name");
        let folder = self.folder_mut(entry.folder).expect("a name lies in a folder");
        folder.subfolders += u32::from(is_folder);
        let before = folder.entries.insert(rank, Named { name: entry.name.clone(), inode: Some(id), is_listed: true });
        assert!(before.is_none_or(|it| it.name == entry.name && it.inode.is_none()), "two names have one rank");
    }

    fn unlink(&mut self, id: InodeId, entry: &Entry) {
        let (rank, is_folder) = (self.rank(&entry.name), self.kind(id) == Kind::Folder);
        self.get_mut(id).names.retain(|name| name != entry);
        let folder = self.folder_mut(entry.folder).expect("a name lies in a folder");
        folder.subfolders -= u32::from(is_folder);
        match folder.origin {
            Origin::Own => drop(folder.entries.remove(&rank)),
            _ => drop(folder.entries.entry(rank).and_modify(|named| named.inode = None)),
        }
    }

    fn swap(&mut self, (first, one): (&Entry, InodeId), (second, other): (&Entry, InodeId)) {
        self.unlink(one, first);
        self.unlink(other, second);
        self.link(one, second);
        self.link(other, first);
    }

    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Add(entry, inode) => self.link(*inode, entry),
            Change::Remove(entry, inode) => self.unlink(*inode, entry),
            Change::Move { from, to, inode, replaced } => {
                replaced.inspect(|replaced| self.unlink(*replaced, to));
                self.unlink(*inode, from);
                self.link(*inode, to);
            }
            Change::Swap([(first, one), (second, other)]) => self.swap((first, *one), (second, *other)),
        }
    }

    /// No later change to its names or its files may be in force.
    pub fn undo(&mut self, change: &Change) {
        match change {
            Change::Add(entry, inode) => self.remove_all(*inode, entry),
            Change::Remove(entry, inode) => self.link(*inode, entry),
            Change::Move { from, to, inode, replaced } => {
                self.unlink(*inode, to);
                self.link(*inode, from);
                replaced.inspect(|replaced| self.link(*replaced, to));
            }
            Change::Swap([(first, one), (second, other)]) => self.swap((second, *one), (first, *other)),
        }
    }

    /// Takes a name away, with all that lies below it.
    fn remove_all(&mut self, id: InodeId, entry: &Entry) {
        let inner = self.folder(id).into_iter().flat_map(|folder| folder.entries.values());
        for (inode, name) in Vec::from_iter(inner.filter_map(|named| Some((named.inode?, named.name.clone())))) {
            self.remove_all(inode, &Entry { folder: id, name });
        }
        self.unlink(id, entry);
        self.collect(id);
    }

    /// Keeps a removed file's bytes, or lets them go.
    pub fn hold(&mut self, id: InodeId, change: i32) {
        let holds = &mut self.get_mut(id).holds;
        *holds = holds.checked_add_signed(change).expect("a file is let go once for each time that it was held");
        self.collect(id);
    }

    /// Whether it has no name and is not open.
    pub(super) fn is_gone(&self, id: InodeId) -> bool {
        self.links(id) == 0 && self.get(id).opens == 0
    }

    /// Frees the bytes of a file that nothing can reach again.
    pub(super) fn collect(&mut self, id: InodeId) {
        if self.is_gone(id) && self.get(id).holds == 0 {
            let _has_none = self.edit(id, |content, machine| {
                content.free(machine);
                Ok(())
            });
        }
    }

    /// The folder itself, and then each that it lies in.
    pub fn ancestry(&self, folder: InodeId) -> impl Iterator<Item = InodeId> {
        std::iter::successors(Some(folder), |&id| self.get(id).names.first().map(|entry| entry.folder))
    }

    /// An entry's names from the first folder above it that `is_top` picks. `None` if a folder on the way is removed.
    fn trail(&self, entry: &Entry, is_top: impl Fn(InodeId) -> bool) -> Option<Vec<u8>> {
        let (mut names, mut folder) = (vec![&*entry.name], entry.folder);
        while !is_top(folder) {
            let above = self.get(folder).names.first()?;
            names.push(&above.name);
            folder = above.folder;
        }
        names.reverse();
        Some(names.join(&b'/'))
    }

    /// `None` if it has been removed, or a folder above it has.
    pub fn path(&self, id: InodeId) -> Option<Vec<u8>> {
        if id == Tree::ROOT { Some(b"/".to_vec()) } else { self.get(id).names.iter().find_map(|it| self.path_of(it)) }
    }

    pub(super) fn path_of(&self, entry: &Entry) -> Option<Vec<u8>> {
        Some([b"/", &*self.trail(entry, |folder| folder == Tree::ROOT)?].concat())
    }

    fn is_top(&self, id: InodeId) -> bool {
        self.folder(id).is_ok_and(|folder| folder.is_top)
    }

    /// What a story calls it: its path from the last folder on the way that the run did not make, which is the same in
    /// every checkout.
    pub fn title(&self, id: InodeId) -> String {
        match self.get(id).names.first() {
            _ if self.is_top(id) => ".".to_owned(),
            Some(entry) => self.title_of(entry),
            None => "a removed file".to_owned(),
        }
    }

    pub fn title_of(&self, entry: &Entry) -> String {
        let trail = self.trail(entry, |folder| self.is_top(folder));
        trail.map_or("a removed file".to_owned(), |trail| String::from_utf8_lossy(&trail).into_owned())
    }
}
