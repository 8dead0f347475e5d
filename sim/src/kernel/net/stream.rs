//! The two ends of a byte stream, as their programs see them: TCP, or a unix stream socket.
//!
//! Each end has a phase, and four flags that are only ever set.
//!
//! | Phase | Entered when | Reads | Writes |
//! |---|---|---|---|
//! | `Connecting` | A TCP connect begins | Wait | Wait |
//! | `Open` | The connect reaches a listener with room, or its answer comes back. Unix ends begin here | As the flags say | As the flags say |
//! | `Broken` | A reset arrives, or the connect is refused or times out. It is final | What had arrived, the error once, then the end | The error once, then `EPIPE` |
//!
//! | Flag | Set by | Effect |
//! |---|---|---|
//! | `finished` | The peer's end of stream arriving | Reads find the end once the buffer is empty |
//! | `read_shut` | `shutdown`, or breaking | The same |
//! | `write_shut` | `shutdown`, breaking, or a unix peer that will read no more | Writes fail with `EPIPE` |
//! | `closed` | The last descriptor closing | Bytes that arrive reset the connection. It is freed once both ends are closed |
//!
//! Bytes arrive once and in order, or the stream breaks. There are no acknowledgements, so there is no retransmission,
//! window or congestion: a cut link holds segments until it heals, and a writer has room as soon as the peer reads.
//! An end that stays cut off [times out](super::timeouts).

use std::collections::VecDeque;

use super::link::LinkId;
use super::segment::{Content, Segment};
use super::timeouts::Silence;
use super::{Address, Net, Network};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::fd::ready::{self, when};
use crate::kernel::ids::{EndId, FileId, NodeId};
use crate::kernel::time::AlarmId;

/// The bytes that one direction holds, unless the seed shrinks it.
const CAPACITY: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    Tcp,
    Unix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Connecting,
    Open,
    /// Reset, refused or timed out.
    Broken,
}

pub(super) struct Connection {
    pub medium: Medium,
    /// Invariant: neither end's `buffer` is longer.
    pub capacity: usize,
    /// By the side that sends.
    pub links: [LinkId; 2],
    pub ends: [End; 2],
}

pub(super) struct End {
    pub node: NodeId,
    pub address: Address,
    /// None before it is accepted and after it is closed.
    pub file: Option<FileId>,
    pub phase: Phase,
    pub closed: bool,
    /// The bytes sent to this end and not yet read. Invariant: the first `arrived` are readable, and `flight`
    /// accounts for the rest.
    pub buffer: VecDeque<u8>,
    pub arrived: usize,
    /// Invariant: in the order of their times of arrival.
    pub flight: VecDeque<Segment>,
    /// An alarm, or a place on a link's stalled list, will deliver the front of `flight`. Invariant: true unless
    /// `flight` is empty.
    pub delivery_is_due: bool,
    /// Invariant: `None` unless it is `Connecting`.
    pub connect_timeout: Option<AlarmId>,
    pub finished: bool,
    /// Invariant: both of these are true once it is `Broken`.
    pub read_shut: bool,
    pub write_shut: bool,
    /// Reported once, by the next call.
    pub error: Option<Errno>,
    /// Of a unix socket, the process, the user and the group at the other end.
    pub peer: Option<[u32; 3]>,
    pub silence: Silence,
}

impl End {
    /// Asserts the invariants, in constant time.
    #[inline(always)]
    pub fn debug_check(&self) {
        debug_assert!(self.arrived <= self.buffer.len(), "more bytes arrived than were sent");
        debug_assert!(!self.flight.is_empty() || self.arrived == self.buffer.len(), "bytes were sent in no segment");
        debug_assert!(self.flight.is_empty() || self.delivery_is_due, "a segment in flight has nothing to deliver it");
        debug_assert!(self.phase != Phase::Broken || (self.read_shut && self.write_shut), "a broken end is not shut");
        debug_assert!(self.phase != Phase::Open || self.connect_timeout.is_none(), "an open end may still time out");
    }
}

impl Connection {
    /// As on Linux, a socket's writer is woken only once a good part of the buffer is free.
    fn has_room(&self, toward: usize) -> bool {
        self.ends[toward].buffer.len() + self.capacity / 3 <= self.capacity
    }
}

impl Net {
    /// Those of TCP, oldest first.
    pub(super) fn connections_between(&self, a: NodeId, b: NodeId) -> Vec<u64> {
        self.connections.select(|connection| {
            let nodes = (connection.ends[0].node, connection.ends[1].node);
            connection.medium == Medium::Tcp && (nodes == (a, b) || nodes == (b, a))
        })
    }

    #[inline]
    pub(super) fn end(&self, id: EndId) -> &End {
        &self.connections[id.connection].ends[id.side]
    }

    #[inline]
    pub(super) fn end_mut(&mut self, id: EndId) -> &mut End {
        &mut self.connections[id.connection].ends[id.side]
    }

    #[inline(always)]
    pub(super) fn end_readiness(&self, id: EndId) -> u32 {
        let connection = &self.connections[id.connection];
        let end = &connection.ends[id.side];
        if end.phase == Phase::Connecting {
            return 0;
        }
        let room = when(end.write_shut || connection.has_room(1 - id.side), ready::OUT);
        let input_over = end.finished || end.read_shut;
        let over = when(input_over, ready::IN | ready::RDHUP) | when(input_over && end.write_shut, ready::HUP);
        when(end.arrived > 0, ready::IN) | room | over | when(end.error.is_some(), ready::ERR)
    }
}

