//! The calls that make, copy, control and close a program's descriptors, and those that its standard ones answer.

use libc::*;

use super::forward;
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Result};
use crate::sys::linux::host::output;
use crate::sys::linux::loader::files::{Nature, Slot, close_ours};
use crate::sys::linux::loader::guest::Guest;
use crate::sys::linux::loader::process::Process;
use crate::sys::linux::syscall::{memory, transfer};

/// The most that one `sendfile` copies.
const PIECE: usize = 64 << 10;

impl Process {
    /// Numbers a descriptor of ours from `least` up. `flags` are those of the call that made it.
    pub(in crate::sys::linux::loader) fn adopt(&mut self, ours: Fd, flags: usize, least: usize) -> Result<usize> {
        let limit = self.limits[RLIMIT_NOFILE as usize][0] as usize;
        self.files.add(Slot { ours, closes_on_exec: flags as c_int & O_CLOEXEC != 0 }, least..limit)
    }

    pub(in crate::sys::linux::loader) fn close(&mut self, fd: usize) -> Result<usize> {
        let ours = self.files.close(fd)?;
        self.signals.forget(ours);
        Ok(0)
    }
}

impl Guest {
    pub(super) fn ours(&self, fd: usize) -> Result<Fd> {
        self.process(|process| process.files.ours(fd))
    }

    pub(super) fn adopt(&self, ours: usize, flags: usize) -> Result<usize> {
        self.process(|process| process.adopt(ours as Fd, flags, 0))
    }

    pub(super) fn duplicate(&self, fd: usize, flags: usize, least: usize) -> Result<usize> {
        self.process(|process| process.files.duplicate(fd).and_then(|ours| process.adopt(ours, flags, least)))
    }

    fn nature(&self, fd: usize) -> Option<Nature> {
        self.ours(fd).ok().map(Nature::of)
    }
}

#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(guest: &Guest, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let [a, b, c, d, ..] = arguments;
    let is_nonblocking = |flags: usize| flags as c_int & O_NONBLOCK != 0;
    // SAFETY: see the parent module's note.
    Some(unsafe {
        match number {
            SYS_close => guest.process(|process| process.close(a)),
            SYS_close_range => close_range(guest, a as u32 as usize..=b as u32 as usize, c as u32),
            SYS_dup => guest.duplicate(a, 0, 0),
            SYS_dup2 if a as Fd == b as Fd => guest.ours(a).map(|_| b),
            SYS_dup2 => replace(guest, a, b as u32 as usize, 0),
            SYS_dup3 if a as Fd == b as Fd => Err(Errno::INVAL),
            SYS_dup3 => replace(guest, a, b as u32 as usize, c),
            SYS_fcntl => control(guest, a, b as c_int, c),
            SYS_ioctl => ioctl(guest, a, b as u32, c),

            SYS_socket => socket(guest, arguments),
            SYS_socketpair => pair(guest, d, b, |ends| forward(number, [a, b, c, ends, 0, 0])),
            SYS_pipe => pair(guest, a, 0, |ends| forward(number, [ends, 0, 0, 0, 0, 0])),
            SYS_pipe2 => pair(guest, a, b, |ends| forward(number, [ends, b, 0, 0, 0, 0])),
            SYS_accept | SYS_accept4 => guest.ours(a).and_then(|ours| {
                let flags = if number == SYS_accept { 0 } else { d };
                guest.adopt(forward(SYS_accept4, [ours as usize, b, c, flags, 0, 0])?, flags)
            }),
            SYS_eventfd | SYS_epoll_create => forward(number, arguments).and_then(|ours| guest.adopt(ours, 0)),
            SYS_epoll_create1 => forward(number, arguments).and_then(|ours| guest.adopt(ours, a)),
            SYS_eventfd2 | SYS_timerfd_create => forward(number, arguments).and_then(|ours| guest.adopt(ours, b)),
            SYS_memfd_create => {
                let flags = if b as u32 & MFD_CLOEXEC == 0 { 0 } else { O_CLOEXEC as usize };
                forward(number, arguments).and_then(|ours| guest.adopt(ours, flags))
            }
            SYS_signalfd4 => memory::read(b).and_then(|mask| match a as Fd {
                -1 => guest.adopt(guest.read_signals(None, mask, is_nonblocking(d))? as usize, d),
                _ => guest.read_signals(Some(guest.ours(a)?), mask, false).map(|_| a),
            }),

            SYS_write | SYS_writev => {
                let ours = guest.ours(a).ok().filter(|ours| matches!(ours, 1 | 2))?;
                let gathered = (number == SYS_writev).then(|| transfer::gather(b, c));
                Ok(print(guest, ours, gathered.as_deref().unwrap_or_else(|| memory::slice(b, c))))
            }
            SYS_sendfile => send_file(guest, arguments),
            // Callers fall back to plain reads and writes on this error.
            SYS_splice | SYS_tee | SYS_vmsplice => Err(Errno::INVAL),
            SYS_lseek | SYS_pread64 | SYS_pwrite64 | SYS_fadvise64 if guest.nature(a)? != Nature::Real => {
                Err(Errno::new(ESPIPE))
            }
            SYS_fsync | SYS_fdatasync | SYS_ftruncate | SYS_flock | SYS_fchmod | SYS_fchown | SYS_copy_file_range
                if guest.nature(a)? != Nature::Real =>
            {
                Err(Errno::INVAL)
            }
            SYS_copy_file_range if guest.nature(c)? != Nature::Real => Err(Errno::INVAL),
            _ => return None,
        }
    })
}

