//! A node's disk, and its faults.

use std::fmt::Arguments;
use std::ops::RangeBounds;
use std::path::Path;
use std::time::Duration;

use super::{Fault, Node, span};
use crate::kernel::disk::{Access, Trouble};
use crate::kernel::{Kernel, NodeId, Trigger};
use crate::model::Family;
use crate::model::FileSystem;
use crate::sys::{self, kernel};

/// A folder that outlives its node's crashes, and that a [power cut](Node::power_cut) leaves as a real disk might.
///
/// Code uses it as any other folder: through std, tokio, `mmap` or C. Its faults apply to whoever does so.
///
/// ```
/// # fn scenario(sim: rerace::Sim) -> std::io::Result<()> {
/// let node = sim.node("store");
/// let path = node.disk().path().join("wal");
/// std::fs::write(&path, "never synced")?;
/// node.power_cut().heal();
/// // In some seeds the file is now missing, empty, or full of zeros.
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    node: NodeId,
    path: &'static Path,
}

impl Node {
    /// The node's disk, which is made empty on first use. From then on [chaos](crate::Sim::chaos) offers its faults.
    pub fn disk(&self) -> Disk {
        Disk { node: self.id(), path: sys::disk_path(self.id()) }
    }
}

impl Disk {
    /// The folder. It has the same name in every run.
    pub fn path(&self) -> &'static Path {
        self.path
    }

    /// Sets what a sync promises from now on. The default is [`FileSystem::Ext4`].
    pub fn file_system(&self, file_system: FileSystem) -> Disk {
        kernel(|kernel| kernel.disks.set_file_system(self.node, file_system));
        *self
    }

    /// Makes all that is on it durable, such as the files that a scenario has put there for its node. This never fails,
    /// stalls, or counts as a point.
    pub fn sync(&self) {
        sys::sync_disk(self.node);
    }

    /// Fails each read, write and sync with `EIO`, with this probability. What a failed sync should have kept may be
    /// gone after a power cut, though reads still show it and later syncs succeed.
    ///
    /// # Panics
    /// Unless the probability is from 0 to 1.
    #[track_caller]
    pub fn errors(&self, probability: f64) -> Fault {
        assert!((0.0..=1.0).contains(&probability), "the probability of an error is {probability}, not from 0 to 1");
        self.trouble(format_args!("the disk fails calls"), |_| Trouble::Errors(Access::ANY, probability))
    }

    /// Fails every call whose name contains this text with `EIO`. A call is named by its verb and its file, as in
    /// `fsync wal`.
    pub fn errors_at(&self, call: &str) -> Fault {
        self.trouble(format_args!("the disk fails {call}"), |_| Trouble::ErrorsAt(call.to_owned()))
    }

    /// Lets the seed fail one read, write or sync with `EIO`, or none. Late calls are as likely as early ones.
    pub fn one_error(&self) -> Fault {
        let node = self.node;
        self.trouble(format_args!("the disk may fail a call"), |kernel| {
            Trouble::OneError(kernel.sched().arm_hold(node, Trigger::Failure))
        })
    }

    /// Lets the seed have a write take only some of its bytes, which is no error.
    pub fn short_writes(&self) -> Fault {
        self.trouble(format_args!("the disk's writes fall short"), |_| Trouble::ShortWrites)
    }

    /// Leaves room for files to take this many more bytes, and as many as are freed. The write that fills it falls
    /// short. Then writes past a file's end or into a hole fail with `ENOSPC`, and so do new files and folders.
    pub fn full(&self, room: u64) -> Fault {
        self.trouble(format_args!("the disk has room for {room} bytes"), |_| Trouble::Full(room))
    }

    /// Has each read, write and sync take simulated time, which the seed picks from the range. Healing ends the wait.
    ///
    /// # Panics
    /// If the range is reversed or has no end.
    #[track_caller]
    pub fn slow(&self, range: impl RangeBounds<Duration>) -> Fault {
        let (first, last) = span(range);
        self.trouble(format_args!("the disk is slow"), |_| Trouble::Slow(Access::ANY, first, last))
    }

    pub(super) fn trouble(&self, text: Arguments<'_>, trouble: impl FnOnce(&mut Kernel) -> Trouble) -> Fault {
        let node = self.node;
        Fault::new(node, Family::Disk, text, "disk healed", |step| {
            kernel(|kernel| {
                let trouble = trouble(kernel);
                kernel.storage().begin_trouble(node, step, trouble);
            });
            move || kernel(|kernel| kernel.storage().end_trouble(node, step))
        })
    }
}
