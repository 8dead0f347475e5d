//! The calls on paths that need more than a real path in place of the program's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::*;

use super::forward;
use super::listed::{Argument, translated};
use crate::kernel::fd::Fd;
use crate::kernel::net::Address;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::kernel;
use crate::sys::linux::loader::files::{Nature, link_to};
use crate::sys::linux::loader::guest::Guest;
use crate::sys::linux::loader::overlay::{self, Usage};
use crate::sys::linux::loader::paths;
use crate::sys::linux::syscall::memory;
use crate::sys::linux::syscall::paths::bytes;

const AT: &[Argument] = &[Argument::Folder, Argument::Path];

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(guest: &mut Guest, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let [a, b, c, d, e, _] = arguments;
    let masked = |mode: usize| mode & !guest.process(|process| process.umask as usize);
    // SAFETY: see the parent module's note.
    Some(unsafe {
        let absolute = |path: usize| guest.process(|process| process.absolute(bytes(path)));
        match number {
            SYS_openat => open(guest, [a, b, c, masked(d), 0, 0]),
            SYS_mkdirat => translated(guest, number, AT, [a, b, masked(c), 0, 0, 0], |it| forward(number, it)),
            // Outside the run's own folders a socket's name has no file.
            SYS_chmod | SYS_chown if kernel(|kernel| kernel.network().has_name(bytes(a))) => Ok(0),
            SYS_readlink => read_link(guest, [AT_FDCWD as usize, a, b, c, 0, 0]),
            SYS_readlinkat => read_link(guest, arguments),
            SYS_newfstatat | SYS_statx => match guest.ours(a) {
                Ok(ours) if bytes(b).is_empty() && Nature::of(ours) != Nature::Real => {
                    describe_stream(ours, number, if number == SYS_statx { e } else { c })
                }
                _ => translated(guest, number, AT, arguments, |it| describe_file(number, it)),
            },
            SYS_statfs => translated(guest, number, &[Argument::Path], arguments, |it| describe_disk(number, it)),
            SYS_fstatfs => {
                translated(guest, number, &[Argument::Descriptor], arguments, |it| describe_disk(number, it))
            }
            SYS_getcwd => match [guest.process(|process| process.folder.clone()), vec![0]].concat() {
                path if path.len() > b => Err(Errno::new(ERANGE)),
                path => Ok(copy_out(&path, a, b)),
            },
            SYS_chdir => change_folder(guest, as_path(&absolute(a))),
            SYS_fchdir => guest.ours(a).and_then(|ours| {
                change_folder(guest, as_path(&overlay::path_of(ours).unwrap_or_else(|| link_to(ours).into())))
            }),
            SYS_bind | SYS_connect => guest.ours(a).and_then(|ours| {
                let given = memory::slice(b, c as u32 as usize);
                let address = match memory::decode_address(given) {
                    Ok(Address::Unix(name)) if name.first().is_some_and(|&first| first != 0) => {
                        memory::encode_address(&Address::Unix(guest.process(|process| process.absolute(&name))))
                    }
                    _ => given.to_vec(),
                };
                forward(number, [ours as usize, address.as_ptr() as usize, address.len(), 0, 0, 0])
            }),
            SYS_execve => match guest
                .process(|process| process.real_path(process.absolute(bytes(a)), Usage::of(number, arguments)))
            {
                Ok(path) => guest.replace(path.as_bytes(), b, c),
                Err(errno) => Err(errno),
            },
            _ => return None,
        }
    })
}

/// Gives how many bytes fitted.
unsafe fn copy_out(bytes: &[u8], out: usize, room: usize) -> usize {
    // SAFETY: callers pass the call's buffer.
    let out = unsafe { memory::slice_mut(out, room.min(bytes.len())) };
    out.copy_from_slice(&bytes[..out.len()]);
    out.len()
}

fn change_folder(guest: &Guest, path: &Path) -> Result<usize> {
    guest.process(|process| {
        let found = process.harness.as_ref().map_or_else(|| paths::folder_at(path), |it| it.overlay.folder_at(path));
        process.folder = found.map_err(paths::errno_of)?;
        Ok(0)
    })
}

