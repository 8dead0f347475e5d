//! A file call as a point and an event.
//!
//! On a disk every call is one. Elsewhere only those that change or sync something are.

use std::fmt::Arguments;

use super::flags::*;
use super::inode::Entry;
use super::walk::Links;
use super::{InodeId, Kind, Place, Stamp};
use crate::kernel::disk::Access;
use crate::kernel::{FileId, Kernel, NodeId, Result};
use crate::model::EventKind;

/// What a call is about.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    File(FileId),
    Inode(InodeId),
    /// What a path leads to under these flags, or else the name that it ends in.
    Target(Place<'a>, u32),
    Name(Place<'a>),
    /// From the first to the second.
    Names(Place<'a>, Place<'a>),
    Disk(NodeId),
}

pub(crate) struct Point {
    /// As in `fsync wal`. Empty if the call is no point.
    pub name: String,
    pub disk: Option<NodeId>,
    pub access: Access,
}

impl Point {
    pub const NONE: Point = Point { name: String::new(), disk: None, access: Access::NAME };
}

impl Kernel {
    fn entry_at(&mut self, place: Place<'_>) -> Option<Entry> {
        self.last_of(place, &mut Links::default()).ok().map(|last| last.entry)
    }

    /// Its disk and its title, unless it is a pipe, a device or another thing that no disk could hold.
    fn describe_subject(&mut self, subject: Subject<'_>, only_on_disk: bool) -> Option<(Option<NodeId>, String)> {
        let on =
            |kernel: &Kernel, inode| Some(kernel.tree.disk_of(inode)).filter(|disk| disk.is_some() || !only_on_disk);
        match subject {
            Subject::File(file) => self.describe_subject(Subject::Inode(self.behind(file).inode()?), only_on_disk),
            Subject::Inode(inode) => {
                let is_stored = matches!(self.tree.kind(inode), Kind::File | Kind::Folder | Kind::Link);
                let disk = on(self, inode).filter(|_| is_stored && self.tree.get(inode).sealed.is_none())?;
                Some((disk, self.tree.title(inode)))
            }
            Subject::Target(place, flags) => match self.find(place, flags) {
                Ok(found) => self.describe_subject(Subject::Inode(found.inode()?), only_on_disk),
                Err(_) if flags & (AT_OPEN_FILE | AT_EMPTY_PATH) != 0 => None,
                Err(_) => self.describe_subject(Subject::Name(place), only_on_disk),
            },
            Subject::Name(place) => {
                let entry = self.entry_at(place)?;
                Some((on(self, entry.folder)?, self.tree.title_of(&entry)))
            }
            Subject::Names(from, to) => {
                let (from, to) = (self.entry_at(from)?, self.entry_at(to)?);
                Some((on(self, to.folder)?, format!("{} to {}", self.tree.title_of(&from), self.tree.title_of(&to))))
            }
            Subject::Disk(node) => Some((Some(node), format!("the disk of {}", self.run.nodes.name(node)))),
        }
    }

    pub fn point(&mut self, verb: &str, subject: Subject<'_>, access: Access, only_on_disk: bool) -> Point {
        if only_on_disk && self.disks.is_empty() {
            return Point::NONE;
        }
        let described = self.describe_subject(subject, only_on_disk);
        described.map_or(Point::NONE, |(disk, title)| Point { name: format!("{verb} {title}"), disk, access })
    }

    /// Takes a call's step, and returns its number.
    pub(super) fn take_step(&mut self, point: &Point, detail: Arguments<'_>) -> u64 {
        match &*point.name {
            "" => 0,
            name => self.run.say(self.current_node(), EventKind::Point, None, &format!("{name}{detail}")),
        }
    }

    /// The error, if any, that the disk gives in place of the call.
    pub(super) fn admit(&mut self, point: &Point) -> Result<()> {
        point.disk.map_or(Ok(()), |disk| self.storage().admit(disk, &point.name, point.access))
    }

    /// Both of those.
    pub fn begin_call(&mut self, point: &Point, detail: Arguments<'_>) -> Result<u64> {
        let step = self.take_step(point, detail);
        self.admit(point).map(|()| step)
    }

    /// What the current node's wall clock reads.
    pub(super) fn stamp(&self) -> Stamp {
        self.wall().as_nanos() as Stamp
    }
}
