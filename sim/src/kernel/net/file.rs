//! Descriptors, the files behind them, and telling those who watch a file that it is ready.

use smallvec::SmallVec;

use super::epoll::{Epoll, Interest};
use super::socket::{Socket, State};
use super::stream::{EndId, Medium};
use super::{Address, Errno, Family, Result};
use crate::kernel::wait::WaitList;
use crate::kernel::{Kernel, NodeId};

pub(crate) type Fd = i32;
pub(crate) type FileId = u64;

/// Simulated descriptors begin here, above the limit that a seed's process has on real ones.
pub(crate) const FIRST_FD: Fd = 100_000;

/// The bits that `poll` and `epoll` share.
pub(crate) mod ready {
    pub const IN: u32 = 0x1;
    pub const OUT: u32 = 0x4;
    pub const ERR: u32 = 0x8;
    pub const HUP: u32 = 0x10;
    pub const RDHUP: u32 = 0x2000;
    pub const ANY: u32 = IN | OUT | ERR | HUP | RDHUP;
}

pub(super) struct File {
    /// The node that opened it.
    pub node: NodeId,
    pub nonblocking: bool,
    descriptors: u32,
    waiters: WaitList,
    /// Its registrations in epolls. Most files have one, and keeping it here saves each event a cache miss.
    pub watchers: SmallVec<[Interest; 1]>,
    pub kind: Kind,
}

pub(super) enum Kind {
    Socket(Socket),
    /// Side 0 reads and side 1 writes.
    Pipe(EndId),
    Epoll(Epoll),
    Event {
        count: u64,
        semaphore: bool,
    },
    Random,
}

impl Kernel {
    pub(super) fn open(&mut self, kind: Kind, nonblocking: bool) -> (Fd, FileId) {
        let node = self.current_node();
        let file =
            File { node, nonblocking, descriptors: 0, waiters: WaitList::default(), watchers: SmallVec::new(), kind };
        let file = self.net.files.insert(file);
        (self.duplicate(file), file)
    }

    pub fn open_eventfd(&mut self, count: u64, semaphore: bool, nonblocking: bool) -> Fd {
        self.open(Kind::Event { count, semaphore }, nonblocking).0
    }

    pub fn open_random(&mut self) -> Fd {
        self.open(Kind::Random, false).0
    }

    /// The end that reads, then the end that writes.
    pub fn open_pipe(&mut self, nonblocking: bool) -> [Fd; 2] {
        let here = (self.current_node(), Address::UNNAMED);
        self.join_ends(Medium::Pipe, here.clone(), here).map(|end| {
            let (fd, file) = self.open(Kind::Pipe(end), nonblocking);
            self.end_mut(end).file = Some(file);
            fd
        })
    }

    /// Gives the file the lowest free descriptor.
    pub fn duplicate(&mut self, file: FileId) -> Fd {
        self.net.files[file].descriptors += 1;
        let index = self.net.free_descriptors.pop_first().unwrap_or_else(|| {
            self.net.descriptors.push(None);
            self.net.descriptors.len() - 1
        });
        self.net.descriptors[index] = Some(file);
        FIRST_FD + index as Fd
    }

    #[inline]
    pub fn file_of(&self, fd: Fd) -> Result<FileId> {
        let index = usize::try_from(fd.wrapping_sub(FIRST_FD)).map_err(|_| Errno::BADF)?;
        self.net.descriptors.get(index).copied().flatten().ok_or(Errno::BADF)
    }

    pub fn close(&mut self, fd: Fd) -> Result<()> {
        let id = self.file_of(fd)?;
        let index = (fd - FIRST_FD) as usize;
        self.net.descriptors[index] = None;
        self.net.free_descriptors.insert(index);
        self.net.files[id].descriptors -= 1;
        if self.net.files[id].descriptors > 0 {
            return Ok(());
        }
        self.forget_in_epolls(id);
        match &self.net.files[id].kind {
            Kind::Socket(socket) => {
                self.close_socket(id, socket.options.resets_on_close && socket.family != Family::Unix)
            }
            &Kind::Pipe(end) => self.close_end(end, false),
            _ => {}
        }
        self.net.files.remove(id);
        Ok(())
    }

    #[inline]
    pub fn is_nonblocking(&self, file: FileId) -> bool {
        self.net.files[file].nonblocking
    }

    pub fn set_nonblocking(&mut self, file: FileId, nonblocking: bool) {
        self.net.files[file].nonblocking = nonblocking;
    }

    /// For a pipe, whether this is the end that writes.
    pub fn pipe_writes(&self, file: FileId) -> Option<bool> {
        match self.net.files[file].kind {
            Kind::Pipe(end) => Some(end.side == 1),
            _ => None,
        }
    }

    /// Which of the [`ready`] bits hold now.
    #[inline(always)]
    pub fn readiness(&self, file: FileId) -> u32 {
        match self.net.files[file].kind {
            Kind::Socket(Socket { state: State::Stream(end), .. }) => self.end_readiness(end),
            _ => self.readiness_of_any(file),
        }
    }

    fn readiness_of_any(&self, file: FileId) -> u32 {
        let when = |holds: bool, bits: u32| if holds { bits } else { 0 };
        match &self.net.files[file].kind {
            Kind::Socket(socket) => match &socket.state {
                State::Idle => ready::OUT | ready::HUP,
                State::Listening(backlog) => when(!backlog.ready.is_empty(), ready::IN),
                State::Stream(end) => self.end_readiness(*end),
                State::Datagram(mailbox) => mailbox.readiness(),
            },
            Kind::Pipe(end) => self.end_readiness(*end),
            Kind::Epoll(epoll) => when(self.has_events(file, epoll), ready::IN),
            Kind::Event { count, .. } => when(*count > 0, ready::IN) | when(*count < u64::MAX - 1, ready::OUT),
            Kind::Random => ready::IN | ready::OUT,
        }
    }

    /// Has the current thread woken at the file's next change. It must block next.
    #[inline]
    pub fn watch(&mut self, file: FileId) {
        self.net.files[file].waiters.join(&self.threads, self.current);
    }

    /// Announces an edge: these bits may have become true.
    pub(super) fn notify(&mut self, id: FileId, bits: u32) {
        for index in 0..self.wake_waiters(id) {
            self.raise(id, index, bits);
        }
    }

    /// Wakes the threads that wait on the file itself, and counts its registrations in epolls.
    #[inline(always)]
    pub(super) fn wake_waiters(&mut self, id: FileId) -> usize {
        loop {
            let file = &mut self.net.files[id];
            let watchers = file.watchers.len();
            let Some(thread) = file.waiters.pop(&self.threads) else { return watchers };
            let was_last = file.waiters.is_empty();
            self.unblock(thread);
            if was_last {
                return watchers;
            }
        }
    }
}
