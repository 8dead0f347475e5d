//! Waiting for children, and descriptors that stand for a process.

use libc::*;

use super::arguments::{Open, Ptr};
use super::descriptors::open_with;
use super::signals;
use crate::kernel::fd::Fd;
use crate::kernel::process::{Among, Notice, Pid, Wanted};
use crate::kernel::{Errno, Result};
use crate::sys::{Spin, kernel, spin, wait_until};

/// All children signal with `SIGCHLD`, and all threads wait as one, so these change nothing.
const WITHOUT_EFFECT: c_int = __WALL | __WNOTHREAD;

fn wait(among: Among, options: c_int, usage: Ptr<[u8; size_of::<rusage>()]>) -> Result<Option<Notice>> {
    let has = |option: c_int| options & option != 0;
    let (ends, stops, continuations, only_looks) = (has(WEXITED), has(WSTOPPED), has(WCONTINUED), has(WNOWAIT));
    let found =
        wait_until(|kernel| match kernel.take_notice(Wanted { among, ends, stops, continuations, only_looks }) {
            Ok(None) if has(WNOHANG) => Some(Ok(None)),
            Ok(None) if kernel.threads.is_signalled() => Some(Err(Errno::RESTART)),
            Ok(None) => (kernel.await_notice(), None).1,
            found => Some(found),
        })?;
    match found {
        Some(_) => usage.write_if_given([0; size_of::<rusage>()]),
        None => spin(Spin::SystemCall),
    }
    Ok(found)
}

fn group(id: Pid) -> Among {
    Among::Group(if id == 0 { kernel(|kernel| kernel.process().group) } else { id })
}

pub(super) fn wait4(
    pid: Pid,
    status: Ptr<c_int>,
    options: c_int,
    usage: Ptr<[u8; size_of::<rusage>()]>,
) -> Result<Pid> {
    if options & !(WNOHANG | WUNTRACED | WCONTINUED | WITHOUT_EFFECT) != 0 {
        return Err(Errno::INVAL);
    }
    let among = match pid {
        -1 => Among::All,
        1.. => Among::One(pid),
        _ => group(pid.wrapping_neg()),
    };
    let found = wait(among, options | WEXITED, usage)?;
    Ok(found.inspect(|it| status.write_if_given(it.fate.status())).map_or(0, |it| it.pid))
}

pub(super) fn waitid(
    kind: idtype_t,
    id: c_int,
    info: Ptr<[u32; 32]>,
    options: c_int,
    usage: Ptr<[u8; size_of::<rusage>()]>,
) -> Result<()> {
    const CHANGES: c_int = WEXITED | WSTOPPED | WCONTINUED;
    let (among, is_nonblocking) = match kind {
        _ if options & !(CHANGES | WNOHANG | WNOWAIT | WITHOUT_EFFECT) != 0 || options & CHANGES == 0 => {
            return Err(Errno::INVAL);
        }
        P_ALL => (Among::All, false),
        P_PID if id > 0 => (Among::One(id), false),
        P_PGID if id >= 0 => (group(id), false),
        P_PIDFD => {
            let Open(file) = Open::of(id)?;
            kernel(|kernel| Ok((Among::One(kernel.process_behind(file)?), kernel.file_table.is_nonblocking(file))))?
        }
        _ => return Err(Errno::INVAL),
    };
    match wait(among, if is_nonblocking { options | WNOHANG } else { options }, usage)? {
        None if options & WNOHANG == 0 => Err(Errno::AGAIN),
        found => {
            info.write_if_given(found.map_or([0; 32], |it| it.as_signal().info()));
            Ok(())
        }
    }
}

pub(super) fn pidfd_open(pid: Pid, flags: c_int) -> Result<Fd> {
    if pid <= 0 || flags & !O_NONBLOCK != 0 {
        return Err(Errno::INVAL);
    }
    open_with(flags | O_CLOEXEC, 0, |kernel, nonblocking| kernel.open_handle(pid, nonblocking))
}

pub(super) fn pidfd_send_signal(Open(file): Open, number: c_int, info: Ptr<[u32; 8]>, flags: u32) -> Result<()> {
    let pid = kernel(|kernel| kernel.process_behind(file))?;
    if flags == 0 { signals::send(pid, None, number, SI_USER, info) } else { Err(Errno::INVAL) }
}
