//! The calls that wait for any of several descriptors.

use std::time::Duration;

use libc::*;

use super::forward;
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::{as_program, peek};
use crate::sys::linux::loader::files::Nature;
use crate::sys::linux::loader::guest::Guest;
use crate::sys::linux::syscall::{memory, polling};

/// What each of the three sets of `select` asks for, and what else counts as an answer.
const SETS: [(i16, i16); 3] = [(POLLIN, POLLHUP | POLLERR), (POLLOUT, POLLERR), (POLLPRI, 0)];

#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(guest: &Guest, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let [a, b, c, d, e, f] = arguments;
    // SAFETY: see the parent module's note.
    Some(unsafe {
        let epoll = || forward(number, [guest.ours(a)? as usize, b, c, d, 0, 0]);
        match number {
            SYS_epoll_wait => epoll(),
            SYS_epoll_pwait | SYS_epoll_pwait2 => guest.with_mask(e, epoll),
            SYS_epoll_ctl => guest.ours(a).and_then(|epoll| match guest.ours(c)? {
                ours if Nature::of(ours) == Nature::Simulated => {
                    forward(number, [epoll as usize, b, ours as usize, d, 0, 0])
                }
                _ => Err(Errno::new(EPERM)),
            }),
            SYS_poll => poll(guest, memory::slice_mut(a, b), polling::millis(c as c_int)),
            SYS_ppoll => guest.with_mask(d, || timed(c, 1, |timeout| poll(guest, memory::slice_mut(a, b), timeout))),
            SYS_select => timed(e, 1000, |timeout| select(guest, a as Fd, [b, c, d], timeout)),
            SYS_pselect6 => guest.with_mask(memory::read(f).unwrap_or(0), || {
                timed(e, 1, |timeout| select(guest, a as Fd, [b, c, d], timeout))
            }),
            _ => return None,
        }
    })
}

/// Waits with the timeout at this address, whose second word counts so many nanoseconds, and leaves there what is left.
unsafe fn timed(at: usize, unit: u32, wait: impl FnOnce(Option<Duration>) -> Result<usize>) -> Result<usize> {
    // SAFETY: see the parent module's note.
    let timeout = unsafe { if unit == 1 { memory::timeout(at)? } else { (at != 0).then(|| memory::interval(at)) } };
    let began = peek(|kernel| kernel.now());
    let result = wait(timeout);
    let left = timeout.unwrap_or_default().saturating_sub(peek(|kernel| kernel.now().since(began)));
    // SAFETY: likewise.
    let _has_none = unsafe { memory::write(at, [left.as_secs(), (left.subsec_nanos() / unit).into()]) };
    result
}

fn poll(guest: &Guest, entries: &mut [pollfd], timeout: Option<Duration>) -> Result<usize> {
    // No descriptor of ours is this high, so one that the program does not have is reported as invalid.
    let ours = |fd: Fd| if fd < 0 { fd } else { guest.ours(fd as usize).unwrap_or(Fd::MAX) };
    let mut copies = Vec::from_iter(entries.iter().map(|entry| pollfd { fd: ours(entry.fd), ..*entry }));
    // SAFETY: that is an array of so many entries.
    let found = as_program(|| unsafe { polling::poll(copies.as_mut_ptr() as usize, copies.len(), timeout) })?;
    entries.iter_mut().zip(copies).for_each(|(entry, copy)| entry.revents = copy.revents);
    Ok(found)
}

unsafe fn select(guest: &Guest, count: Fd, sets: [usize; 3], timeout: Option<Duration>) -> Result<usize> {
    let count = usize::try_from(count).map_err(|_| Errno::INVAL)?;
    // SAFETY: see the parent module's note.
    let bits = |set: usize| unsafe { memory::slice_mut::<u8>(sets[set], count.div_ceil(8)) };
    let is_in = |&(set, fd): &(usize, usize)| bits(set).get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
    let asked = Vec::from_iter((0..SETS.len()).flat_map(|set| (0..count).map(move |fd| (set, fd))).filter(is_in));
    asked.iter().try_for_each(|&(_, fd)| guest.ours(fd).map(drop))?;
    let mut entries =
        Vec::from_iter(asked.iter().map(|&(set, fd)| pollfd { fd: fd as Fd, events: SETS[set].0, revents: 0 }));
    poll(guest, &mut entries, timeout)?;
    let mut found = 0;
    for ((set, fd), entry) in asked.into_iter().zip(entries) {
        match entry.revents & (SETS[set].0 | SETS[set].1) {
            0 => bits(set)[fd / 8] &= !(1 << (fd % 8)),
            _ => found += 1,
        }
    }
    Ok(found)
}
