//! Open files, their numbers, and telling those who watch a file that it is ready.
//!
//! Pipes, eventfds, timers, epolls and the simple devices live here. Of any other file this part knows little: its owner
//! does its reads and writes, and announces its edges with [`Files::notify`]. A socket is a *device*, and its owner answers
//! for its readiness too.
//!
//! A call that would block returns [`Errno::AGAIN`]. The caller then waits with [`Files::watch`] and tries again.

mod descriptors;
mod epoll;
mod eventfd;
mod pipe;
mod timer;

use smallvec::SmallVec;

use descriptors::Descriptors;
pub(crate) use descriptors::{FIRST_FD, Fd, NODES_TABLE, TableId};
pub(crate) use epoll::Control;
use epoll::{Epoll, Interest};
use eventfd::Counter;
use pipe::{Pipe, PipeEnd};
use timer::Timer;

use super::errno::{Errno, Result};
use super::files::flags::{O_NONBLOCK, O_PATH, O_RDWR};
use super::files::{InodeId, Opened};
use super::ids::{FileId, NodeId};
use super::nodes::Nodes;
use super::process::Pid;
use super::sched::{Scheduler, WaitList};
use super::table::Table;

/// The bits that `poll` and `epoll` share.
pub(crate) mod ready {
    pub const IN: u32 = 0x1;
    pub const OUT: u32 = 0x4;
    pub const ERR: u32 = 0x8;
    pub const HUP: u32 = 0x10;
    pub const RDHUP: u32 = 0x2000;
    pub const ANY: u32 = IN | OUT | ERR | HUP | RDHUP;

    /// Adds the other names of `IN` and `OUT`, which are `RDNORM` and `WRNORM`.
    #[inline(always)]
    pub fn with_aliases(bits: u32) -> u32 {
        bits | (bits & (IN | OUT)) << 6
    }

    /// The bits if the condition holds, and otherwise none.
    #[inline(always)]
    pub fn when(holds: bool, bits: u32) -> u32 {
        if holds { bits } else { 0 }
    }
}

/// Whoever knows which of the [`ready`] bits hold for a device.
pub(super) trait Readiness<D> {
    fn readiness(&self, device: &D) -> u32;
}

struct File<D> {
    /// The node that it belongs to.
    node: NodeId,
    /// How often that had crashed when it was opened. `None` if a crash does not concern it.
    life: Option<u32>,
    /// As `F_GETFL` gives them.
    flags: u32,
    /// Invariant: how many slots of all the tables name it, and messages carry it. It is removed with the last.
    descriptors: u32,
    waiters: WaitList,
    /// Its registrations in epolls. Most files have one, and keeping it here saves each event a cache miss.
    watchers: SmallVec<[Interest; 1]>,
    /// Only if it is on an inode.
    opened: Option<Box<Opened>>,
    kind: Kind<D>,
}

enum Kind<D> {
    Device(D),
    Pipe(PipeEnd),
    Epoll(Epoll),
    Event(Counter),
    Timer(Timer),
    Stored,
    Special(Special),
    /// With whether it has something to read.
    Source(Source, bool),
}

/// A device that is always ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Special {
    Null,
    Zero,
    Full,
    Random,
    /// The standard output or error of the nodes, or of a program. Writing to it is left to the caller.
    Output {
        is_error: bool,
        program: Option<Pid>,
    },
}

/// A file that only gives what another part has for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Signals,
    Watches,
    /// A pidfd. It cannot be read, and is ready once its process has ended.
    Process,
}

/// What an open file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    Socket,
    Pipe,
    /// A regular file or a folder, or anything that was opened only as a path.
    Stored,
    Special(Special),
    Source(Source),
    /// An epoll, an eventfd or a timer.
    Other,
}

/// The flags of a file that is not opened by a path.
fn usual_flags(nonblocking: bool) -> u32 {
    O_RDWR | if nonblocking { O_NONBLOCK } else { 0 }
}

/// Every open file, and every table of descriptors.
pub(crate) struct FileTable<D> {
    tables: Vec<Descriptors>,
    /// By thread. One that is past the end is a node's.
    table_of: Vec<TableId>,
    files: Table<File<D>>,
    pipes: Table<Pipe>,
}

impl<D> Default for FileTable<D> {
    fn default() -> Self {
        FileTable { tables: Vec::new(), table_of: Vec::new(), files: Table::default(), pipes: Table::default() }
    }
}

impl<D> FileTable<D> {
    /// The file has no descriptor yet.
    fn open(&mut self, (node, life): (NodeId, Option<u32>), kind: Kind<D>, flags: u32) -> FileId {
        let (waiters, watchers) = (WaitList::default(), SmallVec::new());
        self.files.insert(File { node, life, flags, descriptors: 0, waiters, watchers, opened: None, kind })
    }

