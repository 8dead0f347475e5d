//! Sockets, pipes, eventfd and epoll, wholly in memory, with Linux's results and error numbers.
//!
//! A call that would block returns [`Errno::AGAIN`]. The caller then waits with [`Kernel::watch`] and tries again.

mod address;
mod connect;
mod datagram;
mod epoll;
mod errno;
mod file;
mod io;
mod link;
mod segment;
mod socket;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub(crate) use address::{Address, Family, ipv4_of, ipv6_of};
pub(crate) use epoll::Control;
pub(crate) use errno::{Errno, Result};
pub(crate) use file::{FIRST_FD, Fd, FileId, ready};
pub(crate) use io::Received;
pub(crate) use link::Impairment;
pub(crate) use socket::{Direction, Transport};

use super::table::Table;
use super::{Kernel, NodeId};

#[derive(Default)]
pub(super) struct Net {
    /// By descriptor, counted from [`FIRST_FD`].
    descriptors: Vec<Option<FileId>>,
    free_descriptors: BTreeSet<usize>,
    files: Table<file::File>,
    connections: Table<stream::Connection>,
    ports: FxHashMap<(NodeId, Transport, u16), Vec<FileId>>,
    /// Unix socket names. Nodes share them, as they share the file system.
    names: FxHashMap<Vec<u8>, FileId>,
    links: Vec<link::Link>,
    /// By sender and receiver.
    link_ids: FxHashMap<(NodeId, NodeId), link::LinkId>,
}

/// Something that the network has scheduled.
pub(super) enum Due {
    /// The first segment on its way to this end.
    Segment(stream::EndId),
    ConnectTimeout(stream::EndId),
    Datagram(Box<datagram::Packet>),
    /// Word that a datagram from this socket found no one listening.
    Unreachable(FileId),
}

impl Kernel {
    #[inline]
    pub(super) fn deliver(&mut self, due: Due) {
        match due {
            Due::Segment(end) => self.deliver_segments(end),
            Due::ConnectTimeout(end) => self.give_up_connecting(end),
            Due::Datagram(packet) => self.deliver_datagram(*packet),
            Due::Unreachable(file) => self.report_unreachable(file),
        }
    }
}
