//! The program's calls, decoded from their C arguments and put to the kernel.
//!
//! Whether a call comes through a libc function, through `syscall` or as a bare instruction, it ends up in [`dispatch`].

pub(super) mod clocks;
mod files;
mod futex;
pub(super) mod identity;
pub(super) mod locks;
pub(super) mod memory;
mod messages;
mod options;
pub(super) mod paths;
pub(super) mod polling;
pub(super) mod refusals;
pub(super) mod resolver;
pub(super) mod scheduling;
mod sockets;
pub(super) mod storage;
pub(super) mod transfer;

use libc::*;

pub(super) use files::release_locks;

use crate::kernel::{Errno, FIRST_FD, Result};
use crate::model::FailureKind;
use crate::sys::linux::base::mode::{self, Mode, kernel};
use crate::sys::linux::base::{arch, real};
pub(super) use crate::sys::linux::host::ending::refuse;
pub(super) use crate::sys::linux::host::threads::offer_preemption;
use crate::sys::linux::host::{ending, threads};
use crate::sys::yield_now;

/// Gives a system call's result as libc does: -1, with the error in `errno`.
#[inline(always)]
fn as_libc(result: isize) -> isize {
    if (-4095..0).contains(&result) {
        real::set_errno(-result as i32);
        return -1;
    }
    result
}

/// # Safety
/// As for [`dispatch`]. Arguments that are left out are zero.
#[inline(always)]
pub(super) unsafe fn from_libc<const N: usize>(number: c_long, given: [usize; N]) -> isize {
    let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let [a, b, c, d, e, f] = arguments;
    // SAFETY: the caller vouches for the arguments.
    let result = unsafe {
        // The number is a constant, so the calls of an event loop skip the cost of `dispatch`.
        match number {
            libc::SYS_clock_gettime => clocks::get_time(a as i32, b),
            libc::SYS_epoll_wait => polling::epoll_wait(a as i32, b, c as i32, polling::millis(d as i32)),
            libc::SYS_sendto if is_simulated(a) => transfer::send_to(a as i32, b, c, Some(d as i32), e, f as u32),
            libc::SYS_recvfrom if is_simulated(a) => transfer::receive_from(a as i32, b, c, Some(d as i32), e, f),
            _ => return as_libc(dispatch(number, arguments)),
        }
    };
    as_libc(as_raw(result))
}

#[inline(always)]
fn as_raw(result: Result<usize>) -> isize {
    result.map_or_else(|errno| -(errno.number() as isize), |value| value as isize)
}

pub(super) unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    // SAFETY: the program vouches for the arguments of its own call.
    as_libc(unsafe {
        if mode::get() == Mode::Real && number != SYS_getrandom {
            arch::system_call(number, [a, b, c, d, e, f])
        } else {
            dispatch(number, [a, b, c, d, e, f])
        }
    })
}

/// Makes the real call.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn pass(number: c_long, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the caller vouches for the arguments.
    match mode::privately(|| unsafe { arch::system_call(number, arguments) }) {
        error @ -4095..0 => Err(Errno::new(-error as i32)),
        value => Ok(value as usize),
    }
}

/// Makes the real call, by way of the model if it is on the run's own files.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn on_files(number: c_long, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the caller vouches for the arguments.
    unsafe { storage::call(number, arguments).unwrap_or_else(|| pass(number, arguments)) }
}

/// A call that glibc makes by itself, which is seen only for the sake of files. `None` leaves it to Linux.
///
/// # Safety
/// The arguments must suit the call.
#[expect(non_upper_case_globals)]
pub(super) unsafe fn from_inside_libc(number: c_long, arguments: [usize; 6]) -> Option<isize> {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        match number {
            // A thread can now be stopped while it holds a stream's lock, so the waits for that must be simulated.
            SYS_futex | SYS_getcwd | SYS_readlink | SYS_readlinkat => Some(dispatch(number, arguments)),
            _ => storage::call(number, arguments).map(as_raw),
        }
    }
}

#[inline(always)]
fn is_simulated(descriptor: usize) -> bool {
    descriptor as i32 >= FIRST_FD
}

