//! The names by which the kernel's parts refer to each other's objects.

/// A node. They count up in the order in which they were first named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub u16);

impl NodeId {
    pub const MAIN: NodeId = NodeId(0);
    /// As many as 127.77.0.0/16 has room for.
    pub const LIMIT: usize = 65_000;

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// A thread. They count up from zero, and none is used twice.
pub(crate) type ThreadId = u32;

pub(crate) type HoldId = u64;

/// An open file, which may have several descriptors.
pub(crate) type FileId = u64;

/// A datagram in flight.
pub(super) type PacketId = u64;

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EndId {
    pub connection: u64,
    /// 0 connected, 1 accepted.
    pub side: usize,
}

impl EndId {
    #[inline(always)]
    pub fn peer(self) -> EndId {
        EndId { side: 1 - self.side, ..self }
    }
}
