//! `epoll` and `poll`.

use std::time::Duration;

use super::{clocks, is_simulated, memory, pass, refuse};
use crate::kernel::fd::{Control, Fd, ready};
use crate::kernel::{Call, Errno, Kernel, Result};
use crate::sys::{kernel, wait_until, yield_now};

/// A negative count means no limit.
#[inline]
pub(in crate::sys) fn millis(count: i32) -> Option<Duration> {
    u64::try_from(count).ok().map(Duration::from_millis)
}

/// Calls `collect` until it finds something or the time is up. It watches its files if it is told that a wait follows.
#[inline(always)]
fn wait_for_events(
    call: Call,
    timeout: Option<Duration>,
    mut collect: impl FnMut(&mut Kernel, bool) -> Result<usize>,
) -> Result<usize> {
    if timeout == Some(Duration::ZERO) {
        // A busy runtime polls like this between tasks, and must not starve the other threads.
        yield_now();
    }
    let until = timeout.map(clocks::after);
    wait_until(
        #[inline(always)]
        |kernel| {
            let may_wait = until.is_none_or(|until| kernel.now() < until);
            match collect(kernel, may_wait) {
                Ok(0) if may_wait && kernel.threads.is_signalled() => {
                    kernel.sched().leave_wait_lists();
                    Some(Err(Errno::INTR))
                }
                Ok(0) if may_wait => {
                    kernel.sched().block(call, until);
                    None
                }
                result => Some(result),
            }
        },
    )
}

pub(super) unsafe fn control(epoll: Fd, operation: i32, fd: Fd, event: usize) -> Result<usize> {
    if fd >= 0 && !is_simulated(fd as usize) {
        // SAFETY: all zeroes is a valid `stat`, which the call fills in.
        let kind = unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            pass(libc::SYS_fstat, [fd as usize, &raw mut status as usize, 0, 0, 0, 0])?;
            status.st_mode & libc::S_IFMT
        };
        if matches!(kind, libc::S_IFREG | libc::S_IFDIR) {
            return Err(Errno::new(libc::EPERM));
        }
        refuse("epoll_ctl on a real socket, pipe or device");
    }
    // SAFETY: `event` is the call's `epoll_event`, or null.
    let event = unsafe { memory::read::<libc::epoll_event>(event) }.map(|event| (event.events, event.u64));
    let control = match operation {
        libc::EPOLL_CTL_ADD => event.map(|(events, data)| Control::Add { events, data })?,
        libc::EPOLL_CTL_MOD => event.map(|(events, data)| Control::Modify { events, data })?,
        libc::EPOLL_CTL_DEL => Control::Delete,
        _ => return Err(Errno::INVAL),
    };
    kernel(|kernel| kernel.control_epoll(kernel.file_of(epoll)?, fd, control)).map(|()| 0)
}

#[inline(always)]
pub(super) unsafe fn epoll_wait(epoll: Fd, events: usize, limit: i32, timeout: Option<Duration>) -> Result<usize> {
    // SAFETY: this is the call's array.
    let out = unsafe { memory::slice_mut::<libc::epoll_event>(events, limit.max(0) as usize) };
    if out.is_empty() {
        return Err(Errno::INVAL);
    }
    wait_for_events(
        Call::EpollWait,
        timeout,
        #[inline(always)]
        |kernel, may_wait| {
            let file = kernel.file_of(epoll)?;
            let count = kernel
                .collect_events(file, out.len(), |index, events, u64| out[index] = libc::epoll_event { events, u64 })?;
            if count == 0 && may_wait {
                kernel.files().watch(file);
            }
            Ok(count)
        },
    )
}

pub(in crate::sys) unsafe fn poll(entries: usize, count: usize, timeout: Option<Duration>) -> Result<usize> {
    // SAFETY: this is the call's array.
    let entries = unsafe { memory::slice_mut::<libc::pollfd>(entries, count) };
    wait_for_events(Call::Poll, timeout, |kernel, may_wait| {
        for entry in entries.iter_mut() {
            if !is_simulated(entry.fd as usize) {
                // SAFETY: the array has one entry, and a poll with no timeout does not block.
                unsafe { pass(libc::SYS_poll, [std::ptr::from_mut(entry) as usize, 1, 0, 0, 0, 0]) }?;
                continue;
            }
            let wanted = u32::from(entry.events as u16) | ready::ERR | ready::HUP;
            entry.revents = kernel
                .file_of(entry.fd)
                .map_or(libc::POLLNVAL, |file| (ready::with_aliases(kernel.readiness(file)) & wanted) as i16);
        }
        let found = entries.iter().filter(|entry| entry.revents != 0).count();
        if found == 0 && may_wait {
            for entry in entries.iter() {
                if let Ok(file) = kernel.file_of(entry.fd) {
                    kernel.files().watch(file);
                }
            }
        }
        Ok(found)
    })
}
