//! The kinds of fault that chaos injects, and the rules by which a disk may lose what it was given.

use serde::{Deserialize, Serialize};

/// A kind of fault that [`Sim::chaos`](crate::Sim::chaos) can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A node or a group is cut off from the others, or a node from one other, in one direction or both.
    Partition,
    /// A node's messages are slow.
    Latency,
    /// A node's connections are reset.
    Reset,
    /// A node's UDP datagrams are lost and repeated.
    Loss,
    /// A node stops while time goes on.
    Pause,
    /// A node stops at a point, in the middle of what it is doing.
    Hold,
    /// A node's wall clock steps or drifts.
    Clock,
    /// A node crashes, and later restarts.
    Crash,
    /// A node crashes, and its [disk](crate::Disk) loses some of what was not synced.
    PowerCut,
    /// Reads, writes or syncs of a node's disk fail with `EIO`, or its writes fall short.
    DiskError,
    /// A node's disk runs out of room.
    DiskFull,
    /// A node's disk stalls.
    SlowDisk,
    /// One that the scenario defines, with [`ChaosPlan::fault`](crate::ChaosPlan::fault).
    Custom,
}

impl FaultKind {
    /// Those that chaos knows how to inject.
    pub(crate) const BUILT_IN: [FaultKind; 12] = [
        FaultKind::Partition,
        FaultKind::Latency,
        FaultKind::Reset,
        FaultKind::Loss,
        FaultKind::Pause,
        FaultKind::Hold,
        FaultKind::Clock,
        FaultKind::Crash,
        FaultKind::PowerCut,
        FaultKind::DiskError,
        FaultKind::DiskFull,
        FaultKind::SlowDisk,
    ];

    pub(crate) fn is_of_disk(self) -> bool {
        matches!(self, FaultKind::PowerCut | FaultKind::DiskError | FaultKind::DiskFull | FaultKind::SlowDisk)
    }

    /// The word for it in seed files, as in `slow a`.
    pub(crate) fn verb(self) -> &'static str {
        match self {
            FaultKind::Partition => "partition",
            FaultKind::Latency => "slow",
            FaultKind::Reset => "reset",
            FaultKind::Loss => "lossy",
            FaultKind::Pause => "pause",
            FaultKind::Hold => "hold",
            FaultKind::Clock => "skew",
            FaultKind::Crash => "crash",
            FaultKind::PowerCut => "cut the power of",
            FaultKind::DiskError => "fail the disk of",
            FaultKind::DiskFull => "fill the disk of",
            FaultKind::SlowDisk => "stall the disk of",
            FaultKind::Custom => "custom",
        }
    }
}

/// What a sync promises on a [`Disk`](crate::Disk). The two differ only in names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileSystem {
    /// Syncing a file also keeps its name, and those of the folders above it, as on ext4.
    #[default]
    Ext4,
    /// A name is kept only by syncing its own folder, which is all that POSIX promises.
    Posix,
}

/// What a sweep counts a fault as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Family {
    Partition,
    Latency,
    Reset,
    Loss,
    Pause,
    Hold,
    /// Of one thread, which may be a server's.
    Stall,
    Clock,
    Crash,
    PowerCut,
    Disk,
    Signal,
    Cancellation,
    Custom,
}

impl Family {
    /// Reports hold it.
    pub fn name(self) -> &'static str {
        match self {
            Family::Partition => "partition",
            Family::Latency => "latency",
            Family::Reset => "reset",
            Family::Loss => "datagram loss",
            Family::Pause => "pause",
            Family::Hold => "hold",
            Family::Stall => "stall",
            Family::Clock => "clock",
            Family::Crash => "crash",
            Family::PowerCut => "power cut",
            Family::Disk => "disk",
            Family::Signal => "signal",
            Family::Cancellation => "cancellation",
            Family::Custom => "custom",
        }
    }
}
