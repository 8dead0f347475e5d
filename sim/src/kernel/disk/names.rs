//! The changes to a disk's folders since they were synced.
//!
//! Each is kept or lost as a whole, so a rename is atomic. One can be kept only with the earlier ones that it *needs*:
//!
//! - the last that touched one of its names, and the last that named or removed one of its files;
//! - if it removes a folder, all that were made in it, and if it moves one, the last that moved any;
//! - if it brings a file from elsewhere, or the file system is ext4, those that named the folders above it.
//!
//! So whatever is lost can be undone, newest first, and no synced file drops out of the tree. Others are independent.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Medium;
use super::tree::{Entry, InodeId, Kind, Tree};
use crate::model::FileSystem;

/// A spare link to a removed file, which keeps it until the removal is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grave(pub u64);

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// A new file or folder, or another name for a file.
    Add(Entry, InodeId),
    Remove(Entry, InodeId, Option<Grave>),
    Move {
        from: Entry,
        to: Entry,
        inode: InodeId,
        replaced: Option<(InodeId, Option<Grave>)>,
    },
    /// Each entry, with what it named before.
    Swap([(Entry, InodeId); 2]),
}

impl Change {
    pub fn entries(&self) -> SmallVec<[&Entry; 2]> {
        match self {
            Change::Add(entry, _) | Change::Remove(entry, ..) => smallvec![entry],
            Change::Move { from, to, .. } | Change::Swap([(from, _), (to, _)]) => smallvec![from, to],
        }
    }

    pub fn inodes(&self) -> SmallVec<[InodeId; 2]> {
        match *self {
            Change::Add(_, inode) | Change::Remove(_, inode, _) => smallvec![inode],
            Change::Move { inode, .. } => [inode].into_iter().chain(self.removed()).collect(),
            Change::Swap([(_, one), (_, other)]) => smallvec![one, other],
        }
    }

    /// What loses a name.
    pub(super) fn removed(&self) -> Option<InodeId> {
        self.buried().map(|(inode, _)| inode)
    }

    fn buried(&self) -> Option<(InodeId, Option<Grave>)> {
        match *self {
            Change::Remove(_, inode, grave) => Some((inode, grave)),
            Change::Move { replaced, .. } => replaced,
            Change::Add(..) | Change::Swap(_) => None,
        }
    }

    pub(super) fn apply(&self, tree: &mut Tree) {
        match self {
            Change::Add(entry, inode) => tree.link(*inode, entry),
            Change::Remove(entry, inode, _) => tree.unlink(*inode, entry),
            Change::Move { from, to, inode, replaced } => {
                replaced.inspect(|(replaced, _)| tree.unlink(*replaced, to));
                shift(tree, *inode, from, to);
            }
            Change::Swap([(first, one), (second, other)]) => {
                shift(tree, *one, first, second);
                shift(tree, *other, second, first);
            }
        }
    }

    /// No later change to its names or its files may be in force.
    fn undo(&self, tree: &mut Tree, medium: &mut dyn Medium) {
        let paths = self.entries().iter().map(|entry| tree.path_of(entry)).collect::<Option<Vec<_>>>();
        let paths = paths.expect("a folder's removal is undone before what was done in it");
        match self {
            Change::Add(entry, inode) => {
                medium.remove(&paths[0]);
                tree.unlink(*inode, entry);
            }
            Change::Remove(..) => {}
            Change::Move { from, to, inode, .. } => {
                medium.rename(&paths[1], &paths[0]);
                shift(tree, *inode, to, from);
            }
            Change::Swap([(first, one), (second, other)]) => {
                medium.rename(&paths[1], &paths[0]);
                shift(tree, *one, second, first);
                shift(tree, *other, first, second);
            }
        }
        if let Some((inode, grave)) = self.buried() {
            medium.restore(&paths[paths.len() - 1], inode, grave);
            tree.link(inode, self.entries()[paths.len() - 1]);
        }
    }

    /// As in `the rename of a.tmp to a`.
    fn describe(&self, tree: &Tree) -> String {
        let titles = Vec::from_iter(self.entries().iter().map(|entry| tree.title_of(entry)));
        match self {
            Change::Add(..) => format!("the creation of {}", titles[0]),
            Change::Remove(..) => format!("the removal of {}", titles[0]),
            Change::Move { .. } => format!("the rename of {} to {}", titles[0], titles[1]),
            Change::Swap(_) => format!("the exchange of {} and {}", titles[0], titles[1]),
        }
    }
}

fn shift(tree: &mut Tree, inode: InodeId, from: &Entry, to: &Entry) {
    tree.unlink(inode, from);
    tree.link(inode, to);
}

/// They count up.
type Serial = u64;

struct Pending {
    change: Change,
    step: u64,
    /// In the names of its own time.
    description: String,
    /// Invariant: all are earlier.
    needs: Vec<Serial>,
    /// It is how SQLite commits in its default journal mode. See [`Journal::keep_commits`].
    is_commit: bool,
}

