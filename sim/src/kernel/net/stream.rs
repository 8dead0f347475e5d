//! The two ends of a byte stream, as their programs see them: TCP, a unix stream socket or a pipe.

use std::collections::VecDeque;

use super::link::LinkId;
use super::segment::{Content, Segment};
use super::{Address, Errno, FileId, Result, ready};
use crate::kernel::alarms::AlarmId;
use crate::kernel::{Kernel, NodeId};

/// Writes to a pipe of up to this many bytes are never torn.
const PIPE_BUF: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::kernel) struct EndId {
    pub(super) connection: u64,
    /// 0 connected, 1 accepted.
    pub(super) side: usize,
}

impl EndId {
    pub(super) fn peer(self) -> EndId {
        EndId { side: 1 - self.side, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    Tcp,
    Unix,
    Pipe,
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
    /// The most bytes that one direction holds, in flight and unread together.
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
    /// The bytes sent to this end and not yet read. The first `arrived` are readable; `flight` accounts for the rest.
    pub buffer: VecDeque<u8>,
    pub arrived: usize,
    pub flight: VecDeque<Segment>,
    /// An alarm, or a place on a link's stalled list, will deliver the front of `flight`.
    pub expecting: bool,
    pub connect_timeout: Option<AlarmId>,
    pub finished: bool,
    pub read_shut: bool,
    pub write_shut: bool,
    /// Reported once, by the next call.
    pub error: Option<Errno>,
}

impl Connection {
    /// As on Linux, a socket's writer is woken only once a good part of the buffer is free.
    fn has_room(&self, toward: usize) -> bool {
        let needed = if self.medium == Medium::Pipe { PIPE_BUF } else { self.capacity / 3 };
        self.ends[toward].buffer.len() + needed <= self.capacity
    }
}

impl Kernel {
    #[inline]
    pub(super) fn end(&self, id: EndId) -> &End {
        &self.net.connections[id.connection].ends[id.side]
    }

    #[inline]
    pub(super) fn end_mut(&mut self, id: EndId) -> &mut End {
        &mut self.net.connections[id.connection].ends[id.side]
    }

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
            expecting: false,
            connect_timeout: None,
            finished: false,
            read_shut: false,
            write_shut: false,
            error: None,
        });
        let capacity = if medium == Medium::Pipe { 64 << 10 } else { 256 << 10 };
        let connection = self.net.connections.insert(Connection { medium, capacity, links, ends });
        [0, 1].map(|side| EndId { connection, side })
    }

    #[inline]
    pub(super) fn notify_end(&mut self, id: EndId, bits: u32) {
        if let Some(file) = self.end(id).file {
            self.notify(file, bits);
        }
    }

    #[inline(always)]
    pub(super) fn end_readiness(&self, id: EndId) -> u32 {
        let connection = &self.net.connections[id.connection];
        let end = &connection.ends[id.side];
        let when = |holds: bool, bits: u32| if holds { bits } else { 0 };
        let data = when(end.arrived > 0, ready::IN);
        let room = when(end.write_shut || connection.has_room(1 - id.side), ready::OUT);
        let input_over = end.finished || end.read_shut;
        match (connection.medium, end.phase) {
            (_, Phase::Connecting) => 0,
            (Medium::Pipe, _) if id.side == 0 => data | when(end.finished, ready::HUP),
            (Medium::Pipe, _) => room | when(end.write_shut, ready::ERR),
            _ => {
                let over = when(input_over, ready::IN | ready::RDHUP) | when(input_over && end.write_shut, ready::HUP);
                data | room | over | when(end.error.is_some(), ready::ERR)
            }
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
            let over = end.finished || end.read_shut || (into.is_empty() && medium == Medium::Pipe);
            return end.error.take().map_or(if over { Ok(0) } else { Err(Errno::AGAIN) }, Err);
        }
        self.take_bytes(id, into, peek)
    }

    fn take_bytes(&mut self, id: EndId, into: &mut [u8], peek: bool) -> Result<usize> {
        let connection = &mut self.net.connections[id.connection];
        let had_room = connection.has_room(id.side);
        let end = &mut connection.ends[id.side];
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
        let (medium, room) = (connection.medium, connection.capacity - connection.ends[1 - id.side].buffer.len());
        let end = &mut connection.ends[id.side];
        if let Some(error) = end.error.take_if(|_| medium == Medium::Tcp) {
            return Err(error);
        } else if end.write_shut {
            return Err(Errno::PIPE);
        } else if end.phase == Phase::Connecting {
            return Err(Errno::AGAIN);
        } else if bytes.is_empty() {
            return Ok(0);
        } else if room == 0 || (medium == Medium::Pipe && room < bytes.len() && bytes.len() <= PIPE_BUF) {
            return Err(Errno::AGAIN);
        }
        let bytes = &bytes[..bytes.len().min(room)];
        self.transmit_bytes(id, bytes);
        Ok(bytes.len())
    }

    pub(super) fn shut_end(&mut self, id: EndId, read: bool, write: bool) -> Result<()> {
        let medium = self.net.connections[id.connection].medium;
        let end = self.end_mut(id);
        if medium == Medium::Tcp && (end.phase != Phase::Open || (end.finished && end.write_shut)) {
            return Err(Errno::NOTCONN);
        }
        end.read_shut |= read;
        if write && !std::mem::replace(&mut end.write_shut, true) {
            self.transmit(id, Content::Finish);
        }
        if read && medium == Medium::Unix {
            self.end_mut(id.peer()).write_shut = true;
            self.notify_end(id.peer(), ready::ANY);
        }
        self.notify_end(id, ready::ANY);
        Ok(())
    }

    /// Closes an end. `abort` resets the connection, as unread bytes also do.
    pub(super) fn close_end(&mut self, id: EndId, abort: bool) {
        let medium = self.net.connections[id.connection].medium;
        let end = self.end_mut(id);
        let (unread, phase, write_shut) = (end.arrived > 0, end.phase, end.write_shut);
        end.buffer.drain(..std::mem::take(&mut end.arrived));
        (end.file, end.closed) = (None, true);
        if medium != Medium::Tcp {
            let peer = self.end_mut(id.peer());
            (peer.finished, peer.write_shut) = (true, true);
            peer.error = ((unread || abort) && medium == Medium::Unix).then_some(Errno::CONNRESET);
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
