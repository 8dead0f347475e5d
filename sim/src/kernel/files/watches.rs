//! inotify: the watches on inodes, and each watcher's queue of events. They come in Linux's order.

use std::collections::{BTreeMap, VecDeque};

use super::flags::R_OK;
use super::inode::Entry;
use super::tree::Change;
use super::{InodeId, Kind};
use crate::kernel::fd::Source;
use crate::kernel::{Errno, FileId, Kernel, Result};

pub(super) mod event {
    pub const ACCESS: u32 = 0x1;
    pub const MODIFY: u32 = 0x2;
    pub const ATTRIB: u32 = 0x4;
    pub const CLOSE_WRITE: u32 = 0x8;
    pub const CLOSE_NOWRITE: u32 = 0x10;
    pub const OPEN: u32 = 0x20;
    pub const MOVED_FROM: u32 = 0x40;
    pub const MOVED_TO: u32 = 0x80;
    pub const CREATE: u32 = 0x100;
    pub const DELETE: u32 = 0x200;
    pub const DELETE_SELF: u32 = 0x400;
    pub const MOVE_SELF: u32 = 0x800;
    pub const ALL: u32 = 0xfff;
    pub const OVERFLOW: u32 = 0x4000;
    pub const IGNORED: u32 = 0x8000;
    pub const IS_FOLDER: u32 = 0x4000_0000;
}

const ONLY_FOLDER: u32 = 0x0100_0000;
const SKIPS_REMOVED: u32 = 0x0400_0000;
const MUST_BE_NEW: u32 = 0x1000_0000;
const ADDS: u32 = 0x2000_0000;
const ONE_SHOT: u32 = 0x8000_0000;

/// Linux's default.
pub(super) const MOST_EVENTS: usize = 16_384;

#[derive(Clone, Copy)]
struct Watch {
    watcher: FileId,
    id: i32,
    mask: u32,
}

#[derive(PartialEq, Eq)]
struct Event {
    id: i32,
    mask: u32,
    cookie: u32,
    name: Vec<u8>,
}

impl Event {
    /// As an `inotify_event`.
    fn encode(&self) -> Vec<u8> {
        let room = if self.name.is_empty() { 0 } else { (self.name.len() + 1).next_multiple_of(16) };
        let mut bytes = [self.id as u32, self.mask, self.cookie, room as u32].map(u32::to_ne_bytes).concat();
        bytes.extend(&self.name);
        bytes.resize(16 + room, 0);
        bytes
    }
}

#[derive(Default)]
struct Watcher {
    queue: VecDeque<Event>,
    watched: BTreeMap<i32, InodeId>,
    last_id: i32,
}

#[derive(Default)]
pub(super) struct Watches {
    /// Invariant: no list is empty, and each watch is among its watcher's `watched`.
    on: BTreeMap<InodeId, Vec<Watch>>,
    watchers: BTreeMap<FileId, Watcher>,
    /// The last that tied the two halves of a rename together.
    cookie: u32,
}

impl Kernel {
    pub fn open_watcher(&mut self, nonblocking: bool) -> FileId {
        let file = self.files().open_source(Source::Watches, nonblocking);
        self.tree.watches.watchers.insert(file, Watcher::default());
        file
    }

    pub(in crate::kernel) fn close_watcher(&mut self, file: FileId) {
        for (id, inode) in self.tree.watches.watchers.remove(&file).unwrap_or_default().watched {
            self.drop_watch(inode, file, id);
        }
    }

    pub fn check_watcher(&self, file: FileId) -> Result<()> {
        if self.tree.watches.watchers.contains_key(&file) { Ok(()) } else { Err(Errno::INVAL) }
    }

