//! A program's descriptors. They are small, since servers index arrays by them, and each stands for one of the simulator's.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use super::calls::forward;
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, FIRST_FD, Result};

/// What stands behind a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    /// The empty input, or one of the two outputs. Every program shares these, so none is ever closed or changed.
    Standard,
    Real,
    Simulated,
}

impl Nature {
    pub fn of(ours: Fd) -> Nature {
        match ours {
            ..=2 => Nature::Standard,
            FIRST_FD.. => Nature::Simulated,
            _ => Nature::Real,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub ours: Fd,
    pub closes_on_exec: bool,
}

/// Dropping it closes them all.
pub(super) struct Files {
    /// Invariant: no two have the same descriptor of ours, unless it is a standard one.
    slots: Vec<Option<Slot>>,
    /// By device and inode. A record lock belongs to a process, and programs share ours. So each takes its locks on an
    /// open file that it has for nothing else.
    lockers: BTreeMap<(u64, u64), File>,
}

pub(super) fn link_to(ours: Fd) -> String {
    format!("/proc/self/fd/{ours}")
}

fn identity(ours: Fd) -> Option<(u64, u64)> {
    fs::metadata(link_to(ours)).ok().map(|it| (it.dev(), it.ino()))
}

pub(super) fn close_ours(ours: Fd) {
    if Nature::of(ours) != Nature::Standard {
        // SAFETY: the call takes no pointer.
        let _ = unsafe { forward(libc::SYS_close, [ours as usize, 0, 0, 0, 0, 0]) };
    }
}

impl Files {
    pub fn new() -> Files {
        let slots = (0..3).map(|ours| Some(Slot { ours, closes_on_exec: false })).collect();
        Files { slots, lockers: BTreeMap::new() }
    }

    #[inline]
    pub fn slot(&mut self, fd: usize) -> Result<&mut Slot> {
        self.slots.get_mut(fd as u32 as usize).and_then(Option::as_mut).ok_or(Errno::BADF)
    }

    #[inline]
    pub fn ours(&mut self, fd: usize) -> Result<Fd> {
        self.slot(fd).map(|slot| slot.ours)
    }

    /// Gives it the first free number among these, or closes it.
    pub fn add(&mut self, slot: Slot, mut among: std::ops::Range<usize>) -> Result<usize> {
        let Some(fd) = among.find(|&fd| self.slots.get(fd).is_none_or(Option::is_none)) else {
            close_ours(slot.ours);
            return Err(Errno::new(libc::EMFILE));
        };
        self.slots.resize(self.slots.len().max(fd + 1), None);
        self.slots[fd] = Some(slot);
        Ok(fd)
    }

    /// A descriptor of ours for the same open file.
    pub fn duplicate(&mut self, fd: usize) -> Result<Fd> {
        match self.ours(fd)? {
            ours if Nature::of(ours) == Nature::Standard => Ok(ours),
            // SAFETY: the call takes no pointer.
            ours => unsafe { forward(libc::SYS_dup, [ours as usize, 0, 0, 0, 0, 0]) }.map(|copy| copy as Fd),
        }
    }

    /// Gives what it stood for.
    pub fn close(&mut self, fd: usize) -> Result<Fd> {
        let ours = self.ours(fd)?;
        self.slots[fd as u32 as usize] = None;
        // As POSIX has it, closing any descriptor of a file frees all the process's locks on it.
        if !self.lockers.is_empty() && Nature::of(ours) == Nature::Real {
            identity(ours).and_then(|identity| self.lockers.remove(&identity));
        }
        close_ours(ours);
        Ok(ours)
    }

    pub fn open_numbers(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&fd| self.slots[fd].is_some()).collect()
    }

    /// The descriptor on which it takes its record locks of this file.
    pub fn locker(&mut self, ours: Fd) -> Result<Fd> {
        let identity = identity(ours).ok_or(Errno::BADF)?;
        if let Entry::Vacant(entry) = self.lockers.entry(identity) {
            let opened = File::options().read(true).write(true).open(link_to(ours));
            entry.insert(opened.or_else(|_| File::open(link_to(ours))).map_err(|_| Errno::BADF)?);
        }
        Ok(self.lockers[&identity].as_raw_fd())
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.slots.iter().flatten().for_each(|slot| close_ours(slot.ours));
    }
}
