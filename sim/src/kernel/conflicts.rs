//! Finding, in a log of a run's accesses to memory, the instructions at which threads conflict.
//!
//! Two accesses conflict if two threads make them on the same bytes, one of them writes, and the first did not come before
//! the second's thread was started. They also race if no lock or atomic orders them, which vector clocks tell, as in Flanagan
//! and Freund, "FastTrack" (PLDI 2009). The result only aims the search, so it may err either way and never raises an alarm.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ids::ThreadId;

/// Threads beyond this many share a part of each clock, and so seem to be in order.
const CLOCK_PARTS: usize = 32;
/// Memory is followed in cells of this many bytes.
const CELL: usize = 8;
/// How many accesses a cell remembers.
const REMEMBERED: usize = 6;
/// A free counts as a write of so many bytes at most.
const FREED_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) enum Entry {
    /// A plain load or store. The instruction's number means nothing here.
    Access {
        instruction: u32,
        bytes: Range<usize>,
        writes: bool,
    },
    /// `acquires` is false for bookkeeping, such as the start of a thread, which would order threads by mere luck.
    Atomic {
        word: usize,
        writes: bool,
        acquires: bool,
    },
    Frees(Range<usize>),
    /// This memory has a new use, as the stack of a new thread has.
    Forgets(Range<usize>),
    /// The entries that follow are this thread's.
    Runs(ThreadId),
    Spawns {
        parent: ThreadId,
        child: ThreadId,
    },
    Exits(ThreadId),
}

/// By thread: the latest of its epochs that is known to have come before.
type Clock = [u32; CLOCK_PARTS];

fn part(thread: ThreadId) -> usize {
    thread as usize % CLOCK_PARTS
}

fn join(clock: &mut Clock, other: &Clock) {
    // This loop is quick even unoptimised.
    let mut at = 0;
    while at < CLOCK_PARTS {
        if other[at] > clock[at] {
            clock[at] = other[at];
        }
        at += 1;
    }
}

#[derive(Clone, Default)]
struct Thread {
    now: Clock,
    /// What came before it by the starts of threads alone.
    born: Clock,
    parent: Option<ThreadId>,
    has_spawned: bool,
    live_children: u32,
    /// What its children had done when they exited.
    legacy: Clock,
    /// The word of its latest operation, if that acquired it. A lock that makes it wait is taken only when it runs again.
    acquiring: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Instruction(u32),
    Atomic,
    Free,
}

#[derive(Clone, Copy)]
struct Touch {
    by: By,
    thread: ThreadId,
    epoch: u32,
    /// A bit for each byte of the cell.
    bytes: u8,
    writes: bool,
}

/// Which cells more than one thread touches. Cells share slots, so it may say yes wrongly, which only costs time.
struct Contested(Vec<u8>);

impl Contested {
    const SLOTS: usize = 1 << 18;
    const MANY: u8 = u8::MAX;

    fn slot(cell: usize) -> usize {
        (cell ^ (cell >> 17).wrapping_mul(0x9e37_79b9)) % Contested::SLOTS
    }

    fn of(log: impl Iterator<Item = Entry>) -> Contested {
        let (mut slots, mut toucher) = (vec![0; Contested::SLOTS], 1);
        for entry in log {
            let bytes = match entry {
                Entry::Access { bytes, .. } => bytes,
                Entry::Atomic { word, .. } => word..word + 1,
                Entry::Frees(bytes) => written_by_free(&bytes),
                Entry::Runs(thread) => {
                    toucher = 1 + (thread % u32::from(Contested::MANY - 1)) as u8;
                    continue;
                }
                _ => continue,
            };
            for cell in cells(&bytes) {
                let slot = &mut slots[Contested::slot(cell)];
                *slot = if *slot == 0 || *slot == toucher { toucher } else { Contested::MANY };
            }
        }
        Contested(slots)
    }

    fn has(&self, cell: usize) -> bool {
        self.0[Contested::slot(cell)] == Contested::MANY
    }
}

fn cells(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / CELL..bytes.end.div_ceil(CELL)
}

fn written_by_free(bytes: &Range<usize>) -> Range<usize> {
    bytes.start..bytes.end.min(bytes.start + FREED_BYTES)
}