    pub fn add_watch(&mut self, file: FileId, inode: InodeId, mask: u32) -> Result<i32> {
        if mask & ONLY_FOLDER != 0 {
            self.tree.folder(inode)?;
        }
        self.check_access(inode, R_OK)?;
        let Watches { on, watchers, .. } = &mut self.tree.watches;
        let (watcher, watches) = (watchers.get_mut(&file).ok_or(Errno::INVAL)?, on.entry(inode).or_default());
        match watches.iter_mut().find(|watch| watch.watcher == file) {
            Some(_) if mask & MUST_BE_NEW != 0 => Err(Errno::EXIST),
            Some(watch) => {
                watch.mask = mask | if mask & ADDS != 0 { watch.mask } else { 0 };
                Ok(watch.id)
            }
            None => {
                watcher.last_id += 1;
                watcher.watched.insert(watcher.last_id, inode);
                watches.push(Watch { watcher: file, id: watcher.last_id, mask });
                Ok(watcher.last_id)
            }
        }
    }

    pub fn remove_watch(&mut self, file: FileId, id: i32) -> Result<()> {
        let watcher = self.tree.watches.watchers.get_mut(&file).ok_or(Errno::INVAL)?;
        let inode = watcher.watched.remove(&id).ok_or(Errno::INVAL)?;
        self.drop_watch(inode, file, id);
        self.queue(file, Event { id, mask: event::IGNORED, cookie: 0, name: Vec::new() });
        Ok(())
    }

    fn drop_watch(&mut self, inode: InodeId, watcher: FileId, id: i32) {
        let watches = self.tree.watches.on.entry(inode).or_default();
        watches.retain(|watch| (watch.watcher, watch.id) != (watcher, id));
        if watches.is_empty() {
            self.tree.watches.on.remove(&inode);
        }
    }

    fn queue(&mut self, file: FileId, mut event: Event) {
        let queue = &mut self.tree.watches.watchers.get_mut(&file).expect("a watch ends with its watcher").queue;
        if queue.len() >= MOST_EVENTS {
            event = Event { id: -1, mask: event::OVERFLOW, cookie: 0, name: Vec::new() };
        }
        // As on Linux, the cookies are not compared.
        if queue.back().is_none_or(|last| (last.id, last.mask, &last.name) != (event.id, event.mask, &event.name)) {
            queue.push_back(event);
            self.files().set_ready(file, true);
        }
    }

    pub(in crate::kernel) fn unread_events(&self, file: FileId) -> usize {
        self.tree.watches.watchers.get(&file).map_or(0, |it| it.queue.iter().map(|event| event.encode().len()).sum())
    }

    pub(in crate::kernel) fn read_events(&mut self, file: FileId, into: &mut [u8]) -> Result<usize> {
        let (queue, mut used) = (&mut self.tree.watches.watchers.get_mut(&file).ok_or(Errno::INVAL)?.queue, 0);
        while let Some(bytes) = queue.front().map(Event::encode) {
            let Some(place) = into.get_mut(used..used + bytes.len()) else {
                return if used == 0 { Err(Errno::INVAL) } else { Ok(used) };
            };
            place.copy_from_slice(&bytes);
            used += bytes.len();
            queue.pop_front();
        }
        self.files().set_ready(file, false);
        if used == 0 { Err(Errno::AGAIN) } else { Ok(used) }
    }

    /// Gives an event to the watches on one inode. `is_removed` is about the name by which the file was reached.
    fn announce(&mut self, on: InodeId, mask: u32, name: &[u8], cookie: u32, is_removed: bool) {
        for Watch { watcher, id, mask: wanted } in self.tree.watches.on.get(&on).cloned().unwrap_or_default() {
            if wanted & mask & event::ALL != 0 && !(is_removed && wanted & SKIPS_REMOVED != 0) {
                self.queue(watcher, Event { id, mask, cookie, name: name.to_vec() });
                if wanted & ONE_SHOT != 0 {
                    self.remove_watch(watcher, id).expect("the watch is its watcher's");
                }
            }
        }
    }

