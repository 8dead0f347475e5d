//! Reading, writing, resizing, syncing and mapping a file.

use std::ops::Range;

use super::content::Content;
use super::flags::*;
use super::inode::{Body, Entry};
use super::watches::event;
use super::{InodeId, Kind, Machine, Memory, Place, Point};
use crate::kernel::process::{Posted, RLIMIT_FSIZE, signal};
use crate::kernel::{Errno, FileId, Kernel, NodeId, Result};
use crate::model::EventKind;

/// ext4's.
const LONGEST_FILE: u64 = (1 << 44) - 4096;
/// What the offset, the length and the buffer of a direct transfer must be multiples of.
const SECTOR: u64 = 512;

const NO_ROOM: &str = "a call failed with ENOSPC because the run's files, which live in memory, would have passed \
    max_memory. If the run needs this much, raise max_memory";

/// How much a sync keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// What is needed to read the data back, as for `fdatasync`.
    Data,
    Whole,
}

/// What a mapping of a file is made from.
pub(crate) enum Backing {
    Zeros,
    /// The machine's file at this path, which must be mapped privately.
    Real(InodeId, Vec<u8>),
    Memory(InodeId, Memory),
}

impl Kernel {
    /// The inode and the flags of an open file that has the access which `allows` asks for.
    fn opened_for(&self, file: FileId, allows: fn(u32) -> bool) -> Result<(InodeId, u32)> {
        let flags = self.file_table.flags(file)?;
        if allows(flags) { Ok((self.behind(file).inode().ok_or(Errno::INVAL)?, flags)) } else { Err(Errno::BADF) }
    }

    pub fn offset(&self, file: FileId) -> u64 {
        self.file_table.opened(file).map_or(0, |opened| opened.offset)
    }

    /// `None` unless it is a regular file.
    pub fn length_of(&self, file: FileId) -> Option<u64> {
        self.tree.content(self.behind(file).inode()?).map(Content::length)
    }

    pub fn set_offset(&mut self, file: FileId, offset: u64) {
        self.file_table.opened_mut(file).into_iter().for_each(|opened| opened.offset = offset);
    }

    /// Reads at this offset, or else at the file's own, which then moves.
    pub fn read_file(&mut self, point: &Point, file: FileId, into: &mut [u8], at: Option<u64>) -> Result<usize> {
        let (inode, flags) = self.opened_for(file, reads)?;
        let start = at.unwrap_or(self.offset(file));
        if self.tree.kind(inode) == Kind::Folder {
            return Err(Errno::ISDIR);
        }
        check_transfer(flags, start, into)?;
        self.begin_call(point, format_args!(": {} bytes at {start}", into.len()))?;
        let count = match self.tree.content(inode) {
            Some(content) => content.read(self.tree.machine(), start, into)?,
            None => {
                let text = self.file_table.opened(file).and_then(|opened| opened.text.get(start as usize..));
                std::io::Read::read(&mut text.unwrap_or_default(), into).expect("a slice can be read")
            }
        };
        if count > 0 {
            self.set_offset(file, if at.is_none() { start + count as u64 } else { self.offset(file) });
            self.tell_of_file(file, event::ACCESS);
        }
        Ok(count)
    }

