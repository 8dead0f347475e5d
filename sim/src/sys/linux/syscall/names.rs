//! The calls that open a file, change a folder, or follow a path.

use libc::*;

use super::arguments::{Open, Ptr, Text};
use super::points::Verb;
use super::refuse;
use crate::kernel::disk::Access;
use crate::kernel::fd::Fd;
use crate::kernel::files::{Kind, Place, Subject};
use crate::kernel::{Call, Errno, FileId, Result};
use crate::sys::{kernel, wait_until};

const fn changes(verb: &'static str) -> Verb {
    Verb::changes(verb, Access::NAME)
}

pub(super) fn open(folder: Fd, path: Text, flags: c_int, mode: u32) -> Result<Fd> {
    if path.0 == b"/dev/ptmx" {
        refuse("opening a pseudo-terminal");
    }
    let verb =
        if flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0 { Verb::reads("open", Access::NAME) } else { changes("open") };
    let follows = flags & O_NOFOLLOW == 0 && flags & (O_CREAT | O_EXCL) != O_CREAT | O_EXCL;
    let subject = Subject::Target(path.at(folder), if follows { 0 } else { AT_SYMLINK_NOFOLLOW as u32 });
    let (file, fd, waits) = verb.make(subject, |kernel, point| {
        let file = kernel.open(point, path.at(folder), flags as u32, mode)?;
        let waits = flags & O_NONBLOCK == 0 && kernel.file_table.awaits_partner(file);
        Ok((file, kernel.install(file, flags & O_CLOEXEC != 0)?, waits))
    })?;
    if waits { await_partner(file, fd) } else { Ok(fd) }
}

/// Waits until the other side of a named pipe has been opened.
fn await_partner(file: FileId, fd: Fd) -> Result<Fd> {
    wait_until(|kernel| {
        if !kernel.file_table.awaits_partner(file) {
            return Some(Ok(fd));
        } else if kernel.threads.is_signalled() {
            return Some(kernel.close(fd).and(Err(Errno::RESTART)));
        }
        kernel.files().watch(file);
        kernel.sched().block(Call::Open, None);
        None
    })
}

fn make(verb: &'static str, place: Place<'_>, kind: Kind, mode: u32) -> Result<()> {
    changes(verb).make(Subject::Name(place), |kernel, point| kernel.make_at(point, place, kind, mode).map(drop))
}

pub(super) fn mkdir(folder: Fd, path: Text, mode: u32) -> Result<()> {
    make("mkdir", path.at(folder), Kind::Folder, mode)
}

pub(super) fn mknod(folder: Fd, path: Text, mode: u32) -> Result<()> {
    let kind = match mode & S_IFMT {
        0 | S_IFREG => Kind::File,
        S_IFIFO => Kind::Pipe,
        S_IFSOCK => Kind::Socket,
        S_IFCHR | S_IFBLK => Kind::Device,
        S_IFDIR => return Err(Errno::PERM),
        _ => return Err(Errno::INVAL),
    };
    make("mknod", path.at(folder), kind, mode)
}

pub(super) fn symlink(Text(target): Text, folder: Fd, path: Text) -> Result<()> {
    changes("symlink")
        .make(Subject::Name(path.at(folder)), |kernel, point| kernel.make_link(point, target, path.at(folder)))
}

pub(super) fn link(old_folder: Fd, old: Text, folder: Fd, path: Text, flags: c_int) -> Result<()> {
    if flags & !(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) != 0 {
        return Err(Errno::INVAL);
    }
    let flags = (flags & AT_EMPTY_PATH | if flags & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 }) as u32;
    let to = path.at(folder);
    changes("link").make(Subject::Name(to), |kernel, point| kernel.add_name(point, old.at(old_folder), flags, to))
}

pub(super) fn unlink(folder: Fd, path: Text, flags: c_int) -> Result<()> {
    let verb = match flags {
        0 => changes("unlink"),
        AT_REMOVEDIR => changes("rmdir"),
        _ => return Err(Errno::INVAL),
    };
    verb.make(Subject::Name(path.at(folder)), |kernel, point| kernel.remove(point, path.at(folder), flags != 0))
}

pub(super) fn rename(old_folder: Fd, old: Text, folder: Fd, path: Text, flags: u32) -> Result<()> {
    let (from, to) = (old.at(old_folder), path.at(folder));
    changes("rename").make(Subject::Names(from, to), |kernel, point| kernel.rename(point, from, to, flags))
}

pub(super) fn readlink(folder: Fd, path: Text, out: Ptr<u8>, room: c_int) -> Result<usize> {
    let room = usize::try_from(room).ok().filter(|&room| room > 0).ok_or(Errno::INVAL)?;
    out.fill(room, &kernel(|kernel| kernel.read_link(path.at(folder)))?)
}

/// It counts the zero byte.
pub(super) fn getcwd(out: Ptr<u8>, room: usize) -> Result<usize> {
    match kernel(|kernel| kernel.working_path().map(|path| [path, vec![0]].concat()))? {
        path if path.len() > PATH_MAX as usize => Err(Errno::NAMETOOLONG),
        path if path.len() > room => Err(Errno::RANGE),
        path => out.fill(room, &path),
    }
}

pub(super) fn chdir(Text(path): Text) -> Result<()> {
    kernel(|kernel| kernel.find(Place::here(path), 0).and_then(|found| kernel.change_folder(found)))
}

pub(super) fn fchdir(Open(file): Open) -> Result<()> {
    kernel(|kernel| kernel.change_folder(kernel.behind(file)))
}
