//! A worker's own loop. It allocates nothing between seeds, so each one forks from the same memory.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

use super::launch::{self, Role, SHARED_MEMORY_FD};
use super::shared::SharedMemory;
use super::{fixtures, seed};
use crate::api::Scenario;
use crate::kernel::{FIRST_FD, nanos};

/// The name of a seed's scratch folder, inside its worker's.
pub(super) const SCRATCH: &str = "scratch";

/// How a seed's process ended.
pub(super) struct Ended {
    pub status: i32,
    pub cpu: Duration,
    pub peak_memory: u64,
}

impl Ended {
    pub const SIZE: usize = 24;
    /// In place of a status, when the process could not be started. The next word is the error number.
    const NO_FORK: u64 = u64::MAX;

    fn encode(ended: &io::Result<Ended>) -> [u8; Ended::SIZE] {
        let words = match ended {
            Ok(ended) => [u64::from(ended.status as u32), nanos(ended.cpu), ended.peak_memory],
            Err(error) => [Ended::NO_FORK, error.raw_os_error().unwrap_or(0) as u64, 0],
        };
        std::array::from_fn(|index| words[index / 8].to_ne_bytes()[index % 8])
    }

    pub fn decode(bytes: [u8; Ended::SIZE]) -> io::Result<Ended> {
        match [0, 1, 2].map(|word| u64::from_ne_bytes(std::array::from_fn(|byte| bytes[8 * word + byte]))) {
            [Ended::NO_FORK, errno, _] => Err(io::Error::from_raw_os_error(errno as i32)),
            [status, cpu, peak_memory] => {
                Ok(Ended { status: status as i32, cpu: Duration::from_nanos(cpu), peak_memory })
            }
        }
    }
}

/// If a [`Worker`](super::Worker) launched this process, serves it and exits. Otherwise gives the scenarios back.
pub(crate) fn serve_if_launched(scenarios: Vec<Scenario>) -> Vec<Scenario> {
    let Some((role, folder)) = launch::role() else { return scenarios };
    let scenarios = scenarios.leak();
    let served = launch::take_socket().and_then(|socket| match role {
        Role::Worker => serve(scenarios, &folder, socket),
        Role::Fixtures => fixtures::serve(scenarios, &folder, socket),
    });
    // A failure to start leaves the folder, since the first process reads the reason from there.
    match &served {
        Ok(()) => drop(remove_folder(&folder)),
        Err(error) => eprintln!("{error}"),
    }
    std::process::exit(i32::from(served.is_err()))
}

/// Removes a folder, even if a seed has made parts of it read-only.
pub(super) fn remove_folder(folder: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let inner = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        inner.map(|entry| entry.path()).try_for_each(|path| unlock(&path))
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        _ => Ok(()),
    }
}

/// Returns an error only before it has said that it is ready.
fn serve(scenarios: &'static [Scenario], folder: &Path, mut socket: UnixStream) -> io::Result<()> {
    // SAFETY: the launch put the shared memory there, and nothing else owns it.
    let shared: &'static SharedMemory =
        Box::leak(Box::new(SharedMemory::open(unsafe { File::from_raw_fd(SHARED_MEMORY_FD) })?));
    set_limits();
    crate::sys::prepare()?;
    crate::integrations::prepare();
    crate::api::install_backend();
    let masks = block_signals();
    launch::redirect_to_null(libc::STDERR_FILENO)?;

    let mut charged = own_cpu();
    let mut open = socket.write_all(&[0]).is_ok();
    while open && launch::read_within(&socket, &mut [0], None).is_ok_and(|count| count == 1) {
        let affinity = Affinity::pin_to_current_cpu();
        // glibc's own `fork` would strike the blank threads that seeds inherit off its lists.
        // SAFETY: the only other thread, if there is one, is libtest's, which is waiting for this one.
        let ended = match unsafe { libc::syscall(libc::SYS_fork) } as i32 {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                // SAFETY: the mask is initialised, and this process has no further use for the socket.
                unsafe {
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                    libc::pthread_sigmask(libc::SIG_SETMASK, &masks.seed, ptr::null_mut());
                    libc::signal(libc::SIGCHLD, libc::SIG_DFL);
                    libc::close(socket.as_raw_fd());
                }
                drop(affinity);
                seed::run(scenarios, shared, folder)
            }
            child => {
                shared.header().process.store(child, SeqCst);
                let mut ended = wait(child, &socket, &masks.waiting, shared);
                // The fork is part of what a seed costs.
                let before = mem::replace(&mut charged, own_cpu());
                ended.cpu += charged - before;
                Ok(ended)
            }
        };
        open = socket.write_all(&Ended::encode(&ended)).is_ok();
    }
    Ok(())
}