unsafe fn open(guest: &Guest, mut arguments: [usize; 6]) -> Result<usize> {
    let [folder, path, flags, ..] = arguments;
    // SAFETY: see the parent module's note.
    unsafe {
        let whole = guest.process(|process| process.absolute(bytes(path)));
        let device = paths::device_behind(as_path(&whole)).filter(|_| folder as Fd == AT_FDCWD);
        arguments[1] = device.as_ref().map_or(path, |device| device.as_ptr() as usize);
        let named = paths::descriptor_at(bytes(arguments[1]));
        if let Some(fd) = named.filter(|&fd| guest.ours(fd).map(Nature::of) != Ok(Nature::Real)) {
            return guest.duplicate(fd, flags, 0).map_err(|_| Errno::NOENT);
        }
        let ours = translated(guest, SYS_openat, AT, arguments, |arguments @ [folder, real, ..]| {
            let start = if folder as Fd == AT_FDCWD { PathBuf::new() } else { link_to(folder as Fd).into() };
            paths::check_ordinary(&start.join(as_path(bytes(real)))).unwrap_or_else(|| {
                guest.refuse(&format!("opening the pipe or device {}", as_path(bytes(path)).display()))
            })?;
            forward(SYS_openat, arguments)
        })?;
        guest.adopt(ours, flags)
    }
}

unsafe fn read_link(guest: &Guest, arguments @ [_, path, out, room, ..]: [usize; 6]) -> Result<usize> {
    // SAFETY: see the parent module's note.
    unsafe {
        match bytes(path) {
            b"/proc/self/exe" => Ok(copy_out(&guest.process(|process| process.image.path.clone()), out, room)),
            // To a program that walks a path they must look like folders.
            path if paths::leads_to_root(path) => Err(Errno::INVAL),
            _ => translated(guest, SYS_readlinkat, AT, arguments, |it| forward(SYS_readlinkat, it)),
        }
    }
}

/// The numbers and times of what Linux makes anew in each launch are left at one and zero.
unsafe fn describe_file(number: c_long, arguments @ [_, _, old, _, new, _]: [usize; 6]) -> Result<usize> {
    // SAFETY: see the parent module's note. After the real call has succeeded, its structure has the result.
    unsafe {
        forward(number, arguments)?;
        if number == SYS_statx {
            let it = &mut *(new as *mut statx);
            if paths::is_made_by_linux(makedev(it.stx_dev_major, it.stx_dev_minor)) {
                (it.stx_ino, it.stx_dev_minor, it.stx_nlink) = (1, 1, 1);
                [it.stx_atime, it.stx_btime, it.stx_ctime, it.stx_mtime] = std::mem::zeroed();
            }
        } else if let Some(it) = (old as *mut stat).as_mut().filter(|it| paths::is_made_by_linux(it.st_dev)) {
            (it.st_ino, it.st_dev, it.st_nlink) = (1, 1, 1);
            [it.st_atime, it.st_atime_nsec, it.st_mtime, it.st_mtime_nsec, it.st_ctime, it.st_ctime_nsec] = [0; 6];
        }
    }
    Ok(0)
}

/// The status of what is no real file.
unsafe fn describe_stream(ours: Fd, number: c_long, out: usize) -> Result<usize> {
    /// glibc flushes each line to a device with this number, and yet `isatty` is false, so no colours are written.
    const TERMINAL: u32 = 136;
    let (kind, device) = match ours {
        0 => (S_IFCHR, 1),
        1 | 2 => (S_IFCHR, TERMINAL),
        _ if kernel(|kernel| kernel.file_of(ours).is_ok_and(|file| kernel.file_table.is_random(file))) => (S_IFCHR, 1),
        _ if kernel(|kernel| kernel.socket_kind(ours).is_ok()) => (S_IFSOCK, 0),
        _ => (S_IFIFO, 0),
    };
    // SAFETY: all zeroes is valid for both structures, and `out` is the call's own.
    unsafe {
        let (mut old, mut new) = (std::mem::zeroed::<stat>(), std::mem::zeroed::<statx>());
        (old.st_mode, old.st_ino, old.st_nlink, old.st_blksize) = (kind | 0o600, ours as u64 + 1, 1, 4096);
        (new.stx_mode, new.stx_ino, new.stx_nlink, new.stx_blksize) = (old.st_mode as u16, old.st_ino, 1, 4096);
        (old.st_rdev, new.stx_rdev_major, new.stx_mask) = (makedev(device, 0), device, STATX_BASIC_STATS);
        if number == SYS_statx { memory::write(out, new) } else { memory::write(out, old) }
    }
}

/// Every file system looks like a large, empty ext4, whatever the real one has left.
unsafe fn describe_disk(number: c_long, arguments @ [_, out, ..]: [usize; 6]) -> Result<usize> {
    const PLENTY: u64 = 1 << 26;
    // SAFETY: see the parent module's note. After the real call has succeeded, `out` has its result.
    unsafe {
        forward(number, arguments)?;
        let it = &mut *(out as *mut statfs);
        (it.f_type, it.f_bsize, it.f_frsize, it.f_fsid) = (EXT4_SUPER_MAGIC, 4096, 4096, std::mem::zeroed());
        [it.f_blocks, it.f_bfree, it.f_bavail, it.f_files, it.f_ffree] = [PLENTY; 5];
    }
    Ok(0)
}
