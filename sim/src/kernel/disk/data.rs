//! One file's sectors and lengths since its last sync.
//!
//! After a power cut the file has one of the lengths that it has had since then, or that a write has passed, and
//! each sector is as it was then or
//! as it is now. Two rules join these. A truncation that is kept has freed its sectors, so they are zeros unless a later
//! write is kept. One that is lost takes with it whatever was written in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::kernel::files::PAGE;

pub(super) const SECTOR: u64 = 512;

type Read<'a> = dyn FnMut(Range<u64>) -> Vec<u8> + 'a;

struct Sector {
    /// What the disk has. Where this is short, it has zeros.
    old: Vec<u8>,
    /// The step of its last write. `None` if it was only cut off.
    write: Option<u64>,
    /// A sync failed after that write, so no later sync will try again.
    is_abandoned: bool,
}

pub(super) struct Unsynced {
    /// Each with the step that made it. Invariant: the first is on the disk, and the last is the file's.
    lengths: Vec<(u64, u64)>,
    /// By number. Invariant: every other sector is on the disk as it is in the file, taking what either lacks as zeros.
    sectors: BTreeMap<u64, Sector>,
}

/// What becomes of a file that keeps only some of its changes of length.
pub(super) struct Shape {
    pub length: u64,
    /// The step of the first change that is lost.
    pub first_lost: Option<u64>,
    /// From here on, a truncation that was kept has freed what the disk had.
    freed_from: u64,
    /// From here on, a truncation that was lost leaves nothing new.
    pub stale_from: u64,
}

fn numbers(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / SECTOR..if bytes.is_empty() { bytes.start / SECTOR } else { bytes.end.div_ceil(SECTOR) }
}

fn without_zeros(bytes: &[u8]) -> Vec<u8> {
    bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec()
}

impl Unsynced {
    pub fn of_length(length: u64) -> Unsynced {
        Unsynced { lengths: vec![(length, 0)], sectors: BTreeMap::new() }
    }

    fn length(&self) -> u64 {
        self.lengths[self.lengths.len() - 1].0
    }

    /// Keeps what the disk has in those of these sectors that are still as it has them, and are not zeros.
    fn save(&mut self, numbers: Range<u64>, read: &mut Read<'_>) {
        /// In sectors. It bounds the memory for truncating a large, sparse file.
        const BATCH: u64 = 2048;
        let end = numbers.end.min(self.lengths[0].0.min(self.length()).div_ceil(SECTOR));
        let mut next = numbers.start;
        while let Some(first) = (next..end).find(|number| !self.sectors.contains_key(number)) {
            next = end.min(first + BATCH);
            for (number, bytes) in (first..).zip(read(first * SECTOR..next * SECTOR).chunks(SECTOR as usize)) {
                if let old @ [_, ..] = &*without_zeros(bytes) {
                    self.sectors.entry(number).or_insert(Sector {
                        old: old.to_vec(),
                        write: None,
                        is_abandoned: false,
                    });
                }
            }
        }
    }

    pub fn will_write(&mut self, bytes: Range<u64>, step: u64, read: &mut Read<'_>) {
        self.save(numbers(&bytes), read);
        for number in numbers(&bytes) {
            let old = self.sectors.remove(&number).map(|sector| sector.old).unwrap_or_default();
            self.sectors.insert(number, Sector { old, write: Some(step), is_abandoned: false });
        }
    }

    pub fn will_truncate(&mut self, length: u64, read: &mut Read<'_>) {
        self.save(numbers(&(length..self.length())), read);
    }

    pub fn resize(&mut self, length: u64, step: u64) {
        self.lengths.push((length, step));
    }

    /// A write has made the file this long. It reaches the disk a page at a time, so it may end at any page on the way.
    pub fn append(&mut self, length: u64, step: u64) {
        /// A longer one may end at only so many of them.
        const MOST_ENDS: u64 = 16;
        let pages = self.length() / PAGE + 1..length.div_ceil(PAGE);
        let stride = (pages.end.saturating_sub(pages.start)).div_ceil(MOST_ENDS).max(1);
        self.lengths.extend(
            pages.step_by(stride as usize).map(|page| page * PAGE).chain([length]).map(|length| (length, step)),
        );
    }

    pub fn abandon(&mut self) {
        self.sectors.values_mut().for_each(|sector| sector.is_abandoned = sector.write.is_some());
    }

    /// Puts these bytes on the disk, and the length. True if that leaves nothing unsynced.
    pub fn sync(&mut self, bytes: Range<u64>) -> bool {
        let Shape { length, freed_from, .. } = self.shape(0);
        if !self.lengths.is_sorted_by_key(|(length, _)| *length) {
            self.sectors.split_off(&length.div_ceil(SECTOR));
            for (number, sector) in self.sectors.range_mut(freed_from / SECTOR..) {
                sector.old.truncate(freed_from.saturating_sub(number * SECTOR) as usize);
            }
        }
        self.lengths = vec![(length, 0)];
        let within = self.sectors.range(numbers(&bytes)).filter(|(_, sector)| !sector.is_abandoned);
        for number in Vec::from_iter(within.map(|(&number, _)| number)) {
            self.sectors.remove(&number);
        }
        self.sectors.is_empty()
    }

    /// How many changes of length could be lost.
    pub fn length_changes(&self) -> u64 {
        self.lengths.len() as u64 - 1
    }

    /// The file without its last `lost` changes of length.
    pub fn shape(&self, lost: u64) -> Shape {
        let at = self.lengths.len() - 1 - lost as usize;
        let least = |lengths: &[(u64, u64)]| lengths.iter().map(|(length, _)| *length).min().expect("it has one");
        Shape {
            length: self.lengths[at].0,
            first_lost: self.lengths.get(at + 1).map(|(_, step)| *step),
            freed_from: least(&self.lengths[..=at]),
            stale_from: least(&self.lengths[at..]),
        }
    }

    /// What the disk has of these bytes, which lie in one sector.
    fn on_disk(&self, shape: &Shape, bytes: Range<u64>) -> Vec<u8> {
        let old = &self.sectors[&(bytes.start / SECTOR)].old;
        bytes
            .map(|at| old.get((at % SECTOR) as usize).copied().filter(|_| at < shape.freed_from).unwrap_or(0))
            .collect()
    }

    /// The sectors whose loss would show, under the steps of their writes.
    pub fn at_stake(&self, shape: &Shape, read: &mut Read<'_>) -> BTreeMap<u64, Vec<u64>> {
        let mut writes = BTreeMap::<u64, Vec<u64>>::new();
        for (&number, sector) in self.sectors.range(..shape.stale_from.div_ceil(SECTOR)) {
            let bytes = number * SECTOR..shape.stale_from.min((number + 1) * SECTOR);
            if let Some(step) = sector.write.filter(|_| read(bytes.clone()) != self.on_disk(shape, bytes)) {
                writes.entry(step).or_default().push(number);
            }
        }
        writes
    }

    /// What to write, and where, so that the file is as the disk has it once these sectors are lost.
    pub fn repairs(&self, shape: &Shape, lost: &BTreeSet<u64>) -> Vec<(u64, Vec<u8>)> {
        let piece = |&number: &u64| {
            let start = (number * SECTOR).max(if lost.contains(&number) { 0 } else { shape.stale_from });
            let bytes = start..shape.length.min((number + 1) * SECTOR);
            (!bytes.is_empty()).then(|| (start, self.on_disk(shape, bytes)))
        };
        self.sectors.keys().filter_map(piece).collect()
    }
}
