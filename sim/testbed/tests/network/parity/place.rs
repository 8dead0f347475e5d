//! Where a body's sockets live, and how it waits for them.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use libc::{EPOLL_CTL_ADD, EPOLLET, POLLIN, POLLOUT};
use rerace::Node;
use socket2::{Domain, SockAddr, Socket, Type};

use super::checked;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    V4,
    V6,
    Unix,
}

pub const ALL: [Kind; 3] = [Kind::V4, Kind::V6, Kind::Unix];
pub const IP: [Kind; 2] = [Kind::V4, Kind::V6];
pub const UNIX: [Kind; 1] = [Kind::Unix];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Blocking,
    Poll,
    LevelTriggered,
    EdgeTriggered,
}

pub struct Place<'a> {
    pub kind: Kind,
    style: Style,
    folder: &'a Path,
    /// The node of the listeners, if it is not the body's own.
    far: Option<Node>,
    names: Cell<u32>,
}

impl Place<'_> {
    pub fn each(kinds: &[Kind], folder: &Path, far: Option<Node>, body: fn(&Place)) {
        let mut place = Place { kind: Kind::V4, style: Style::Blocking, folder, far, names: Cell::new(0) };
        for &kind in kinds {
            for style in [Style::Blocking, Style::Poll, Style::LevelTriggered, Style::EdgeTriggered] {
                (place.kind, place.style) = (kind, style);
                println!("{kind:?}, {style:?}");
                body(&place);
            }
        }
    }

    fn domain(&self) -> Domain {
        [Domain::IPV4, Domain::IPV6, Domain::UNIX][self.kind as usize]
    }

    /// An address on this node, or on loopback, that nothing has yet.
    fn fresh_address(&self, node: Option<&Node>) -> SockAddr {
        let ip: IpAddr = match self.kind {
            Kind::V4 => node.map_or(Ipv4Addr::LOCALHOST.into(), Node::ip),
            Kind::V6 => node.map_or(Ipv6Addr::LOCALHOST.into(), Node::ipv6),
            Kind::Unix => {
                let name = self.names.replace(self.names.get() + 1).to_string();
                return SockAddr::unix(self.folder.join(name)).unwrap();
            }
        };
        SocketAddr::new(ip, 0).into()
    }

    pub fn near(&self, kind: Type) -> Wire {
        Wire::new(Socket::new(self.domain(), kind, None).unwrap(), self.style)
    }

    /// A socket belongs to the node that opened it, whichever thread then uses it.
    pub fn far(&self, kind: Type) -> Wire {
        let domain = self.domain();
        let open = move || Socket::new(domain, kind, None).unwrap();
        Wire::new(self.far.as_ref().map_or_else(open, |node| node.thread(open).wait().unwrap()), self.style)
    }

    pub fn bound_near(&self, kind: Type) -> (Wire, SockAddr) {
        let own = self.far.as_ref().and_then(|_| rerace::Sim::current()).map(|sim| sim.current_node());
        self.near(kind).bound_to(&self.fresh_address(own.as_ref()))
    }

    pub fn bound_far(&self, kind: Type) -> (Wire, SockAddr) {
        self.far(kind).bound_to(&self.fresh_address(self.far.as_ref()))
    }

    pub fn listener(&self) -> (Wire, SockAddr) {
        let (listener, address) = self.bound_far(Type::STREAM);
        listener.listen(16).unwrap();
        (listener, address)
    }

    /// A client, and the server's end of its connection.
    pub fn pair(&self) -> (Wire, Wire) {
        let ((listener, address), client) = (self.listener(), self.near(Type::STREAM));
        client.connect(&address).unwrap();
        (client, listener.accept().unwrap().0)
    }
}

/// A socket whose calls wait until they can finish, in one of the four styles.
#[derive(Debug)]
pub struct Wire {
    socket: Socket,
    style: Style,
    /// For input and for output, so that a reader and a writer do not take each other's edges.
    epolls: Vec<Epoll>,
}

impl Wire {
    fn new(socket: Socket, style: Style) -> Wire {
        socket.set_nonblocking(style != Style::Blocking).unwrap();
        let epoll = |events: i16| {
            let (epoll, edge) = (Epoll::new(), if style == Style::EdgeTriggered { EPOLLET } else { 0 });
            epoll.control(EPOLL_CTL_ADD, &socket, i32::from(events) | edge, 0).unwrap();
            epoll
        };
        let uses_epoll = matches!(style, Style::LevelTriggered | Style::EdgeTriggered);
        let epolls = if uses_epoll { vec![epoll(POLLIN), epoll(POLLOUT)] } else { Vec::new() };
        Wire { socket, style, epolls }
    }

