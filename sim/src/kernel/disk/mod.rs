//! Nodes' disks: what a power cut would leave of their files, and the calls on them that fail.
//!
//! The [tree](super::files) always holds what a read should see. Beside it, this keeps what has not been synced, in a form
//! that can be undone. Every change is told to it just before it is made.
//!
//! | Module | Models |
//! |---|---|
//! | [`data`] | One file's sectors and lengths since its last sync |
//! | [`names`] | The changes to folders since they were synced, and which depend on which |
//! | [`cut`] | A power cut: choosing what is lost, undoing it, and telling of it |
//! | [`trouble`] | Calls that fail, fall short or stall |
//!
//! Nothing reaches the disk by itself as time passes, so it errs towards losing more than a real one would. Permissions,
//! times and extended attributes are never undone.

mod cut;
mod data;
mod names;
#[cfg(test)]
mod tests;
mod trouble;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use data::Unsynced;
use names::Journal;
pub(crate) use trouble::{Access, Trouble};

use super::files::{Change, Depth, InodeId, Tree};
use super::ids::NodeId;
use super::sched::Scheduler;
use crate::model::FileSystem;

/// One node's disk.
#[derive(Default)]
struct Disk {
    file_system: FileSystem,
    /// Invariant: every file that may have something unsynced is here.
    unsynced: BTreeMap<InodeId, Unsynced>,
    journal: Journal,
    /// Each with the step of its fault.
    troubles: Vec<(u64, Trouble)>,
}

#[derive(Default)]
pub(crate) struct Disks {
    all: BTreeMap<NodeId, Disk>,
    /// The nodes that have written to a file that is on no disk.
    write_elsewhere: BTreeSet<NodeId>,
}

impl Disks {
    pub fn has(&self, node: NodeId) -> bool {
        self.all.contains_key(&node)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn add(&mut self, node: NodeId) {
        assert!(self.all.insert(node, Disk::default()).is_none(), "a node has one disk");
    }

    pub fn set_file_system(&mut self, node: NodeId, file_system: FileSystem) {
        self.disk(node).file_system = file_system;
    }

    pub fn owners(&self) -> Vec<NodeId> {
        self.all.keys().copied().collect()
    }

    pub(super) fn note_write_elsewhere(&mut self, node: NodeId) {
        self.write_elsewhere.insert(node);
    }

    /// Whether the node has written to a file that is on no disk.
    pub fn has_written_elsewhere(&self, node: NodeId) -> bool {
        self.write_elsewhere.contains(&node)
    }

    fn disk(&mut self, node: NodeId) -> &mut Disk {
        self.all.get_mut(&node).expect("the node has a disk")
    }
}

/// Acts on [`Disks`], with the run's choices. Each call does nothing for a file that is on no disk.
pub(crate) struct Storage<'k> {
    pub(super) disks: &'k mut Disks,
    pub(super) tree: &'k mut Tree,
    pub(super) sched: Scheduler<'k>,
}

impl Storage<'_> {
    /// What is unsynced of a file, which had this length before the call.
    fn unsynced(&mut self, file: InodeId, length: u64) -> Option<(&mut Unsynced, &Tree)> {
        let disk = self.disks.disk(self.tree.disk_of(file)?);
        Some((disk.unsynced.entry(file).or_insert_with(|| Unsynced::of_length(length)), self.tree))
    }

    pub(super) fn will_write(&mut self, file: InodeId, bytes: Range<u64>, step: u64) {
        if let Some((unsynced, tree)) = self.unsynced(file, self.tree.length(file)) {
            unsynced.will_write(bytes, step, &mut |range| tree.bytes(file, range));
        }
    }

    /// A write has just taken the file from one length to the other, if that is greater.
    pub(super) fn has_grown(&mut self, file: InodeId, lengths: Range<u64>, step: u64) {
        if let Some((unsynced, _)) = self.unsynced(file, lengths.start).filter(|_| !lengths.is_empty()) {
            unsynced.append(lengths.end, step);
        }
    }

    /// The bytes from here on have been written unseen, and were these before.
    pub(super) fn has_written(&mut self, file: InodeId, at: u64, before: &[u8], step: u64) {
        if let Some((unsynced, _)) = self.unsynced(file, self.tree.length(file)) {
            let mut read = |range: Range<u64>| before[(range.start - at) as usize..(range.end - at) as usize].to_vec();
            unsynced.will_write(at..at + before.len() as u64, step, &mut read);
        }
    }

    pub(super) fn will_resize(&mut self, file: InodeId, length: u64, step: u64) {
        let before = self.tree.length(file);
        if let Some((unsynced, tree)) = self.unsynced(file, before).filter(|_| length != before) {
            unsynced.will_truncate(length, &mut |range| tree.bytes(file, range));
            unsynced.resize(length, step);
        }
    }

    /// A folder is about to be changed by the call at this step.
    pub(super) fn record(&mut self, change: &Change, step: u64) {
        if let Some(node) = self.tree.disk_of(change.entries()[0].folder) {
            let disk = self.disks.disk(node);
            disk.journal.record(self.tree, disk.file_system, change.clone(), step);
        }
    }

    /// Makes part of a file durable, with its length, or all of a folder.
    pub(super) fn sync(&mut self, inode: InodeId, bytes: Range<u64>, depth: Depth) {
        let Some(node) = self.tree.disk_of(inode) else { return };
        let disk = self.disks.disk(node);
        if disk.unsynced.get_mut(&inode).is_some_and(|unsynced| unsynced.sync(bytes)) {
            disk.unsynced.remove(&inode);
        }
        disk.journal.sync(self.tree, inode, disk.file_system, depth);
    }

    /// A sync of this file has failed, and Linux has marked its pages clean all the same.
    pub(super) fn fail_sync(&mut self, file: InodeId) {
        let unsynced = self.tree.disk_of(file).and_then(|node| self.disks.disk(node).unsynced.get_mut(&file));
        unsynced.into_iter().for_each(Unsynced::abandon);
    }

    /// Makes the whole disk durable, but for what a failed sync has abandoned.
    pub fn sync_all(&mut self, node: NodeId) {
        let disk = self.disks.disk(node);
        disk.unsynced.retain(|_, unsynced| !unsynced.sync(0..u64::MAX));
        disk.journal.sync_all(self.tree);
    }
}
