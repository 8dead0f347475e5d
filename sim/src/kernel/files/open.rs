//! Opening a file by its path, and closing it.

use super::flags::*;
use super::inode::{Body, Entry, Inode};
use super::walk::{Links, Target};
use super::watches::event;
use super::{Found, InodeId, Kind, Place, Point};
use crate::kernel::fd::Nature;
use crate::kernel::{Errno, FileId, Kernel, Result};

/// The flags that an open file keeps.
const KEPT: u32 = O_ACCMODE
    | O_APPEND
    | O_NONBLOCK
    | O_DSYNC
    | O_FULL_SYNC
    | O_DIRECT
    | O_DIRECTORY
    | O_NOFOLLOW
    | O_NOATIME
    | O_PATH
    | O_NAMELESS;

/// What an open file has of the inode that it is open on.
pub(in crate::kernel) struct Opened {
    pub inode: InodeId,
    /// The name that it was opened by.
    pub entry: Option<Entry>,
    /// Whether that name has been removed. It stays so, even if the file is given the same one again.
    pub is_unlinked: bool,
    /// The folder that has that name, or that a nameless file was made in. Linux keeps it too, with its watches.
    pub folder: Option<InodeId>,
    /// In a folder, the rank of the next name.
    pub offset: u64,
    /// What a made-up file held when it was opened.
    pub text: Vec<u8>,
}

/// The name by which a call has reached its file, which may have others. Watches are told that one.
#[derive(Default)]
pub(crate) struct By(pub(super) Option<Entry>);

/// What a path that is being opened leads to.
enum Sought {
    Existing(Found, Option<Entry>),
    Missing(Entry),
}

impl Kernel {
    fn seek_to_open(&mut self, place: Place<'_>, flags: u32) -> Result<Sought> {
        let (links, creates, is_exclusive) = (&mut Links::default(), flags & O_CREAT != 0, flags & O_EXCL != 0);
        let mut last = self.last_of(place, links)?;
        let mut wants_folder = flags & O_DIRECTORY != 0;
        let mut follows = flags & O_NOFOLLOW == 0;
        let found = loop {
            if creates && last.has_slash && last.is_plain() {
                return Err(Errno::ISDIR);
            }
            (wants_folder, follows) = (wants_folder || last.has_slash, follows || last.has_slash);
            let inode = match self.child(&last.entry)? {
                Some(_) if creates && is_exclusive => return Err(Errno::EXIST),
                Some(inode) => inode,
                None if creates => return Ok(Sought::Missing(last.entry)),
                None => return Err(Errno::NOENT),
            };
            match if follows { self.target_of(inode, links)? } else { None } {
                None => break Sought::Existing(Found::Inode(inode), last.is_plain().then_some(last.entry)),
                Some(Target::Jump(found)) => break Sought::Existing(found, None),
                Some(Target::Path(path)) => last = self.last_from(last.entry.folder, &path, links)?,
            }
        };
        match found {
            Sought::Existing(found, _)
                if wants_folder && found.inode().map(|it| self.tree.kind(it)) != Some(Kind::Folder) =>
            {
                Err(Errno::NOTDIR)
            }
            found => Ok(found),
        }
    }

    /// For the file that [`find`](Kernel::find) has found with the same arguments.
    pub fn name_used(&mut self, place: Place<'_>, flags: u32) -> By {
        if place.path.is_empty() {
            return By(self.file_of(place.folder).ok().and_then(|file| self.entry_of(file)));
        }
        match self.seek_to_open(place, if flags & AT_SYMLINK_NOFOLLOW == 0 { 0 } else { O_NOFOLLOW }) {
            Ok(Sought::Existing(_, entry)) => By(entry),
            _ => By(None),
        }
    }

