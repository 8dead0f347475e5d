//! The calls that change a folder. Each makes Linux's checks in Linux's order, since that decides the error.

use super::flags::*;
use super::inode::{Body, Entry, Folder, Inode, Origin};
use super::tree::Change;
use super::walk::{LONGEST_PATH, Links};
use super::{Found, InodeId, Kind, Place, Point};
use crate::kernel::net::Address;
use crate::kernel::{Errno, FileId, Kernel, NodeId, Result};

/// The folder of the scratch folder and the disks.
const OWN: &str = "rerace";

impl Kernel {
    /// Fails unless the current process may add a name to this folder.
    pub(super) fn check_may_add(&mut self, folder: InodeId) -> Result<()> {
        match self.tree.folder(folder)?.origin {
            _ if self.tree.links(folder) == 0 => Err(Errno::NOENT),
            Origin::MadeUp(_) => Err(Errno::ACCES),
            _ => self.check_access(folder, W_OK | X_OK),
        }
    }

    /// Fails unless it may take this file's name out of this folder, and the file is a folder or not, as is expected.
    fn check_may_remove(&mut self, folder: InodeId, inode: InodeId, expects_folder: bool) -> Result<()> {
        self.check_may_add(folder)?;
        if self.tree.get(folder).mode & S_ISVTX != 0 {
            self.check_owner(inode).or_else(|_| self.check_owner(folder))?;
        }
        match (self.tree.folder(inode).map(|it| &it.origin), expects_folder) {
            (Err(errno), true) => Err(errno),
            (Ok(_), false) => Err(Errno::ISDIR),
            (Ok(Origin::MadeUp(_)), true) => Err(Errno::BUSY),
            _ => Ok(()),
        }
    }

    fn check_empty(&mut self, folder: InodeId) -> Result<()> {
        self.read_whole_folder(folder)?;
        let mut entries = self.tree.folder(folder)?.entries.values();
        if entries.any(|named| named.inode.is_some() && named.is_listed) { Err(Errno::NOTEMPTY) } else { Ok(()) }
    }

    /// Adds an inode that belongs in this folder, with no name yet.
    pub(super) fn new_inode(&mut self, point: &Point, folder: InodeId, body: Body, mode: u32) -> Result<InodeId> {
        self.check_room(point, 1)?;
        let (umask, (user, group)) = (self.resources().umask, self.process().identity.effective());
        let (above, is_folder) = (self.tree.get(folder), matches!(body, Body::Folder(_)));
        let (inherited, disk) = (above.mode & S_ISGID, above.disk);
        let group = if inherited != 0 { above.group } else { group };
        let mode = match body {
            Body::Link(_) => 0o777,
            _ if is_folder => mode & (S_ISVTX | 0o777) & !umask | inherited,
            _ if mode & S_IXGRP != 0 && !self.process().identity.may_use_group(group) => mode & 0o5777 & !umask,
            _ => mode & 0o7777 & !umask,
        };
        Ok(self.tree.create(Inode { disk, ..Inode::new(body, mode, (user, group), self.stamp()) }))
    }

    /// Makes a file under a name that is free.
    pub(super) fn make(&mut self, point: &Point, entry: &Entry, body: Body, mode: u32, step: u64) -> Result<InodeId> {
        self.check_may_add(entry.folder)?;
        let inode = self.new_inode(point, entry.folder, body, mode)?;
        self.change(Change::Add(entry.clone(), inode), step);
        Ok(inode)
    }

    fn change(&mut self, change: Change, step: u64) {
        let now = self.stamp();
        change.entries().iter().for_each(|entry| self.tree.touch(entry.folder, now));
        change.inodes().iter().for_each(|&inode| self.tree.get_mut(inode).times.changed = now);
        if let Some(file) = change.removed().filter(|&file| self.tree.links(file) == 1) {
            let freed = self.allocated(file).into();
            self.storage().count_space(file, freed);
        }
        let is_new = matches!(change, Change::Add(_, inode) if self.tree.links(inode) == 0 && !self.tree.get(inode).may_be_linked);
        self.storage().record(&change, step);
        self.tree.apply(&change);
        match &change {
            Change::Move { from, to, inode, replaced } => {
                replaced.inspect(|&replaced| self.follow_name(replaced, to, None));
                self.follow_name(*inode, from, Some(to));
            }
            Change::Swap([(first, one), (second, other)]) => {
                self.follow_name(*one, first, Some(second));
                self.follow_name(*other, second, Some(first));
            }
            Change::Remove(entry, inode) => self.follow_name(*inode, entry, None),
            Change::Add(..) => {}
        }
        self.tell_of_change(&change, is_new);
    }

    /// The files that were opened by one name go by the other from now on, or have lost it.
    fn follow_name(&mut self, inode: InodeId, from: &Entry, to: Option<&Entry>) {
        let files = if self.tree.get(inode).opens > 0 { self.file_table.files_on(inode) } else { Vec::new() };
        for file in files {
            let opened =
                self.file_table.opened_mut(file).filter(|it| !it.is_unlinked && it.entry.as_ref() == Some(from));
            match (opened, to) {
                (None, _) => {}
                (Some(opened), None) => opened.is_unlinked = true,
                (Some(opened), Some(to)) => {
                    (opened.entry, opened.folder) = (Some(to.clone()), Some(to.folder));
                    self.retain(to.folder);
                    self.release(from.folder);
                }
            }
        }
    }

