//! Calls that open a file or change a folder.

use std::fs;
use std::path::Path;

use libc::*;

use super::lookup::{self, Place, link_to};
use super::medium::{self, RealFiles, must};
use super::point::{FileCall, Subject};
use crate::kernel::disk::{Access, Change, Entry, Grave, InodeId, Kind, Medium};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::kernel;
use crate::sys::linux::syscall::pass;

fn entry_at(place: Place<'_>) -> Option<Entry> {
    kernel(|kernel| lookup::entry(kernel, &place.whole()))
}

/// Tells the model of a change that has been made.
fn record(kernel: &mut Kernel, change: Change, step: u64) {
    let now = kernel.wall();
    change.entries().iter().for_each(|entry| kernel.disks.tree.touch(entry.folder, now));
    change.inodes().iter().for_each(|&inode| kernel.disks.tree.times(inode).changed = now);
    kernel.disks.rename(change, step);
}

/// Tells the model of what has just been made at this path, and returns it.
fn record_creation(kernel: &mut Kernel, path: &Path, step: u64) -> Option<InodeId> {
    let entry = lookup::entry(kernel, path)?;
    let inode = lookup::create(kernel, &must(fs::symlink_metadata(path)), Some(entry.folder));
    record(kernel, Change::Add(entry, inode), step);
    Some(inode)
}

/// Makes a call that takes a name away from `victim`. On a disk it is first given a grave.
fn burying(
    kernel: &Kernel,
    victim: Option<InodeId>,
    path: &Path,
    call: impl FnOnce() -> Result<usize>,
) -> Result<Option<Grave>> {
    let tree = &kernel.disks.tree;
    let grave =
        victim.filter(|&it| tree.disk_of(it).is_some() && tree.kind(it) != Kind::Folder).map(|_| medium::bury(path));
    call().map(|_| grave).inspect_err(|_| grave.into_iter().for_each(|grave| RealFiles::default().discard(grave)))
}

/// The descriptor, and the file that it is open on.
pub(super) unsafe fn open(arguments @ [folder, path, flags, ..]: [usize; 6]) -> Option<Result<(Fd, Option<InodeId>)>> {
    // SAFETY: see the parent module's note.
    let (place, has) = (unsafe { Place::at(folder, path) }, |flag: c_int| flags as c_int & flag == flag);
    let is_exclusive = has(O_CREAT | O_EXCL);
    let find = |kernel: &mut Kernel| lookup::inode(kernel, &place.whole(), !has(O_NOFOLLOW) && !is_exclusive);
    let only_reads = flags as c_int & (O_ACCMODE | O_CREAT | O_TRUNC) == 0;
    let call = match kernel(find) {
        Some(inode) => FileCall::reach("open", Subject::File(inode), Access::NAME, only_reads),
        None => FileCall::reach("open", Subject::Name(&entry_at(place)?), Access::NAME, only_reads),
    };
    Some(kernel(|kernel| {
        let found = find(kernel);
        let creates = has(O_TMPFILE) || (found.is_none() && has(O_CREAT));
        let emptied = found.filter(|&it| has(O_TRUNC) && !is_exclusive && kernel.disks.tree.kind(it) == Kind::File);
        let effect = if creates { ", creating it" } else { emptied.map_or("", |_| ", truncating it") };
        let step = call.begin(kernel, format_args!("{effect}"))?;
        call.reserve(kernel, creates.into())?;
        emptied.into_iter().for_each(|file| kernel.disks.will_truncate(file, 0, &mut medium::reader(|| place.whole())));
        // SAFETY: these are the arguments of `openat`.
        let fd = unsafe { pass(SYS_openat, arguments) }? as Fd;
        if let Some(file) = emptied {
            let now = kernel.wall();
            kernel.disks.resize(file, 0, step);
            kernel.disks.tree.touch(file, now);
        }
        let inode = match found {
            Some(folder) if creates => Some(lookup::create(kernel, &must(fs::metadata(link_to(fd))), Some(folder))),
            // The path may end in a link that led nowhere.
            None if creates => record_creation(kernel, &must(fs::read_link(link_to(fd))), step),
            found => found,
        };
        Ok((fd, inode))
    }))
}

/// A call that makes a folder, a symbolic link or a special file.
pub(super) unsafe fn add(verb: &str, place: Place<'_>, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let call = FileCall::reach(verb, Subject::Name(&entry_at(place)?), Access::NAME, false);
    Some(kernel(|kernel| {
        let (path, step) = (place.whole(), call.begin(kernel, format_args!(""))?);
        call.reserve(kernel, fs::symlink_metadata(&path).is_err().into())?;
        // SAFETY: see the parent module's note.
        unsafe { pass(number, arguments) }?;
        record_creation(kernel, &path, step);
        Ok(0)
    }))
}

