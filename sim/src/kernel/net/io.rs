//! Reading and writing any kind of socket.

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
    pub(in crate::kernel) fn bytes(count: usize) -> Received {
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
            State::Stream(end) => self.write_end(end, bytes),
            State::Datagram(_) => self.send_datagram(file, bytes, to),
            _ if socket.family == Family::Unix => Err(Errno::NOTCONN),
            State::Idle | State::Listening(_) => Err(Errno::PIPE),
        }
    }

    /// The end behind a file, if that is a connected stream socket that never blocks.
    #[inline(always)]
    fn polled_end(&self, file: FileId) -> Option<EndId> {
        if let State::Stream(end) = self.files.table.polled_device(file)?.state { Some(end) } else { None }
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