fn print(guest: &Guest, ours: Fd, bytes: &[u8]) -> usize {
    guest.process(|process| process.remember_output(bytes));
    if !guest.is_the_harness() {
        output::write(ours == 2, bytes);
    }
    bytes.len()
}

fn close_range(guest: &Guest, numbers: std::ops::RangeInclusive<usize>, flags: u32) -> Result<usize> {
    guest.process(|process| {
        for fd in process.files.open_numbers().into_iter().filter(|fd| numbers.contains(fd)) {
            match flags & CLOSE_RANGE_CLOEXEC {
                0 => drop(process.close(fd)?),
                _ => process.files.slot(fd)?.closes_on_exec = true,
            }
        }
        Ok(0)
    })
}

fn replace(guest: &Guest, fd: usize, target: usize, flags: usize) -> Result<usize> {
    guest.process(|process| {
        let ours = process.files.duplicate(fd)?;
        let _was_free = process.close(target);
        process.adopt(ours, flags, target).map_err(|_| Errno::BADF)
    })
}

unsafe fn pair(guest: &Guest, out: usize, flags: usize, make: impl FnOnce(usize) -> Result<usize>) -> Result<usize> {
    let mut ends: [Fd; 2] = [0; 2];
    make(&raw mut ends as usize)?;
    let first = guest.adopt(ends[0] as usize, flags).inspect_err(|_| close_ours(ends[1]))?;
    let second = guest.adopt(ends[1] as usize, flags).inspect_err(|_| _ = guest.process(|it| it.close(first)))?;
    // SAFETY: see the parent module's note.
    unsafe { memory::write(out, [first as Fd, second as Fd]) }
}

/// Libraries try for kinds of socket that a machine may lack, as a resolver does for netlink. So these are errors.
fn socket(guest: &Guest, arguments @ [family, kind, protocol, ..]: [usize; 6]) -> Result<usize> {
    if ![AF_INET, AF_INET6, AF_UNIX].contains(&(family as c_int)) {
        return Err(Errno::AFNOSUPPORT);
    } else if !matches!(
        (kind as c_int & 0xf, protocol as c_int),
        (SOCK_STREAM, 0 | IPPROTO_TCP) | (SOCK_DGRAM, 0 | IPPROTO_UDP)
    ) {
        return Err(Errno::new(EPROTONOSUPPORT));
    }
    // SAFETY: the call takes no pointer.
    guest.adopt(unsafe { forward(SYS_socket, arguments) }?, kind)
}

