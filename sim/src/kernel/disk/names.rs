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

use crate::kernel::files::{Change, Depth, Entry, InodeId, Kind, Tree};
use crate::model::FileSystem;

/// As in `the rename of a.tmp to a`.
fn describe(change: &Change, tree: &Tree) -> String {
    let titles = Vec::from_iter(change.entries().iter().map(|entry| tree.title_of(entry)));
    match change {
        Change::Add(..) => format!("the creation of {}", titles[0]),
        Change::Remove(..) => format!("the removal of {}", titles[0]),
        Change::Move { .. } => format!("the rename of {} to {}", titles[0], titles[1]),
        Change::Swap(_) => format!("the exchange of {} and {}", titles[0], titles[1]),
    }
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
}

/// Any index may name changes that are no longer pending.
#[derive(Default)]
pub(super) struct Journal {
    pending: BTreeMap<Serial, Pending>,
    recorded: Serial,
    last_at: FxHashMap<Entry, Serial>,
    last_naming: FxHashMap<InodeId, Serial>,
    creation: FxHashMap<InodeId, Serial>,
    last_folder_move: Option<Serial>,
    /// By folder.
    made_in: FxHashMap<InodeId, Vec<Serial>>,
}

impl Journal {
    /// The change is about to be made. A file that it removes is held until it is kept or undone.
    pub fn record(&mut self, tree: &mut Tree, file_system: FileSystem, change: Change, step: u64) {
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
        self.creation.extend(is_creation.then(|| (inodes[0], serial)));
        drop(entries);
        change.removed().inspect(|&removed| tree.hold(removed, 1));
        self.pending.insert(serial, Pending { description: describe(&change, tree), change, step, needs });
        self.recorded += 1;
    }

    /// Puts these changes on the disk, with all that they need.
    fn keep(&mut self, tree: &mut Tree, mut serials: Vec<Serial>) {
        while let Some(serial) = serials.pop() {
            if let Some(Pending { change, needs, .. }) = self.pending.remove(&serial) {
                change.removed().inspect(|&removed| tree.hold(removed, -1));
                serials.extend(needs);
            }
        }
    }

    /// Syncs the names in a folder, and on ext4 the name of the file or folder itself. A sync of data alone keeps only the
    /// name that it was made with.
    pub fn sync(&mut self, tree: &mut Tree, inode: InodeId, file_system: FileSystem, depth: Depth) {
        let mut serials = self.made_in.remove(&inode).unwrap_or_default();
        let own = if depth == Depth::Whole { &self.last_naming } else { &self.creation };
        serials.extend(own.get(&inode).filter(|_| file_system == FileSystem::Ext4));
        self.keep(tree, serials);
    }

    pub fn sync_all(&mut self, tree: &mut Tree) {
        self.keep(tree, self.pending.keys().copied().collect());
        *self = Journal { recorded: self.recorded, ..Journal::default() };
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Undoes the changes that `is_lost` picks by their descriptions, and those that need them, and keeps the rest.
    /// Returns the description and the step of each that was undone, oldest first.
    pub fn cut(&mut self, tree: &mut Tree, mut is_lost: impl FnMut(&str) -> bool) -> Vec<(String, u64)> {
        let mut lost = BTreeSet::new();
        for (&serial, pending) in &self.pending {
            if pending.needs.iter().any(|need| lost.contains(need)) || is_lost(&pending.description) {
                lost.insert(serial);
            }
        }
        let lost = Vec::from_iter(lost.iter().filter_map(|serial| self.pending.remove(serial)));
        lost.iter().rev().for_each(|pending| tree.undo(&pending.change));
        lost.iter().filter_map(|pending| pending.change.removed()).for_each(|removed| tree.hold(removed, -1));
        self.sync_all(tree);
        lost.into_iter().map(|pending| (pending.description, pending.step)).collect()
    }
}
