//! The calls that take any kind of file, each handed to the part that owns that kind.

use super::fd::{Control, Fd};
use super::net::{Address, Family, Options, Received, Socket, Transport};
use super::{Errno, FileId, Kernel, Result};

impl Kernel {
    #[inline(always)]
    pub fn file_of(&self, fd: Fd) -> Result<FileId> {
        self.file_table.file_of(fd)
    }

    /// A socket's family and transport, and whether it is listening.
    #[inline]
    pub fn socket_kind(&self, fd: Fd) -> Result<(Family, Transport, bool)> {
        self.file_table.device(self.file_of(fd)?).map(Socket::kind).ok_or(Errno::NOTSOCK)
    }

    pub fn socket_options(&mut self, fd: Fd) -> Result<&mut Options> {
        Ok(&mut self.file_table.device_mut(self.file_of(fd)?).ok_or(Errno::NOTSOCK)?.options)
    }

    pub fn reads_nothing_at_once(&self, fd: Fd) -> bool {
        self.file_of(fd).is_ok_and(|file| self.file_table.is_stream(file))
    }

    /// Only a socket can be peeked at.
    #[inline]
    pub fn receive(&mut self, file: FileId, into: &mut [u8], peek: bool) -> Result<Received> {
        match self.file_table.device(file) {
            Some(_) => self.network().receive(file, into, peek),
            None => self.files().read(file, into).map(Received::bytes),
        }
    }

    /// Only a socket heeds an address.
    #[inline]
    pub fn send(&mut self, file: FileId, bytes: &[u8], to: Option<Address>) -> Result<usize> {
        match self.file_table.device(file) {
            Some(_) => self.network().send(file, bytes, to),
            None => self.files().write(file, bytes),
        }
    }

    pub fn close(&mut self, fd: Fd) -> Result<()> {
        if let Some(file) = self.files().release(fd)? {
            self.network().close(file);
            self.files().remove(file);
        }
        Ok(())
    }

    /// The bytes that a read would find.
    pub fn unread(&self, file: FileId) -> usize {
        self.file_table.device(file).map_or_else(|| self.file_table.unread_in_pipe(file), |it| self.net.unread(it))
    }

    /// Which of the [`ready`](super::fd::ready) bits hold now.
    pub fn readiness(&self, file: FileId) -> u32 {
        self.file_table.readiness(file, &self.net)
    }

    pub fn control_epoll(&mut self, epoll: FileId, fd: Fd, control: Control) -> Result<()> {
        let mut network = self.network();
        network.files.control_epoll(epoll, fd, control, network.net)
    }

    /// Hands up to `limit` events, as an index, bits and user data, to `emit`. Returns how many.
    #[inline(always)]
    pub fn collect_events(&mut self, epoll: FileId, limit: usize, emit: impl FnMut(usize, u32, u64)) -> Result<usize> {
        self.file_table.collect_events(epoll, limit, &self.net, emit)
    }
}
