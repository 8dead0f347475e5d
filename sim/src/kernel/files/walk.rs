//! Following a path to its file, through links and past permissions, and reading in the machine's files on the way.

use super::flags::*;
use super::inode::{Body, Entry, Origin};
use super::made_up::MadeUp;
use super::{InodeId, Kind, Tree};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, FileId, Kernel, Result};

/// As on Linux.
const MOST_LINKS: u32 = 40;
const LONGEST_NAME: usize = 255;
pub(super) const LONGEST_PATH: usize = 4095;

/// A path, and the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub folder: Fd,
    pub path: &'a [u8],
}

impl Place<'_> {
    /// From the working folder.
    pub fn here(path: &[u8]) -> Place<'_> {
        Place { folder: AT_FDCWD, path }
    }
}

/// What a path or a descriptor leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Inode(InodeId),
    /// A pipe, a socket or another open file that no folder holds.
    Anonymous(FileId),
}

impl Found {
    pub fn inode(self) -> Option<InodeId> {
        if let Found::Inode(inode) = self { Some(inode) } else { None }
    }
}

/// The last name of a path, which is empty for the root.
pub(super) struct Last {
    pub entry: Entry,
    pub has_slash: bool,
}

impl Last {
    /// Whether a folder could be given an entry of this name.
    pub fn is_plain(&self) -> bool {
        !matches!(&*self.entry.name, b"" | b"." | b"..")
    }
}

/// Where a link leads.
pub(super) enum Target {
    Path(Vec<u8>),
    /// Straight to an open file or a working folder, whatever has become of its name.
    Jump(Found),
}

/// Counts the links that one walk has followed.
#[derive(Default)]
pub(super) struct Links(u32);

impl Kernel {
    /// Lets the run reach whatever this text names in the machine's `/tmp` or `/dev/shm`.
    pub fn mention(&mut self, text: &[u8]) {
        if [&b"/tmp/"[..], b"/dev/shm/"].iter().any(|folder| memchr::memmem::find(text, folder).is_some()) {
            self.tree.mentions.push(text.to_vec());
        }
    }

    fn is_mentioned(&self, path: &[u8]) -> bool {
        let ends_a_name = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"._-".contains(byte);
        let mut texts = self.tree.machine().facts().mentions.iter().chain(&self.tree.mentions);
        texts.any(|text| {
            memchr::memmem::find_iter(text, path).any(|at| text.get(at + path.len()).is_none_or(ends_a_name))
        })
    }

    /// What a folder holds under this name.
    pub(super) fn child(&mut self, entry @ Entry { folder: id, name }: &Entry) -> Result<Option<InodeId>> {
        let folder = self.tree.folder(*id)?;
        match &**name {
            b"" | b"." => return Ok(Some(*id)),
            b".." => return Ok(Some(folder.parent)),
            _ if self.tree.links(*id) == 0 => return Ok(None),
            _ if name.len() > LONGEST_NAME => return Err(Errno::NAMETOOLONG),
            _ => {}
        }
        let rank = self.tree.rank(name);
        if let Some(named) = folder.entries.get(&rank).filter(|named| named.name == *name) {
            return Ok(named.inode);
        }
        let (path, is_listed) = match &folder.origin {
            Origin::Own => return Ok(None),
            Origin::MadeUp(above) => return Ok(self.made_up_child(format!("{above}/{}", name.escape_ascii()), entry)),
            Origin::Machine(above) => ([above, &name[..]].join(&b'/'), true),
            Origin::Temporary(above) => ([above, &name[..]].join(&b'/'), false),
        };
        let inode = match str::from_utf8(&path).ok().and_then(|path| Some((path, self.made_up(path)?))) {
            Some((_, MadeUp::Absent)) => return Ok(None),
            Some((path, made_up)) => self.add_made_up(path, made_up, *id),
            None if !is_listed && !self.is_mentioned(&path) => return Ok(None),
            None => match self.tree.machine().describe(&path) {
                Err(Errno::NOENT) => return Ok(None),
                found => self.tree.adopt(path, found?, *id),
            },
        };
        self.tree.link(inode, entry);
        self.tree.folder_mut(*id)?.entries.entry(rank).and_modify(|named| named.is_listed = is_listed);
        Ok(Some(inode))
    }