    fn mask_for(&self, inode: InodeId, event: u32) -> u32 {
        event | if self.tree.kind(inode) == Kind::Folder { event::IS_FOLDER } else { 0 }
    }

    fn tell_both(&mut self, inode: InodeId, entry: Option<Entry>, event: u32, is_removed: bool) {
        let mask = self.mask_for(inode, event);
        entry.inspect(|entry| self.announce(entry.folder, mask, &entry.name, 0, is_removed));
        self.announce(inode, mask, &[], 0, is_removed);
    }

    /// Tells the watches on a file, and on the folder that has it under this name.
    pub(super) fn tell(&mut self, inode: InodeId, entry: Option<Entry>, event: u32) {
        if !self.tree.watches.on.is_empty() {
            self.tell_both(inode, entry, event, false);
        }
    }

    /// The same for a call on an open file.
    pub(super) fn tell_of_file(&mut self, file: FileId, event: u32) {
        if !self.tree.watches.on.is_empty()
            && let Some(inode) = self.behind(file).inode()
        {
            let entry = self.entry_of(file);
            let is_removed = entry.is_none() || self.file_table.opened(file).is_some_and(|opened| opened.is_unlinked);
            self.tell_both(inode, entry, event, is_removed);
        }
    }

    /// So many bytes have been read from a named pipe or a device, or written to it.
    #[inline]
    pub(in crate::kernel) fn tell_of_transfer(&mut self, file: FileId, count: usize, is_write: bool) {
        if count > 0
            && let Some(inode) = self.behind(file).inode()
        {
            if is_write && self.tree.kind(inode) == Kind::Pipe {
                self.tree.touch(inode, self.stamp());
            }
            // Linux keeps these from the watches on its folder.
            self.tell(inode, None, if is_write { event::MODIFY } else { event::ACCESS });
        }
    }

    fn tell_folder(&mut self, entry: &Entry, inode: InodeId, event: u32, cookie: u32) {
        self.announce(entry.folder, self.mask_for(inode, event), &entry.name, cookie, false);
    }

    fn tell_of_move(&mut self, from: &Entry, to: &Entry, inode: InodeId, replaced: Option<InodeId>) {
        self.tree.watches.cookie += 1;
        self.tell_folder(from, inode, event::MOVED_FROM, self.tree.watches.cookie);
        self.tell_folder(to, inode, event::MOVED_TO, self.tree.watches.cookie);
        replaced.inspect(|&replaced| self.tell(replaced, None, event::ATTRIB));
        self.announce(inode, event::MOVE_SELF, &[], 0, false);
    }

    /// Tells of a change that has been made, and lets go of a file that it has left with no name.
    pub(super) fn tell_of_change(&mut self, change: &Change, is_new: bool) {
        match *change {
            Change::Add(ref entry, inode) => {
                self.tell(inode, None, if is_new { 0 } else { event::ATTRIB });
                self.tell_folder(entry, inode, event::CREATE, 0);
            }
            Change::Remove(ref entry, inode) => {
                self.tell(inode, None, if self.tree.kind(inode) == Kind::Folder { 0 } else { event::ATTRIB });
                self.forget_if_gone(inode);
                self.tell_folder(entry, inode, event::DELETE, 0);
            }
            Change::Move { ref from, ref to, inode, replaced } => {
                self.tell_of_move(from, to, inode, replaced);
                replaced.inspect(|&replaced| self.forget_if_gone(replaced));
            }
            Change::Swap([(ref first, one), (ref second, other)]) => {
                self.tell_of_move(first, second, one, None);
                self.tell_of_move(second, first, other, None);
            }
        }
    }

    pub(super) fn end_watches_of(&mut self, inode: InodeId) {
        self.announce(inode, event::DELETE_SELF, &[], 0, false);
        for Watch { watcher, id, .. } in self.tree.watches.on.get(&inode).cloned().unwrap_or_default() {
            self.remove_watch(watcher, id).expect("the watch is its watcher's");
        }
    }
}