/// Any index may name changes that are no longer pending.
#[derive(Default)]
pub(super) struct Journal {
    pending: BTreeMap<Serial, Pending>,
    recorded: Serial,
    last_at: FxHashMap<Entry, Serial>,
    last_naming: FxHashMap<InodeId, Serial>,
    last_folder_move: Option<Serial>,
    /// By folder.
    made_in: FxHashMap<InodeId, Vec<Serial>>,
}

impl Journal {
    /// Applies a change to the tree. `was_synced` is about the file that it removes.
    pub fn record(&mut self, tree: &mut Tree, file_system: FileSystem, change: Change, step: u64, was_synced: bool) {
        let (serial, entries, inodes) = (self.recorded, change.entries(), change.inodes());
        let mut needs = Vec::new();
        let is_creation = matches!(change, Change::Add(_, inode) if tree.links(inode) == 0);
        if file_system == FileSystem::Ext4 || !(is_creation || matches!(change, Change::Remove(..))) {
            let is_local = entries.len() == 2 && entries[0].folder == entries[1].folder;
            let folders = entries.iter().filter(|_| file_system == FileSystem::Ext4 || !is_local);
            needs.extend(
                folders.flat_map(|entry| tree.ancestry(entry.folder)).filter_map(|it| self.last_naming.get(&it)),
            );
        }
        needs.extend(change.removed().and_then(|removed| self.made_in.remove(&removed)).into_iter().flatten());
        if entries.len() == 2 && inodes.iter().any(|&inode| tree.kind(inode) == Kind::Folder) {
            needs.extend(self.last_folder_move.replace(serial));
        }
        needs.extend(inodes.iter().filter_map(|&inode| self.last_naming.insert(inode, serial)));
        for &entry in &entries {
            needs.extend(self.last_at.insert(entry.clone(), serial));
            self.made_in.entry(entry.folder).or_default().push(serial);
        }
        needs.retain(|need| self.pending.contains_key(need));
        let is_commit = was_synced && matches!(&change, Change::Remove(entry, ..) if entry.name.ends_with(b"-journal"));
        drop(entries);
        let description = change.describe(tree);
        change.apply(tree);
        self.pending.insert(serial, Pending { change, step, description, needs, is_commit });
        self.recorded += 1;
    }

    /// Puts these changes on the disk, with all that they need.
    fn keep(&mut self, mut serials: Vec<Serial>, medium: &mut dyn Medium) {
        while let Some(serial) = serials.pop() {
            if let Some(Pending { change, needs, .. }) = self.pending.remove(&serial) {
                change.buried().and_then(|(_, grave)| grave).inspect(|&grave| medium.discard(grave));
                serials.extend(needs);
            }
        }
    }

    /// Syncs the names in a folder, and on ext4 the name of the file or folder itself.
    pub fn sync(&mut self, inode: InodeId, file_system: FileSystem, medium: &mut dyn Medium) {
        let mut serials = self.made_in.remove(&inode).unwrap_or_default();
        serials.extend(self.last_naming.get(&inode).filter(|_| file_system == FileSystem::Ext4));
        self.keep(serials, medium);
    }

    pub fn sync_all(&mut self, medium: &mut dyn Medium) {
        self.keep(self.pending.keys().copied().collect(), medium);
        *self = Journal { recorded: self.recorded, ..Journal::default() };
    }

    /// Keeps each removal of a rollback journal, and says whether there was one. SQLite commits so, and syncs the folder
    /// afterwards only under `synchronous = EXTRA`. Every user of its defaults would otherwise find that one known loss.
    pub fn keep_commits(&mut self, medium: &mut dyn Medium) -> bool {
        let commits = Vec::from_iter(self.pending.iter().filter(|(_, it)| it.is_commit).map(|(&serial, _)| serial));
        let had_any = !commits.is_empty();
        self.keep(commits, medium);
        had_any
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Undoes the changes that `is_lost` picks by their descriptions, and those that need them, and keeps the rest.
    /// Returns the description and the step of each that was undone, oldest first.
    pub fn cut(
        &mut self,
        tree: &mut Tree,
        medium: &mut dyn Medium,
        mut is_lost: impl FnMut(&str) -> bool,
    ) -> Vec<(String, u64)> {
        let mut lost = BTreeSet::new();
        for (&serial, pending) in &self.pending {
            if pending.needs.iter().any(|need| lost.contains(need)) || is_lost(&pending.description) {
                lost.insert(serial);
            }
        }
        let lost = Vec::from_iter(lost.iter().filter_map(|serial| self.pending.remove(serial)));
        lost.iter().rev().for_each(|pending| pending.change.undo(tree, medium));
        self.sync_all(medium);
        lost.into_iter().map(|pending| (pending.description, pending.step)).collect()
    }
}
