//! A file call as a point and an event, and the troubles that it may meet on a disk.
//!
//! Off a disk, only calls that change or sync something are points, and SQLite's are not: its statements are.

use std::fmt::Arguments;

use super::mapping;
use crate::kernel::disk::{Access, Entry, InodeId, Tree};
use crate::kernel::{Call, Kernel, NodeId, Object, Result};
use crate::model::EventKind;
use crate::model::source::PointKind;
use crate::sys::{checkpoint, kernel, local, wait_until};

/// What a call is about.
pub(super) enum Subject<'a> {
    File(InodeId),
    Name(&'a Entry),
    /// From the first to the second.
    Names(&'a Entry, &'a Entry),
    Disk(NodeId),
}

impl Subject<'_> {
    fn disk(&self, tree: &Tree) -> Option<NodeId> {
        match *self {
            Subject::File(inode) => tree.disk_of(inode),
            Subject::Name(entry) | Subject::Names(_, entry) => tree.disk_of(entry.folder),
            Subject::Disk(node) => Some(node),
        }
    }

    fn title(&self, kernel: &Kernel) -> String {
        let tree = &kernel.disks.tree;
        match *self {
            Subject::File(inode) => tree.title(inode),
            Subject::Name(entry) => tree.title_of(entry),
            Subject::Names(from, to) => format!("{} to {}", tree.title_of(from), tree.title_of(to)),
            Subject::Disk(node) => format!("the disk of {}", kernel.run.nodes.name(node)),
        }
    }
}

pub(super) struct FileCall {
    /// As in `fsync wal`. Empty if it is not a point.
    name: String,
    pub disk: Option<NodeId>,
    access: Access,
}

impl FileCall {
    /// Reaches the call's point, and waits for a slow disk. Other threads may run meanwhile.
    pub fn reach(verb: &str, subject: Subject<'_>, access: Access, only_reads: bool) -> FileCall {
        let (is_sqlite, is_locked) = local::with(|local| (local.sqlite_calls.get() > 0, local.sqlite_locks.get() > 0));
        let call = kernel(|kernel| {
            let disk = subject.disk(&kernel.disks.tree);
            let is_point = disk.is_some() || !(only_reads || is_sqlite || is_locked);
            let name = if is_point { format!("{verb} {}", subject.title(kernel)) } else { String::new() };
            FileCall { name, disk, access }
        });
        // To stop under a lock that all of SQLite shares would stop every node that uses it.
        if !call.name.is_empty() && !is_locked {
            checkpoint(&call.name, if only_reads { PointKind::Call } else { PointKind::Boundary });
            call.disk.into_iter().for_each(|disk| call.stall(disk));
        }
        call
    }

    fn stall(&self, disk: NodeId) {
        let stall = kernel(|kernel| {
            let (delay, fault) = kernel.storage().delay(disk, &self.name, self.access)?;
            let step = kernel.run.say(kernel.current_node(), EventKind::Fault, None, &format!("{} stalls", self.name));
            Some((kernel.now() + delay, fault, step))
        });
        let Some((until, fault, step)) = stall else { return };
        wait_until(|kernel| {
            let is_over = kernel.now() >= until || !kernel.disks.is_troubled(disk, fault);
            if is_over {
                kernel.run.say(kernel.current_node(), EventKind::Heal, Some(step), "the disk answers");
            } else {
                kernel.sched().wait(Object::Disk(disk), Call::Disk, Some(until));
            }
            is_over.then_some(())
        });
    }

    /// Takes the call's step, and returns its number, or the error that the disk gives in place of the call.
    pub fn begin(&self, kernel: &mut Kernel, detail: Arguments<'_>) -> Result<u64> {
        if self.name.is_empty() {
            return Ok(0);
        }
        mapping::report_writes(kernel);
        let step = kernel.run.say(kernel.current_node(), EventKind::Point, None, &format!("{}{detail}", self.name));
        self.disk.map_or(Ok(()), |disk| kernel.storage().admit(disk, &self.name, self.access)).map(|()| step)
    }

    /// See [`Storage::fit`](crate::kernel::disk::Storage::fit).
    pub fn fit(&self, kernel: &mut Kernel, count: u64, free: u64) -> Result<u64> {
        self.disk.map_or(Ok(count), |disk| kernel.storage().fit(disk, &self.name, count, free))
    }

    /// Fails unless the disk has room for this many more bytes.
    pub fn reserve(&self, kernel: &mut Kernel, bytes: u64) -> Result<()> {
        self.disk.map_or(Ok(()), |disk| kernel.storage().reserve(disk, &self.name, bytes))
    }
}
