//! The calls that make, copy, control and close descriptors.

use libc::*;

use super::arguments::{Open, Ptr, Text};
use super::contents::nature_of;
use super::{Caller, decline, locks, note_lack, real_files, refuse};
use crate::kernel::fd::{Fd, Nature};
use crate::kernel::files::Place;
use crate::kernel::{Errno, FileId, Kernel, Result};
use crate::sys::linux::base::mode::{kernel, peek};

/// Opens a file and numbers it, for a call that takes `O_NONBLOCK`, `O_CLOEXEC` and `more` flags. `open` is told of the first.
pub(super) fn open_with(
    flags: c_int,
    more: c_int,
    open: impl FnOnce(&mut Kernel, bool) -> Result<FileId>,
) -> Result<Fd> {
    if flags & !(O_NONBLOCK | O_CLOEXEC | more) != 0 {
        return Err(Errno::INVAL);
    }
    kernel(|kernel| open(kernel, flags & O_NONBLOCK != 0).and_then(|file| kernel.install(file, flags & O_CLOEXEC != 0)))
}

/// A real descriptor that `real_io` has handed out may be closed here too.
pub(super) fn close(fd: Fd) -> Result<()> {
    kernel(|kernel| kernel.close(fd)).or_else(|_| real_files::close_real(fd))
}

pub(super) fn close_range(first: u32, last: u32, flags: u32) -> Result<()> {
    if first > last || flags & !(CLOSE_RANGE_CLOEXEC | CLOSE_RANGE_UNSHARE) != 0 {
        return Err(Errno::INVAL);
    }
    kernel(|kernel| {
        kernel.open_descriptors().into_iter().filter(|&fd| (first..=last).contains(&(fd as u32))).try_for_each(|fd| {
            if flags & CLOSE_RANGE_CLOEXEC == 0 {
                kernel.close(fd)
            } else {
                kernel.closes_on_exec(fd).map(|it| *it = true)
            }
        })
    })
}

pub(super) fn dup(Open(file): Open) -> Result<Fd> {
    kernel(|kernel| kernel.duplicate(file, 0, false))
}

pub(super) fn dup2(fd: Fd, target: Fd) -> Result<Fd> {
    if fd == target { Open::of(fd).map(|_| fd) } else { dup3(fd, target, 0) }
}

pub(super) fn dup3(fd: Fd, target: Fd, flags: c_int) -> Result<Fd> {
    if fd == target || flags & !O_CLOEXEC != 0 {
        return Err(Errno::INVAL);
    }
    Open::of(fd)?;
    kernel(|kernel| kernel.duplicate_to(fd, target, flags != 0))
}

pub(super) fn fcntl(fd: Fd, command: c_int, argument: Ptr<flock>) -> Result<usize> {
    const F_SETSIG: c_int = 10;
    const F_GETOWN_EX: c_int = 16;
    // std asks this of a descriptor that it is about to close.
    if command == F_GETFD && peek(|kernel| kernel.file_of(fd)).is_err() && real_files::kind_of_real(fd).is_some() {
        return Ok(0);
    }
    let (Open(file), number) = (Open::of(fd)?, argument.address() as c_int);
    if !matches!(command, F_DUPFD | F_DUPFD_CLOEXEC | F_GETFD | F_SETFD | F_GETFL) {
        nature_of(file)?;
    }
    match command {
        F_DUPFD | F_DUPFD_CLOEXEC => kernel(|kernel| match (0..kernel.descriptor_limit()).contains(&number) {
            true => kernel.duplicate(file, number, command == F_DUPFD_CLOEXEC).map(|fd| fd as usize),
            false => Err(Errno::INVAL),
        }),
        F_GETFD => kernel(|kernel| kernel.closes_on_exec(fd).map(|closes| usize::from(*closes))),
        F_SETFD => set_closes_on_exec(fd, number & FD_CLOEXEC != 0),
        F_GETFL => peek(|kernel| kernel.file_table.flags(file)).map(|flags| flags as usize),
        F_SETFL => set_flags(file, O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME | O_ASYNC, number),
        F_GETLK..=F_SETLKW | F_OFD_GETLK..=F_OFD_SETLKW => locks::lock_record(file, command, argument).map(|()| 0),
        F_GETPIPE_SZ => kernel(|kernel| kernel.files().size_pipe(file, None)),
        F_SETPIPE_SZ => kernel(|kernel| kernel.files().size_pipe(file, Some(number as u32 as usize))),
        F_GET_SEALS => kernel(|kernel| kernel.seal(file, None)).map(|seals| seals as usize),
        F_ADD_SEALS => kernel(|kernel| kernel.seal(file, Some(number as u32))).map(|_| 0),
        F_SETOWN | F_GETOWN => Ok(0),
        F_GETLEASE => Ok(F_UNLCK as usize),
        F_SETSIG..=F_GETOWN_EX | F_SETLEASE | F_NOTIFY => refuse(format_args!("fcntl command {command}")),
        _ => Err(Errno::INVAL),
    }
}

