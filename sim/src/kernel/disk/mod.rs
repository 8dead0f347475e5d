//! The files in a run's own folders, and what a power cut would leave of those that are on a disk.
//!
//! The files are real, and always hold what a read should see. Beside them, this keeps what has not been synced, in a
//! form that can be undone. Every change is told to it: data just before the real call, and names just after.
//!
//! | Module | Models |
//! |---|---|
//! | [`tree`] | Each file's names, number and times. Files in the scratch and temporary folders have only these |
//! | [`data`] | One file's sectors and lengths since its last sync |
//! | [`names`] | The changes to folders since they were synced, and which depend on which |
//! | [`cut`] | A power cut: choosing what is lost, undoing it, and telling of it |
//! | [`trouble`] | Calls that fail, fall short or stall |
//!
//! Nothing reaches the disk by itself as time passes. Permissions, times and extended attributes are never undone.

mod cut;
mod data;
mod names;
#[cfg(test)]
mod tests;
mod tree;
mod trouble;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use data::Unsynced;
use names::Journal;
pub(crate) use names::{Change, Grave};
pub(crate) use tree::{Entry, InodeId, Kind, Times, Tree};
pub(crate) use trouble::{Access, Trouble};

use super::ids::NodeId;
use super::sched::Scheduler;
use crate::model::FileSystem;

/// The real files. Paths start at the root of the run's own folders.
pub(crate) trait Medium {
    /// Short if the file ends first.
    fn read(&mut self, path: &[u8], range: Range<u64>) -> Vec<u8>;
    /// Writes each piece at its offset, and then sets the length.
    fn rewrite(&mut self, path: &[u8], pieces: &[(u64, Vec<u8>)], length: u64);
    /// Removes a name, and all that is under it.
    fn remove(&mut self, path: &[u8]);
    /// Swaps the two if `to` exists.
    fn rename(&mut self, from: &[u8], to: &[u8]);
    /// Gives a removed file its name back. Without a grave it was an empty folder.
    fn restore(&mut self, path: &[u8], inode: InodeId, grave: Option<Grave>);
    /// The removal is for good.
    fn discard(&mut self, grave: Grave);
}

/// One node's disk.
struct Disk {
    file_system: FileSystem,
    /// Invariant: exactly the files that may have something unsynced.
    unsynced: BTreeMap<InodeId, Unsynced>,
    journal: Journal,
    /// The files that have been synced at some time.
    ever_synced: BTreeSet<InodeId>,
    /// Each with the step of its fault.
    troubles: Vec<(u64, Trouble)>,
}

#[derive(Default)]
pub(crate) struct Disks {
    pub tree: Tree,
    all: BTreeMap<NodeId, Disk>,
}

impl Disks {
    pub fn has(&self, node: NodeId) -> bool {
        self.all.contains_key(&node)
    }

    /// Makes an empty folder the top of a node's disk.
    pub fn mount(&mut self, node: NodeId, top: InodeId) {
        self.tree.mount(top, node);
        let (unsynced, journal, ever_synced, troubles) = Default::default();
        let disk = Disk { file_system: FileSystem::default(), unsynced, journal, ever_synced, troubles };
        assert!(self.all.insert(node, disk).is_none(), "a node has one disk");
    }

    pub fn set_file_system(&mut self, node: NodeId, file_system: FileSystem) {
        self.disk(node).file_system = file_system;
    }

    pub fn owners(&self) -> Vec<NodeId> {
        self.all.keys().copied().collect()
    }

    fn disk(&mut self, node: NodeId) -> &mut Disk {
        self.all.get_mut(&node).expect("the node has a disk")
    }

    /// What is unsynced of a file that is on a disk and can still be reached.
    fn unsynced(&mut self, file: InodeId) -> Option<&mut Unsynced> {
        let (node, length) = (self.tree.disk_of(file)?, self.tree.length(file));
        Some(self.disk(node).unsynced.entry(file).or_insert_with(|| Unsynced::of_length(length)))
    }

    /// These bytes are about to be written. `read` gives what the file has now.
    pub fn will_write(
        &mut self,
        file: InodeId,
        range: Range<u64>,
        step: u64,
        read: &mut dyn FnMut(Range<u64>) -> Vec<u8>,
    ) {
        self.unsynced(file).into_iter().for_each(|unsynced| unsynced.will_write(range.clone(), step, read));
    }

    /// The file is about to be cut to this length, if it is longer.
    pub fn will_truncate(&mut self, file: InodeId, length: u64, read: &mut dyn FnMut(Range<u64>) -> Vec<u8>) {
        self.unsynced(file).into_iter().for_each(|unsynced| unsynced.will_truncate(length, read));
    }

    /// The file has been given this length.
    pub fn resize(&mut self, file: InodeId, length: u64, step: u64) {
        let before = self.tree.length(file);
        if length != before {
            self.unsynced(file).into_iter().for_each(|unsynced| unsynced.resize(length, step));
            self.tree.set_length(file, length);
            self.count_space(file, i128::from(before) - i128::from(length));
        }
    }

    /// A folder has been changed by the call at this step.
    pub fn rename(&mut self, change: Change, step: u64) {
        let Some(node) = self.tree.disk_of(change.entries()[0].folder) else { return change.apply(&mut self.tree) };
        if let Some(file) = change.removed().filter(|&file| self.tree.links(file) == 1) {
            self.count_space(file, self.tree.length(file).into());
        }
        let Disks { tree, all } = self;
        let Disk { journal, file_system, ever_synced, .. } = all.get_mut(&node).expect("the node has a disk");
        let was_synced = change.removed().is_some_and(|file| ever_synced.contains(&file));
        journal.record(tree, *file_system, change, step, was_synced);
    }

    /// Makes part of a file durable, with its length, or all of a folder.
    pub fn sync(&mut self, inode: InodeId, range: Range<u64>, medium: &mut dyn Medium) {
        let Some(node) = self.tree.disk_of(inode) else { return };
        let disk = self.disk(node);
        disk.ever_synced.insert(inode);
        if disk.unsynced.get_mut(&inode).is_some_and(|unsynced| unsynced.sync(range)) {
            disk.unsynced.remove(&inode);
        }
        disk.journal.sync(inode, disk.file_system, medium);
    }

    /// A sync of this file has failed, and Linux has marked its pages clean all the same.
    pub fn fail_sync(&mut self, file: InodeId) {
        let unsynced = self.tree.disk_of(file).and_then(|node| self.disk(node).unsynced.get_mut(&file));
        unsynced.into_iter().for_each(Unsynced::abandon);
    }

    /// Makes the whole disk durable, but for what a failed sync has abandoned.
    pub fn sync_all(&mut self, node: NodeId, medium: &mut dyn Medium) {
        let disk = self.disk(node);
        disk.unsynced.retain(|_, unsynced| !unsynced.sync(0..u64::MAX));
        disk.journal.sync_all(medium);
    }
}

/// Acts on [`Disks`], with the run's choices.
pub(crate) struct Storage<'k> {
    pub(super) disks: &'k mut Disks,
    pub(super) sched: Scheduler<'k>,
}
