//! Forking a process for a run, and learning what it has used.

#![allow(unsafe_code)]

use std::mem;
use std::time::Duration;

use nix::errno::Errno;
use nix::time::ClockId;
use nix::unistd::Pid;

/// Gives the child, and `None` in that. glibc's own `fork` would strike the threads that runs inherit off its lists.
pub(super) fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: the only other OS thread, if there is one, is libtest's, which is waiting for this one.
    let child = Errno::result(unsafe { libc::syscall(libc::SYS_fork) })?;
    Ok((child != 0).then(|| Pid::from_raw(child as i32)))
}

/// Gives its status and its CPU time. Only `wait4` tells what one child used, and nix lacks it.
pub(super) fn reap(child: Pid) -> (i32, Duration) {
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to locals.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, mem::zeroed::<libc::rusage>());
        libc::wait4(child.as_raw(), &mut status, 0, &mut usage);
        (status, usage)
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (status, time(usage.ru_utime) + time(usage.ru_stime))
}

pub(super) fn own_cpu() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