    /// `openat`. One end of a named pipe must then [wait for the other](crate::kernel::fd::FileTable::awaits_partner).
    pub fn open(&mut self, point: &Point, place: Place<'_>, mut flags: u32, mode: u32) -> Result<FileId> {
        if flags & O_PATH != 0 {
            flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
        }
        let has = |flag: u32| flags & flag != 0;
        if (has(O_CREAT) && has(O_DIRECTORY)) || (has(O_NAMELESS) && !(has(O_DIRECTORY) && has(O_ACCMODE))) {
            return Err(Errno::INVAL);
        }
        self.check_free_descriptors(1)?;
        let sought = self.seek_to_open(place, flags);
        let empties = matches!(sought, Ok(Sought::Existing(Found::Inode(it), _)) if has(O_TRUNC) && self.tree.content(it).is_some());
        let creates = has(O_NAMELESS) || matches!(sought, Ok(Sought::Missing(_)));
        let effect = if creates {
            ", creating it"
        } else if empties {
            ", truncating it"
        } else {
            ""
        };
        let step = self.begin_call(point, format_args!("{effect}"))?;
        let mut made_in = None;
        let (inode, entry) = match sought? {
            Sought::Missing(entry) => {
                (self.make(point, &entry, Body::File(Default::default()), mode, step)?, Some(entry))
            }
            Sought::Existing(Found::Anonymous(file), _) => return self.open_again(file, flags & KEPT),
            Sought::Existing(Found::Inode(folder), _) if has(O_NAMELESS) => {
                // So ext4 answers in a folder that has been removed.
                self.check_may_add(folder).map_err(|errno| if errno == Errno::NOENT { Errno::PERM } else { errno })?;
                let inode = self.new_inode(point, folder, Body::File(Default::default()), mode)?;
                self.tree.get_mut(inode).may_be_linked = !has(O_EXCL);
                made_in = Some(folder);
                (inode, None)
            }
            Sought::Existing(Found::Inode(inode), entry) => {
                self.check_may_open(inode, flags)?;
                (inode, entry)
            }
        };
        let folder = entry.as_ref().map(|entry| entry.folder).or(made_in);
        let file = self.open_inode(inode, entry, folder, flags & KEPT | if has(O_PATH) { 0 } else { O_LARGEFILE })?;
        if empties {
            let entry = self.entry_of(file);
            self.resize(inode, entry, 0, step).inspect_err(|_| self.discard(file))?;
        }
        Ok(file)
    }

    fn check_may_open(&mut self, inode: InodeId, flags: u32) -> Result<()> {
        let changes = flags & (O_ACCMODE | O_TRUNC) != 0;
        match self.tree.kind(inode) {
            _ if flags & O_PATH != 0 => return Ok(()),
            Kind::Link => return Err(Errno::LOOP),
            Kind::Folder if changes || flags & O_CREAT != 0 => return Err(Errno::ISDIR),
            Kind::File if changes && self.tree.content(inode).is_none() => return Err(Errno::ACCES),
            _ => {}
        }
        self.check_access(
            inode,
            if flags & O_ACCMODE == O_WRONLY { 0 } else { R_OK } | if changes { W_OK } else { 0 },
        )?;
        if flags & O_NOATIME != 0 { self.check_owner(inode) } else { Ok(()) }
    }

    fn open_inode(
        &mut self,
        inode: InodeId,
        entry: Option<Entry>,
        folder: Option<InodeId>,
        flags: u32,
    ) -> Result<FileId> {
        let mut text = Vec::new();
        let file = match &self.tree.get(inode).body {
            _ if flags & O_PATH != 0 => self.files().open_stored(flags),
            Body::File(_) => self.files().open_stored(flags),
            Body::Socket(_) | Body::Device(None) => return Err(Errno::NXIO),
            _ if flags & O_DIRECT != 0 => return Err(Errno::INVAL),
            &Body::Device(Some(special)) => self.files().open_special(special, flags),
            &Body::Pipe(pipe) => {
                let (pipe, file) = self.files().open_named_pipe(pipe, flags)?;
                self.tree.get_mut(inode).body = Body::Pipe(Some(pipe));
                file
            }
            Body::MadeUp(_, path) => {
                text = self.made_up_text(&path.clone());
                self.files().open_stored(flags)
            }
            Body::Folder(_) | Body::Link(_) => self.files().open_stored(flags),
        };
        self.retain(inode);
        folder.inspect(|&folder| self.retain(folder));
        self.file_table.attach(file, Opened { inode, entry, is_unlinked: false, folder, offset: 0, text });
        if flags & O_PATH == 0 {
            self.tell_of_file(file, event::OPEN);
        }
        Ok(file)
    }

