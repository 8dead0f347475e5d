//! Reading and writing any kind of file.

use super::file::Kind;
use super::socket::{Socket, State};
use super::stream::EndId;
use super::{Address, Errno, Family, Fd, FileId, Result, ready};
use crate::kernel::Kernel;

pub(crate) struct Received {
    /// The bytes copied.
    pub count: usize,
    /// The size of the whole datagram, which is more than `count` if it did not fit.
    pub length: usize,
    /// A datagram's sender.
    pub from: Option<Address>,
}

impl Received {
    pub(super) fn bytes(count: usize) -> Received {
        Received { count, length: count, from: None }
    }
}

impl Kernel {
    #[inline]
    pub fn receive(&mut self, file: FileId, into: &mut [u8], peek: bool) -> Result<Received> {
        let end = match &mut self.net.files[file].kind {
            Kind::Socket(socket) => match socket.state {
                State::Stream(end) => end,
                State::Datagram(_) => return self.receive_datagram(file, into, peek),
                _ if socket.family == Family::Unix => return Err(Errno::INVAL),
                State::Idle | State::Listening(_) => return Err(Errno::NOTCONN),
            },
            Kind::Pipe(end) if end.side == 0 => *end,
            Kind::Pipe(_) => return Err(Errno::BADF),
            Kind::Epoll(_) => return Err(Errno::INVAL),
            Kind::Event { count, semaphore } => {
                let word = into.first_chunk_mut::<8>().ok_or(Errno::INVAL)?;
                let taken = if *semaphore { 1.min(*count) } else { *count };
                if taken == 0 {
                    return Err(Errno::AGAIN);
                }
                *count -= taken;
                *word = taken.to_ne_bytes();
                self.notify(file, ready::OUT);
                return Ok(Received::bytes(8));
            }
            Kind::Random => {
                self.fill_random(into);
                return Ok(Received::bytes(into.len()));
            }
        };
        self.read_end(end, into, peek).map(Received::bytes)
    }

    #[inline]
    pub fn send(&mut self, file: FileId, bytes: &[u8], to: Option<Address>) -> Result<usize> {
        let end = match &mut self.net.files[file].kind {
            Kind::Socket(socket) => match socket.state {
                State::Stream(end) => end,
                State::Datagram(_) => return self.send_datagram(file, bytes, to),
                _ if socket.family == Family::Unix => return Err(Errno::NOTCONN),
                State::Idle | State::Listening(_) => return Err(Errno::PIPE),
            },
            Kind::Pipe(end) if end.side == 1 => *end,
            Kind::Pipe(_) => return Err(Errno::BADF),
            Kind::Epoll(_) => return Err(Errno::INVAL),
            Kind::Event { count, .. } => {
                let added =
                    bytes.first_chunk().map(|&word| u64::from_ne_bytes(word)).filter(|&added| added != u64::MAX);
                let sum = count.checked_add(added.ok_or(Errno::INVAL)?).filter(|&sum| sum != u64::MAX);
                *count = sum.ok_or(Errno::AGAIN)?;
                self.notify(file, ready::IN);
                return Ok(8);
            }
            Kind::Random => return Ok(bytes.len()),
        };
        self.write_end(end, bytes)
    }

    /// The end behind a descriptor, if that is a connected stream socket that never blocks.
    #[inline]
    fn polled_end(&self, fd: Fd) -> Option<EndId> {
        let file = &self.net.files[self.file_of(fd).ok()?];
        match file.kind {
            Kind::Socket(Socket { state: State::Stream(end), .. }) if file.nonblocking => Some(end),
            _ => None,
        }
    }

    /// A short cut to [`receive`](Kernel::receive) for the sockets of an event loop. `None` for any other descriptor.
    #[inline(always)]
    pub fn receive_polled(&mut self, fd: Fd, into: &mut [u8]) -> Option<Result<usize>> {
        Some(self.read_end(self.polled_end(fd)?, into, false))
    }

    /// The same for [`send`](Kernel::send). A send is a point, so this is also `None` if one could have an effect.
    #[inline(always)]
    pub fn send_polled(&mut self, fd: Fd, bytes: &[u8]) -> Option<Result<usize>> {
        let end = self.polled_end(fd).filter(|_| !self.heeds_points())?;
        Some(self.write_end(end, bytes))
    }

    /// Whether a write to the file may be taken in parts.
    pub fn is_stream(&self, file: FileId) -> bool {
        matches!(self.net.files[file].kind, Kind::Pipe(_) | Kind::Socket(_))
    }

    /// The bytes that a read would find.
    pub fn unread(&self, file: FileId) -> usize {
        match &self.net.files[file].kind {
            Kind::Socket(socket) => match &socket.state {
                State::Stream(end) => self.end(*end).arrived,
                State::Datagram(mailbox) => mailbox.next_length(),
                _ => 0,
            },
            Kind::Pipe(end) => self.end(*end).arrived,
            _ => 0,
        }
    }
}