pub(super) unsafe fn remove(arguments @ [folder, path, flags, ..]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    let place = unsafe { Place::at(folder, path) };
    let verb = if flags as c_int & AT_REMOVEDIR == 0 { "unlink" } else { "rmdir" };
    let call = FileCall::reach(verb, Subject::Name(&entry_at(place)?), Access::NAME, false);
    Some(kernel(|kernel| {
        let (path, step) = (place.whole(), call.begin(kernel, format_args!(""))?);
        let (entry, victim) = (lookup::entry(kernel, &path), lookup::inode(kernel, &path, false));
        // SAFETY: these are the arguments of `unlinkat`.
        let grave = burying(kernel, victim, &path, || unsafe { pass(SYS_unlinkat, arguments) })?;
        entry.zip(victim).into_iter().for_each(|(entry, it)| record(kernel, Change::Remove(entry, it, grave), step));
        Ok(0)
    }))
}

/// Each disk is a file system of its own.
fn demand_one_disk(kernel: &Kernel, sides: [Option<InodeId>; 2]) -> Result<()> {
    let [one, other] = sides.map(|side| side.and_then(|inode| kernel.disks.tree.disk_of(inode)));
    if one == other { Ok(()) } else { Err(Errno::XDEV) }
}

pub(super) unsafe fn rename(arguments @ [a, b, c, d, flags, _]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    let places = unsafe { [Place::at(a, b), Place::at(c, d)] };
    let call = match &places.map(entry_at) {
        [Some(from), Some(to)] => FileCall::reach("rename", Subject::Names(from, to), Access::NAME, false),
        [from, to] => FileCall::reach("rename", Subject::Name(from.as_ref().or(to.as_ref())?), Access::NAME, false),
    };
    Some(kernel(|kernel| {
        let (paths, step) = (places.map(Place::whole), call.begin(kernel, format_args!(""))?);
        let [from, to] = paths.each_ref().map(|path| lookup::entry(kernel, path));
        let [inode, target] = paths.each_ref().map(|path| lookup::inode(kernel, path, false));
        if paths.iter().all(|path| path.parent().is_some_and(|folder| folder.join(".").is_dir())) {
            demand_one_disk(kernel, [&from, &to].map(|entry| entry.as_ref().map(|entry| entry.folder)))?;
        }
        let swaps = flags as c_uint & RENAME_EXCHANGE != 0;
        let victim = target.filter(|_| !swaps && target != inode);
        // SAFETY: these are the arguments of `renameat2`.
        let grave = burying(kernel, victim, &paths[1], || unsafe { pass(SYS_renameat2, arguments) })?;
        let change = match (from, to, inode, target) {
            _ if inode == target => None,
            (Some(from), Some(to), Some(inode), Some(other)) if swaps => {
                Some(Change::Swap([(from, inode), (to, other)]))
            }
            (Some(from), Some(to), Some(inode), _) => {
                Some(Change::Move { from, to, inode, replaced: victim.map(|it| (it, grave)) })
            }
            // The other side is outside. Whatever came from there is adopted when it is next met.
            (Some(entry), None, Some(inode), _) | (None, Some(entry), _, Some(inode)) => {
                Some(Change::Remove(entry, inode, None))
            }
            _ => None,
        };
        change.into_iter().for_each(|change| record(kernel, change, step));
        Ok(0)
    }))
}

pub(super) unsafe fn link(arguments @ [a, b, c, d, flags, _]: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    let (source, place) = unsafe { (Place::at(a, b), Place::at(c, d)) };
    let call = FileCall::reach("link", Subject::Name(&entry_at(place)?), Access::NAME, false);
    Some(kernel(|kernel| {
        let step = call.begin(kernel, format_args!(""))?;
        let follows_link = flags as c_int & AT_SYMLINK_FOLLOW != 0 || source.path.is_empty();
        let (inode, entry) =
            (lookup::inode(kernel, &source.whole(), follows_link), lookup::entry(kernel, &place.whole()));
        if fs::symlink_metadata(source.whole()).is_ok() {
            demand_one_disk(kernel, [inode, entry.as_ref().map(|entry| entry.folder)])?;
        }
        // SAFETY: these are the arguments of `linkat`.
        unsafe { pass(SYS_linkat, arguments) }?;
        entry.zip(inode).into_iter().for_each(|(entry, inode)| record(kernel, Change::Add(entry, inode), step));
        Ok(0)
    }))
}