    /// Reads in every name that the machine has in this folder.
    pub(super) fn read_whole_folder(&mut self, folder: InodeId) -> Result<()> {
        if let Origin::Machine(path) = &self.tree.folder(folder)?.origin {
            let mut names = self.tree.machine().list(if path.is_empty() { b"/" } else { path })?;
            names.sort_unstable();
            // One that cannot be described is left out.
            names.into_iter().for_each(|name| _ = self.child(&Entry { folder, name }));
        }
        Ok(())
    }

    /// Fails unless the current process has these rights to a file.
    pub fn check_access(&mut self, id: InodeId, wanted: u32) -> Result<()> {
        self.check_access_as(id, wanted, false)
    }

    /// The same by its real ids, if `as_real`, and not by the effective ones.
    pub fn check_access_as(&mut self, id: InodeId, wanted: u32, as_real: bool) -> Result<()> {
        let &super::inode::Inode { mode, user, group, .. } = self.tree.get(id);
        if mode & (wanted * 0o111) == wanted * 0o111 {
            return Ok(());
        }
        let is_folder = self.tree.kind(id) == Kind::Folder;
        let (identity, which) = (&self.process().identity, usize::from(!as_real));
        let granted = match if identity.passes_as_root { 0 } else { identity.users[which] } {
            0 => R_OK | W_OK | u32::from(is_folder || mode & 0o111 != 0),
            own if own == user => mode >> 6,
            _ if identity.groups[which] == group || identity.more_groups.contains(&group) => mode >> 3,
            _ => mode,
        };
        if granted & wanted == wanted { Ok(()) } else { Err(Errno::ACCES) }
    }

    /// The current process's working folder.
    pub(in crate::kernel) fn working_folder(&mut self) -> InodeId {
        let first = self.first_folder();
        self.resources().folder.unwrap_or(first)
    }

    /// It is found before the run can rename anything, and whatever the run's rights to the folders above it.
    pub(in crate::kernel) fn first_folder(&mut self) -> InodeId {
        if self.tree.first_folder.is_none() {
            let mut folder = self.tree.root();
            for name in self.tree.machine().facts().folder.split(|&byte| byte == b'/') {
                folder = self.child(&Entry { folder, name: name.to_vec() }).ok().flatten().unwrap_or(folder);
            }
            self.tree.first_folder = Some(folder);
        }
        self.tree.first_folder.expect("it has just been found")
    }

    /// What an open file is open on.
    pub fn behind(&self, file: FileId) -> Found {
        self.file_table.opened(file).map_or(Found::Anonymous(file), |opened| Found::Inode(opened.inode))
    }

    fn start_of(&mut self, folder: Fd) -> Result<Found> {
        if folder == AT_FDCWD {
            Ok(Found::Inode(self.working_folder()))
        } else {
            Ok(self.behind(self.file_of(folder)?))
        }
    }

    /// Walks a path up to its last name.
    pub(super) fn last_of(&mut self, Place { folder, path }: Place<'_>, links: &mut Links) -> Result<Last> {
        self.first_folder();
        let start = match path {
            [] => return Err(Errno::NOENT),
            _ if path.len() > LONGEST_PATH => return Err(Errno::NAMETOOLONG),
            [b'/', ..] => Tree::ROOT,
            _ => self.start_of(folder)?.inode().ok_or(Errno::NOTDIR)?,
        };
        self.last_from(start, path, links)
    }