unsafe fn control(guest: &Guest, fd: usize, command: c_int, argument: usize) -> Result<usize> {
    let ours = guest.ours(fd)?;
    // SAFETY: see the parent module's note.
    let on =
        |ours: Fd, command: c_int| unsafe { forward(SYS_fcntl, [ours as usize, command as usize, argument, 0, 0, 0]) };
    let locker = || guest.process(|process| process.files.locker(ours));
    match (command, Nature::of(ours)) {
        (F_DUPFD, _) => guest.duplicate(fd, 0, argument),
        (F_DUPFD_CLOEXEC, _) => guest.duplicate(fd, O_CLOEXEC as usize, argument),
        (F_GETFD, _) => guest.process(|process| Ok(process.files.slot(fd)?.closes_on_exec.into())),
        (F_SETFD, _) => guest.process(|process| {
            process.files.slot(fd)?.closes_on_exec = argument as c_int & FD_CLOEXEC != 0;
            Ok(0)
        }),
        (F_GETFL, Nature::Standard) => Ok(O_RDWR as usize),
        (F_SETFL, Nature::Standard) | (F_SETOWN | F_GETOWN, _) => Ok(0),
        (F_GETFL | F_SETFL, _)
        | (F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW | F_ADD_SEALS | F_GET_SEALS, Nature::Real) => on(ours, command),
        (F_GETLK | F_SETLK | F_SETLKW, Nature::Real) => {
            // SAFETY: these commands take a `flock`. The kind that belongs to an open file wants no process id in it.
            let (record, as_given) = unsafe { (memory::read::<flock>(argument)?, &mut *(argument as *mut flock)) };
            as_given.l_pid = 0;
            let result = on(locker()?, command - F_GETLK + F_OFD_GETLK);
            as_given.l_pid = if command == F_GETLK { 1 } else { record.l_pid };
            result
        }
        _ => Err(Errno::INVAL),
    }
}

unsafe fn ioctl(guest: &Guest, fd: usize, request: u32, argument: usize) -> Result<usize> {
    let ours = guest.ours(fd)?;
    // SAFETY: see the parent module's note.
    unsafe {
        match (request.into(), Nature::of(ours)) {
            (request @ (FIOCLEX | FIONCLEX), _) => control(guest, fd, F_SETFD, (request == FIOCLEX).into()),
            (FIONBIO, Nature::Standard) | (FIOASYNC, _) => Ok(0),
            (FIONBIO | FIONREAD, Nature::Real | Nature::Simulated) => {
                forward(SYS_ioctl, [ours as usize, request as usize, argument, 0, 0, 0])
            }
            _ => Err(Errno::new(ENOTTY)),
        }
    }
}

unsafe fn send_file(guest: &Guest, [to, from, place, count, ..]: [usize; 6]) -> Result<usize> {
    let (to, from, mut buffer) = (guest.ours(to)?, guest.ours(from)? as usize, vec![0_u8; count.min(PIECE)]);
    if Nature::of(from as Fd) != Nature::Real {
        return Err(Errno::INVAL);
    }
    // SAFETY: see the parent module's note. The buffer is as long as is claimed.
    unsafe {
        let start = memory::read(place).or_else(|_| forward(SYS_lseek, [from, 0, SEEK_CUR as usize, 0, 0, 0]))?;
        let read = forward(SYS_pread64, [from, buffer.as_mut_ptr() as usize, buffer.len(), start, 0, 0])?;
        let sent = match to {
            1 | 2 => print(guest, to, &buffer[..read]),
            _ => forward(SYS_write, [to as usize, buffer.as_ptr() as usize, read, 0, 0, 0])?,
        };
        memory::write(place, start + sent).or_else(|_| forward(SYS_lseek, [from, start + sent, 0, 0, 0, 0]))?;
        Ok(sent)
    }
}