/// The processors that this thread may run on. Dropping it allows them all again.
struct Affinity(libc::cpu_set_t);

impl Affinity {
    /// Linux would start a child on another processor, and then wake its parent on this one again. The two take turns,
    /// so that gains nothing, and it costs two interrupts and the warm caches.
    fn pin_to_current_cpu() -> Option<Affinity> {
        // SAFETY: all zeroes is the empty set, every pointer is to a local, and the number is within the set.
        unsafe {
            let [mut all, mut one] = mem::zeroed::<[libc::cpu_set_t; 2]>();
            let current = usize::try_from(libc::sched_getcpu()).ok().filter(|&it| it < libc::CPU_SETSIZE as usize)?;
            libc::CPU_SET(current, &mut one);
            let kept = libc::sched_getaffinity(0, size_of_val(&all), &mut all) == 0
                && libc::sched_setaffinity(0, size_of_val(&one), &one) == 0;
            kept.then(|| Affinity(all))
        }
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        // SAFETY: the set has this size.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

/// Waits for a seed's process, and kills it if the socket closes first.
fn wait(child: i32, socket: &UnixStream, mask: &libc::sigset_t, shared: &SharedMemory) -> Ended {
    let mut closed = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: all zeroes is valid for both C types, every pointer is to a local, and `child` is our own.
    unsafe {
        let (mut info, mut usage, mut status) = (mem::zeroed::<libc::siginfo_t>(), mem::zeroed::<libc::rusage>(), 0);
        while info.si_pid() == 0 {
            // SIGCHLD is blocked except in here, so it cannot be missed.
            if libc::ppoll(&mut closed, 1, ptr::null(), mask) > 0 {
                libc::kill(child, libc::SIGKILL);
                break;
            }
            libc::waitid(libc::P_PID, child as _, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        }
        shared.header().process.store(0, SeqCst);
        libc::wait4(child, &mut status, 0, &mut usage);
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Ended { status, cpu: time(usage.ru_utime) + time(usage.ru_stime), peak_memory: usage.ru_maxrss as u64 * 1024 }
    }
}

fn own_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Allows as many real descriptors as fit below the simulated ones, and no core dumps.
fn set_limits() {
    let mut files = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to locals.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut files) == 0 {
            let most = files.rlim_max.min(FIRST_FD as u64);
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: most, rlim_max: most });
        }
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
}

pub(super) struct Masks {
    seed: libc::sigset_t,
    waiting: libc::sigset_t,
}

/// Gives the signals a handler that does nothing. Unlike ignoring them, that is not passed on to other programs.
pub(super) fn catch_and_discard(signals: &[i32]) {
    extern "C" fn nothing(_: i32) {}
    for &signal in signals {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(signal, nothing as *const () as usize) };
    }
}

/// A worker outlives a request to end, so that it can clean up once its socket closes.
pub(super) fn block_signals() -> Masks {
    catch_and_discard(&[libc::SIGCHLD]);
    // SAFETY: all zeroes is the empty set, and every pointer is to a local.
    unsafe {
        let mut masks = mem::zeroed::<Masks>();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            libc::sigaddset(&mut masks.waiting, signal);
        }
        let mut working = masks.waiting;
        libc::sigaddset(&mut working, libc::SIGCHLD);
        libc::pthread_sigmask(libc::SIG_SETMASK, &working, ptr::null_mut());
        masks
    }
}
