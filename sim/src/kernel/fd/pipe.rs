//! Pipes, with names or without. Bytes pass at once, and are no step of the trace.
//!
//! A read of an empty pipe waits while an end that writes is open, and then finds the end of the stream. A write fails with
//! `EPIPE` once no end reads. Linux counts a pipe's room in pages, so it may hold less than this one does.
//! What an end with `O_DIRECT` writes is packets. A read ends with the first that it comes to, and drops the rest of that.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;

use smallvec::SmallVec;

use super::{FileTable, Files, Kind, ready};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::files::flags::{self, O_ACCMODE, O_DIRECT, O_NONBLOCK, O_RDONLY, O_WRONLY};
use crate::kernel::ids::{FileId, NodeId};

/// Linux's default, and its default for `fs.pipe-max-size`.
const CAPACITY: usize = 64 << 10;
const LARGEST: usize = 1 << 20;
/// Writes of up to this many bytes are never torn.
const PIPE_BUF: usize = 4096;

const READS: usize = 0;
const WRITES: usize = 1;

pub(super) struct Pipe {
    /// Invariant: at most `capacity` bytes.
    buffer: VecDeque<u8>,
    capacity: usize,
    /// How many bytes have left the buffer, and where its packets lie among all that it has had.
    taken: usize,
    packets: VecDeque<Range<usize>>,
    /// Those that read and those that write. The pipe is removed with the last.
    ends: [SmallVec<[FileId; 1]>; 2],
    /// How many of each it has ever had.
    opens: [u32; 2],
    is_named: bool,
    /// The user and the group that made it. A named one goes by its inode's.
    owner: (u32, u32),
}

#[derive(Clone, Copy)]
pub(super) struct PipeEnd {
    pub pipe: u64,
    /// If it was opened by name while the other side was not, how many ends that side had had.
    lacked: Option<u32>,
}

impl Pipe {
    fn new(is_named: bool) -> Pipe {
        Pipe {
            buffer: VecDeque::new(),
            capacity: CAPACITY,
            taken: 0,
            packets: VecDeque::new(),
            ends: Default::default(),
            opens: [0; 2],
            is_named,
            owner: (0, 0),
        }
    }

    fn has_room(&self) -> bool {
        self.buffer.len() + PIPE_BUF <= self.capacity
    }
}

impl<D> FileTable<D> {
    pub(in crate::kernel) fn pipe_of(&self, file: FileId) -> Option<u64> {
        if let Kind::Pipe(end) = self.files.get(file)?.kind { Some(end.pipe) } else { None }
    }

    pub(crate) fn owner_of_pipe(&mut self, file: FileId) -> Option<&mut (u32, u32)> {
        let pipe = self.pipe_of(file)?;
        Some(&mut self.pipes[pipe].owner)
    }

    /// The bytes that a read would find, if this is a pipe.
    pub(in crate::kernel) fn unread_in_pipe(&self, file: FileId) -> usize {
        self.pipe_of(file).and_then(|pipe| self.pipes.get(pipe)).map_or(0, |pipe| pipe.buffer.len())
    }

    /// Whether this is an end of a named pipe whose other side has not been opened since it was.
    pub fn awaits_partner(&self, file: FileId) -> bool {
        let Some(super::File { kind: Kind::Pipe(end), flags, .. }) = self.files.get(file) else { return false };
        let other = if flags::reads(*flags) { WRITES } else { READS };
        self.pipes.get(end.pipe).is_some_and(|pipe| end.lacked == Some(pipe.opens[other]))
    }

    pub(super) fn pipe_readiness(&self, file: FileId, end: PipeEnd) -> u32 {
        let (Some(pipe), flags) = (self.pipes.get(end.pipe), self.files[file].flags) else { return ready::HUP };
        let has_ended = pipe.ends[WRITES].is_empty() && !self.awaits_partner(file);
        let input = ready::when(!pipe.buffer.is_empty(), ready::IN) | ready::when(has_ended, ready::HUP);
        let output = ready::when(pipe.has_room(), ready::OUT) | ready::when(pipe.ends[READS].is_empty(), ready::ERR);
        ready::when(flags::reads(flags), input) | ready::when(flags::writes(flags), output)
    }
}