    pub(super) fn last_from(&mut self, start: InodeId, path: &[u8], links: &mut Links) -> Result<Last> {
        let mut entry = Entry { folder: if path.starts_with(b"/") { Tree::ROOT } else { start }, name: Vec::new() };
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            if !entry.name.is_empty() {
                let inode = self.child(&entry)?.ok_or(Errno::NOENT)?;
                entry.folder = self.follow(entry.folder, inode, links)?.inode().ok_or(Errno::NOTDIR)?;
            }
            self.tree.folder(entry.folder)?;
            self.check_access(entry.folder, X_OK)?;
            name.clone_into(&mut entry.name);
        }
        Ok(Last { entry, has_slash: path.ends_with(b"/") })
    }

    /// `None` unless it is a link.
    pub(super) fn target_of(&mut self, inode: InodeId, links: &mut Links) -> Result<Option<Target>> {
        let target = match &self.tree.get(inode).body {
            Body::Link(path) => Target::Path(path.clone()),
            Body::MadeUp(Kind::Link, path) => match self.made_up(&path.clone()) {
                Some(MadeUp::Link(target)) => target,
                _ => return Err(Errno::NOENT),
            },
            _ => return Ok(None),
        };
        links.0 += 1;
        if links.0 > MOST_LINKS { Err(Errno::LOOP) } else { Ok(Some(target)) }
    }

    /// What a file in this folder leads to, which is itself unless it is a link.
    fn follow(&mut self, folder: InodeId, inode: InodeId, links: &mut Links) -> Result<Found> {
        match self.target_of(inode, links)? {
            None => Ok(Found::Inode(inode)),
            Some(Target::Jump(found)) => Ok(found),
            Some(Target::Path(path)) => {
                let last = self.last_from(folder, &path, links)?;
                self.finish(&last, true, links)
            }
        }
    }

    fn finish(&mut self, last: &Last, follows: bool, links: &mut Links) -> Result<Found> {
        let inode = self.child(&last.entry)?.ok_or(Errno::NOENT)?;
        let found =
            if follows || last.has_slash { self.follow(last.entry.folder, inode, links)? } else { Found::Inode(inode) };
        let is_folder = found.inode().is_some_and(|inode| self.tree.kind(inode) == Kind::Folder);
        if last.has_slash && !is_folder { Err(Errno::NOTDIR) } else { Ok(found) }
    }

    /// What a path names. It heeds [`AT_SYMLINK_NOFOLLOW`], [`AT_EMPTY_PATH`] and [`AT_OPEN_FILE`].
    pub fn find(&mut self, place: Place<'_>, flags: u32) -> Result<Found> {
        if flags & AT_OPEN_FILE != 0 {
            let file = self.file_of(place.folder)?;
            return if self.file_table.flags(file)? & O_PATH == 0 { Ok(self.behind(file)) } else { Err(Errno::BADF) };
        } else if flags & AT_EMPTY_PATH != 0 && place.path.is_empty() {
            return self.start_of(place.folder);
        }
        let links = &mut Links::default();
        let last = self.last_of(place, links)?;
        self.finish(&last, flags & AT_SYMLINK_NOFOLLOW == 0, links)
    }

    pub fn read_link(&mut self, place: Place<'_>) -> Result<Vec<u8>> {
        let no_link = if place.path.is_empty() { Errno::NOENT } else { Errno::INVAL };
        let link = self.find(place, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?.inode().ok_or(no_link)?;
        match self.target_of(link, &mut Links::default())?.ok_or(no_link)? {
            Target::Path(path) => Ok(path),
            Target::Jump(found) => Ok(self.name_behind(link, found)),
        }
    }

    /// `None` if it has been removed.
    pub fn path_of(&self, inode: InodeId) -> Option<Vec<u8>> {
        self.tree.path(inode)
    }

    pub fn working_path(&mut self) -> Result<Vec<u8>> {
        let folder = self.working_folder();
        self.tree.path(folder).ok_or(Errno::NOENT)
    }

    /// The folder that was found, if the current process may work in it.
    pub fn as_working_folder(&mut self, found: Found) -> Result<InodeId> {
        let folder = found.inode().ok_or(Errno::NOTDIR)?;
        self.tree.folder(folder)?;
        self.check_access(folder, X_OK).map(|()| folder)
    }

    pub fn change_folder(&mut self, found: Found) -> Result<()> {
        let folder = self.as_working_folder(found)?;
        self.retain(folder);
        self.resources().folder.replace(folder).inspect(|&before| self.release(before));
        Ok(())
    }
}