impl Network<'_> {
    pub(super) fn join_ends(&mut self, medium: Medium, near: (NodeId, Address), far: (NodeId, Address)) -> [EndId; 2] {
        let links = [self.link_id(near.0, far.0), self.link_id(far.0, near.0)];
        let ends = [near, far].map(|(node, address)| End {
            node,
            address,
            file: None,
            phase: if medium == Medium::Tcp { Phase::Connecting } else { Phase::Open },
            closed: false,
            buffer: VecDeque::new(),
            arrived: 0,
            flight: VecDeque::new(),
            delivery_is_due: false,
            connect_timeout: None,
            finished: false,
            read_shut: false,
            write_shut: false,
            error: None,
            peer: None,
            silence: Silence::default(),
        });
        let connection = self.net.connections.insert(Connection { medium, capacity: CAPACITY, links, ends });
        [0, 1].map(|side| EndId { connection, side })
    }

    #[inline]
    pub(super) fn notify_end(&mut self, id: EndId, bits: u32) {
        if let Some(file) = self.net.end(id).file {
            self.files.notify(file, bits);
        }
    }

    #[inline(always)]
    pub(super) fn read_end(&mut self, id: EndId, into: &mut [u8], peek: bool) -> Result<usize> {
        let connection = &mut self.net.connections[id.connection];
        let medium = connection.medium;
        let end = &mut connection.ends[id.side];
        if end.arrived == 0 {
            if end.finished && medium == Medium::Tcp {
                return Ok(0);
            }
            let over = end.finished || end.read_shut;
            return end.error.take().map_or(if over { Ok(0) } else { Err(Errno::AGAIN) }, Err);
        }
        self.take_bytes(id, into, peek)
    }

    fn take_bytes(&mut self, id: EndId, into: &mut [u8], peek: bool) -> Result<usize> {
        let connection = &mut self.net.connections[id.connection];
        let had_room = connection.has_room(id.side);
        let end = &mut connection.ends[id.side];
        end.debug_check();
        let count = end.arrived.min(into.len());
        let (front, back) = end.buffer.as_slices();
        let (early, late) = into[..count].split_at_mut(count.min(front.len()));
        early.copy_from_slice(&front[..early.len()]);
        if !late.is_empty() {
            late.copy_from_slice(&back[..late.len()]);
        }
        if !peek {
            if count == end.buffer.len() {
                end.buffer.clear();
            } else {
                end.buffer.drain(..count);
            }
            end.arrived -= count;
            if !had_room && connection.has_room(id.side) {
                self.notify_end(id.peer(), ready::OUT);
            }
        }
        Ok(count)
    }

    #[inline(always)]
    pub(super) fn write_end(&mut self, id: EndId, bytes: &[u8]) -> Result<usize> {
        let connection = &mut self.net.connections[id.connection];
        let held = connection.ends[1 - id.side].buffer.len();
        debug_assert!(held <= connection.capacity, "a buffer has outgrown its connection");
        let (medium, room) = (connection.medium, connection.capacity - held);
        let end = &mut connection.ends[id.side];
        if let Some(error) = end.error.take_if(|_| medium == Medium::Tcp) {
            return Err(error);
        } else if end.write_shut {
            return Err(Errno::PIPE);
        } else if end.phase == Phase::Connecting {
            return Err(Errno::AGAIN);
        } else if bytes.is_empty() {
            return Ok(0);
        } else if room == 0 {
            return Err(Errno::AGAIN);
        }
        let bytes = &bytes[..bytes.len().min(room)];
        self.transmit_bytes(id, bytes);
        self.await_acknowledgement(id);
        Ok(bytes.len())
    }

    pub(super) fn shut_end(&mut self, id: EndId, read: bool, write: bool) -> Result<()> {
        let medium = self.net.connections[id.connection].medium;
        let end = self.net.end_mut(id);
        if medium == Medium::Tcp && (end.phase != Phase::Open || (end.finished && end.write_shut)) {
            return Err(Errno::NOTCONN);
        }
        end.read_shut |= read;
        if write && !std::mem::replace(&mut end.write_shut, true) {
            self.transmit(id, Content::Finish);
        }
        if read && medium == Medium::Unix {
            self.net.end_mut(id.peer()).write_shut = true;
            self.notify_end(id.peer(), ready::ANY);
        }
        self.notify_end(id, ready::ANY);
        Ok(())
    }

    /// Closes an end. `abort` resets the connection, as unread bytes also do.
    pub(super) fn close_end(&mut self, id: EndId, abort: bool) {
        let medium = self.net.connections[id.connection].medium;
        let end = self.net.end_mut(id);
        let (unread, phase, write_shut) = (end.arrived > 0, end.phase, end.write_shut);
        end.buffer.drain(..std::mem::take(&mut end.arrived));
        (end.file, end.closed) = (None, true);
        if medium != Medium::Tcp {
            self.net.abandon_parcels(id);
            let peer = self.net.end_mut(id.peer());
            (peer.finished, peer.write_shut) = (true, true);
            peer.error = (unread || abort).then_some(Errno::CONNRESET);
            self.notify_end(id.peer(), ready::ANY);
        } else if phase == Phase::Connecting || (phase == Phase::Open && (unread || abort)) {
            self.abort_end(id, Errno::CONNRESET);
        } else if !write_shut {
            self.transmit(id, Content::Finish);
        }
        self.release_if_done(id.connection);
    }

    pub(super) fn release_if_done(&mut self, connection: u64) {
        if self.net.connections[connection].ends.iter().all(|end| end.closed) {
            self.net.connections.remove(connection);
        }
    }
}