    /// Writes as [`read_file`](Kernel::read_file) reads, and as if the file had been opened with `more` flags.
    pub fn write_file(
        &mut self,
        point: &Point,
        file: FileId,
        bytes: &[u8],
        at: Option<u64>,
        more: u32,
    ) -> Result<usize> {
        let (inode, flags) = self.opened_for(file, writes)?;
        let (flags, length) = (flags | more, self.tree.length(inode));
        let start = if flags & O_APPEND != 0 { length } else { at.unwrap_or(self.offset(file)) };
        check_transfer(flags, start, bytes)?;
        let step = self.take_step(point, format_args!(": {} bytes at {start}", bytes.len()));
        let admitted = self.admit(point);
        // A write that syncs may fail only in its second half, and then the cache has the bytes all the same.
        let disk = point.disk.filter(|_| admitted.is_err() && flags & O_DSYNC != 0);
        if bytes.is_empty() || (admitted.is_err() && !disk.is_some_and(|disk| self.storage().caches(disk, &point.name)))
        {
            return admitted.map(|()| 0);
        }
        self.check_seals(inode, F_SEAL_WRITES | if start + bytes.len() as u64 > length { F_SEAL_GROW } else { 0 })?;
        let most = self.check_length(start + 1)? - start;
        let written = start..start + self.fit(point, inode, start..start + most.min(bytes.len() as u64))?;
        self.storage().will_write(inode, written.clone(), step);
        self.edit(inode, |content, machine| content.write(machine, start, &bytes[..(written.end - start) as usize]))?;
        self.storage().has_grown(inode, length..written.end, step);
        self.has_changed(inode);
        self.tell_of_file(file, event::MODIFY);
        if admitted.is_err() {
            self.storage().fail_sync(inode);
            return admitted.map(|()| 0);
        } else if flags & O_DSYNC != 0 {
            self.storage().sync(
                inode,
                written.clone(),
                if flags & O_FULL_SYNC == 0 { Depth::Data } else { Depth::Whole },
            );
        }
        self.set_offset(file, if at.is_none() { written.end } else { self.offset(file) });
        Ok((written.end - start) as usize)
    }

    /// Changes a file's bytes, and counts the space that they take on its disk.
    fn edit<T>(&mut self, inode: InodeId, edit: impl FnOnce(&mut Content, &dyn Machine) -> Result<T>) -> Result<T> {
        let before = self.allocated(inode);
        let result = self.tree.edit(inode, edit);
        let freed = i128::from(before) - i128::from(self.allocated(inode));
        self.storage().count_space(inode, freed);
        result
    }

    pub(super) fn allocated(&self, inode: InodeId) -> u64 {
        self.tree.content(inode).map_or(0, |content| content.allocated().total())
    }

    fn has_changed(&mut self, inode: InodeId) {
        self.tree.touch(inode, self.stamp());
        if self.tree.get(inode).mode & (S_ISUID | S_ISGID) != 0 && !self.process().identity.is_root() {
            self.drop_privileges(inode);
        }
        if self.tree.disk_of(inode).is_none() && self.tree.get(inode).sealed.is_none() {
            self.disks.note_write_elsewhere(self.current_node());
        }
    }

    /// How many of these bytes there is room for, which is at least one.
    fn fit(&mut self, point: &Point, inode: InodeId, bytes: Range<u64>) -> Result<u64> {
        let content = self.tree.content(inode).ok_or(Errno::INVAL)?;
        let fits = content.allocated().longest_fit(bytes.clone(), self.tree.room());
        if fits == 0 {
            return Err(self.lack_room());
        }
        point.disk.map_or(Ok(fits), |_| self.storage().fit(inode, &point.name, bytes.start..bytes.start + fits))
    }

    /// Fails unless the run and the disk have room for so many more bytes.
    pub(super) fn check_room(&mut self, point: &Point, bytes: u64) -> Result<()> {
        if self.tree.room() < bytes {
            return Err(self.lack_room());
        }
        point.disk.map_or(Ok(()), |disk| self.storage().reserve(disk, &point.name, bytes))
    }

    fn lack_room(&mut self) -> Errno {
        self.run.findings.notice(NO_ROOM);
        Errno::NOSPC
    }

    /// Fails if no file may be this long, and otherwise gives how long one may be.
    fn check_length(&mut self, length: u64) -> Result<u64> {
        let limit = self.resources().limits[RLIMIT_FSIZE][0];
        if length > limit {
            self.post_to_self(Posted::by_kernel(signal::XFSZ));
        }
        Some(limit.min(LONGEST_FILE)).filter(|&longest| length <= longest).ok_or(Errno::FBIG)
    }

    fn check_seals(&self, inode: InodeId, forbidding: u32) -> Result<()> {
        if self.tree.get(inode).sealed.as_ref().is_some_and(|it| it.1 & forbidding != 0) {
            Err(Errno::PERM)
        } else {
            Ok(())
        }
    }

