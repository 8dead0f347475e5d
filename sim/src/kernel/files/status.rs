//! What a program learns of files besides their bytes: their status, and the names in a folder.

use super::flags::*;
use super::inode::{Body, Entry, Origin, Times};
use super::watches::event;
use super::{Found, InodeId, Kind, PAGE};
use crate::kernel::fd::{Nature, Special};
use crate::kernel::{Errno, FileId, Kernel, Result};

/// The minor numbers of the devices that hold files. Each disk's is above the last.
const MADE_UP: u32 = 1;
const ANONYMOUS: u32 = 2;
const MAIN: u32 = 1000;

pub(crate) struct Status {
    /// With the type.
    pub mode: u32,
    pub links: u32,
    pub user: u32,
    pub group: u32,
    pub size: u64,
    /// Of 512 bytes.
    pub blocks: u64,
    /// The minor number of its file system.
    pub device: u32,
    pub number: u64,
    /// The major and the minor number of a device.
    pub special: (u32, u32),
    pub times: Times,
}

fn numbers_of(special: Special) -> (u32, u32) {
    match special {
        Special::Null => (1, 3),
        Special::Zero => (1, 5),
        Special::Full => (1, 7),
        Special::Random => (1, 9),
        // glibc flushes each line to a terminal with this number, and yet `isatty` is false, so no colours are written.
        Special::Output { .. } => (136, 0),
    }
}

impl Kernel {
    pub(super) fn device_of(&self, inode: InodeId) -> u32 {
        let inode = self.tree.get(inode);
        match &inode.body {
            Body::Folder(folder) if matches!(folder.origin, Origin::MadeUp(_)) => MADE_UP,
            Body::MadeUp(..) | Body::Device(Some(_)) => MADE_UP,
            _ if inode.sealed.is_some() => ANONYMOUS,
            _ => MAIN + inode.disk.map_or(0, |node| 1 + u32::from(node.0)),
        }
    }

    pub fn kind_of(&self, inode: InodeId) -> Kind {
        self.tree.kind(inode)
    }

    pub fn status(&mut self, found: Found) -> Status {
        let id = match found {
            Found::Inode(id) => id,
            Found::Anonymous(file) => return self.status_of_anonymous(file),
        };
        let (number, inode, names) = (self.tree.number(id), self.tree.get(id), self.tree.links(id));
        let (links, size, bytes) = match &inode.body {
            Body::File(content) => (names, content.length(), content.extents(0).map(|run| run.end - run.start).sum()),
            Body::Folder(folder) if folder.origin == Origin::Own => (names * (2 + folder.subfolders), PAGE, PAGE),
            // As on ext4 and btrfs, a count of one says that the folders in it are not counted.
            Body::Folder(_) => (names, PAGE, PAGE),
            Body::Link(target) => (names, target.len() as u64, 0),
            _ => (names, 0, 0),
        };
        let special = if let Body::Device(special) = inode.body { special.map_or((5, 0), numbers_of) } else { (0, 0) };
        let (mode, user, group, times) =
            ((self.tree.kind(id) as u32) << 12 | inode.mode, inode.user, inode.group, inode.times);
        Status {
            mode,
            links,
            user,
            group,
            size,
            blocks: bytes / 512,
            device: self.device_of(id),
            number,
            special,
            times,
        }
    }

    fn status_of_anonymous(&mut self, file: FileId) -> Status {
        let (mode, special) = match self.file_table.nature(file) {
            Ok(Nature::Socket) => ((Kind::Socket as u32) << 12 | 0o777, (0, 0)),
            Ok(Nature::Pipe) => ((Kind::Pipe as u32) << 12 | 0o600, (0, 0)),
            Ok(Nature::Special(special)) => ((Kind::Device as u32) << 12 | 0o666, numbers_of(special)),
            _ => (0o600, (0, 0)),
        };
        let (number, owner) = (self.file_table.number(file), self.file_table.owner_of_pipe(file).copied());
        let (user, group) = owner.unwrap_or_else(|| self.process().identity.effective());
        let times = Times::at(self.tree.long_ago);
        Status { mode, links: 1, user, group, size: 0, blocks: 0, device: ANONYMOUS, number, special, times }
    }

    /// The size of the file system that holds this, and how much of that is free.
    pub fn space(&self, found: Found) -> (u64, u64) {
        let on_disk = found.inode().and_then(|inode| self.disks.room(self.tree.disk_of(inode)?));
        (self.tree.limit, self.tree.room().min(on_disk.unwrap_or(u64::MAX)))
    }

    /// Hands `emit` each name from the file's offset on, with its inode number, its kind and the offset after it, until
    /// it has no more room.
    pub fn list(&mut self, file: FileId, mut emit: impl FnMut(&[u8], u64, Kind, u64) -> bool) -> Result<()> {
        if self.file_table.flags(file)? & O_PATH != 0 {
            return Err(Errno::BADF);
        }
        let id = self.behind(file).inode().ok_or(Errno::NOTDIR)?;
        let (folder, mut offset) = (self.tree.folder(id)?, self.offset(file));
        let mut given = vec![(0, b".".to_vec(), id), (1, b"..".to_vec(), folder.parent)];
        match folder.origin.clone() {
            _ if self.tree.links(id) == 0 => return Err(Errno::NOENT),
            Origin::MadeUp(path) => {
                for name in self.made_up_names(&path) {
                    let entry = Entry { folder: id, name: name.into() };
                    given.extend(self.child(&entry)?.map(|inode| (self.tree.rank(&entry.name), entry.name, inode)));
                }
                given.sort_unstable();
            }
            _ if offset == 0 => self.read_whole_folder(id)?,
            _ => {}
        }
        loop {
            let own = self.tree.folder(id)?.entries.range(offset..).filter(|(_, named)| named.is_listed);
            let mut own = own.filter_map(|(&rank, named)| Some((rank, named.name.clone(), named.inode?)));
            let Some((rank, name, inode)) = given.iter().find(|it| it.0 >= offset).cloned().or_else(|| own.next())
            else {
                break;
            };
            if !emit(&name, self.tree.number(inode), self.tree.kind(inode), rank + 1) {
                break;
            }
            offset = rank + 1;
        }
        self.set_offset(file, offset);
        self.tell_of_file(file, event::ACCESS);
        Ok(())
    }
}
