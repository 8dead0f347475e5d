//! `epoll`, `poll` and `select`.

use std::time::Duration;

use libc::*;

use super::arguments::{Open, Ptr, Span};
use super::clocks;
use super::descriptors::open_with;
use super::signals::with_mask;
use crate::kernel::fd::{Control, Fd, ready};
use crate::kernel::{Call, Errno, FileId, Kernel, Result};
use crate::sys::linux::base::mode::{peek, privately};
use crate::sys::{kernel, wait_until, yield_now};

/// What each of the three sets of `select` asks for, and what else counts as an answer.
const SETS: [(i16, i16); 3] = [(POLLIN, POLLHUP | POLLERR), (POLLOUT, POLLERR), (POLLPRI, 0)];

/// A negative count means no limit.
#[inline]
fn millis(count: c_int) -> Option<Duration> {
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

pub(super) fn epoll_create(flags: c_int) -> Result<Fd> {
    if flags & O_NONBLOCK != 0 {
        Err(Errno::INVAL)
    } else {
        open_with(flags, 0, |kernel, _| Ok(kernel.files().open_epoll()))
    }
}

pub(super) fn epoll_ctl(Open(epoll): Open, operation: c_int, fd: Fd, event: Ptr<epoll_event>) -> Result<()> {
    Open::of(fd)?;
    let event = event.read().map(|event| (event.events, event.u64));
    let control = match operation {
        EPOLL_CTL_ADD => event.map(|(events, data)| Control::Add { events, data })?,
        EPOLL_CTL_MOD => event.map(|(events, data)| Control::Modify { events, data })?,
        EPOLL_CTL_DEL => Control::Delete,
        _ => return Err(Errno::INVAL),
    };
    kernel(|kernel| kernel.control_epoll(epoll, fd, control))
}

#[inline(always)]
fn collect(epoll: FileId, events: Ptr<epoll_event>, limit: c_int, timeout: Option<Duration>) -> Result<usize> {
    let out = events.slice_mut(limit.max(0) as usize)?;
    if out.is_empty() {
        return Err(Errno::INVAL);
    }
    wait_for_events(
        Call::EpollWait,
        timeout,
        #[inline(always)]
        |kernel, may_wait| {
            let count = kernel
                .collect_events(epoll, out.len(), |index, events, u64| out[index] = epoll_event { events, u64 })?;
            if count == 0 && may_wait {
                kernel.files().watch(epoll);
            }
            Ok(count)
        },
    )
}

#[inline(always)]
pub(super) fn epoll_wait(Open(epoll): Open, events: Ptr<epoll_event>, limit: c_int, timeout: c_int) -> Result<usize> {
    collect(epoll, events, limit, millis(timeout))
}

fn collect_with_mask(
    epoll: FileId,
    events: Ptr<epoll_event>,
    limit: c_int,
    timeout: Option<Duration>,
    mask: Ptr<u64>,
) -> Result<usize> {
    with_mask(mask, || collect(epoll, events, limit, timeout))
}

pub(super) fn epoll_pwait(
    Open(epoll): Open,
    events: Ptr<epoll_event>,
    limit: c_int,
    timeout: c_int,
    mask: Ptr<u64>,
) -> Result<usize> {
    collect_with_mask(epoll, events, limit, millis(timeout), mask)
}

pub(super) fn epoll_pwait2(
    Open(epoll): Open,
    events: Ptr<epoll_event>,
    limit: c_int,
    timeout: Ptr<timespec>,
    mask: Ptr<u64>,
) -> Result<usize> {
    collect_with_mask(epoll, events, limit, timeout.timeout()?, mask)
}

/// An entry counts as found if it has any of the events that `counts` gives for it.
fn poll_entries(entries: &mut [pollfd], timeout: Option<Duration>, counts: impl Fn(&pollfd) -> i16) -> Result<usize> {
    wait_for_events(Call::Poll, timeout, |kernel, may_wait| {
        let file_of =
            |kernel: &Kernel, fd| kernel.file_of(fd).ok().filter(|&file| !kernel.file_table.is_only_a_path(file));
        for entry in entries.iter_mut() {
            let bits = file_of(kernel, entry.fd).map(|file| ready::with_aliases(kernel.readiness(file)) as i16);
            entry.revents = bits.map_or(if entry.fd < 0 { 0 } else { POLLNVAL }, |bits| bits & counts(entry));
        }
        let found = entries.iter().filter(|entry| entry.revents != 0).count();
        for entry in entries.iter().filter(|_| found == 0 && may_wait) {
            file_of(kernel, entry.fd).inspect(|&file| kernel.files().watch(file));
        }
        Ok(found)
    })
}

fn poll_for(entries: Ptr<pollfd>, count: u32, timeout: Option<Duration>) -> Result<usize> {
    let entries = entries.slice_mut(count as usize)?;
    // A real descriptor is refused here.
    entries.iter().for_each(|entry| _ = Open::of(entry.fd));
    poll_entries(entries, timeout, |entry| entry.events | POLLERR | POLLHUP)
}

pub(super) fn poll(entries: Ptr<pollfd>, count: u32, timeout: c_int) -> Result<usize> {
    poll_for(entries, count, millis(timeout))
}

/// Waits with the timeout at this address, and leaves there what is left of it.
fn timed<T: Span>(at: Ptr<T>, wait: impl FnOnce(Option<Duration>) -> Result<usize>) -> Result<usize> {
    let (timeout, began) = (at.timeout()?, peek(Kernel::now));
    let result = wait(timeout);
    at.write_if_given(T::of(timeout.unwrap_or_default().saturating_sub(peek(Kernel::now).since(began))));
    result
}

pub(super) fn ppoll(entries: Ptr<pollfd>, count: u32, timeout: Ptr<timespec>, mask: Ptr<u64>) -> Result<usize> {
    with_mask(mask, || timed(timeout, |timeout| poll_for(entries, count, timeout)))
}

fn select_for(count: c_int, sets: [Ptr<u8>; 3], timeout: Option<Duration>) -> Result<usize> {
    let count = usize::try_from(count).map_err(|_| Errno::INVAL)?;
    let bits = |set: usize| sets[set].slice_mut(count.div_ceil(8)).unwrap_or_default();
    let is_in = |&(set, fd): &(usize, usize)| bits(set).get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
    let asked =
        privately(|| Vec::from_iter((0..SETS.len()).flat_map(|set| (0..count).map(move |fd| (set, fd))).filter(is_in)));
    asked.iter().try_for_each(|&(_, fd)| Open::of(fd as Fd).map(drop))?;
    let entry = |&(set, fd): &(usize, usize)| pollfd { fd: fd as Fd, events: SETS[set].0 | SETS[set].1, revents: 0 };
    let mut entries = privately(|| Vec::from_iter(asked.iter().map(entry)));
    let found = poll_entries(&mut entries, timeout, |entry| entry.events)?;
    for (&(set, fd), _) in asked.iter().zip(&entries).filter(|(_, entry)| entry.revents == 0) {
        bits(set)[fd / 8] &= !(1 << (fd % 8));
    }
    Ok(found)
}

pub(super) fn select(
    count: c_int,
    input: Ptr<u8>,
    output: Ptr<u8>,
    urgent: Ptr<u8>,
    timeout: Ptr<timeval>,
) -> Result<usize> {
    timed(timeout, |timeout| select_for(count, [input, output, urgent], timeout))
}

pub(super) fn pselect(
    count: c_int,
    input: Ptr<u8>,
    output: Ptr<u8>,
    urgent: Ptr<u8>,
    timeout: Ptr<timespec>,
    mask: Ptr<Ptr<u64>>,
) -> Result<usize> {
    let mask = mask.read_if_given().unwrap_or(Ptr::NULL);
    with_mask(mask, || timed(timeout, |timeout| select_for(count, [input, output, urgent], timeout)))
}
