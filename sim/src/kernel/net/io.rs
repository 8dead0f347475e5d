//! Reading and writing any kind of socket.

use std::collections::VecDeque;
use std::net::IpAddr;

use super::socket::{Socket, State};
use super::{Address, Family, Net, Network};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::fd::{Readiness, ready};
use crate::kernel::ids::{EndId, FileId};

pub(crate) struct Received {
    /// The bytes copied.
    pub count: usize,
    /// The size of the whole datagram, which is more than `count` if it did not fit.
    pub length: usize,
    /// A datagram's sender.
    pub from: Option<Address>,
    /// The address that a UDP datagram was sent to.
    pub to: Option<IpAddr>,
}

impl Received {
    pub fn bytes(count: usize) -> Received {
        Received { count, length: count, from: None, to: None }
    }
}

impl Readiness<Socket> for Net {
    #[inline(always)]
    fn readiness(&self, socket: &Socket) -> u32 {
        match &socket.state {
            State::Stream(end) => self.end_readiness(*end),
            State::Idle => ready::OUT | ready::HUP,
            State::Listening(backlog) => ready::when(!backlog.ready.is_empty(), ready::IN),
            State::Datagram(datagrams) => datagrams.readiness(),
        }
    }
}

impl Net {
    /// The bytes that a read would find.
    pub(in crate::kernel) fn unread(&self, socket: &Socket) -> usize {
        match &socket.state {
            State::Stream(end) => self.end(*end).arrived,
            State::Datagram(datagrams) => datagrams.next_length(),
            _ => 0,
        }
    }
}

impl Network<'_> {
    #[inline]
    pub(in crate::kernel) fn receive(&mut self, file: FileId, into: &mut [u8], peek: bool) -> Result<Received> {
        let socket = self.socket(file)?;
        match socket.state {
            State::Stream(end) if socket.records.is_some() => self.read_record(file, end, into, peek),
            State::Stream(end) => self.read_end(end, into, peek).map(Received::bytes),
            State::Datagram(_) => self.receive_datagram(file, into, peek),
            _ if socket.family == Family::Unix => Err(Errno::INVAL),
            State::Idle | State::Listening(_) => Err(Errno::NOTCONN),
        }
    }

    #[inline]
    pub(in crate::kernel) fn send(&mut self, file: FileId, bytes: &[u8], to: Option<Address>) -> Result<usize> {
        let socket = self.socket(file)?;
        match socket.state {
            State::Stream(end) if socket.records.is_some() => self.write_record(end, bytes),
            State::Stream(end) => self.write_end(end, bytes),
            State::Datagram(_) => self.send_datagram(file, bytes, to),
            _ if socket.family == Family::Unix => Err(Errno::NOTCONN),
            State::Idle | State::Listening(_) => Err(Errno::PIPE),
        }
    }

    fn records(&mut self, file: Option<FileId>) -> Option<&mut VecDeque<usize>> {
        self.socket_mut(file?).ok()?.records.as_mut()
    }

    /// What does not fit is lost.
    fn read_record(&mut self, file: FileId, end: EndId, into: &mut [u8], peek: bool) -> Result<Received> {
        let records = self.records(Some(file)).expect("it keeps records");
        let Some(length) = (if peek { records.front().copied() } else { records.pop_front() }) else {
            return self.read_end(end, &mut [], peek).map(Received::bytes);
        };
        let (mut whole, count) = (vec![0; length], length.min(into.len()));
        if length > 0 {
            self.read_end(end, &mut whole, peek)?;
        }
        into[..count].copy_from_slice(&whole[..count]);
        Ok(Received { length, ..Received::bytes(count) })
    }

    /// Writes all or nothing.
    fn write_record(&mut self, end: EndId, bytes: &[u8]) -> Result<usize> {
        let (capacity, peer) = (self.net.connections[end.connection].capacity, self.net.end(end.peer()));
        let reader = peer.file;
        if bytes.len() > capacity {
            return Err(Errno::MSGSIZE);
        } else if peer.buffer.len() + bytes.len() > capacity && !self.net.end(end).write_shut {
            return Err(Errno::AGAIN);
        }
        self.write_end(end, bytes).inspect(|&count| self.records(reader).into_iter().for_each(|it| it.push_back(count)))
    }

    /// The end behind a file, if that is a connected stream socket that never blocks.
    #[inline(always)]
    fn polled_end(&self, file: FileId) -> Option<EndId> {
        match self.files.table.polled_device(file)? {
            &Socket { state: State::Stream(end), records: None, .. } if !self.net.carries_files() => Some(end),
            _ => None,
        }
    }

    /// A short cut to [`receive`](Network::receive) for the sockets of an event loop. `None` for any other file.
    #[inline(always)]
    pub fn receive_polled(&mut self, file: FileId, into: &mut [u8]) -> Option<Result<usize>> {
        Some(self.read_end(self.polled_end(file)?, into, false))
    }

    /// The same for [`send`](Network::send). A send is a point, so this is also `None` if one could have an effect.
    #[inline(always)]
    pub fn send_polled(&mut self, file: FileId, bytes: &[u8]) -> Option<Result<usize>> {
        let end = self.polled_end(file).filter(|_| !self.files.sched.threads.heeds_points())?;
        Some(self.write_end(end, bytes))
    }
}