    /// Opens what `/proc/self/fd` has for a file that no folder holds.
    fn open_again(&mut self, file: FileId, flags: u32) -> Result<FileId> {
        match (self.file_table.nature(file)?, self.file_table.pipe_of(file)) {
            (Nature::Special(special), _) => Ok(self.files().open_special(special, flags)),
            (_, Some(pipe)) => Ok(self.files().open_pipe_end(pipe, flags)),
            _ => Err(Errno::NXIO),
        }
    }

    /// `memfd_create`.
    pub fn open_memory(&mut self, name: &[u8], may_seal: bool) -> Result<FileId> {
        self.first_folder();
        let (owner, sealed) =
            (self.process().identity.effective(), (name.to_vec(), if may_seal { 0 } else { F_SEAL_SEAL }));
        let inode = Inode::new(Body::File(Default::default()), 0o777, owner, self.stamp());
        let inode = self.tree.create(Inode { sealed: Some(Box::new(sealed)), ..inode });
        self.open_inode(inode, None, None, O_RDWR | O_LARGEFILE)
    }

    /// Adds seals to a file from [`open_memory`](Kernel::open_memory), and gives all that it has.
    pub fn seal(&mut self, file: FileId, more: Option<u32>) -> Result<u32> {
        let (inode, flags) = (self.behind(file).inode().ok_or(Errno::INVAL)?, self.file_table.flags(file)?);
        let (_, seals) = &mut **self.tree.get_mut(inode).sealed.as_mut().ok_or(Errno::INVAL)?;
        match more {
            Some(_) if !writes(flags) || *seals & F_SEAL_SEAL != 0 => return Err(Errno::PERM),
            Some(more) => *seals |= more,
            None => {}
        }
        Ok(*seals)
    }

    /// The name that an open file has now.
    pub(super) fn entry_of(&self, file: FileId) -> Option<Entry> {
        let Opened { inode, entry, .. } = self.file_table.opened(file)?;
        entry.as_ref().or(self.tree.get(*inode).names.first()).cloned()
    }

    /// Keeps an inode for an open file or a working folder.
    pub(in crate::kernel) fn retain(&mut self, inode: InodeId) {
        self.tree.get_mut(inode).opens += 1;
    }

    pub(in crate::kernel) fn release(&mut self, inode: InodeId) {
        self.tree.get_mut(inode).opens -= 1;
        self.forget_if_gone(inode);
    }

    pub(super) fn forget_if_gone(&mut self, inode: InodeId) {
        if self.tree.is_gone(inode) {
            self.end_watches_of(inode);
            self.tree.collect(inode);
        }
    }

    /// The file's last descriptor has been closed.
    pub(in crate::kernel) fn close_opened(&mut self, file: FileId) {
        let (Found::Inode(inode), Ok(flags)) = (self.behind(file), self.file_table.flags(file)) else { return };
        if flags & O_PATH == 0 {
            self.tell_of_file(file, if writes(flags) { event::CLOSE_WRITE } else { event::CLOSE_NOWRITE });
        }
        self.release_locks_of_file(inode, file);
        self.release(inode);
        self.file_table.opened(file).and_then(|opened| opened.folder).inspect(|&folder| self.release(folder));
    }
}