struct Analysis {
    contested: Contested,
    threads: Vec<Thread>,
    current: ThreadId,
    epochs: u32,
    cells: BTreeMap<usize, SmallVec<[Touch; REMEMBERED]>>,
    /// By word: what has been released there.
    released: BTreeMap<usize, Clock>,
    found: FxHashMap<u32, bool>,
}

/// The instructions that conflict, in order, each with whether it races.
pub(crate) fn find(log: impl Iterator<Item = Entry> + Clone) -> Vec<(u32, bool)> {
    let mut analysis = Analysis {
        contested: Contested::of(log.clone()),
        threads: Vec::new(),
        current: 0,
        epochs: 0,
        cells: BTreeMap::new(),
        released: BTreeMap::new(),
        found: FxHashMap::default(),
    };
    analysis.begin_epoch(0);
    log.for_each(|entry| analysis.take(entry));
    let mut found = Vec::from_iter(analysis.found);
    found.sort_unstable();
    found
}

impl Analysis {
    fn thread(&mut self, id: ThreadId) -> &mut Thread {
        if self.threads.len() <= id as usize {
            self.threads.resize(id as usize + 1, Thread::default());
        }
        &mut self.threads[id as usize]
    }

    fn begin_epoch(&mut self, id: ThreadId) {
        self.epochs += 1;
        self.thread(id).now[part(id)] = self.epochs;
    }

    fn take(&mut self, entry: Entry) {
        match entry {
            Entry::Access { instruction, bytes, writes } => {
                // In an optimised build, this is how an atomic word is loaded and stored.
                if self.touch(By::Instruction(instruction), &bytes, writes) && self.released.contains_key(&bytes.start)
                {
                    if writes { self.release(bytes.start) } else { self.acquire(bytes.start) }
                }
            }
            Entry::Atomic { word, writes, acquires } => {
                let acquires = acquires || self.thread(self.current).has_spawned;
                self.thread(self.current).acquiring = acquires.then_some(word);
                if self.contested.has(word / CELL) {
                    if acquires {
                        self.acquire(word);
                    }
                    self.touch(By::Atomic, &(word..word + 1), writes);
                    if writes {
                        self.release(word);
                    }
                }
            }
            Entry::Frees(bytes) => {
                self.touch(By::Free, &written_by_free(&bytes), true);
                self.forget(bytes);
            }
            Entry::Forgets(bytes) => self.forget(bytes),
            Entry::Runs(id) => {
                self.current = id;
                self.begin_epoch(id);
                if let Some(word) = self.thread(id).acquiring.take() {
                    self.acquire(word);
                }
            }
            Entry::Spawns { parent: id, child } => {
                let parent = self.thread(id);
                (parent.has_spawned, parent.live_children) = (true, parent.live_children + 1);
                let (now, mut born) = (parent.now, parent.born);
                born[part(id)] = now[part(id)];
                *self.thread(child) = Thread { now, born, parent: Some(id), ..Thread::default() };
                self.begin_epoch(id);
            }
            Entry::Exits(id) => {
                let Thread { parent: Some(parent), now, .. } = *self.thread(id) else { return };
                let parent = self.thread(parent);
                join(&mut parent.legacy, &now);
                parent.live_children -= 1;
                // A join that does not wait leaves no mark, so a thread is taken to have joined its children at this point.
                if parent.live_children == 0 {
                    join(&mut parent.now, &parent.legacy);
                }
            }
        }
    }

    fn acquire(&mut self, word: usize) {
        if let Some(clock) = self.released.get(&word) {
            join(&mut self.threads[self.current as usize].now, clock);
        }
    }

    fn release(&mut self, word: usize) {
        join(self.released.entry(word).or_default(), &self.threads[self.current as usize].now);
        self.begin_epoch(self.current);
    }

    fn forget(&mut self, bytes: Range<usize>) {
        while let Some((&cell, _)) = self.cells.range(cells(&bytes)).next() {
            self.cells.remove(&cell);
        }
        while let Some((&word, _)) = self.released.range(bytes.clone()).next() {
            self.released.remove(&word);
        }
    }

