//! Pipes. Bytes pass at once, and are no step of the trace.
//!
//! A read of an empty pipe waits while the writing end is open, and then finds the end of the stream. A write fails with
//! `EPIPE` once the reading end is closed, and raises no signal.

use std::collections::VecDeque;
use std::io::Read;

use super::{Fd, FileTable, Files, Kind, ready};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::ids::FileId;

/// Linux's default.
const CAPACITY: usize = 64 << 10;
/// Writes of up to this many bytes are never torn.
const PIPE_BUF: usize = 4096;

#[derive(Default)]
pub(super) struct Pipe {
    /// Invariant: at most [`CAPACITY`] bytes.
    buffer: VecDeque<u8>,
    /// `None` once closed. The pipe is removed with the second.
    reader: Option<FileId>,
    writer: Option<FileId>,
}

#[derive(Clone, Copy)]
pub(super) struct PipeEnd {
    pipe: u64,
    writes: bool,
}

impl Pipe {
    fn has_room(&self) -> bool {
        self.buffer.len() + PIPE_BUF <= CAPACITY
    }
}

impl<D> FileTable<D> {
    /// For a pipe, whether this is the end that writes.
    pub fn pipe_writes(&self, file: FileId) -> Option<bool> {
        if let Kind::Pipe(end) = self.files[file].kind { Some(end.writes) } else { None }
    }

    /// The bytes that a read would find, if this is the reading end of a pipe.
    pub(in crate::kernel) fn unread_in_pipe(&self, file: FileId) -> usize {
        match self.files[file].kind {
            Kind::Pipe(PipeEnd { pipe, writes: false }) => self.pipes[pipe].buffer.len(),
            _ => 0,
        }
    }

    pub(super) fn pipe_readiness(&self, end: PipeEnd) -> u32 {
        let pipe = &self.pipes[end.pipe];
        match end.writes {
            true if pipe.reader.is_none() => ready::OUT | ready::ERR,
            true => ready::when(pipe.has_room(), ready::OUT),
            false => ready::when(!pipe.buffer.is_empty(), ready::IN) | ready::when(pipe.writer.is_none(), ready::HUP),
        }
    }
}

impl<D> Files<'_, D> {
    /// The end that reads, then the end that writes.
    pub fn open_pipe(&mut self, nonblocking: bool) -> [Fd; 2] {
        let pipe = self.table.pipes.insert(Pipe::default());
        let [reader, writer] = [false, true].map(|writes| self.open(Kind::Pipe(PipeEnd { pipe, writes }), nonblocking));
        (self.table.pipes[pipe].reader, self.table.pipes[pipe].writer) = (Some(reader.1), Some(writer.1));
        [reader.0, writer.0]
    }

    pub(super) fn read_pipe(&mut self, end: PipeEnd, into: &mut [u8]) -> Result<usize> {
        let pipe = &mut self.table.pipes[end.pipe];
        if end.writes {
            return Err(Errno::BADF);
        } else if pipe.buffer.is_empty() && pipe.writer.is_some() && !into.is_empty() {
            return Err(Errno::AGAIN);
        }
        let (had_room, count) = (pipe.has_room(), pipe.buffer.len().min(into.len()));
        pipe.buffer.read_exact(&mut into[..count]).expect("the buffer has this many bytes");
        if let Some(writer) = pipe.writer.filter(|_| !had_room && pipe.has_room()) {
            self.notify(writer, ready::OUT);
        }
        Ok(count)
    }

    pub(super) fn write_pipe(&mut self, end: PipeEnd, bytes: &[u8]) -> Result<usize> {
        let pipe = &mut self.table.pipes[end.pipe];
        if !end.writes {
            return Err(Errno::BADF);
        }
        let (reader, count) = (pipe.reader.ok_or(Errno::PIPE)?, bytes.len().min(CAPACITY - pipe.buffer.len()));
        if bytes.is_empty() {
            return Ok(0);
        } else if count == 0 || (count < bytes.len() && bytes.len() <= PIPE_BUF) {
            return Err(Errno::AGAIN);
        }
        pipe.buffer.extend(&bytes[..count]);
        self.notify(reader, ready::IN);
        Ok(count)
    }

    pub(super) fn close_pipe(&mut self, end: PipeEnd) {
        let pipe = &mut self.table.pipes[end.pipe];
        *if end.writes { &mut pipe.writer } else { &mut pipe.reader } = None;
        match pipe.reader.or(pipe.writer) {
            Some(other) => self.notify(other, ready::ANY),
            None => drop(self.table.pipes.remove(end.pipe)),
        }
    }
}
