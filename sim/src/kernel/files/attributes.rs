//! Changing a file's mode, owner, times and extended attributes. A power cut undoes none of these.

use super::flags::*;
use super::watches::event;
use super::{By, InodeId, Kind, Stamp};
use crate::kernel::{Errno, Kernel, Result};

/// The namespace of extended attributes that every file system and every user has.
const USER: &[u8] = b"user.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NewTime {
    Unchanged,
    Now,
    At(Stamp),
}

/// Each call here is given the open file that it was made on, if any, since watches tell of that file's name.
impl Kernel {
    pub(super) fn check_owner(&mut self, inode: InodeId) -> Result<()> {
        let (owner, identity) = (self.tree.get(inode).user, &self.process().identity);
        if identity.is_root() || identity.passes_as_root || identity.effective().0 == owner {
            Ok(())
        } else {
            Err(Errno::PERM)
        }
    }

    fn has_new_status(&mut self, inode: InodeId, by: By, event: u32) {
        self.tree.get_mut(inode).times.changed = self.stamp();
        let entry = by.0.or_else(|| self.tree.get(inode).names.first().cloned());
        self.tell(inode, entry, event);
    }

    /// Takes away the bits that would make it run as its owner or its group.
    pub(super) fn drop_privileges(&mut self, inode: InodeId) {
        let group = self.tree.get(inode).group;
        let is_member = self.process().identity.may_use_group(group);
        let mode = &mut self.tree.get_mut(inode).mode;
        *mode &= !(S_ISUID | if *mode & S_IXGRP != 0 || !is_member { S_ISGID } else { 0 });
    }

    pub fn set_mode(&mut self, inode: InodeId, by: By, mode: u32) -> Result<()> {
        if self.tree.kind(inode) == Kind::Link {
            return Err(Errno::OPNOTSUPP);
        }
        self.check_owner(inode)?;
        let group = self.tree.get(inode).group;
        self.tree.get_mut(inode).mode =
            mode & if self.process().identity.may_use_group(group) { 0o7777 } else { 0o5777 };
        self.has_new_status(inode, by, event::ATTRIB);
        Ok(())
    }

    pub fn set_owner(&mut self, inode: InodeId, by: By, user: Option<u32>, group: Option<u32>) -> Result<()> {
        let &super::inode::Inode { user: old_user, group: old_group, mode, .. } = self.tree.get(inode);
        let identity = &self.process().identity;
        let is_allowed = user.is_none_or(|user| user == old_user || identity.is_root())
            && group.is_none_or(|group| group == old_group || identity.may_use_group(group));
        if user.or(group).is_some() {
            self.check_owner(inode).and(if is_allowed { Ok(()) } else { Err(Errno::PERM) })?;
        }
        if self.tree.kind(inode) != Kind::Folder && self.check_owner(inode).is_ok() {
            self.drop_privileges(inode);
        }
        let changed = self.tree.get_mut(inode);
        (changed.user, changed.group) = (user.unwrap_or(old_user), group.unwrap_or(old_group));
        let is_told = user.or(group).is_some() || changed.mode != mode;
        self.has_new_status(inode, by, if is_told { event::ATTRIB } else { 0 });
        Ok(())
    }

    pub fn set_times(&mut self, inode: InodeId, by: By, given @ [accessed, modified]: [NewTime; 2]) -> Result<()> {
        let owned = self.check_owner(inode);
        if given == [NewTime::Now; 2] { owned.or_else(|_| self.check_access(inode, W_OK)) } else { owned }?;
        let (now, times) = (self.stamp(), &mut self.tree.get_mut(inode).times);
        for (time, new) in [(&mut times.accessed, accessed), (&mut times.modified, modified)] {
            match new {
                NewTime::Unchanged => {}
                NewTime::Now => *time = now,
                NewTime::At(stamp) => *time = stamp,
            }
        }
        let event = match given {
            [NewTime::Unchanged, _] => event::MODIFY,
            [_, NewTime::Unchanged] => event::ACCESS,
            _ => event::ATTRIB,
        };
        self.has_new_status(inode, by, event);
        Ok(())
    }

    /// Fails unless this attribute of this file may be read, or written.
    fn check_attribute(&mut self, inode: InodeId, name: &[u8], wanted: u32) -> Result<()> {
        if !(1..=255).contains(&name.len()) {
            return Err(Errno::RANGE);
        } else if !name.starts_with(USER) {
            let is_known = [&b"security."[..], b"system.", b"trusted."].iter().any(|space| name.starts_with(space));
            return Err(if is_known && wanted == R_OK { Errno::NODATA } else { Errno::OPNOTSUPP });
        } else if !matches!(self.tree.kind(inode), Kind::File | Kind::Folder) {
            return Err(if wanted == R_OK { Errno::NODATA } else { Errno::PERM });
        } else if wanted == W_OK && self.tree.kind(inode) == Kind::Folder && self.tree.get(inode).mode & S_ISVTX != 0 {
            self.check_owner(inode)?;
        }
        self.check_access(inode, wanted).and(if name == USER { Err(Errno::INVAL) } else { Ok(()) })
    }

    pub fn attribute(&mut self, inode: InodeId, name: &[u8]) -> Result<Vec<u8>> {
        self.check_attribute(inode, name, R_OK)?;
        self.tree.get(inode).attributes.get(name).cloned().ok_or(Errno::NODATA)
    }

    /// Each with a zero byte after it.
    pub fn attribute_names(&self, inode: InodeId) -> Vec<u8> {
        self.tree.get(inode).attributes.keys().flat_map(|name| name.iter().copied().chain([0])).collect()
    }

    /// Sets one, or removes it. `must_exist` says whether it must be there already, or must not, if either.
    pub fn set_attribute(
        &mut self,
        inode: InodeId,
        by: By,
        (name, value): (&[u8], Option<&[u8]>),
        must_exist: Option<bool>,
    ) -> Result<()> {
        self.check_attribute(inode, name, W_OK)?;
        let attributes = &mut self.tree.get_mut(inode).attributes;
        match (must_exist, attributes.contains_key(name), value) {
            (Some(true), false, _) => return Err(Errno::NODATA),
            (Some(false), true, _) => return Err(Errno::EXIST),
            (.., Some(value)) => attributes.insert(name.to_vec(), value.to_vec()),
            (.., None) => attributes.remove(name),
        };
        self.has_new_status(inode, by, event::ATTRIB);
        Ok(())
    }
}