    /// Fails if the file has been closed, as any may be while its caller waits.
    #[inline(always)]
    pub fn nature(&self, file: FileId) -> Result<Nature> {
        Ok(match self.files.get(file).ok_or(Errno::BADF)?.kind {
            Kind::Device(_) => Nature::Socket,
            Kind::Pipe(_) => Nature::Pipe,
            Kind::Stored => Nature::Stored,
            Kind::Special(special) => Nature::Special(special),
            Kind::Source(source, _) => Nature::Source(source),
            Kind::Epoll(_) | Kind::Event(_) | Kind::Timer(_) => Nature::Other,
        })
    }

    #[inline]
    pub fn flags(&self, file: FileId) -> Result<u32> {
        Ok(self.files.get(file).ok_or(Errno::BADF)?.flags)
    }

    /// Gives the flags in `mask` their values from `flags`.
    pub fn set_flags(&mut self, file: FileId, mask: u32, flags: u32) {
        self.files[file].flags = self.files[file].flags & !mask | flags & mask;
    }

    pub fn is_only_a_path(&self, file: FileId) -> bool {
        self.flags(file).is_ok_and(|flags| flags & O_PATH != 0)
    }

    pub(super) fn attach(&mut self, file: FileId, opened: Opened) {
        self.files[file].opened = Some(Box::new(opened));
    }

    #[inline]
    pub(super) fn opened(&self, file: FileId) -> Option<&Opened> {
        self.files.get(file)?.opened.as_deref()
    }

    pub(super) fn opened_mut(&mut self, file: FileId) -> Option<&mut Opened> {
        self.files.get_mut(file)?.opened.as_deref_mut()
    }

    pub(super) fn files_on(&self, inode: InodeId) -> Vec<FileId> {
        self.files.select(|file| file.opened.as_ref().is_some_and(|opened| opened.inode == inode))
    }

    /// The inode number of a file that is on no inode. The ends of a pipe have the same.
    pub(super) fn number(&self, file: FileId) -> u64 {
        self.pipe_of(file).map_or(2 * Table::<D>::serial(file), |pipe| 2 * Table::<D>::serial(pipe) + 1)
    }

    /// Whether the node that opened it has crashed since.
    pub(super) fn is_abandoned(&self, file: FileId, nodes: &Nodes) -> bool {
        self.files[file].life.is_some_and(|life| life != nodes.crashes(self.files[file].node) as u32)
    }

    #[inline]
    pub(super) fn node_of(&self, file: FileId) -> NodeId {
        self.files[file].node
    }

    /// `None` if the file is of another kind, or has been closed.
    #[inline(always)]
    pub(super) fn device(&self, file: FileId) -> Option<&D> {
        if let Kind::Device(device) = &self.files.get(file)?.kind { Some(device) } else { None }
    }

    #[inline(always)]
    pub(super) fn device_mut(&mut self, file: FileId) -> Option<&mut D> {
        if let Kind::Device(device) = &mut self.files.get_mut(file)?.kind { Some(device) } else { None }
    }

    /// A file's device, if calls on it never block.
    #[inline(always)]
    pub(super) fn polled_device(&self, file: FileId) -> Option<&D> {
        match self.files.get(file)? {
            File { kind: Kind::Device(device), flags, .. } if flags & O_NONBLOCK != 0 => Some(device),
            _ => None,
        }
    }

    /// The node's devices that match, oldest first.
    pub(super) fn devices_of(&self, node: NodeId, matches: impl Fn(&D) -> bool) -> Vec<FileId> {
        self.files.select(|file| file.node == node && matches!(&file.kind, Kind::Device(device) if matches(device)))
    }

    #[inline]
    pub fn is_nonblocking(&self, file: FileId) -> bool {
        self.files[file].flags & O_NONBLOCK != 0
    }

    /// Whether a write to the file may be taken in parts.
    pub fn is_stream(&self, file: FileId) -> bool {
        matches!(self.files[file].kind, Kind::Pipe(_) | Kind::Device(_))
    }

    /// Which of the [`ready`] bits hold now.
    #[inline(always)]
    pub(super) fn readiness(&self, file: FileId, devices: &impl Readiness<D>) -> u32 {
        match &self.files[file].kind {
            Kind::Device(device) => devices.readiness(device),
            _ => self.readiness_of_any(file, devices),
        }
    }

    fn readiness_of_any(&self, file: FileId, devices: &impl Readiness<D>) -> u32 {
        match &self.files[file].kind {
            Kind::Device(device) => devices.readiness(device),
            Kind::Pipe(end) => self.pipe_readiness(file, *end),
            Kind::Epoll(epoll) => ready::when(self.has_events(file, epoll, devices), ready::IN),
            Kind::Event(counter) => counter.readiness(),
            Kind::Timer(timer) => timer.readiness(),
            Kind::Source(_, is_ready) => ready::when(*is_ready, ready::IN),
            Kind::Special(Special::Output { .. }) => ready::OUT,
            Kind::Stored | Kind::Special(_) => ready::IN | ready::OUT,
        }
    }
}

