//! Making connections: listen, connect and accept.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::segment::Content;
use super::socket::{Socket, State};
use super::stream::{Medium, Phase};
use super::{Address, Family, Network, Transport, node_at};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::fd::ready;
use crate::kernel::ids::{EndId, FileId, NodeId};
use crate::kernel::time::Due;
use crate::model::Class;
use crate::model::source::Ask;

/// Linux's default: six retries, each waiting twice as long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(127);

/// Linux's default for `somaxconn`.
const LONGEST_BACKLOG: u32 = 4096;

#[derive(Default)]
pub(super) struct Backlog {
    /// As on Linux, it takes one connection more than this.
    limit: usize,
    pub ready: VecDeque<EndId>,
    /// TCP connects that found it full. They get no answer until there is room, and may have been given up by then.
    pub unanswered: VecDeque<EndId>,
}

impl Network<'_> {
    pub fn listen(&mut self, file: FileId, limit: u32) -> Result<()> {
        let limit = limit.min(LONGEST_BACKLOG) as usize;
        let socket = self.socket_mut(file)?;
        let family = socket.family;
        match &mut socket.state {
            State::Listening(backlog) => {
                backlog.limit = limit;
                return Ok(());
            }
            State::Datagram(_) => return Err(Errno::OPNOTSUPP),
            State::Stream(_) => return Err(Errno::INVAL),
            State::Idle if socket.bound.is_some() => {
                if let Some(Address::Ip(address)) = socket.bound
                    && self.is_taken(file, address, true)?
                {
                    return Err(Errno::ADDRINUSE);
                }
            }
            State::Idle if family == Family::Unix => return Err(Errno::INVAL),
            State::Idle => self.bind(file, Address::unspecified(family))?,
        }
        self.socket_mut(file)?.state = State::Listening(Backlog { limit, ..Backlog::default() });
        if let Some(Address::Ip(address)) = self.socket(file)?.bound {
            self.net.served_ports.insert(address.port());
        }
        self.net.listens += 1;
        Ok(())
    }

    /// How many sockets have been made to listen in the run.
    pub fn listens(&self) -> u64 {
        self.net.listens
    }

    /// Starts a connection. For TCP that gives [`Errno::INPROGRESS`], and [`connected`](Network::connected) follows it.
    pub fn connect(&mut self, file: FileId, address: Address) -> Result<()> {
        let socket = self.socket(file)?;
        let address = socket.accept_peer(address)?;
        match (&socket.state, address) {
            (State::Idle, Address::Ip(address)) => self.connect_tcp(file, address),
            (State::Idle, Address::Unix(name)) => self.connect_unix(file, name),
            (State::Datagram(_), address) => self.connect_datagram(file, address),
            (State::Listening(_), _) => Err(Errno::ISCONN),
            (State::Stream(_), _) => match self.connected(file) {
                Ok(()) => Err(Errno::ISCONN),
                Err(Errno::AGAIN) => Err(Errno::ALREADY),
                failed => failed,
            },
        }
    }

    /// How a connect ended, or [`Errno::AGAIN`] if it has not. After a failure the socket may try again.
    pub fn connected(&mut self, file: FileId) -> Result<()> {
        let State::Stream(id) = self.socket(file)?.state else { return Err(Errno::NOTCONN) };
        let end = self.net.end_mut(id);
        match end.phase {
            Phase::Connecting => Err(Errno::AGAIN),
            Phase::Open => Ok(()),
            Phase::Broken => {
                let error = end.error.take().unwrap_or(Errno::CONNABORTED);
                self.close_end(id, true);
                self.socket_mut(file)?.state = State::Idle;
                Err(error)
            }
        }
    }

    /// The node that a packet from this socket reaches, and the address that it then bears.
    pub(super) fn destination(&self, file: FileId, mut address: SocketAddr) -> Result<(NodeId, SocketAddr)> {
        let from = self.files.table.node_of(file);
        if address.ip().is_unspecified() {
            address.set_ip(self.source_ip(from, address.ip()));
        }
        let to = self.route(from, address.ip()).ok_or(Errno::NETUNREACH)?;
        match self.socket(file)?.bound {
            // A loopback address cannot leave its node.
            Some(Address::Ip(own))
                if to != from && !own.ip().is_unspecified() && node_at(self.nodes(), own.ip()).is_none() =>
            {
                Err(Errno::INVAL)
            }
            _ => Ok((to, address)),
        }
    }

    fn connect_tcp(&mut self, file: FileId, address: SocketAddr) -> Result<()> {
        let node = self.files.table.node_of(file);
        let (target, address) = self.destination(file, address)?;
        let source = self.source_ip(node, address.ip());
        let local = match self.socket(file)?.bound {
            Some(Address::Ip(bound)) if bound.ip().is_unspecified() => SocketAddr::new(source, bound.port()),
            Some(Address::Ip(bound)) => bound,
            _ => SocketAddr::new(source, self.free_port(node, Transport::Stream)?),
        };
        let [near, _] = self.join_ends(Medium::Tcp, (node, Address::Ip(local)), (target, Address::Ip(address)));
        self.attach(file, near)?;
        if target != node {
            // A small buffer is what gives a program short writes. This goes down to 4 KiB, near Linux's least.
            let label = format!("net buffer halvings to {}", self.nodes().name(target));
            let halvings = self.run().choose(node, Class::Network, &label, &Ask::Noise { last: 6 });
            self.net.connections[near.connection].capacity >>= halvings;
        }
        let timeout = self.schedule(self.now() + CONNECT_TIMEOUT, Due::ConnectTimeout(near));
        self.net.end_mut(near).connect_timeout = Some(timeout);
        self.transmit(near, Content::Connect);
        Err(Errno::INPROGRESS)
    }

    fn connect_unix(&mut self, file: FileId, name: Vec<u8>) -> Result<()> {
        let listener = self.find_name(&name, Transport::Stream)?;
        if !matches!(self.socket(listener)?.state, State::Listening(_)) {
            return Err(Errno::CONNREFUSED);
        }
        let near = (self.files.table.node_of(file), self.local_address(file)?);
        let [near, far] = self.join_ends(Medium::Unix, near, (self.files.table.node_of(listener), Address::Unix(name)));
        for (end, socket) in [(near, listener), (far, file)] {
            self.net.end_mut(end).peer = self.socket(socket)?.options.credentials;
        }
        self.queue_for_accept(listener, far);
        self.attach(file, near)
    }

    pub(super) fn find_name(&self, name: &[u8], transport: Transport) -> Result<FileId> {
        let &file = self.net.names.get(name).ok_or(Errno::CONNREFUSED)?;
        if self.socket(file)?.transport == transport { Ok(file) } else { Err(Errno::PROTOTYPE) }
    }

    fn attach(&mut self, file: FileId, end: EndId) -> Result<()> {
        self.net.end_mut(end).file = Some(file);
        self.socket_mut(file)?.state = State::Stream(end);
        Ok(())
    }

    fn backlog(&mut self, listener: FileId) -> Result<&mut Backlog> {
        match &mut self.socket_mut(listener)?.state {
            State::Listening(backlog) => Ok(backlog),
            State::Datagram(_) => Err(Errno::OPNOTSUPP),
            _ => Err(Errno::INVAL),
        }
    }

    fn queue_for_accept(&mut self, listener: FileId, end: EndId) {
        if let Ok(backlog) = self.backlog(listener) {
            backlog.ready.push_back(end);
            self.files.notify(listener, ready::IN);
        }
    }

    /// A connect has reached the node of this end.
    pub(super) fn answer_connect(&mut self, id: EndId) {
        let end = self.net.end(id);
        let Address::Ip(address) = end.address else { return };
        let Some(listener) = self.find_socket(end.node, Transport::Stream, address) else {
            self.net.refused_ports.insert(address.port());
            return self.abort_end(id, Errno::CONNREFUSED);
        };
        if let Ok(backlog) = self.backlog(listener)
            && backlog.ready.len() > backlog.limit
        {
            return backlog.unanswered.push_back(id);
        }
        self.net.end_mut(id).phase = Phase::Open;
        self.transmit(id, Content::Accept);
        self.queue_for_accept(listener, id);
    }

    /// Answers a connect that once found a full backlog. False if it has been given up.
    pub(super) fn answer_late(&mut self, id: EndId) -> bool {
        let waits = self.net.connections.get(id.connection).is_some() && self.net.end(id).phase == Phase::Connecting;
        if waits {
            self.answer_connect(id);
        }
        waits
    }

    pub(super) fn give_up_connecting(&mut self, end: EndId) {
        self.abort_end(end, Errno::TIMEDOUT);
    }

    /// The new file, and its peer's address.
    pub fn accept(&mut self, listener: FileId, nonblocking: bool) -> Result<(FileId, Address)> {
        let end = self.backlog(listener)?.ready.pop_front().ok_or(Errno::AGAIN)?;
        while let Some(next) = self.backlog(listener)?.unanswered.pop_front()
            && !self.answer_late(next)
        {}
        let socket = self.socket(listener)?;
        let family = socket.family;
        let accepted = Socket { options: socket.options.clone(), ..Socket::new(family, Transport::Stream) };
        let file = self.open_on(self.net.end(end).node, accepted, nonblocking);
        self.attach(file, end)?;
        if self.net.has_had_cuts {
            self.review_silence(end, false);
        }
        Ok((file, self.net.end(end.peer()).address.seen_by(family)))
    }
}
