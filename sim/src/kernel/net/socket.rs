//! Sockets: opening, naming and closing them, and their options.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use super::connect::Backlog;
use super::datagram::Datagrams;
use super::stream::{Medium, Phase};
use super::{Address, Family, Network};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::fd::ready;
use crate::kernel::ids::{EndId, FileId, NodeId};

const EPHEMERAL_PORTS: std::ops::RangeInclusive<u16> = 32_768..=60_999;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Transport {
    Stream,
    Datagram,
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Receive,
    Send,
}

pub(crate) struct Socket {
    pub(super) family: Family,
    pub(super) transport: Transport,
    pub options: Options,
    /// What `bind` gave it, or what stood in for that.
    pub(super) bound: Option<Address>,
    /// Made by `socketpair`, to be used within a process.
    pub(super) paired: bool,
    pub(super) state: State,
    /// Only for a stream that keeps its writes apart: the length of each that has yet to be read.
    pub(super) records: Option<VecDeque<usize>>,
}

pub(super) enum State {
    Idle,
    Listening(Backlog),
    Stream(EndId),
    Datagram(Datagrams),
}

/// What the peers of a node see when it dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Farewell {
    Reset,
    /// As from `close`, so a reset where bytes were left unread.
    EndOfFile,
    Silence,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// By [`Direction`].
    pub timeouts: [Option<Duration>; 2],
    pub resets_on_close: bool,
    pub v6_only: bool,
    pub shares_port: bool,
    pub reuses_address: bool,
    /// It learns of a closed port even if it is not connected.
    pub reports_errors: bool,
    /// Of a unix socket, the process, the user and the group that last made it listen or connect.
    pub credentials: Option<[u32; 3]>,
    /// Each option as it was last set, by level and name, to be read back.
    pub stored: Vec<((i32, i32), Vec<u8>)>,
}

impl Options {
    /// An option that is an int, if it has been set.
    pub fn int(&self, name: (i32, i32)) -> Option<i32> {
        let (_, bytes) = self.stored.iter().find(|(other, _)| *other == name)?;
        bytes.first_chunk().map(|&int| i32::from_ne_bytes(int))
    }
}

impl Socket {
    pub fn new(family: Family, transport: Transport) -> Socket {
        let state = if transport == Transport::Stream { State::Idle } else { State::Datagram(Datagrams::default()) };
        Socket { family, transport, options: Options::default(), bound: None, paired: false, state, records: None }
    }

    /// Its family and transport, and whether it is listening.
    #[inline]
    pub(in crate::kernel) fn kind(&self) -> (Family, Transport, bool) {
        (self.family, self.transport, matches!(self.state, State::Listening(_)))
    }

    /// Whether packets to this address are for the socket, ports aside.
    fn hears(&self, ip: IpAddr) -> bool {
        match &self.bound {
            Some(Address::Ip(own)) if own.ip() == Ipv6Addr::UNSPECIFIED => ip.is_ipv6() || !self.options.v6_only,
            Some(Address::Ip(own)) if own.ip() == Ipv4Addr::UNSPECIFIED => ip.is_ipv4(),
            Some(Address::Ip(own)) => own.ip() == ip,
            _ => false,
        }
    }

    /// Checks an address from the program against the socket's family, and unmaps it.
    pub fn accept_address(&self, address: Address) -> Result<Address> {
        match (self.family, address) {
            (Family::V4, Address::Ip(ip @ SocketAddr::V4(_))) | (Family::V6, Address::Ip(ip @ SocketAddr::V6(_))) => {
                Ok(Address::Ip((ip.ip().to_canonical(), ip.port()).into()))
            }
            (Family::Unix, name @ Address::Unix(_)) => Ok(name),
            (Family::V4, _) => Err(Errno::AFNOSUPPORT),
            _ => Err(Errno::INVAL),
        }
    }

    /// The same for an address to send to. A dual-stack UDP socket also takes a plain IPv4 one.
    pub fn accept_peer(&self, address: Address) -> Result<Address> {
        let is_ipv4 = matches!(&address, Address::Ip(ip) if ip.ip().to_canonical().is_ipv4());
        match (self.family, self.transport) {
            (Family::V6, _) if is_ipv4 && self.options.v6_only => Err(Errno::NETUNREACH),
            (Family::V6, Transport::Datagram) => self.accept_address(address.seen_by(Family::V6)),
            _ => self.accept_address(address),
        }
    }
}