impl<D> Files<'_, D> {
    /// The end that reads, then the end that writes.
    pub fn open_pipe(&mut self, nonblocking: bool) -> [FileId; 2] {
        let pipe = self.table.pipes.insert(Pipe::new(false));
        [O_RDONLY, O_WRONLY].map(|access| self.open_pipe_end(pipe, access | if nonblocking { O_NONBLOCK } else { 0 }))
    }

    /// Opens an end of the pipe that a name last had, or of a new one if that has no end left.
    pub(in crate::kernel) fn open_named_pipe(&mut self, last: Option<u64>, flags: u32) -> Result<(u64, FileId)> {
        let known = last.filter(|&pipe| self.table.pipes.get(pipe).is_some());
        let has_reader = known.is_some_and(|pipe| !self.table.pipes[pipe].ends[READS].is_empty());
        if flags & O_ACCMODE == O_ACCMODE {
            return Err(Errno::INVAL);
        } else if flags & (O_ACCMODE | O_NONBLOCK) == O_WRONLY | O_NONBLOCK && !has_reader {
            return Err(Errno::NXIO);
        }
        let pipe = known.unwrap_or_else(|| self.table.pipes.insert(Pipe::new(true)));
        Ok((pipe, self.open_pipe_end(pipe, flags)))
    }

    pub(in crate::kernel) fn open_pipe_end(&mut self, id: u64, flags: u32) -> FileId {
        let (pipe, other) = (&self.table.pipes[id], if flags::reads(flags) { WRITES } else { READS });
        let is_alone = pipe.is_named && pipe.ends[other].is_empty() && flags::reads(flags) != flags::writes(flags);
        let file = self.open(Kind::Pipe(PipeEnd { pipe: id, lacked: is_alone.then_some(pipe.opens[other]) }), flags);
        for (side, _) in [(READS, flags::reads(flags)), (WRITES, flags::writes(flags))].into_iter().filter(|it| it.1) {
            self.table.pipes[id].ends[side].push(file);
            self.table.pipes[id].opens[side] += 1;
            self.notify_side(id, 1 - side, 0);
        }
        file
    }

    fn notify_side(&mut self, pipe: u64, side: usize, bits: u32) {
        for at in 0..self.table.pipes[pipe].ends[side].len() {
            self.notify(self.table.pipes[pipe].ends[side][at], bits);
        }
    }

    /// Gives how much a pipe holds, after making that at least `wanted`.
    pub fn size_pipe(&mut self, file: FileId, wanted: Option<usize>) -> Result<usize> {
        let id = self.table.pipe_of(file).ok_or(Errno::BADF)?;
        let pipe = self.table.pipes.get_mut(id).ok_or(Errno::BADF)?;
        match wanted.map(|wanted| wanted.max(PIPE_BUF).next_power_of_two()) {
            Some(size) if size > LARGEST => return Err(Errno::PERM),
            Some(size) if size < pipe.buffer.len() => return Err(Errno::BUSY),
            size => pipe.capacity = size.unwrap_or(pipe.capacity),
        }
        self.notify_side(id, WRITES, ready::when(wanted.is_some(), ready::OUT));
        Ok(self.table.pipes[id].capacity)
    }

    pub(super) fn read_pipe(&mut self, end: PipeEnd, into: &mut [u8]) -> Result<usize> {
        let pipe = &mut self.table.pipes[end.pipe];
        if pipe.buffer.is_empty() && !pipe.ends[WRITES].is_empty() && !into.is_empty() {
            return Err(Errno::AGAIN);
        }
        let (had_room, count) = (pipe.has_room(), pipe.buffer.len().min(into.len()));
        let end_of_packet =
            pipe.packets.front().filter(|it| it.start < pipe.taken + count).map(|it| it.end - pipe.taken);
        pipe.packets.drain(..usize::from(end_of_packet.is_some()));
        let (count, gone) = end_of_packet.map_or((count, count), |end| (count.min(end), end));
        pipe.buffer.read_exact(&mut into[..count]).expect("the buffer has this many bytes");
        pipe.buffer.drain(..gone - count);
        pipe.taken += gone;
        if !had_room && pipe.has_room() {
            self.notify_side(end.pipe, WRITES, ready::OUT);
        }
        Ok(count)
    }

    pub(super) fn write_pipe(&mut self, file: FileId, end: PipeEnd, bytes: &[u8]) -> Result<usize> {
        let (pipe, is_direct) = (&mut self.table.pipes[end.pipe], self.table.files[file].flags & O_DIRECT != 0);
        let room = pipe.capacity - pipe.buffer.len();
        let count = bytes.len().min(if is_direct { room / PIPE_BUF * PIPE_BUF } else { room });
        if bytes.is_empty() {
            return Ok(0);
        } else if pipe.ends[READS].is_empty() {
            return Err(Errno::PIPE);
        } else if count == 0 || (count < bytes.len() && bytes.len() <= PIPE_BUF) {
            return Err(Errno::AGAIN);
        }
        if is_direct {
            let start = pipe.taken + pipe.buffer.len();
            pipe.packets.extend((0..count).step_by(PIPE_BUF).map(|at| start + at..start + count.min(at + PIPE_BUF)));
        }
        pipe.buffer.extend(&bytes[..count]);
        self.notify_side(end.pipe, READS, ready::IN);
        Ok(count)
    }

    pub(super) fn close_pipe(&mut self, file: FileId, id: u64) {
        let Some(pipe) = self.table.pipes.get_mut(id) else { return };
        pipe.ends.iter_mut().for_each(|side| side.retain(|end| *end != file));
        match pipe.ends.each_ref().map(|side| side.is_empty()) {
            [true, true] => drop(self.table.pipes.remove(id)),
            [true, false] => self.notify_side(id, WRITES, ready::ANY),
            [false, true] => self.notify_side(id, READS, ready::ANY),
            [false, false] => {}
        }
    }

    /// Closes the ends of named pipes that a crashed node had opened. Pipes with no name are spared, since libraries keep
    /// process-wide ones.
    pub(in crate::kernel) fn close_named_pipes_of(&mut self, node: NodeId) {
        for id in self.table.pipes.select(|pipe| pipe.is_named) {
            for file in self.table.pipes[id].ends.concat() {
                if self.table.node_of(file) == node {
                    self.table.files[file].flags |= O_ACCMODE;
                    self.close_pipe(file, id);
                }
            }
        }
    }
}
