//! Sockets and the links between nodes, wholly in memory, with Linux's results and error numbers.
//!
//! A socket is a device of the [file table](super::fd). It is `Idle`, `Listening`, one end of a [`stream`], or a queue
//! of [`datagram`]s. A [`link`] carries what one node sends to another, after a latency and unless it is cut.

mod address;
mod connect;
mod datagram;
mod io;
mod link;
mod parcels;
mod segment;
mod socket;
mod stream;
#[cfg(test)]
mod tests;
mod timeouts;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use address::{Address, Family, ipv4_of, ipv6_of, node_at, resolve};
pub(crate) use io::Received;
pub(crate) use link::Impairment;
pub(crate) use socket::{Direction, Farewell, Options, Socket, Transport};
pub(crate) use timeouts::KEEPALIVE;

use super::fd::Files;
use super::ids::{EndId, FileId, NodeId};
use super::nodes::Nodes;
use super::run::Run;
use super::table::Table;
use super::time::{Alarm, AlarmId, Due, Time};

/// The network's state. The sockets themselves lie in the file table, which saves each call a lookup.
#[derive(Default)]
pub(super) struct Net {
    /// Invariant: each has an end that is not yet closed.
    connections: Table<stream::Connection>,
    /// Invariant: each has an alarm that will deliver it.
    packets: Table<datagram::Packet>,
    pub(super) has_had_datagrams: bool,
    /// Invariant: no list is empty, and each socket in one is open and bound to that port.
    ports: FxHashMap<(NodeId, Transport, u16), Vec<FileId>>,
    /// The ephemeral port that each node last handed out.
    last_ports: FxHashMap<NodeId, u16>,
    /// The TCP ports at which a connect has found nothing, and those on which anything has listened.
    refused_ports: BTreeSet<u16>,
    served_ports: BTreeSet<u16>,
    /// How many sockets have been made to listen.
    listens: u64,
    /// Unix socket names. Nodes share them, as they share the file system.
    names: FxHashMap<Vec<u8>, FileId>,
    /// What each node's next crash resets: the sockets, other than pairs, that it has opened since its last.
    exposed: FxHashMap<NodeId, FxHashSet<FileId>>,
    /// By receiver, oldest first. Invariant: no queue is empty.
    parcels: FxHashMap<EndId, VecDeque<parcels::Parcel>>,
    undeliverable: Vec<FileId>,
    links: Vec<link::Link>,
    has_had_cuts: bool,
    /// By sender and receiver.
    link_ids: FxHashMap<(NodeId, NodeId), link::LinkId>,
}

impl Net {
    /// The ports at which a connect has found nothing, and on which nothing has ever listened.
    pub fn vacant_ports(&self) -> impl Iterator<Item = u16> {
        self.refused_ports.difference(&self.served_ports).copied()
    }
}

/// Acts on a [`Net`].
pub(crate) struct Network<'k> {
    pub(super) net: &'k mut Net,
    pub(super) files: Files<'k, Socket>,
}

impl Network<'_> {
    #[inline]
    pub(super) fn deliver(&mut self, due: Due) {
        match due {
            Due::Segment(end) => self.deliver_segments(end),
            Due::ConnectTimeout(end) => self.give_up_connecting(end),
            Due::Silence(end) => self.end_silence(end),
            Due::Datagram(id) => {
                let packet = self.net.packets.remove(id).expect("a datagram is delivered once");
                self.deliver_datagram(packet);
            }
            Due::Unreachable(file) => self.report_unreachable(file),
        }
    }

    #[inline(always)]
    fn run(&mut self) -> &mut Run {
        self.files.sched.run
    }

    #[inline(always)]
    fn nodes(&self) -> &Nodes {
        &self.files.sched.run.nodes
    }

    #[inline(always)]
    fn now(&self) -> Time {
        self.files.sched.run.clock.now()
    }

    #[inline(always)]
    fn schedule(&mut self, at: Time, due: Due) -> AlarmId {
        self.run().clock.set_alarm(at, Alarm::Net(due))
    }
}