fn set_closes_on_exec(fd: Fd, closes: bool) -> Result<usize> {
    kernel(|kernel| kernel.closes_on_exec(fd).map(|it| *it = closes)).map(|()| 0)
}

fn set_flags(file: FileId, mask: c_int, flags: c_int) -> Result<usize> {
    match nature_of(file)? {
        Nature::Pipe if flags & mask & O_ASYNC == 0 => {}
        Nature::Stored => {}
        _ if flags & mask & O_DIRECT != 0 => return Err(Errno::INVAL),
        _ if flags & mask & O_ASYNC != 0 => note_lack("SIGIO"),
        _ => {}
    }
    kernel(|kernel| kernel.file_table.set_flags(file, mask as u32, flags as u32));
    Ok(0)
}

pub(super) fn ioctl(caller: &mut dyn Caller, fd: Fd, request: u32, argument: Ptr<c_int>) -> Result<usize> {
    const OF_TERMINALS: u32 = 0x54;
    let Open(file) = Open::of(fd)?;
    match (request.into(), nature_of(file)?) {
        (request @ (FIOCLEX | FIONCLEX), _) => set_closes_on_exec(fd, request == FIOCLEX),
        (FIONBIO, _) => set_flags(file, O_NONBLOCK, -c_int::from(argument.read()? != 0)),
        (FIOASYNC, _) => set_flags(file, O_ASYNC, -c_int::from(argument.read()? != 0)),
        (FIONREAD, _) => argument.write(kernel(|kernel| kernel.unread(file))? as c_int).map(|()| 0),
        (FICLONE | FICLONERANGE, _) => Err(Errno::OPNOTSUPP),
        (TIOCOUTQ, Nature::Socket) => Err(decline(caller, "ioctl request SIOCOUTQ", Errno::NOTTY)),
        _ if request >> 8 & 0xff == OF_TERMINALS => Err(Errno::NOTTY),
        _ => Err(decline(caller, format_args!("ioctl request {request:#x}"), Errno::NOTTY)),
    }
}

pub(super) fn pipe(out: Ptr<[Fd; 2]>, flags: c_int) -> Result<()> {
    match flags & !(O_NONBLOCK | O_CLOEXEC | O_DIRECT) {
        0 if out.is_null() => Err(Errno::FAULT),
        0 => out.write(kernel(|kernel| {
            let ends = kernel.files().open_pipe(flags & O_NONBLOCK != 0);
            kernel.file_table.set_flags(ends[1], O_DIRECT as u32, flags as u32);
            *kernel.file_table.owner_of_pipe(ends[0]).expect("it is a pipe") = kernel.process().identity.effective();
            kernel.install_pair(ends, flags & O_CLOEXEC != 0)
        })?),
        _ => Err(Errno::INVAL),
    }
}

pub(super) fn eventfd(count: u32, flags: c_int) -> Result<Fd> {
    open_with(flags, EFD_SEMAPHORE, |kernel, nonblocking| {
        Ok(kernel.files().open_eventfd(count.into(), flags & EFD_SEMAPHORE != 0, nonblocking))
    })
}

pub(super) fn memfd_create(Text(name): Text, flags: u32) -> Result<Fd> {
    if name.len() > 249 || flags & !(MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL | MFD_EXEC) != 0 {
        return Err(Errno::INVAL);
    }
    let may_seal = flags & (MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL) != 0;
    open_with(if flags & MFD_CLOEXEC == 0 { 0 } else { O_CLOEXEC }, 0, |kernel, _| kernel.open_memory(name, may_seal))
}

pub(super) fn inotify_init(flags: c_int) -> Result<Fd> {
    open_with(flags, 0, |kernel, nonblocking| Ok(kernel.open_watcher(nonblocking)))
}

pub(super) fn inotify_add_watch(Open(file): Open, Text(path): Text, mask: u32) -> Result<i32> {
    if mask == 0 || mask & (IN_MASK_ADD | IN_MASK_CREATE) == IN_MASK_ADD | IN_MASK_CREATE {
        return Err(Errno::INVAL);
    }
    kernel(|kernel| {
        kernel.check_watcher(file)?;
        let found =
            kernel.find(Place::here(path), if mask & IN_DONT_FOLLOW == 0 { 0 } else { AT_SYMLINK_NOFOLLOW as u32 })?;
        kernel.add_watch(file, found.inode().ok_or(Errno::INVAL)?, mask)
    })
}

pub(super) fn inotify_rm_watch(Open(file): Open, id: i32) -> Result<()> {
    kernel(|kernel| kernel.remove_watch(file, id))
}