    fn bound_to(self, address: &SockAddr) -> (Wire, SockAddr) {
        self.bind(address).unwrap();
        let address = self.local_addr().unwrap();
        (self, address)
    }

    fn wait(&self, events: i16) {
        match self.epolls.get(usize::from(events == POLLOUT)) {
            Some(epoll) => assert_eq!(epoll.wait(-1).len(), 1),
            None => assert_ne!(poll(self, events, -1), 0),
        }
    }

    /// Repeats a call for as long as it would block.
    pub fn finish<T>(&self, events: i16, mut call: impl FnMut(&Socket) -> io::Result<T>) -> io::Result<T> {
        loop {
            match call(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.style != Style::Blocking => {
                    self.wait(events)
                }
                result => return result,
            }
        }
    }

    pub fn connect(&self, address: &SockAddr) -> io::Result<()> {
        match self.socket.connect(address) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) && self.style != Style::Blocking => {
                self.wait(POLLOUT);
                self.take_error()?.map_or(Ok(()), Err)
            }
            result => result,
        }
    }

    pub fn accept(&self) -> io::Result<(Wire, SockAddr)> {
        self.finish(POLLIN, Socket::accept).map(|(socket, peer)| (Wire::new(socket, self.style), peer))
    }

    /// One read of at most this many bytes.
    pub fn take_in(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let count = (&mut &*self).read(&mut bytes)?;
        Ok(bytes[..count].to_vec())
    }

    pub fn exactly(&self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        (&mut &*self).read_exact(&mut bytes).unwrap();
        bytes
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<()> {
        (&mut &*self).write_all(bytes)
    }

    /// Waits until this many bytes can be read at once.
    pub fn await_bytes(&self, count: usize) {
        while unread(self) < count {
            std::thread::sleep(rerace::ms(1));
        }
    }
}

impl std::ops::Deref for Wire {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.socket
    }
}

impl AsRawFd for Wire {
    fn as_raw_fd(&self) -> i32 {
        self.socket.as_raw_fd()
    }
}

impl Read for &Wire {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.finish(POLLIN, |mut socket| socket.read(into))
    }
}

impl Write for &Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.finish(POLLOUT, |socket| socket.send_with_flags(bytes, libc::MSG_NOSIGNAL))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bits that `poll` reports for one descriptor.
pub fn poll(file: &impl AsRawFd, events: i16, millis: i32) -> i16 {
    let mut entry = libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 };
    // SAFETY: the array has one entry.
    let found = checked(unsafe { libc::poll(&mut entry, 1, millis) }).unwrap();
    assert_eq!(found, i32::from(entry.revents != 0));
    entry.revents
}

pub fn unread(file: &impl AsRawFd) -> usize {
    let mut count = 0_i32;
    // SAFETY: this request stores an int.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), libc::FIONREAD, &mut count) }).unwrap();
    count as usize
}

/// Bytes whose period divides no buffer's size, so that a lost or repeated stretch shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

#[derive(Debug)]
pub struct Epoll(pub OwnedFd);

impl Epoll {
    pub fn new() -> Epoll {
        // SAFETY: the descriptor is new, so nothing else owns it.
        Epoll(unsafe { OwnedFd::from_raw_fd(checked(libc::epoll_create1(libc::EPOLL_CLOEXEC)).unwrap()) })
    }

    pub fn control(&self, operation: i32, file: &impl AsRawFd, events: i32, token: u64) -> io::Result<i32> {
        let mut event = libc::epoll_event { events: events as u32, u64: token };
        // SAFETY: the event is a local.
        checked(unsafe { libc::epoll_ctl(self.0.as_raw_fd(), operation, file.as_raw_fd(), &mut event) })
    }

    /// The token and bits of at most two events.
    pub fn wait(&self, millis: i32) -> Vec<(u64, i32)> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; 2];
        // SAFETY: the array has room for two.
        let count = checked(unsafe { libc::epoll_wait(self.0.as_raw_fd(), events.as_mut_ptr(), 2, millis) }).unwrap();
        events[..count as usize].iter().map(|event| (event.u64, event.events as i32)).collect()
    }
}
