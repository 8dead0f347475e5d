//! UDP and unix datagram sockets.
//!
//! Each UDP datagram between nodes has a latency of its own, so they are reordered. One that meets a cut link or a full
//! socket is dropped, and a lossy link drops or repeats it as the seed says. Unix datagrams pass at once and are never
//! dropped: their sender waits for room.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use super::io::Received;
use super::segment::Content;
use super::socket::State;
use super::{Address, Network, Transport};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::fd::ready;
use crate::kernel::ids::{FileId, NodeId};
use crate::kernel::time::Due;
use crate::model::source::Ask;
use crate::model::{Class, EventKind};

/// Linux's default receive buffer, and about what it charges for each datagram beyond its bytes.
const CAPACITY: usize = 212_992;
const OVERHEAD: usize = 768;

/// The state of a datagram socket.
#[derive(Default)]
pub(super) struct Datagrams {
    pub peer: Option<Address>,
    /// Connecting has picked its own address, which was any before.
    has_picked_address: bool,
    /// The socket that a connected unix socket sends to.
    partner: Option<FileId>,
    /// Each with its sender, and the address that it was sent to.
    queue: VecDeque<(Address, Option<IpAddr>, Vec<u8>)>,
    /// Invariant: what the datagrams in `queue` are charged.
    used: usize,
    /// The unix sockets that found this one full, to be woken when it has room.
    pub senders: Vec<FileId>,
    /// This socket is among another's `senders`.
    stalled: bool,
    pub error: Option<Errno>,
    read_shut: bool,
    write_shut: bool,
}

impl Datagrams {
    pub fn paired_with(partner: FileId) -> Datagrams {
        Datagrams { peer: Some(Address::UNNAMED), partner: Some(partner), ..Datagrams::default() }
    }

    pub fn readiness(&self) -> u32 {
        let input = if self.queue.is_empty() && !self.read_shut { 0 } else { ready::IN };
        let output = if self.stalled { 0 } else { ready::OUT };
        input | output | if self.error.is_some() { ready::ERR } else { 0 }
    }

    pub fn next_length(&self) -> usize {
        self.queue.front().map_or(0, |(.., bytes)| bytes.len())
    }

    pub fn shut(&mut self, read: bool, write: bool) -> Result<()> {
        self.read_shut |= read;
        self.write_shut |= write;
        self.peer.as_ref().map(drop).ok_or(Errno::NOTCONN)
    }

    fn receive(&mut self, into: &mut [u8], peek: bool) -> Result<Received> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let Some((from, to, bytes)) = self.queue.front() else {
            return if self.read_shut { Ok(Received::bytes(0)) } else { Err(Errno::AGAIN) };
        };
        let count = bytes.len().min(into.len());
        into[..count].copy_from_slice(&bytes[..count]);
        let received = Received { count, length: bytes.len(), from: Some(from.clone()), to: *to };
        if !peek {
            self.used -= bytes.len() + OVERHEAD;
            self.queue.pop_front();
            debug_assert_eq!(self.queue.is_empty(), self.used == 0);
        }
        Ok(received)
    }
}

#[derive(Clone)]
pub(super) struct Packet {
    origin: FileId,
    from: (NodeId, SocketAddr),
    to: (NodeId, SocketAddr),
    bytes: Vec<u8>,
    sent: u64,
}

