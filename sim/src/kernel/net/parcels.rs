//! Open files on their way through a unix socket (`SCM_RIGHTS`). They travel with the bytes that they were sent with.

use std::collections::VecDeque;
use std::ops::Range;

use super::socket::State;
use super::{Net, Network, Received};
use crate::kernel::errno::Result;
use crate::kernel::ids::{EndId, FileId};

pub(super) struct Parcel {
    /// Where its bytes lie in the receiver's buffer. Invariant: not empty.
    bytes: Range<usize>,
    files: Vec<FileId>,
}

impl Net {
    #[inline(always)]
    pub(in crate::kernel) fn carries_files(&self) -> bool {
        !self.parcels.is_empty()
    }

    /// The files that were on their way to an end that has closed. The caller lets go of them.
    pub(in crate::kernel) fn undeliverable_files(&mut self) -> Vec<FileId> {
        std::mem::take(&mut self.undeliverable)
    }

    pub(super) fn abandon_parcels(&mut self, receiver: EndId) {
        if self.carries_files() {
            self.undeliverable.extend(self.parcels.remove(&receiver).into_iter().flatten().flat_map(|it| it.files));
        }
    }
}

impl Network<'_> {
    /// Sends files with the first of the bytes. They stay open until they are received or lost.
    pub fn send_with_files(&mut self, file: FileId, bytes: &[u8], files: &[FileId]) -> Result<usize> {
        files.iter().try_for_each(|&sent| self.files.table.nature(sent).map(drop))?;
        let count = self.send(file, bytes, None)?;
        if let (State::Stream(end), 1..) = (&self.socket(file)?.state, count) {
            let receiver = end.peer();
            let held = self.net.end(receiver).buffer.len();
            files.iter().for_each(|&sent| self.files.table.hold(sent));
            let parcel = Parcel { bytes: held - count..held, files: files.to_vec() };
            self.net.parcels.entry(receiver).or_default().push_back(parcel);
        }
        Ok(count)
    }

    /// As on Linux, a read ends with the first bytes that bear files. The caller lets go of the files.
    pub(in crate::kernel) fn receive_with_files(
        &mut self,
        file: FileId,
        into: &mut [u8],
        peek: bool,
    ) -> Result<(Received, Vec<FileId>)> {
        let first = match self.socket(file)?.state {
            State::Stream(end) => {
                self.net.parcels.get(&end).and_then(VecDeque::front).map(|it| (end, it.bytes.clone()))
            }
            _ => None,
        };
        let Some((end, bytes)) = first else { return Ok((self.receive(file, into, peek)?, Vec::new())) };
        let most = into.len().min(bytes.end);
        let received = self.receive(file, &mut into[..most], peek)?;
        let parcels = self.net.parcels.get_mut(&end).expect("its first has just been seen");
        let is_reached = received.length > bytes.start;
        if peek {
            let files = if is_reached { parcels[0].files.clone() } else { Vec::new() };
            files.iter().for_each(|&copy| self.files.table.hold(copy));
            return Ok((received, files));
        }
        let files = is_reached.then(|| parcels.pop_front()).flatten().map(|it| it.files).unwrap_or_default();
        for Parcel { bytes, .. } in &mut *parcels {
            *bytes = bytes.start - received.length..bytes.end - received.length;
        }
        if parcels.is_empty() {
            self.net.parcels.remove(&end);
        }
        Ok((received, files))
    }
}