/// Acts on a [`FileTable`].
pub(crate) struct Files<'k, D> {
    pub(super) table: &'k mut FileTable<D>,
    pub(super) sched: Scheduler<'k>,
}

impl<D> Files<'_, D> {
    fn open_on(&mut self, node: NodeId, kind: Kind<D>, flags: u32) -> FileId {
        self.table.open((node, Some(self.sched.run.nodes.crashes(node) as u32)), kind, flags)
    }

    fn open(&mut self, kind: Kind<D>, flags: u32) -> FileId {
        self.open_on(self.sched.threads.current_node(), kind, flags)
    }

    pub(super) fn open_device(&mut self, node: NodeId, device: D, nonblocking: bool) -> FileId {
        self.open_on(node, Kind::Device(device), usual_flags(nonblocking))
    }

    pub(super) fn open_stored(&mut self, flags: u32) -> FileId {
        self.open(Kind::Stored, flags)
    }

    pub(super) fn open_special(&mut self, special: Special, flags: u32) -> FileId {
        self.open(Kind::Special(special), flags)
    }

    pub(super) fn open_source(&mut self, source: Source, nonblocking: bool) -> FileId {
        let access = if source == Source::Watches { !O_RDWR } else { u32::MAX };
        self.open(Kind::Source(source, false), usual_flags(nonblocking) & access)
    }

    /// Says whether a [`Source`] has something to read.
    pub(super) fn set_ready(&mut self, file: FileId, is_ready: bool) {
        if let Kind::Source(_, ready) = &mut self.table.files[file].kind {
            *ready = is_ready;
        }
        if is_ready {
            self.notify(file, ready::IN);
        }
    }

    /// Any device behind it must have been shut.
    pub(super) fn remove(&mut self, id: FileId) {
        debug_assert_eq!(self.table.files[id].descriptors, 0, "a file that is still open was removed");
        match self.table.files.remove(id).map(|file| file.kind) {
            Some(Kind::Pipe(end)) => self.close_pipe(id, end.pipe),
            Some(Kind::Timer(timer)) => self.sched.run.clock.cancel_alarm(timer.alarm),
            _ => {}
        }
    }

    /// Reads from any file but a device.
    pub(super) fn read(&mut self, file: FileId, into: &mut [u8]) -> Result<usize> {
        match &mut self.table.files[file].kind {
            &mut Kind::Pipe(end) => self.read_pipe(end, into),
            Kind::Event(counter) => counter.read(into).inspect(|_| self.notify(file, ready::OUT)),
            Kind::Timer(_) => self.read_timer(file, into),
            Kind::Special(Special::Null | Special::Output { .. }) => Ok(0),
            Kind::Special(Special::Zero | Special::Full) => {
                into.fill(0);
                Ok(into.len())
            }
            Kind::Special(Special::Random) => {
                self.sched.run.nodes.fill_random(self.sched.threads.current_node(), into);
                Ok(into.len())
            }
            Kind::Epoll(_) | Kind::Device(_) | Kind::Stored | Kind::Source(..) => Err(Errno::INVAL),
        }
    }

    /// Writes to any file but a device.
    pub(super) fn write(&mut self, file: FileId, bytes: &[u8]) -> Result<usize> {
        match &mut self.table.files[file].kind {
            &mut Kind::Pipe(end) => self.write_pipe(file, end, bytes),
            Kind::Event(counter) => counter.write(bytes).inspect(|_| {
                self.check_stranding(file);
                self.notify(file, ready::IN);
            }),
            Kind::Special(Special::Full) => Err(Errno::NOSPC),
            Kind::Special(_) => Ok(bytes.len()),
            Kind::Stored | Kind::Source(..) | Kind::Epoll(_) | Kind::Timer(_) | Kind::Device(_) => Err(Errno::INVAL),
        }
    }

    /// Has the current thread woken at the file's next change. It must block next.
    #[inline]
    pub fn watch(&mut self, file: FileId) {
        self.table.files[file].waiters.join(self.sched.threads);
    }

    /// Announces an edge: these bits may have become true.
    pub(super) fn notify(&mut self, id: FileId, bits: u32) {
        for index in 0..self.wake_waiters(id) {
            self.raise(id, index, bits);
        }
    }

    /// Wakes the threads that wait on the file itself, and counts its registrations in epolls.
    #[inline(always)]
    fn wake_waiters(&mut self, id: FileId) -> usize {
        let file = &mut self.table.files[id];
        while let Some(thread) = file.waiters.pop(self.sched.threads) {
            self.sched.unblock(thread);
        }
        file.watchers.len()
    }
}
