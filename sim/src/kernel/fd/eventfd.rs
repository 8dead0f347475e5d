//! eventfd: a counter that writes add to and reads take from.

use super::{Files, Kind, ready, usual_flags};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::ids::FileId;

pub(super) struct Counter {
    /// Invariant: less than `u64::MAX`.
    count: u64,
    /// A read takes one, and not all.
    semaphore: bool,
}

impl Counter {
    pub fn readiness(&self) -> u32 {
        ready::when(self.count > 0, ready::IN) | ready::when(self.count < u64::MAX - 1, ready::OUT)
    }

    pub fn read(&mut self, into: &mut [u8]) -> Result<usize> {
        let word = into.first_chunk_mut::<8>().ok_or(Errno::INVAL)?;
        let taken = if self.semaphore { 1.min(self.count) } else { self.count };
        if taken == 0 {
            return Err(Errno::AGAIN);
        }
        self.count -= taken;
        *word = taken.to_ne_bytes();
        Ok(word.len())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        let added = bytes.first_chunk().map(|&word| u64::from_ne_bytes(word)).filter(|&added| added != u64::MAX);
        let sum = self.count.checked_add(added.ok_or(Errno::INVAL)?).filter(|&sum| sum != u64::MAX);
        self.count = sum.ok_or(Errno::AGAIN)?;
        Ok(size_of::<u64>())
    }
}

impl<D> Files<'_, D> {
    pub fn open_eventfd(&mut self, count: u64, semaphore: bool, nonblocking: bool) -> FileId {
        self.open(Kind::Event(Counter { count, semaphore }), usual_flags(nonblocking))
    }
}
