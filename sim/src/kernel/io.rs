//! The calls that take any kind of file, each handed to the part that owns that kind.

use super::fd::{Control, Fd, Nature, Source};
use super::files::flags;
use super::net::{Address, Family, Options, Received, Socket, Transport};
use super::{Errno, FileId, Kernel, Result};

impl Kernel {
    /// A socket's family and transport, and whether it is listening.
    #[inline]
    pub fn socket_kind(&self, file: FileId) -> Result<(Family, Transport, bool)> {
        self.file_table.device(file).map(Socket::kind).ok_or(Errno::NOTSOCK)
    }

    pub fn socket_options(&mut self, file: FileId) -> Result<&mut Options> {
        Ok(&mut self.file_table.device_mut(file).ok_or(Errno::NOTSOCK)?.options)
    }

    /// Reads from any file that is not [stored](Nature::Stored). Only a socket can be peeked at.
    #[inline]
    pub fn receive(&mut self, file: FileId, into: &mut [u8], peek: bool) -> Result<Received> {
        let count = match self.file_table.nature(file)? {
            Nature::Socket if self.net.carries_files() => {
                return Ok(self.receive_files(file, into, peek, (0, false))?.0);
            }
            Nature::Socket => return self.network().receive(file, into, peek),
            _ if !flags::reads(self.file_table.flags(file)?) => Err(Errno::BADF),
            Nature::Source(Source::Signals) => self.read_signals(file, into),
            Nature::Source(Source::Watches) => self.read_events(file, into),
            _ => self.files().read(file, into),
        }?;
        self.tell_of_transfer(file, count, false);
        Ok(Received::bytes(count))
    }

    /// Reads from a socket, and numbers as many of the files that come with the bytes as there is room for. It also says
    /// whether any was lost.
    pub fn receive_files(
        &mut self,
        file: FileId,
        into: &mut [u8],
        peek: bool,
        (room, closes_on_exec): (usize, bool),
    ) -> Result<(Received, Vec<Fd>, bool)> {
        let (received, files) = self.network().receive_with_files(file, into, peek)?;
        let numbers =
            Vec::from_iter(files.iter().take(room).map_while(|&it| self.duplicate(it, 0, closes_on_exec).ok()));
        let has_lost = numbers.len() < files.len();
        self.let_go(files);
        Ok((received, numbers, has_lost))
    }

    /// Writes to any such file. Only a socket heeds an address.
    #[inline]
    pub fn send(&mut self, file: FileId, bytes: &[u8], to: Option<Address>) -> Result<usize> {
        match self.file_table.nature(file)? {
            Nature::Socket => self.network().send(file, bytes, to),
            _ if !flags::writes(self.file_table.flags(file)?) => Err(Errno::BADF),
            _ => self.files().write(file, bytes).inspect(|&count| self.tell_of_transfer(file, count, true)),
        }
    }

    /// The bytes that a read would find.
    pub fn unread(&self, file: FileId) -> Result<i64> {
        Ok(match (self.file_table.nature(file)?, self.file_table.device(file), self.behind(file).inode()) {
            (_, Some(socket), _) => self.net.unread(socket) as i64,
            (Nature::Pipe, ..) => self.file_table.unread_in_pipe(file) as i64,
            (Nature::Source(Source::Watches), ..) => self.unread_events(file) as i64,
            (Nature::Stored, _, Some(inode)) if self.tree.content(inode).is_some() => {
                self.tree.length(inode) as i64 - self.offset(file) as i64
            }
            _ => return Err(Errno::NOTTY),
        })
    }

    /// Which of the [`ready`](super::fd::ready) bits hold now.
    pub fn readiness(&self, file: FileId) -> u32 {
        self.file_table.readiness(file, &self.net)
    }

    pub fn control_epoll(&mut self, epoll: FileId, fd: Fd, control: Control) -> Result<()> {
        let (file, mut network) = (self.file_of(fd)?, self.network());
        network.files.control_epoll(epoll, (fd, file), control, network.net)
    }

    /// Hands up to `limit` events, as an index, bits and user data, to `emit`. Returns how many.
    #[inline(always)]
    pub fn collect_events(&mut self, epoll: FileId, limit: usize, emit: impl FnMut(usize, u32, u64)) -> Result<usize> {
        self.file_table.collect_events(epoll, limit, &self.net, emit)
    }
}
