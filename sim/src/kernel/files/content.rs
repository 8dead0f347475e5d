//! One file's bytes.
//!
//! They lie in pages that the run has written, over those of the machine's file if there is one, and over zeros. Once the
//! file is mapped they all move to real [`Memory`], and stay there.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{InodeId, Machine, Memory};
use crate::kernel::errno::Result;
use crate::kernel::ranges::Ranges;

pub(crate) const PAGE: u64 = 4096;

/// The machine's file that lies beneath.
struct Lower {
    file: InodeId,
    path: Vec<u8>,
    /// How much of it still shows. Invariant: at most the length of the whole.
    length: u64,
    is_changed: bool,
    /// A shared mapping shows the machine's file, so the first change must move that.
    is_mapped: bool,
}

#[derive(Default)]
pub(in crate::kernel) struct Content {
    length: u64,
    /// What the run has written or reserved. It may reach past the end.
    allocated: Ranges,
    /// By number. A short one ends in zeros. Invariant: none has a byte past the end, and there is none beside `memory`.
    pages: BTreeMap<u64, Vec<u8>>,
    lower: Option<Box<Lower>>,
    memory: Option<Memory>,
}

impl Content {
    pub(super) fn over(file: InodeId, path: Vec<u8>, length: u64) -> Content {
        let lower = Lower { file, path, length, is_changed: false, is_mapped: false };
        Content { length, lower: Some(Box::new(lower)), ..Content::default() }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn memory(&self) -> Option<Memory> {
        self.memory
    }

    pub fn allocated(&self) -> &Ranges {
        &self.allocated
    }

    /// What it counts for against the run's limit.
    pub(super) fn footprint(&self) -> u64 {
        self.allocated.total().max(self.pages.len() as u64 * PAGE)
    }

    /// The machine's file, while that has all of these bytes.
    pub(super) fn real_path(&self) -> Option<&[u8]> {
        self.lower.as_ref().filter(|lower| !lower.is_changed).map(|lower| &*lower.path)
    }

    /// The machine's file, which the run has not changed, has been found to have this length now.
    pub(super) fn refresh(&mut self, length: u64) {
        if let Some(lower) = &mut self.lower {
            (lower.length, self.length) = (length, length);
        }
    }

    pub(super) fn note_mapping(&mut self) {
        self.lower.iter_mut().for_each(|lower| lower.is_mapped = true);
    }

    fn lower_length(&self) -> u64 {
        self.lower.as_ref().map_or(0, |lower| lower.length)
    }

    /// The runs of pages that are not holes, from this byte on.
    pub(super) fn extents(&self, from: u64) -> impl Iterator<Item = Range<u64>> {
        // A write through a mapping may have filled any hole.
        let solid = if self.memory.is_some() { self.length } else { self.lower_length() }.next_multiple_of(PAGE);
        let own = self.allocated.within((from / PAGE * PAGE).max(solid)..u64::MAX);
        let pages = own.map(|part| part.start / PAGE * PAGE..part.end.next_multiple_of(PAGE));
        let mut all = std::iter::once(0..solid).filter(move |solid| solid.end > from).chain(pages).peekable();
        std::iter::from_fn(move || {
            let mut run = all.next()?;
            while let Some(next) = all.next_if(|next| next.start <= run.end) {
                run.end = next.end;
            }
            Some(run)
        })
    }

    /// What lies beneath the run's own pages.
    fn read_beneath(&self, machine: &dyn Machine, at: u64, into: &mut [u8]) -> Result<()> {
        let (shown, zeros) = into.split_at_mut(self.lower_length().saturating_sub(at).min(into.len() as u64) as usize);
        zeros.fill(0);
        match &self.lower {
            Some(lower) if !shown.is_empty() => machine.read(lower.file, &lower.path, at, shown),
            _ => Ok(()),
        }
    }

    /// Gives how many bytes there were.
    pub fn read(&self, machine: &dyn Machine, at: u64, into: &mut [u8]) -> Result<usize> {
        let count = self.length.saturating_sub(at).min(into.len() as u64);
        let (into, end) = (&mut into[..count as usize], at + count);
        if count == 0 {
            return Ok(0);
        } else if let Some(memory) = self.memory {
            return machine.read_memory(memory, at, into).map(|()| into.len());
        }
        let mut done = at;
        for (&number, page) in self.pages.range(at / PAGE..end.div_ceil(PAGE)) {
            let (start, stop) = (at.max(number * PAGE), end.min((number + 1) * PAGE));
            self.read_beneath(machine, done, &mut into[(done - at) as usize..(start - at) as usize])?;
            let (piece, bytes) =
                (&mut into[(start - at) as usize..(stop - at) as usize], page.get((start % PAGE) as usize..));
            let bytes = bytes.map_or(&[][..], |bytes| &bytes[..bytes.len().min(piece.len())]);
            piece[..bytes.len()].copy_from_slice(bytes);
            piece[bytes.len()..].fill(0);
            done = stop;
        }
        self.read_beneath(machine, done, &mut into[(done - at) as usize..]).map(|()| into.len())
    }

    fn will_change(&mut self, machine: &dyn Machine) -> Result<()> {
        match &mut self.lower {
            Some(lower) if lower.is_mapped => self.share(machine).map(drop),
            Some(lower) => {
                lower.is_changed = true;
                Ok(())
            }
            None => Ok(()),
        }
    }

    pub fn write(&mut self, machine: &dyn Machine, at: u64, bytes: &[u8]) -> Result<()> {
        self.will_change(machine)?;
        let end = at + bytes.len() as u64;
        match self.memory {
            Some(memory) => machine.write_memory(memory, at, bytes)?,
            None => {
                for number in at / PAGE..end.div_ceil(PAGE) {
                    let (start, stop) = (at.max(number * PAGE), end.min((number + 1) * PAGE));
                    self.write_page(machine, start, &bytes[(start - at) as usize..(stop - at) as usize])?;
                }
            }
        }
        self.allocated.add(at..end);
        self.length = self.length.max(end);
        Ok(())
    }

    fn write_page(&mut self, machine: &dyn Machine, at: u64, bytes: &[u8]) -> Result<()> {
        let (number, offset) = (at / PAGE, (at % PAGE) as usize);
        let beneath = self.lower_length().saturating_sub(number * PAGE).min(PAGE) as usize;
        if beneath > 0 && bytes.len() < PAGE as usize && !self.pages.contains_key(&number) {
            let mut page = vec![0; beneath];
            self.read_beneath(machine, number * PAGE, &mut page)?;
            self.pages.insert(number, page);
        }
        let (page, end) = (self.pages.entry(number).or_default(), offset + bytes.len());
        if end > page.len() {
            page.reserve_exact(end.next_power_of_two() - page.len());
            page.resize(offset, 0);
            page.extend_from_slice(bytes);
        } else {
            page[offset..end].copy_from_slice(bytes);
        }
        Ok(())
    }

    pub fn set_length(&mut self, machine: &dyn Machine, length: u64) -> Result<()> {
        self.will_change(machine)?;
        self.memory.map_or(Ok(()), |memory| machine.resize_memory(memory, length))?;
        if length < self.length {
            self.pages.split_off(&length.div_ceil(PAGE));
            self.pages.entry(length / PAGE).and_modify(|page| page.truncate((length % PAGE) as usize));
            self.lower.iter_mut().for_each(|lower| lower.length = lower.length.min(length));
            self.allocated.remove(length..u64::MAX);
        }
        self.length = length;
        Ok(())
    }

    pub(super) fn reserve(&mut self, bytes: Range<u64>) {
        self.allocated.add(bytes);
    }

    /// Turns these bytes into a hole.
    pub(super) fn punch(&mut self, machine: &dyn Machine, bytes: Range<u64>) -> Result<()> {
        self.will_change(machine)?;
        self.memory.map_or(Ok(()), |memory| machine.clear_memory(memory, bytes.clone()))?;
        let covered = bytes.end.min(self.lower_length()).max(bytes.start);
        for at in (bytes.start..covered).step_by(PAGE as usize) {
            self.write(machine, at, &[0; PAGE as usize][..(covered - at).min(PAGE) as usize])?;
        }
        for number in Vec::from_iter(self.pages.range(covered / PAGE..bytes.end.div_ceil(PAGE)).map(|it| *it.0)) {
            let (is_over_lower, page) = (number * PAGE < self.lower_length(), self.pages.entry(number).or_default());
            let [from, to] =
                [covered, bytes.end].map(|at| at.saturating_sub(number * PAGE).min(page.len() as u64) as usize);
            page[from..to].fill(0);
            if to - from == page.len() && !is_over_lower {
                self.pages.remove(&number);
            }
        }
        self.allocated.remove(covered..bytes.end);
        Ok(())
    }

    /// Moves the bytes to memory that can be mapped, unless they are there.
    pub(super) fn share(&mut self, machine: &dyn Machine) -> Result<Memory> {
        const BATCH: u64 = 256 * PAGE;
        if let Some(memory) = self.memory {
            return Ok(memory);
        }
        let memory = machine.new_memory(self.length)?;
        let mut buffer = vec![0; self.lower_length().min(BATCH) as usize];
        for at in (0..self.lower_length()).step_by(BATCH as usize) {
            let count = self.read(machine, at, &mut buffer)?;
            machine.write_memory(memory, at, &buffer[..count])?;
        }
        self.pages.iter().try_for_each(|(number, page)| machine.write_memory(memory, number * PAGE, page))?;
        self.allocated.add(0..self.lower_length());
        self.lower.take().filter(|lower| lower.is_mapped).inspect(|lower| machine.map_again(lower.file, memory));
        (self.pages, self.memory) = (BTreeMap::new(), Some(memory));
        Ok(memory)
    }

    /// The file is gone.
    pub(super) fn free(&mut self, machine: &dyn Machine) {
        std::mem::take(self).memory.inspect(|&memory| machine.free_memory(memory));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{Description, Facts, Tree};
    use super::*;

    /// Has one file, whose bytes count up.
    struct OneFile;

    fn byte_at(at: u64) -> u8 {
        (at % 251) as u8 + 1
    }

    #[rustfmt::skip]
    impl Machine for OneFile {
        fn read(&self, _: InodeId, _: &[u8], at: u64, into: &mut [u8]) -> Result<()> {
            into.iter_mut().zip(at..).for_each(|(byte, at)| *byte = byte_at(at));
            Ok(())
        }
        fn facts(&self) -> &Facts { unreachable!() }
        fn describe(&self, _: &[u8]) -> Result<Description> { unreachable!() }
        fn list(&self, _: &[u8]) -> Result<Vec<Vec<u8>>> { unreachable!() }
        fn new_memory(&self, _: u64) -> Result<Memory> { unreachable!() }
        fn read_memory(&self, _: Memory, _: u64, _: &mut [u8]) -> Result<()> { unreachable!() }
        fn write_memory(&self, _: Memory, _: u64, _: &[u8]) -> Result<()> { unreachable!() }
        fn resize_memory(&self, _: Memory, _: u64) -> Result<()> { unreachable!() }
        fn clear_memory(&self, _: Memory, _: Range<u64>) -> Result<()> { unreachable!() }
        fn free_memory(&self, _: Memory) { unreachable!() }
        fn map_again(&self, _: InodeId, _: Memory) { unreachable!() }
    }

    #[test]
    fn a_write_to_a_large_file_of_the_machines_copies_one_page() {
        let mut content = Content::over(Tree::ROOT, Vec::new(), 300 << 20);
        content.write(&OneFile, 1 << 20, b"new").unwrap();
        assert_eq!((content.footprint(), content.length()), (PAGE, 300 << 20));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn over_a_file_of_the_machines_it_reads_as_a_plain_vector(
            length in 0..3 * PAGE,
            calls in prop::collection::vec((0..3, 0..4 * PAGE, 1..2 * PAGE), 0..10),
        ) {
            let (mut content, mut plain) = (Content::over(Tree::ROOT, Vec::new(), length), Vec::from_iter((0..length).map(byte_at)));
            for (call, at, count) in calls {
                let (start, end) = (at as usize, (at + count) as usize);
                match call {
                    0 => {
                        content.write(&OneFile, at, &vec![255; count as usize]).unwrap();
                        plain.resize(plain.len().max(end), 0);
                        plain[start..end].fill(255);
                    }
                    1 => {
                        content.set_length(&OneFile, at).unwrap();
                        plain.resize(start, 0);
                    }
                    _ => {
                        content.punch(&OneFile, at..at + count).unwrap();
                        plain.iter_mut().take(end).skip(start).for_each(|byte| *byte = 0);
                    }
                }
                let (from, mut read) = (count as usize / 2, vec![7; 7 * PAGE as usize]);
                let found = content.read(&OneFile, from as u64, &mut read).unwrap();
                prop_assert_eq!(&read[..found], plain.get(from..).unwrap_or_default());
            }
        }
    }
}