    /// False if no other thread ever touches those bytes.
    fn touch(&mut self, by: By, bytes: &Range<usize>, writes: bool) -> bool {
        let (thread, mut is_contested) = (self.current, false);
        for cell in cells(bytes) {
            if !self.contested.has(cell) {
                continue;
            }
            is_contested = true;
            let Thread { now, born, .. } = &self.threads[thread as usize];
            let (from, to) = (bytes.start.saturating_sub(cell * CELL), (bytes.end - cell * CELL).min(CELL));
            let new =
                Touch { by, thread, epoch: now[part(thread)], bytes: ((1_u16 << to) - (1 << from)) as u8, writes };
            let earlier = self.cells.entry(cell).or_default();
            for old in earlier.iter() {
                let meets = old.thread != thread && old.bytes & new.bytes != 0 && (old.writes || writes);
                if !meets || old.epoch <= born[part(old.thread)] {
                    continue;
                }
                let races = old.epoch > now[part(old.thread)];
                // A plain access to a word that another thread updates atomically is an atomic load or store, unless it
                // is the write that first sets the word up.
                let was_atomic = by == By::Atomic && !old.writes;
                for (it, races) in [(old.by, races || was_atomic), (by, races || old.by == By::Atomic)] {
                    if let By::Instruction(instruction) = it
                        && (races || by != By::Free)
                    {
                        *self.found.entry(instruction).or_default() |= races;
                    }
                }
            }
            let same = earlier.iter().position(|old| old.by == by && old.thread == thread && old.bytes == new.bytes);
            let read = || earlier.iter().position(|old| !old.writes).unwrap_or(0);
            if let Some(replaced) = same.or_else(|| (earlier.len() == REMEMBERED).then(read)) {
                let old = earlier.remove(replaced);
                earlier.push(Touch { writes: writes || (same.is_some() && old.writes), ..new });
            } else {
                earlier.push(new);
            }
        }
        is_contested
    }
}

#[cfg(test)]
mod tests {
    use super::Entry::*;
    use super::*;

    const LOCK: Entry = Atomic { word: 800, writes: true, acquires: true };

    fn read(instruction: u32, word: usize) -> Entry {
        Access { instruction, bytes: word..word + 4, writes: false }
    }

    fn write(instruction: u32, word: usize) -> Entry {
        Access { instruction, bytes: word..word + 4, writes: true }
    }

    /// Thread 0 does the first, and starts two threads, which do the others in turn.
    fn found(before: &[Entry], first: &[Entry], second: &[Entry]) -> Vec<(u32, bool)> {
        let start = [Spawns { parent: 0, child: 1 }, Spawns { parent: 0, child: 2 }, Runs(1)];
        find([before, &start, first, &[Exits(1), Runs(2)], second].concat().into_iter())
    }

    #[test]
    fn both_halves_of_an_unguarded_update_race() {
        let update = [read(1, 8), write(2, 8)];
        assert_eq!(found(&[write(0, 8)], &update, &update), [(1, true), (2, true)]);
    }

    #[test]
    fn reads_neighbours_and_what_precedes_a_spawn_do_not_conflict() {
        assert_eq!(found(&[write(0, 8)], &[read(1, 8), write(2, 16)], &[read(1, 8), write(3, 20)]), []);
    }

    #[test]
    fn a_lock_orders_accesses_but_bookkeeping_does_not() {
        let guarded = [LOCK, write(1, 8), LOCK];
        assert_eq!(found(&[], &guarded, &guarded), [(1, false)]);
        let count = Atomic { word: 800, writes: true, acquires: false };
        let counted = [count.clone(), write(1, 8), count];
        assert_eq!(found(&[], &counted, &counted), [(1, true)]);
    }

    #[test]
    fn a_plain_load_of_an_atomic_word_races_even_under_a_lock() {
        let update = Atomic { word: 8, writes: true, acquires: true };
        let (update, load) = ([LOCK, update, LOCK], [LOCK, read(1, 8), LOCK]);
        assert_eq!([found(&[], &update, &load), found(&[], &load, &update)], [[(1, true)]; 2]);
        assert_eq!(found(&[], &[LOCK, write(1, 8), LOCK], &update), [(1, false)]);
    }

    #[test]
    fn a_free_races_with_a_use_and_makes_the_memory_new() {
        assert_eq!(found(&[], &[write(1, 8)], &[Frees(0..64), write(2, 8)]), [(1, true)]);
        assert_eq!(found(&[], &[write(1, 8), LOCK], &[LOCK, Frees(0..64), write(2, 8)]), []);
    }
}
