//! A store whose ids are never reused, so a stale id finds nothing instead of a stranger.

use std::ops::{Index, IndexMut};

/// An id's low bits are its slot. The rest count up, so that a later id is always a greater one.
const SLOT_BITS: u32 = 24;

pub(super) struct Table<T> {
    /// Each entry, with its id.
    slots: Vec<Option<(u64, T)>>,
    free: Vec<usize>,
    issued: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { slots: Vec::new(), free: Vec::new(), issued: 0 }
    }
}

#[inline]
fn slot_of(id: u64) -> usize {
    (id % (1 << SLOT_BITS)) as usize
}

impl<T> Table<T> {
    /// How many entries had been inserted when this id was issued.
    pub fn serial(id: u64) -> u64 {
        id >> SLOT_BITS
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: T) -> u64 {
        let slot = self.free.pop().unwrap_or_else(|| self.grow());
        self.issued += 1 << SLOT_BITS;
        let id = self.issued | slot as u64;
        self.slots[slot] = Some((id, entry));
        id
    }

    #[cold]
    fn grow(&mut self) -> usize {
        let slot = self.slots.len();
        assert!(slot < 1 << SLOT_BITS, "a run has room for {slot} descriptors, and as many messages in flight");
        self.slots.push(None);
        slot
    }

    #[inline]
    pub fn remove(&mut self, id: u64) -> Option<T> {
        let (_, entry) = self.slots.get_mut(slot_of(id))?.take_if(|(own, _)| *own == id)?;
        self.free.push(slot_of(id));
        Some(entry)
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&T> {
        let (own, entry) = self.slots.get(slot_of(id))?.as_ref()?;
        (*own == id).then_some(entry)
    }

    #[inline]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        let (own, entry) = self.slots.get_mut(slot_of(id))?.as_mut()?;
        (*own == id).then_some(entry)
    }

    /// The ids of the entries that match, oldest first.
    pub fn select(&self, matches: impl Fn(&T) -> bool) -> Vec<u64> {
        let mut ids: Vec<u64> = self.slots.iter().flatten().filter(|(_, it)| matches(it)).map(|&(id, _)| id).collect();
        ids.sort_unstable();
        ids
    }
}

impl<T> Index<u64> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u64) -> &T {
        self.get(id).expect("the entry is still in its table")
    }
}

impl<T> IndexMut<u64> for Table<T> {
    #[inline]
    fn index_mut(&mut self, id: u64) -> &mut T {
        self.get_mut(id).expect("the entry is still in its table")
    }
}