    pub(super) fn resize(&mut self, inode: InodeId, entry: Option<Entry>, length: u64, step: u64) -> Result<()> {
        let before = self.tree.length(inode);
        if length != before {
            self.check_seals(inode, if length < before { F_SEAL_SHRINK } else { F_SEAL_GROW })?;
            self.check_length(if length < before { 0 } else { length })?;
        }
        self.storage().will_resize(inode, length, step);
        self.edit(inode, |content, machine| content.set_length(machine, length))?;
        self.has_changed(inode);
        self.tell(inode, entry, event::MODIFY);
        Ok(())
    }

    /// `truncate`.
    pub fn truncate(&mut self, point: &Point, place: Place<'_>, length: u64) -> Result<()> {
        let (inode, by) = (self.find(place, 0)?.inode().ok_or(Errno::INVAL)?, self.name_used(place, 0));
        match self.tree.get(inode).body {
            Body::File(_) => self.check_access(inode, W_OK)?,
            Body::Folder(_) => return Err(Errno::ISDIR),
            _ => return Err(Errno::INVAL),
        }
        let step = self.begin_call(point, format_args!(" to {length} bytes"))?;
        self.resize(inode, by.0.or_else(|| self.tree.get(inode).names.first().cloned()), length, step)
    }

    /// `ftruncate`.
    pub fn truncate_file(&mut self, point: &Point, file: FileId, length: u64) -> Result<()> {
        let (inode, flags) = self.opened_for(file, |flags| flags & O_PATH == 0)?;
        if !writes(flags) || self.tree.content(inode).is_none() {
            return Err(Errno::INVAL);
        }
        let step = self.begin_call(point, format_args!(" to {length} bytes"))?;
        self.resize(inode, self.entry_of(file), length, step)
    }

    /// `fallocate`, which makes these bytes zeros if it `clears`, and gives them room if it `reserves`.
    pub fn allocate(
        &mut self,
        point: &Point,
        file: FileId,
        bytes: Range<u64>,
        [clears, reserves, grows]: [bool; 3],
    ) -> Result<()> {
        let (inode, _) = self.opened_for(file, writes)?;
        let content = self.tree.content(inode).ok_or(Errno::NODEV)?;
        let (length, needed) =
            (content.length(), bytes.end - bytes.start - content.allocated().count_within(bytes.clone()));
        let step = self.begin_call(point, format_args!(": {} bytes at {}", bytes.end - bytes.start, bytes.start))?;
        self.check_seals(
            inode,
            if clears { F_SEAL_WRITES } else { 0 } | if bytes.end > length { F_SEAL_GROW } else { 0 },
        )?;
        self.check_length(if grows || bytes.end > LONGEST_FILE { bytes.end } else { 0 })?;
        self.check_room(point, if reserves { needed } else { 0 })?;
        if clears {
            self.storage().will_write(inode, bytes.start..bytes.end.min(length).max(bytes.start), step);
            self.edit(inode, |content, machine| content.punch(machine, bytes.clone()))?;
        }
        if reserves {
            self.edit(inode, |content, _| {
                content.reserve(bytes.clone());
                Ok(())
            })?;
        }
        if grows && bytes.end > length {
            return self.resize(inode, self.entry_of(file), bytes.end, step);
        }
        self.has_changed(inode);
        self.tell_of_file(file, event::MODIFY);
        Ok(())
    }

    /// `lseek`, on a file or a folder.
    pub fn seek(&mut self, file: FileId, offset: i64, whence: u32) -> Result<u64> {
        let (inode, _) = self.opened_for(file, |flags| flags & O_PATH == 0)?;
        let (length, content) = (self.tree.length(inode), self.tree.content(inode));
        let longest = if content.is_some() { LONGEST_FILE } else { i64::MAX as u64 };
        let from = |start: u64| start.checked_add_signed(offset).filter(|&at| at <= longest).ok_or(Errno::INVAL);
        let place = match (whence, u64::try_from(offset).ok().filter(|&at| at < length).zip(content)) {
            (0, _) => from(0)?,
            (1, _) => from(self.offset(file))?,
            (2, _) => from(length)?,
            (3, Some((at, content))) => {
                content.extents(at).next().map(|run| run.start.max(at)).filter(|&at| at < length).ok_or(Errno::NXIO)?
            }
            (4, Some((at, content))) => {
                content.extents(at).next().filter(|run| run.start <= at).map_or(at, |run| run.end.min(length))
            }
            (3 | 4, None) => return Err(Errno::NXIO),
            _ => return Err(Errno::INVAL),
        };
        self.set_offset(file, place);
        Ok(place)
    }