impl Network<'_> {
    fn datagrams(&mut self, file: FileId) -> Result<&mut Datagrams> {
        match self.socket_mut(file).map(|socket| &mut socket.state) {
            Ok(State::Datagram(datagrams)) => Ok(datagrams),
            _ => Err(Errno::CONNREFUSED),
        }
    }

    pub(super) fn receive_datagram(&mut self, file: FileId, into: &mut [u8], peek: bool) -> Result<Received> {
        let datagrams = self.datagrams(file)?;
        let received = datagrams.receive(into, peek);
        if datagrams.used < CAPACITY {
            let senders = std::mem::take(&mut datagrams.senders);
            self.wake_senders(senders);
        }
        received
    }

    pub(super) fn wake_senders(&mut self, senders: Vec<FileId>) {
        for sender in senders {
            if let Ok(datagrams) = self.datagrams(sender) {
                datagrams.stalled = false;
                self.files.notify(sender, ready::OUT);
            }
        }
    }

    /// What connecting to `AF_UNSPEC` does. glibc's resolver does so between the addresses that it ranks.
    pub fn disconnect(&mut self, file: FileId) -> Result<()> {
        let datagrams = self.datagrams(file).map_err(|_| Errno::AFNOSUPPORT)?;
        (datagrams.peer, datagrams.partner) = (None, None);
        let (is_picked, socket) = (std::mem::take(&mut datagrams.has_picked_address), self.socket_mut(file)?);
        if is_picked
            && let (Some(Address::Ip(own)), Address::Ip(any)) = (&mut socket.bound, Address::unspecified(socket.family))
        {
            own.set_ip(any.ip());
        }
        Ok(())
    }

    pub(super) fn connect_datagram(&mut self, file: FileId, address: Address) -> Result<()> {
        let (peer, partner) = match address {
            Address::Unix(name) => (Address::Unix(name.clone()), Some(self.find_name(&name, Transport::Datagram)?)),
            Address::Ip(address) => {
                let (_, address) = self.destination(file, address)?;
                let is_fixed = matches!(self.socket(file)?.bound, Some(Address::Ip(own)) if !own.ip().is_unspecified());
                self.datagrams(file)?.has_picked_address |= !is_fixed;
                let source = self.source_address(file, address)?;
                self.socket_mut(file)?.bound = Some(Address::Ip(source));
                (Address::Ip(address), None)
            }
        };
        let datagrams = self.datagrams(file)?;
        (datagrams.peer, datagrams.partner) = (Some(peer), partner);
        Ok(())
    }

    /// The address that the socket's datagrams to `to` come from. Binds it if need be.
    fn source_address(&mut self, file: FileId, to: SocketAddr) -> Result<SocketAddr> {
        let socket = self.socket(file)?;
        if socket.bound.is_none() {
            self.bind(file, Address::unspecified(socket.family))?;
        }
        let Some(Address::Ip(mut source)) = self.socket(file)?.bound else { return Err(Errno::INVAL) };
        if source.ip().is_unspecified() {
            source.set_ip(self.source_ip(self.files.table.node_of(file), to.ip()));
        }
        Ok(source)
    }

    pub(super) fn send_datagram(&mut self, file: FileId, bytes: &[u8], to: Option<Address>) -> Result<usize> {
        let to = to.map(|to| self.socket(file)?.accept_peer(to)).transpose()?;
        let datagrams = self.datagrams(file)?;
        if let Some(error) = datagrams.error.take().or(datagrams.write_shut.then_some(Errno::PIPE)) {
            return Err(error);
        }
        let partner = datagrams.partner.filter(|_| to.is_none());
        match to.or_else(|| datagrams.peer.clone()) {
            Some(Address::Ip(to)) => self.send_udp(file, bytes, to)?,
            Some(Address::Unix(_)) if bytes.len() > CAPACITY => return Err(Errno::MSGSIZE),
            Some(Address::Unix(name)) => {
                let target = partner.map_or_else(|| self.find_name(&name, Transport::Datagram), Ok)?;
                self.send_unix(file, bytes, target)?;
            }
            None if self.socket(file)?.family == super::Family::Unix => return Err(Errno::NOTCONN),
            None => return Err(Errno::DESTADDRREQ),
        }
        Ok(bytes.len())
    }

    /// Unlike UDP, this makes the sender wait for room.
    fn send_unix(&mut self, origin: FileId, bytes: &[u8], target: FileId) -> Result<()> {
        let datagrams = self.datagrams(target)?;
        if datagrams.used >= CAPACITY {
            if !datagrams.senders.contains(&origin) {
                datagrams.senders.push(origin);
            }
            self.datagrams(origin)?.stalled = true;
            return Err(Errno::AGAIN);
        }
        let (sender, receiver) = (self.files.table.node_of(origin), self.files.table.node_of(target));
        if sender != receiver {
            let sent = self.record_send(sender, receiver, Content::Bytes(bytes.len()), bytes);
            self.record_receive(sender, receiver, Content::Bytes(bytes.len()), sent);
        }
        self.post(target, self.local_address(origin)?, None, bytes.to_vec())
    }

    fn send_udp(&mut self, origin: FileId, bytes: &[u8], to: SocketAddr) -> Result<()> {
        let sender = self.files.table.node_of(origin);
        let (receiver, to) = self.destination(origin, to)?;
        if bytes.len() > if to.is_ipv4() { 65_507 } else { 65_527 } {
            return Err(Errno::MSGSIZE);
        }
        let from = (sender, self.source_address(origin, to)?);
        let sent = self.record_send(sender, receiver, Content::Bytes(bytes.len()), bytes);
        let packet = Packet { origin, from, to: (receiver, to), bytes: bytes.to_vec(), sent };
        if sender == receiver {
            self.deliver_datagram(packet);
            return Ok(());
        }
        for _ in 0..self.draw_copies(sender, receiver) {
            let link = self.link_id(sender, receiver);
            let at = self.now() + self.draw_latency(link);
            let copy = self.net.packets.insert(packet.clone());
            self.schedule(at, Due::Datagram(copy));
        }
        Ok(())
    }

    /// How many times a datagram arrives.
    fn draw_copies(&mut self, sender: NodeId, receiver: NodeId) -> usize {
        self.net.has_had_datagrams = true;
        let link = self.link(sender, receiver);
        if link.is_cut() {
            return 0;
        }
        let loss = link.loss();
        for (fate, copies) in [("lost", 0), ("repeated", 2)].into_iter().filter(|_| loss > 0.0) {
            let text = format!("datagram to {} {fate}", self.nodes().name(receiver));
            if self.run().choose(sender, Class::Scenario, &text, &Ask::Flag(loss)) != 0 {
                self.run().say(sender, EventKind::Fault, None, &text);
                return copies;
            }
        }
        1
    }

    pub(super) fn deliver_datagram(&mut self, packet: Packet) {
        let Packet { origin, from: (sender, from), to: (receiver, to), bytes, sent } = packet;
        if self.link(sender, receiver).is_cut() {
            return;
        }
        self.record_receive(sender, receiver, Content::Bytes(bytes.len()), sent);
        let from = Address::Ip(from);
        let target = self.find_socket(receiver, Transport::Datagram, to).filter(|&target| {
            self.datagrams(target).is_ok_and(|datagrams| datagrams.peer.as_ref().is_none_or(|peer| *peer == from))
        });
        match target {
            Some(target) if self.datagrams(target).is_ok_and(|datagrams| datagrams.used < CAPACITY) => {
                self.post(target, from, Some(to.ip()), bytes).expect("the socket was just found");
            }
            Some(_) => {}
            None if !self.datagrams(origin).is_ok_and(|datagrams| datagrams.peer == Some(Address::Ip(to)))
                && !self.socket(origin).is_ok_and(|socket| socket.options.reports_errors) => {}
            None if sender == receiver => self.report_unreachable(origin),
            None if self.link(receiver, sender).is_cut() => {}
            None => {
                let back = self.link_id(receiver, sender);
                let at = self.now() + self.draw_latency(back);
                self.schedule(at, Due::Unreachable(origin));
            }
        }
    }

    fn post(&mut self, target: FileId, from: Address, to: Option<IpAddr>, bytes: Vec<u8>) -> Result<()> {
        let family = self.socket(target).map_err(|_| Errno::CONNREFUSED)?.family;
        let datagrams = self.datagrams(target)?;
        datagrams.used += bytes.len() + OVERHEAD;
        datagrams.queue.push_back((from.seen_by(family), to, bytes));
        self.files.notify(target, ready::IN);
        Ok(())
    }

    pub(super) fn report_unreachable(&mut self, file: FileId) {
        if let Ok(datagrams) = self.datagrams(file) {
            datagrams.error = Some(Errno::CONNREFUSED);
            self.files.notify(file, ready::ANY);
        }
    }
}