    /// The name that a path ends in, which must be free.
    fn free_entry(&mut self, place: Place<'_>, is_for_folder: bool) -> Result<Entry> {
        let last = self.last_of(place, &mut Links::default())?;
        match self.child(&last.entry)? {
            Some(_) => Err(Errno::EXIST),
            None if last.has_slash && !is_for_folder => Err(Errno::NOENT),
            None => Ok(last.entry),
        }
    }

    /// `mkdir` or `mknod`.
    pub fn make_at(&mut self, point: &Point, place: Place<'_>, kind: Kind, mode: u32) -> Result<InodeId> {
        let step = self.begin_call(point, format_args!(""))?;
        let entry = self.free_entry(place, kind == Kind::Folder)?;
        let body = match kind {
            Kind::Folder => Folder::body(Origin::Own, entry.folder),
            Kind::File => Body::File(Default::default()),
            Kind::Pipe => Body::Pipe(None),
            Kind::Socket => Body::Socket(Vec::new()),
            // As in a container, even root may not make a device.
            Kind::Device | Kind::Link => return Err(Errno::PERM),
        };
        self.make(point, &entry, body, mode, step)
    }

    pub fn make_link(&mut self, point: &Point, target: &[u8], place: Place<'_>) -> Result<()> {
        if !(1..=LONGEST_PATH).contains(&target.len()) {
            return Err(if target.is_empty() { Errno::NOENT } else { Errno::NAMETOOLONG });
        }
        let step = self.begin_call(point, format_args!(""))?;
        let entry = self.free_entry(place, false)?;
        self.make(point, &entry, Body::Link(target.to_vec()), 0, step).map(drop)
    }

    /// `linkat`, with the flags for [finding](Kernel::find) the file.
    pub fn add_name(&mut self, point: &Point, from: Place<'_>, flags: u32, to: Place<'_>) -> Result<()> {
        let step = self.begin_call(point, format_args!(""))?;
        let (found, entry) = (self.find(from, flags)?, self.free_entry(to, false)?);
        let is_near = |kernel: &Kernel, inode| kernel.device_of(inode) == kernel.device_of(entry.folder);
        let inode = found.inode().filter(|&inode| is_near(self, inode)).ok_or(Errno::XDEV)?;
        self.check_may_add(entry.folder)?;
        if self.tree.kind(inode) == Kind::Folder {
            return Err(Errno::PERM);
        } else if self.tree.links(inode) == 0 && !self.tree.get(inode).may_be_linked {
            return Err(Errno::NOENT);
        }
        self.change(Change::Add(entry, inode), step);
        self.tree.get_mut(inode).may_be_linked = false;
        Ok(())
    }

    /// `unlink`, or `rmdir` if it is for a folder.
    pub fn remove(&mut self, point: &Point, place: Place<'_>, is_for_folder: bool) -> Result<()> {
        let step = self.begin_call(point, format_args!(""))?;
        let last = self.last_of(place, &mut Links::default())?;
        match &*last.entry.name {
            _ if last.is_plain() => {}
            _ if !is_for_folder => return Err(Errno::ISDIR),
            b".." => return Err(Errno::NOTEMPTY),
            b"." => return Err(Errno::INVAL),
            _ => return Err(Errno::BUSY),
        }
        let inode = self.child(&last.entry)?.ok_or(Errno::NOENT)?;
        if last.has_slash && !is_for_folder {
            return Err(if self.tree.kind(inode) == Kind::Folder { Errno::ISDIR } else { Errno::NOTDIR });
        }
        self.check_may_remove(last.entry.folder, inode, is_for_folder)?;
        if is_for_folder {
            self.check_empty(inode)?;
        }
        self.change(Change::Remove(last.entry, inode), step);
        Ok(())
    }