/// Whether `sendfile` or `splice` can be left to Linux. Each has an offset's address among its first three arguments.
fn copies_between_real_files(number: c_long, [a, b, c]: [usize; 3]) -> bool {
    let (from, to) = if number == SYS_sendfile { (b, a) } else { (a, c) };
    let is_output = matches!(to as i32, STDOUT_FILENO | STDERR_FILENO);
    !is_simulated(from) && !is_simulated(to) && !is_output
}

/// Simulates, passes on or refuses a system call. An error comes back as a negative number.
///
/// # Safety
/// The arguments must suit the call.
#[expect(non_upper_case_globals)]
pub(super) unsafe fn dispatch(number: c_long, arguments: [usize; 6]) -> isize {
    if ![SYS_sched_yield, SYS_clock_gettime, SYS_gettimeofday, SYS_time].contains(&number) {
        crate::sys::busy::count_call();
    }
    // SAFETY: by the caller's promise.
    let (arguments, _path) = unsafe { paths::without_process_id(number, arguments) };
    let [a, b, c, d, e, f] = arguments;
    let fd = a as i32;
    // SAFETY: each handler asks of its arguments only what the system call does.
    let result = unsafe {
        match number {
            SYS_futex => futex::futex(a, b as i32, c as u32, d, f as u32),
            SYS_sched_yield => {
                yield_now();
                Ok(0)
            }
            SYS_clock_gettime => clocks::get_time(fd, b),
            SYS_gettimeofday => clocks::time_of_day(a),
            SYS_time => clocks::seconds(a),
            SYS_nanosleep => clocks::sleep_on(CLOCK_MONOTONIC, 0, a),
            SYS_clock_nanosleep => clocks::sleep_on(fd, b as i32, c),
            SYS_timerfd_create => clocks::open_timer(fd, b as i32),
            SYS_timerfd_settime if is_simulated(a) => clocks::set_timer(fd, b as i32, c, d),
            SYS_timerfd_gettime if is_simulated(a) => clocks::set_timer(fd, 0, 0, b),

            SYS_getrandom => Ok(identity::getrandom(a, b)),
            SYS_getpid => Ok(kernel(|kernel| kernel.process_id()) as usize),
            SYS_getppid => Ok(1),
            SYS_gettid => Ok(threads::fake_id(kernel(|kernel| kernel.threads.current())) as usize),
            SYS_uname => identity::uname(a),
            SYS_kill => identity::kill(fd, b as i32),
            SYS_exit_group => ending::fail(FailureKind::Crash, |thread| format!("{thread} called exit({fd})")),

            SYS_open => files::open([AT_FDCWD as usize, a, b, c, 0, 0]),
            SYS_openat => files::open(arguments),
            SYS_unlink => files::unlink([AT_FDCWD as usize, a, 0, 0, 0, 0]),
            SYS_unlinkat => files::unlink(arguments),
            SYS_readlink => paths::read_link([AT_FDCWD as usize, a, b, c, 0, 0]),
            SYS_readlinkat => paths::read_link(arguments),
            SYS_lstat => {
                paths::status(SYS_newfstatat, [AT_FDCWD as usize, a, b, AT_SYMLINK_NOFOLLOW as usize, 0, 0], 3)
            }
            SYS_newfstatat => paths::status(number, arguments, 3),
            SYS_statx => paths::status(number, arguments, 2),
            SYS_getcwd => paths::working_folder(a, b),
            SYS_flock => files::flock(fd, b as i32),
            SYS_pipe => files::pipe(a, 0),
            SYS_pipe2 => files::pipe(a, b as i32),
            SYS_eventfd => Ok(files::eventfd(a as u32, 0)),
            SYS_eventfd2 => Ok(files::eventfd(a as u32, b as i32)),
            SYS_close if is_simulated(a) => kernel(|kernel| kernel.close(fd)).map(|()| 0),
            SYS_dup if is_simulated(a) => files::control(fd, F_DUPFD, 0),
            SYS_dup2 | SYS_dup3 if is_simulated(a) || is_simulated(b) => refuse("dup2 of a socket or a pipe"),
            SYS_fcntl if is_simulated(a) => files::control(fd, b as i32, c as i32),
            SYS_fcntl if matches!(b as i32, F_OFD_SETLK | F_OFD_SETLKW) => {
                files::lock_record(fd, c, b as i32 == F_OFD_SETLKW)
            }
            SYS_ioctl if is_simulated(a) => files::ioctl(fd, b as u32, c),

            SYS_read if is_simulated(a) => transfer::receive_from(fd, b, c, None, 0, 0),
            SYS_readv if is_simulated(a) => transfer::read_vector(fd, b, c as i32),
            SYS_write if is_simulated(a) || fd == 1 || fd == 2 => transfer::send_to(fd, b, c, None, 0, 0),
            SYS_writev if is_simulated(a) || fd == 1 || fd == 2 => transfer::write_vector(fd, b, c as i32),
            SYS_read | SYS_readv | SYS_write | SYS_writev => storage::call(number, arguments).unwrap_or_else(|| {
                sockets::ensure_not_real(fd);
                pass(number, arguments)
            }),
            // Callers fall back to plain reads and writes on this error.
            SYS_sendfile | SYS_splice if !copies_between_real_files(number, [a, b, c]) => Err(Errno::INVAL),

            SYS_epoll_create | SYS_epoll_create1 => Ok(kernel(|kernel| kernel.files().open_epoll()) as usize),
            SYS_epoll_ctl => polling::control(fd, b as i32, c as i32, d),
            SYS_epoll_wait | SYS_epoll_pwait => polling::epoll_wait(fd, b, c as i32, polling::millis(d as i32)),
            SYS_epoll_pwait2 => memory::timeout(d).and_then(|timeout| polling::epoll_wait(fd, b, c as i32, timeout)),
            SYS_poll => polling::poll(a, b, polling::millis(c as i32)),
            SYS_ppoll => memory::timeout(c).and_then(|timeout| polling::poll(a, b, timeout)),
            SYS_select if fd == 0 && e != 0 => polling::poll(0, 0, Some(memory::interval(e))),

            SYS_socket => Ok(sockets::socket(fd, b as i32, c as i32)),
            SYS_socketpair => sockets::pair(fd, b as i32, d),
            SYS_bind | SYS_connect | SYS_listen | SYS_accept | SYS_accept4 | SYS_sendto | SYS_sendmsg
            | SYS_recvfrom | SYS_recvmsg | SYS_sendmmsg | SYS_recvmmsg
                if !is_simulated(a) =>
            {
                sockets::on_real_descriptor(fd)
            }
            SYS_bind => sockets::bind(fd, b, c as u32),
            SYS_connect => sockets::connect(fd, b, c as u32),
            SYS_listen => sockets::listen(fd, b as u32),
            SYS_accept => sockets::accept(fd, b, c, 0),
            SYS_accept4 => sockets::accept(fd, b, c, d as i32),
            SYS_sendto => transfer::send_to(fd, b, c, Some(d as i32), e, f as u32),
            SYS_sendmsg => messages::send_one(fd, b, c as i32),
            SYS_sendmmsg => messages::send_many(fd, b, c as u32, d as i32),
            SYS_recvfrom => transfer::receive_from(fd, b, c, Some(d as i32), e, f),
            SYS_recvmsg => messages::receive_one(fd, b, c as i32),
            SYS_recvmmsg => messages::receive_many(fd, b, c as u32, d as i32, e),
            SYS_shutdown if is_simulated(a) => sockets::shutdown(fd, b as i32),
            SYS_getsockname | SYS_getpeername if is_simulated(a) => sockets::name(fd, number == SYS_getpeername, b, c),
            SYS_getsockopt if is_simulated(a) => options::get(fd, (b as i32, c as i32), d, e),
            SYS_setsockopt if is_simulated(a) => options::set(fd, (b as i32, c as i32), d, e as u32),

            // Callers fall back to calls that are simulated.
            SYS_pidfd_open | SYS_membarrier => Err(Errno::NOSYS),
            _ => scheduling::call(number, arguments).unwrap_or_else(|| {
                refusals::check(number);
                on_files(number, arguments)
            }),
        }
    };
    as_raw(result)
}

/// The checked form of `recvfrom` has seven arguments.
pub(super) unsafe extern "C" fn recvfrom_chk(
    fd: usize,
    buffer: usize,
    size: usize,
    _room: usize,
    flags: usize,
    address: usize,
    length: usize,
) -> isize {
    // SAFETY: the program vouches for the arguments of its own call.
    unsafe { from_libc(SYS_recvfrom, [fd, buffer, size, flags, address, length]) }
}
