//! Opening and controlling files. Ordinary files are real; pipes, eventfds and the random devices are not.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use super::{clocks, memory, on_files, paths, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, NodeId, Result};
use crate::sys::kernel;
use crate::sys::linux::base::mode::{SeedCell, privately};
use crate::sys::linux::host::folders;

/// The real descriptors that hold a lock, and the nodes that took them.
static LOCKS: SeedCell<BTreeMap<Fd, NodeId>> = SeedCell::new(BTreeMap::new());

pub(super) unsafe fn open(arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: these are the arguments of `openat`.
    unsafe {
        match paths::bytes(arguments[1]) {
            b"/dev/urandom" | b"/dev/random" => Ok(kernel(|kernel| kernel.files().open_random()) as usize),
            // Programs count their processors from the quota that this leads to.
            b"/proc/self/cgroup" => Err(Errno::NOENT),
            _ => on_files(libc::SYS_openat, arguments).inspect(|&fd| {
                LOCKS.with(|locks| locks.remove(&(fd as Fd)));
            }),
        }
    }
}

pub(super) unsafe fn unlink(arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: this is the path of `unlinkat`.
    let name = unsafe { paths::bytes(arguments[1]) };
    // A server removes its socket's file before it binds, and that may be a real server's.
    let is_socket = || fs::symlink_metadata(OsStr::from_bytes(name)).is_ok_and(|found| found.file_type().is_socket());
    let is_real_socket = name.starts_with(b"/") && !folders::contains(name) && privately(is_socket);
    // SAFETY: these are the arguments of `unlinkat`.
    let result = if is_real_socket { Err(Errno::NOENT) } else { unsafe { on_files(libc::SYS_unlinkat, arguments) } };
    if kernel(|kernel| kernel.network().unlink_name(name)) { Ok(0) } else { result }
}

pub(super) fn flock(fd: Fd, operation: i32) -> Result<usize> {
    // SAFETY: the call takes no pointer.
    let attempt =
        || unsafe { on_files(libc::SYS_flock, [fd as usize, (operation | libc::LOCK_NB) as usize, 0, 0, 0, 0]) };
    lock(fd, operation & libc::LOCK_NB == 0, attempt)
}

/// A record lock that belongs to an open file. The other kind belongs to the process, which all nodes share.
pub(super) unsafe fn lock_record(fd: Fd, record: usize, waits: bool) -> Result<usize> {
    // SAFETY: `record` is the call's `flock`.
    lock(fd, waits, || unsafe { on_files(libc::SYS_fcntl, [fd as usize, libc::F_OFD_SETLK as usize, record, 0, 0, 0]) })
}

/// A wait is a poll, once each simulated millisecond.
fn lock(fd: Fd, waits: bool, attempt: impl Fn() -> Result<usize>) -> Result<usize> {
    loop {
        match attempt() {
            Err(Errno::AGAIN) if waits && kernel(|kernel| kernel.threads.is_signalled()) => return Err(Errno::INTR),
            Err(Errno::AGAIN) if waits => clocks::sleep_until(clocks::after(Duration::from_millis(1))),
            result => {
                let node = kernel(|kernel| kernel.current_node());
                return result.inspect(|_| {
                    LOCKS.with(|locks| locks.insert(fd, node));
                });
            }
        }
    }
}

/// Closing is not enough: a file may be mapped, or another node may have opened it.
pub(in crate::sys) fn release_locks(node: NodeId) {
    let everything = libc::flock { l_type: libc::F_UNLCK as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    LOCKS.with(|locks| {
        for (&fd, _) in locks.iter().filter(|(_, owner)| **owner == node) {
            // SAFETY: the one pointer is to a whole record.
            unsafe { (libc::flock(fd, libc::LOCK_UN), libc::fcntl(fd, libc::F_OFD_SETLK, &everything)) };
        }
        locks.retain(|_, owner| *owner != node);
    });
}

pub(super) unsafe fn pipe(out: usize, flags: i32) -> Result<usize> {
    // SAFETY: `out` is the call's pair of descriptors.
    unsafe { memory::write(out, kernel(|kernel| kernel.files().open_pipe(flags & libc::O_NONBLOCK != 0))) }
}

pub(super) fn eventfd(count: u32, flags: i32) -> usize {
    let (semaphore, nonblocking) = (flags & libc::EFD_SEMAPHORE != 0, flags & libc::EFD_NONBLOCK != 0);
    kernel(|kernel| kernel.files().open_eventfd(count.into(), semaphore, nonblocking)) as usize
}

/// `fcntl`.
pub(super) fn control(fd: Fd, command: i32, argument: i32) -> Result<usize> {
    let file = kernel(|kernel| kernel.file_of(fd))?;
    let value = match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => kernel(|kernel| kernel.file_table.duplicate(file)),
        libc::F_GETFD => libc::FD_CLOEXEC,
        libc::F_SETFD => 0,
        libc::F_GETFL => kernel(|kernel| {
            let access = kernel
                .file_table
                .pipe_writes(file)
                .map_or(libc::O_RDWR, |writes| if writes { libc::O_WRONLY } else { libc::O_RDONLY });
            access | if kernel.file_table.is_nonblocking(file) { libc::O_NONBLOCK } else { 0 }
        }),
        libc::F_SETFL => {
            kernel(|kernel| kernel.file_table.set_nonblocking(file, argument & libc::O_NONBLOCK != 0));
            0
        }
        _ => refuse(&format!("fcntl command {command} on a socket or a pipe")),
    };
    Ok(value as usize)
}

pub(super) unsafe fn ioctl(fd: Fd, request: u32, argument: usize) -> Result<usize> {
    let file = kernel(|kernel| kernel.file_of(fd))?;
    match request.into() {
        libc::FIONBIO => {
            // SAFETY: this request's argument points to an int.
            let nonblocking = unsafe { memory::read::<i32>(argument) }? != 0;
            kernel(|kernel| kernel.file_table.set_nonblocking(file, nonblocking));
            Ok(0)
        }
        // SAFETY: this request's argument points to an int.
        libc::FIONREAD => unsafe { memory::write(argument, kernel(|kernel| kernel.unread(file)) as i32) },
        libc::FIOCLEX | libc::FIONCLEX => Ok(0),
        libc::TCGETS | libc::TIOCGWINSZ => Err(Errno::new(libc::ENOTTY)),
        _ => refuse(&format!("ioctl request {request:#x} on a socket or a pipe")),
    }
}
