//! A store whose ids are never reused, so a stale id finds nothing instead of a stranger.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

pub(super) struct Table<T> {
    entries: FxHashMap<u64, Box<T>>,
    issued: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { entries: FxHashMap::default(), issued: 0 }
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, entry: T) -> u64 {
        self.issued += 1;
        self.entries.insert(self.issued, Box::new(entry));
        self.issued
    }

    pub fn remove(&mut self, id: u64) -> Option<T> {
        self.entries.remove(&id).map(|entry| *entry)
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&T> {
        self.entries.get(&id).map(|entry| &**entry)
    }

    #[inline]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        self.entries.get_mut(&id).map(|entry| &mut **entry)
    }

    /// The ids of the entries that match, oldest first.
    pub fn select(&self, matches: impl Fn(&T) -> bool) -> Vec<u64> {
        let mut ids: Vec<u64> = self.entries.iter().filter(|(_, entry)| matches(entry)).map(|(&id, _)| id).collect();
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