    /// Makes part of a file durable, or all of a folder.
    pub fn sync(&mut self, point: &Point, inode: InodeId, bytes: Range<u64>, depth: Depth) -> Result<()> {
        self.begin_call(point, format_args!("")).inspect_err(|_| self.storage().fail_sync(inode))?;
        self.storage().sync(inode, bytes, depth);
        Ok(())
    }

    /// What to map for an open file. The mapping is shared or not, and is writable or not.
    pub fn backing(&mut self, file: FileId, is_shared: bool, is_writable: bool) -> Result<Backing> {
        let flags = self.file_table.flags(file)?;
        if flags & O_PATH != 0 {
            return Err(Errno::BADF);
        } else if !reads(flags) || (is_shared && is_writable && !writes(flags)) {
            return Err(Errno::ACCES);
        }
        let inode = self.behind(file).inode().ok_or(Errno::NODEV)?;
        self.check_seals(inode, if is_shared && is_writable { F_SEAL_WRITES } else { 0 })?;
        match &self.tree.get(inode).body {
            Body::Device(Some(crate::kernel::fd::Special::Zero)) => Ok(Backing::Zeros),
            Body::File(_) => self.backing_of(inode, is_shared, is_shared && writes(flags)),
            _ => Err(Errno::NODEV),
        }
    }

    /// The same for a regular file, whose mapping may come to change it or not.
    pub fn backing_of(&mut self, inode: InodeId, is_shared: bool, may_change: bool) -> Result<Backing> {
        self.edit(inode, |content, machine| match content.real_path().filter(|_| !may_change).map(<[u8]>::to_vec) {
            Some(path) => {
                if is_shared {
                    content.note_mapping();
                }
                Ok(Backing::Real(inode, path))
            }
            None => content.share(machine).map(|memory| Backing::Memory(inode, memory)),
        })
    }

    /// The real pages that a mapped file's bytes lie in, unless they are the machine's.
    pub fn memory_of(&self, inode: InodeId) -> Option<Memory> {
        self.tree.content(inode)?.memory()
    }

    /// False for a mapped file that has gone.
    pub fn has_bytes(&self, inode: InodeId) -> bool {
        self.tree.content(inode).is_some_and(|content| content.memory().is_some() || content.real_path().is_some())
    }

    /// Takes the step for what a node has written to a file through a mapping.
    pub fn tell_of_mapped_writes(&mut self, inode: InodeId, node: NodeId) -> u64 {
        self.tree.touch(inode, self.run.clock.wall(node).as_nanos() as _);
        self.run.say(node, EventKind::Point, None, &format!("wrote {} through mmap", self.tree.title(inode)))
    }

    /// A page has been written through a mapping, and held these bytes before.
    pub fn has_written_page(&mut self, inode: InodeId, at: u64, before: &[u8], step: u64) {
        let bytes = at..self.tree.length(inode).clamp(at, at + before.len() as u64);
        self.storage().has_written(inode, at, before, step);
        let _is_regular = self.edit(inode, |content, _| {
            content.reserve(bytes);
            Ok(())
        });
    }

    /// The inode's disk, if it is on one.
    pub fn disk_of(&self, inode: InodeId) -> Option<NodeId> {
        self.tree.disk_of(inode)
    }
}

fn check_transfer(flags: u32, at: u64, buffer: &[u8]) -> Result<()> {
    let is_aligned = (at | buffer.len() as u64 | buffer.as_ptr().addr() as u64).is_multiple_of(SECTOR);
    let overflows = at.saturating_add(buffer.len() as u64) > i64::MAX as u64;
    if overflows || (flags & O_DIRECT != 0 && !is_aligned && !buffer.is_empty()) { Err(Errno::INVAL) } else { Ok(()) }
}