impl Network<'_> {
    pub fn open_socket(&mut self, family: Family, transport: Transport, nonblocking: bool) -> FileId {
        self.open(Socket::new(family, transport), nonblocking)
    }

    fn open(&mut self, socket: Socket, nonblocking: bool) -> FileId {
        self.open_on(self.files.sched.threads.current_node(), socket, nonblocking)
    }

    pub(super) fn open_on(&mut self, node: NodeId, socket: Socket, nonblocking: bool) -> FileId {
        let paired = socket.paired;
        let file = self.files.open_device(node, socket, nonblocking);
        if !paired {
            self.net.exposed.entry(node).or_default().insert(file);
        }
        file
    }

    pub fn open_socket_pair(&mut self, transport: Transport, nonblocking: bool, credentials: [u32; 3]) -> [FileId; 2] {
        let here = (self.files.sched.threads.current_node(), Address::UNNAMED);
        let ends = (transport == Transport::Stream).then(|| self.join_ends(Medium::Unix, here.clone(), here));
        let options = Options { credentials: Some(credentials), ..Options::default() };
        let socket = || Socket { paired: true, options: options.clone(), ..Socket::new(Family::Unix, transport) };
        let pair = [socket(), socket()].map(|socket| self.open(socket, nonblocking));
        for side in 0..2 {
            let state = match ends {
                Some(ends) => {
                    self.net.end_mut(ends[side]).file = Some(pair[side]);
                    State::Stream(ends[side])
                }
                None => State::Datagram(Datagrams::paired_with(pair[1 - side])),
            };
            self.socket_mut(pair[side]).expect("it was just opened").state = state;
        }
        pair
    }

    /// Makes a new pair of streams keep their writes apart, as `SOCK_SEQPACKET` does.
    pub fn keep_records(&mut self, pair: [FileId; 2]) {
        pair.into_iter().for_each(|file| self.socket_mut(file).expect("it is open").records = Some(VecDeque::new()));
    }

    pub fn keeps_records(&self, file: FileId) -> bool {
        self.socket(file).is_ok_and(|socket| socket.records.is_some())
    }

    #[inline]
    pub(super) fn socket(&self, file: FileId) -> Result<&Socket> {
        self.files.table.device(file).ok_or(Errno::NOTSOCK)
    }

    #[inline]
    pub(super) fn socket_mut(&mut self, file: FileId) -> Result<&mut Socket> {
        self.files.table.device_mut(file).ok_or(Errno::NOTSOCK)
    }

    pub fn timeout(&self, file: FileId, direction: Direction) -> Option<Duration> {
        self.socket(file).ok()?.options.timeouts[direction as usize]
    }

    pub fn take_error(&mut self, file: FileId) -> Result<Option<Errno>> {
        Ok(match &mut self.socket_mut(file)?.state {
            &mut State::Stream(end) => self.net.end_mut(end).error.take(),
            State::Datagram(datagrams) => datagrams.error.take(),
            _ => None,
        })
    }

    /// The process, the user and the group at the other end of a unix socket.
    pub fn peer_credentials(&self, file: FileId) -> Option<[u32; 3]> {
        let socket = self.socket(file).ok()?;
        match socket.state {
            State::Stream(end) if !socket.paired => self.net.end(end).peer,
            State::Listening(_) => socket.options.credentials,
            _ => socket.options.credentials.filter(|_| socket.paired),
        }
    }

    /// Fails unless the socket has no address yet, and could have this one.
    pub(in crate::kernel) fn check_unbound(&self, file: FileId, address: Address) -> Result<Address> {
        let socket = self.socket(file)?;
        if socket.bound.is_some() || matches!(socket.state, State::Stream(_)) {
            return Err(Errno::INVAL);
        }
        socket.accept_address(address)
    }

    pub(in crate::kernel) fn bind(&mut self, file: FileId, address: Address) -> Result<()> {
        let mut address = self.check_unbound(file, address)?;
        let (node, transport) = (self.files.table.node_of(file), self.socket(file)?.transport);
        match &mut address {
            Address::Unix(name) if name.is_empty() => return Ok(()),
            Address::Unix(name) if self.net.names.contains_key(name) => return Err(Errno::ADDRINUSE),
            Address::Unix(name) => drop(self.net.names.insert(name.clone(), file)),
            Address::Ip(ip) => {
                if !ip.ip().is_unspecified() && self.route(node, ip.ip()) != Some(node) {
                    return Err(Errno::ADDRNOTAVAIL);
                } else if ip.port() == 0 {
                    ip.set_port(self.free_port(node, transport)?);
                } else if self.is_taken(file, *ip, false)? {
                    return Err(Errno::ADDRINUSE);
                }
                // Of the UDP sockets that reuse an address, the last gets everything.
                let takes_over = transport == Transport::Datagram && !self.socket(file)?.options.shares_port;
                let at = takes_over.then_some(0);
                let sharers = self.net.ports.entry((node, transport, ip.port())).or_default();
                sharers.insert(at.unwrap_or(sharers.len()), file);
            }
        }
        self.socket_mut(file)?.bound = Some(address);
        Ok(())
    }

    /// Whether another socket keeps this one from binding to an address, or from listening on the one that it has.
    pub(super) fn is_taken(&self, file: FileId, address: SocketAddr, is_listening: bool) -> Result<bool> {
        let (socket, node) = (self.socket(file)?, self.files.table.node_of(file));
        let wanted = Socket {
            bound: Some(Address::Ip(address)),
            options: socket.options.clone(),
            ..Socket::new(socket.family, socket.transport)
        };
        let may_share = |other: &Socket| {
            let reuses = other.options.reuses_address && socket.options.reuses_address;
            (other.options.shares_port && socket.options.shares_port)
                || (reuses && !matches!(other.state, State::Listening(_)))
        };
        let bound = self.net.ports.get(&(node, socket.transport, address.port())).into_iter().flatten();
        let is_bound =
            bound.filter(|&&other| other != file).filter_map(|&other| self.socket(other).ok()).any(|other| {
                let overlaps = other.hears(address.ip())
                    || matches!(&other.bound, Some(Address::Ip(its)) if wanted.hears(its.ip()));
                overlaps && !may_share(other)
            });
        let is_connected_from_it = |other: &Socket| match other.state {
            State::Stream(end) if self.net.end(end).phase != Phase::Broken && !may_share(other) => {
                matches!(self.net.end(end).address, Address::Ip(its) if its.port() == address.port() && wanted.hears(its.ip()))
            }
            _ => false,
        };
        let heeds_connections = socket.transport == Transport::Stream && !is_listening;
        Ok(is_bound || (heeds_connections && !self.files.table.devices_of(node, is_connected_from_it).is_empty()))
    }

    pub(super) fn free_port(&mut self, node: NodeId, transport: Transport) -> Result<u16> {
        let last = self.net.last_ports.get(&node).copied().unwrap_or(0);
        let later = EPHEMERAL_PORTS.start().to_owned().max(last + 1)..=*EPHEMERAL_PORTS.end();
        let port = later.chain(EPHEMERAL_PORTS).find(|&port| !self.net.ports.contains_key(&(node, transport, port)));
        self.net.last_ports.extend(port.map(|port| (node, port)));
        port.ok_or(Errno::ADDRINUSE)
    }

    /// The listener, or the datagram socket, that a packet to this address reaches.
    pub(super) fn find_socket(&self, node: NodeId, transport: Transport, address: SocketAddr) -> Option<FileId> {
        self.net.ports.get(&(node, transport, address.port()))?.iter().copied().find(|&file| {
            let listens = |socket: &Socket| matches!(socket.state, State::Listening(_) | State::Datagram(_));
            self.socket(file).is_ok_and(|socket| listens(socket) && socket.hears(address.ip()))
        })
    }

    pub fn local_address(&self, file: FileId) -> Result<Address> {
        let socket = self.socket(file)?;
        let address = match (&socket.state, &socket.bound) {
            (&State::Stream(end), _) => &self.net.end(end).address,
            (_, Some(address)) => address,
            (_, None) => &Address::unspecified(socket.family),
        };
        Ok(address.seen_by(socket.family))
    }

    pub fn peer_address(&self, file: FileId) -> Result<Address> {
        let socket = self.socket(file)?;
        let address = match &socket.state {
            &State::Stream(end) if self.net.end(end).phase == Phase::Open => Some(&self.net.end(end.peer()).address),
            State::Datagram(datagrams) => datagrams.peer.as_ref(),
            _ => None,
        };
        Ok(address.ok_or(Errno::NOTCONN)?.seen_by(socket.family))
    }

    pub fn shutdown(&mut self, file: FileId, read: bool, write: bool) -> Result<()> {
        match &mut self.socket_mut(file)?.state {
            &mut State::Stream(end) => return self.shut_end(end, read, write),
            State::Datagram(datagrams) => datagrams.shut(read, write)?,
            State::Listening(_) if read => self.close_socket(file, true),
            State::Listening(_) => {}
            State::Idle => return Err(Errno::NOTCONN),
        }
        self.files.notify(file, ready::ANY);
        Ok(())
    }

    /// The file's last descriptor has been closed. Does nothing unless it is a socket.
    pub(in crate::kernel) fn close(&mut self, file: FileId) {
        if let Ok(socket) = self.socket(file) {
            self.close_socket(file, socket.options.resets_on_close && socket.family != Family::Unix);
            self.net.exposed.entry(self.files.table.node_of(file)).or_default().remove(&file);
        }
    }

    /// Gives up the socket's name and connections, and leaves it idle.
    pub(super) fn close_socket(&mut self, file: FileId, abort: bool) {
        let node = self.files.table.node_of(file);
        let Ok(socket) = self.socket_mut(file) else { return };
        let (transport, state) = (socket.transport, std::mem::replace(&mut socket.state, State::Idle));
        match socket.bound.take() {
            Some(Address::Ip(address)) => {
                let key = (node, transport, address.port());
                let sharers = self.net.ports.entry(key).or_default();
                sharers.retain(|&other| other != file);
                if sharers.is_empty() {
                    self.net.ports.remove(&key);
                }
            }
            Some(Address::Unix(name)) if self.net.names.get(&name) == Some(&file) => drop(self.net.names.remove(&name)),
            _ => {}
        }
        match state {
            State::Listening(backlog) => {
                backlog.ready.into_iter().for_each(|end| self.close_end(end, true));
                for end in backlog.unanswered {
                    self.answer_late(end);
                }
            }
            State::Stream(end) => self.close_end(end, abort),
            State::Datagram(datagrams) => self.wake_senders(datagrams.senders),
            State::Idle => {}
        }
    }

    /// Closes a crashed node's sockets. Their descriptors stay taken, since an object that nodes share may still close
    /// them. Socket pairs are spared: libraries keep process-wide ones, as tokio does for signals.
    pub(in crate::kernel) fn abort_sockets_of(&mut self, node: NodeId, farewell: Farewell) {
        let mut files = Vec::from_iter(self.net.exposed.remove(&node).unwrap_or_default());
        files.sort_unstable();
        for file in files {
            let resets = match farewell {
                Farewell::Reset => true,
                Farewell::EndOfFile => self.socket(file).is_ok_and(|socket| socket.options.resets_on_close),
                Farewell::Silence => !self.silence(file),
            };
            self.close_socket(file, resets);
            self.files.notify(file, ready::ANY);
        }
    }

    /// Has a TCP connection close without a word, so that the peer learns of it only by sending or probing. False if this
    /// is no such thing.
    fn silence(&mut self, file: FileId) -> bool {
        let Ok(&Socket { state: State::Stream(id), family: Family::V4 | Family::V6, .. }) = self.socket(file) else {
            return false;
        };
        let is_silent = self.net.end(id).phase == Phase::Open;
        if is_silent {
            let end = self.net.end_mut(id);
            end.buffer.drain(..std::mem::take(&mut end.arrived));
            (end.write_shut, end.silence.has_vanished) = (true, true);
        }
        is_silent
    }
}
