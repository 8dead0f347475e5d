//! The tables that give open files their numbers. Each program has one, and all nodes share one, as they share memory.

use std::collections::BTreeSet;

use super::{FileTable, Kind, Special};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::files::flags::O_RDWR;
use crate::kernel::ids::{FileId, NodeId, ThreadId};
use crate::kernel::process::Pid;

pub(crate) type Fd = i32;
pub(crate) type TableId = usize;

pub(crate) const NODES_TABLE: TableId = 0;
/// A node's new descriptors begin here. Those that `real_io` opens are lower, so neither is taken for the other.
pub(crate) const FIRST_FD: Fd = 256;

#[derive(Clone, Copy)]
struct Slot {
    file: FileId,
    closes_on_exec: bool,
}

#[derive(Clone, Default)]
pub(super) struct Descriptors {
    /// The least number that a new file is given.
    first: Fd,
    slots: Vec<Option<Slot>>,
    /// Invariant: exactly the places in `slots`, from `first` on, that are `None`.
    free: BTreeSet<Fd>,
}

impl<D> FileTable<D> {
    /// Adds a table with the three standard descriptors. The first to be added is the nodes'.
    pub(in crate::kernel) fn add_table(&mut self, node: NodeId, program: Option<Pid>) -> TableId {
        let table = self.tables.len();
        self.tables.push(Descriptors { first: if table == NODES_TABLE { FIRST_FD } else { 0 }, ..Default::default() });
        let [output, errors] = [false, true].map(|is_error| Special::Output { is_error, program });
        for (fd, special) in (0..).zip([Special::Null, output, errors]) {
            let file = self.open((node, None), Kind::Special(special), O_RDWR);
            self.occupy(table, fd, file, false);
        }
        table
    }

    /// Adds a table with those of another's descriptors that are wanted.
    pub(in crate::kernel) fn copy_table(
        &mut self,
        original: TableId,
        is_wanted: impl Fn(&Self, Fd, FileId) -> bool,
    ) -> TableId {
        let table = self.tables.len();
        self.tables.push(Descriptors::default());
        for (fd, slot) in (0..).zip(self.tables[original].slots.clone()) {
            if let Some(Slot { file, closes_on_exec }) = slot.filter(|slot| is_wanted(self, fd, slot.file)) {
                self.occupy(table, fd, file, closes_on_exec);
            }
        }
        table
    }

    /// It must be empty.
    pub(in crate::kernel) fn remove_table(&mut self, table: TableId) {
        debug_assert!(self.descriptors(table).next().is_none(), "a table was removed with a file still open");
        self.tables[table] = Descriptors::default();
    }

    pub(in crate::kernel) fn assign(&mut self, thread: ThreadId, table: TableId) {
        self.table_of.resize(self.table_of.len().max(thread as usize + 1), NODES_TABLE);
        self.table_of[thread as usize] = table;
    }

    #[inline(always)]
    pub(in crate::kernel) fn table_of(&self, thread: ThreadId) -> TableId {
        self.table_of.get(thread as usize).copied().unwrap_or(NODES_TABLE)
    }

    #[inline(always)]
    pub(in crate::kernel) fn file_of(&self, table: TableId, fd: Fd) -> Result<FileId> {
        match self.tables[table].slots.get(fd as u32 as usize) {
            Some(Some(slot)) => Ok(slot.file),
            _ => Err(Errno::BADF),
        }
    }

    pub(in crate::kernel) fn descriptors(&self, table: TableId) -> impl Iterator<Item = (Fd, FileId)> {
        (0..).zip(&self.tables[table].slots).filter_map(|(fd, slot)| Some((fd, slot.as_ref()?.file)))
    }

    pub(in crate::kernel) fn closes_on_exec(&mut self, table: TableId, fd: Fd) -> Result<&mut bool> {
        let slot = self.tables[table].slots.get_mut(fd as u32 as usize).and_then(Option::as_mut);
        Ok(&mut slot.ok_or(Errno::BADF)?.closes_on_exec)
    }

    pub(in crate::kernel) fn first_free(&self, table: TableId, least: Fd) -> Fd {
        let Descriptors { first, slots, free } = &self.tables[table];
        free.range(least..).next().copied().unwrap_or(least.max(*first).max(slots.len() as Fd))
    }

    /// The number must be free.
    pub(in crate::kernel) fn occupy(&mut self, table: TableId, fd: Fd, file: FileId, closes_on_exec: bool) {
        let Descriptors { first, slots, free } = &mut self.tables[table];
        free.extend((slots.len() as Fd).max(*first)..fd);
        free.remove(&fd);
        slots.resize(slots.len().max(fd as usize + 1), None);
        let before = slots[fd as usize].replace(Slot { file, closes_on_exec });
        debug_assert!(before.is_none(), "a descriptor was handed out twice");
        self.hold(file);
    }

    /// Keeps a file open, as a descriptor does.
    pub(in crate::kernel) fn hold(&mut self, file: FileId) {
        self.files[file].descriptors += 1;
    }

    /// Undoes a [`hold`](Self::hold), and says whether nothing else keeps the file open.
    pub(in crate::kernel) fn let_go(&mut self, file: FileId) -> bool {
        self.files[file].descriptors -= 1;
        self.files[file].descriptors == 0
    }

    /// Frees a number. It gives the file, and whether that has no other descriptor.
    pub(in crate::kernel) fn vacate(&mut self, table: TableId, fd: Fd) -> Result<(FileId, bool)> {
        let Descriptors { first, slots, free } = &mut self.tables[table];
        let Slot { file, .. } = slots.get_mut(fd as u32 as usize).and_then(Option::take).ok_or(Errno::BADF)?;
        free.extend(Some(fd).filter(|fd| fd >= first));
        Ok((file, self.let_go(file)))
    }
}