    pub fn rename(&mut self, point: &Point, from: Place<'_>, to: Place<'_>, flags: u32) -> Result<()> {
        let (swaps, spares) = (flags & RENAME_EXCHANGE != 0, flags & RENAME_NOREPLACE != 0);
        if flags & !(RENAME_EXCHANGE | RENAME_NOREPLACE) != 0 || (swaps && spares) {
            return Err(Errno::INVAL);
        }
        let step = self.begin_call(point, format_args!(""))?;
        let (old, new) = (self.last_of(from, &mut Links::default())?, self.last_of(to, &mut Links::default())?);
        let (source, sink) = (old.entry.folder, new.entry.folder);
        if self.device_of(source) != self.device_of(sink) {
            return Err(Errno::XDEV);
        } else if !old.is_plain() || !new.is_plain() {
            return Err(if old.is_plain() && spares { Errno::EXIST } else { Errno::BUSY });
        }
        let inode = self.child(&old.entry)?.ok_or(Errno::NOENT)?;
        let target = self.child(&new.entry)?;
        let [is_folder, is_target_folder] =
            [Some(inode), target].map(|it| it.is_some_and(|it| self.tree.kind(it) == Kind::Folder));
        let lies_in = |folder, outer| self.tree.ancestry(folder).any(|above| Some(above) == outer);
        match target {
            None if swaps || self.tree.links(sink) == 0 => return Err(Errno::NOENT),
            Some(_) if spares => return Err(Errno::EXIST),
            _ if swaps && !is_target_folder && new.has_slash => return Err(Errno::NOTDIR),
            _ if !is_folder && (old.has_slash || (!swaps && new.has_slash)) => return Err(Errno::NOTDIR),
            _ if lies_in(sink, Some(inode)) => return Err(Errno::INVAL),
            _ if lies_in(source, target) => return Err(if swaps { Errno::INVAL } else { Errno::NOTEMPTY }),
            Some(target) if target == inode => return Ok(()),
            _ => {}
        }
        self.check_may_remove(source, inode, is_folder)?;
        match target {
            Some(target) => self.check_may_remove(sink, target, if swaps { is_target_folder } else { is_folder })?,
            None => self.check_may_add(sink)?,
        }
        // A folder that moves to another has its `..` rewritten.
        let moved = [is_folder.then_some(inode), target.filter(|_| swaps && is_target_folder)];
        moved.into_iter().flatten().filter(|_| source != sink).try_for_each(|it| self.check_access(it, W_OK))?;
        let change = match target {
            Some(other) if swaps => Change::Swap([(old.entry, inode), (new.entry, other)]),
            replaced => {
                replaced.filter(|_| is_target_folder).map_or(Ok(()), |folder| self.check_empty(folder))?;
                Change::Move { from: old.entry, to: new.entry, inode, replaced }
            }
        };
        self.change(change, step);
        Ok(())
    }

    /// Makes a folder that the run is given, unless it is there, and gives it. It is durable at once.
    fn provide(&mut self, folder: InodeId, name: &str, disk: Option<NodeId>) -> InodeId {
        let entry = Entry { folder, name: name.into() };
        self.child(&entry).ok().flatten().filter(|&it| self.tree.kind(it) == Kind::Folder).unwrap_or_else(|| {
            let facts = self.tree.machine().facts();
            let inode = Inode::new(Folder::body(Origin::Own, folder), 0o755, (facts.user, facts.group), self.stamp());
            let inode = self.tree.create(Inode { disk, ..inode });
            self.tree.folder_mut(inode).expect("it is a folder").is_top = true;
            self.tree.link(inode, &entry);
            inode
        })
    }

    fn provide_all(&mut self, names: &[&str], disk: Option<NodeId>) -> String {
        self.first_folder();
        let own = self.provide(super::Tree::ROOT, OWN, None);
        names.iter().fold(own, |folder, name| self.provide(folder, name, disk));
        format!("/{OWN}/{}", names.join("/"))
    }

    /// Makes the scratch folder, and gives its path.
    pub fn provide_scratch(&mut self) -> String {
        self.provide_all(&["scratch"], None)
    }

    /// Gives a node its disk, and the path of a folder on it. That lies one below the top, so that it can be removed.
    pub fn provide_disk(&mut self, node: NodeId) -> String {
        self.disks.add(node);
        self.provide_all(&[&format!("node-{}", self.run.nodes.name(node)), "disk"], Some(node))
    }

    /// Lays a folder of the machine's on a node's disk, as a server's own. The run's changes stay in the run.
    pub fn lay_on_disk(&mut self, real: &[u8], at: &[u8]) -> Result<()> {
        let entry = self.last_of(Place::here(at), &mut Links::default())?.entry;
        let mut identity = self.process().identity.clone();
        identity.hide_root();
        let body = Folder::body(Origin::Machine(real.to_vec()), entry.folder);
        let inode = Inode::new(body, 0o700, identity.effective(), self.stamp());
        let inode = self.tree.create(Inode { disk: self.tree.disk_of(entry.folder), ..inode });
        self.tree.link(inode, &entry);
        Ok(())
    }

    /// `bind`. A unix socket with a path gets a file there.
    pub fn bind(&mut self, file: FileId, address: Address) -> Result<()> {
        let Some(path) = address.path().map(<[u8]>::to_vec) else { return self.network().bind(file, address) };
        self.network().check_unbound(file, address)?;
        let made = self.make_at(&Point::NONE, Place::here(&path), Kind::Socket, 0o777);
        let inode = made.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
        let name = Address::name_for_file(&path, inode.0);
        self.tree.get_mut(inode).body = Body::Socket(name.clone());
        self.network().bind(file, Address::Unix(name))
    }

    /// The address by which the network knows the socket that a program has named.
    pub fn peer_named(&mut self, address: Address) -> Result<Address> {
        let Some(path) = address.path() else { return Ok(address) };
        let Found::Inode(inode) = self.find(Place::here(path), 0)? else { return Err(Errno::CONNREFUSED) };
        self.check_access(inode, W_OK)?;
        match &self.tree.get(inode).body {
            Body::Socket(name) => Ok(Address::Unix(name.clone())),
            _ => Err(Errno::CONNREFUSED),
        }
    }
}
