//! A worker's own loop. It allocates nothing between seeds, so each one forks from the same memory.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::net::UnixStream;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, dup2_stderr};

use super::child::{fork, own_cpu, reap};
use super::launch::{self, Role, SHARED_MEMORY_FD};
use super::shared::SharedMemory;
use super::{fixtures, folder, seed, signals};
use crate::api::Scenario;

/// If a [`Worker`](super::Worker) launched this process, serves it and exits. Otherwise gives the scenarios back.
pub(crate) fn serve_if_launched(scenarios: Vec<Scenario>) -> Vec<Scenario> {
    let Some((role, folder)) = launch::role() else { return scenarios };
    let scenarios = scenarios.leak();
    let served = launch::take_socket().and_then(|socket| match role {
        Role::Worker => serve(scenarios, socket),
        Role::Fixtures => fixtures::serve(scenarios, &folder, socket),
    });
    // A failure to start leaves the folder, since the first process reads the reason from there.
    match &served {
        Ok(()) => drop(folder::remove(&folder)),
        Err(error) => eprintln!("{error}"),
    }
    std::process::exit(i32::from(served.is_err()))
}

/// Returns an error only before it has said that it is ready.
#[allow(unsafe_code)]
fn serve(scenarios: &'static [Scenario], mut socket: UnixStream) -> io::Result<()> {
    // SAFETY: the launch put the shared memory there, and nothing else owns it.
    let shared: &'static SharedMemory =
        Box::leak(Box::new(SharedMemory::open(unsafe { File::from_raw_fd(SHARED_MEMORY_FD) })?));
    set_limits();
    crate::sys::prepare()?;
    // SAFETY: the only other thread, if there is one, is libtest's, which is waiting for this one.
    unsafe { std::env::remove_var(launch::FOLDER) };
    crate::integrations::prepare().map_err(io::Error::other)?;
    crate::api::install_backend();
    signals::block_for_worker();
    dup2_stderr(launch::null_device()?)?;
    crate::sys::prepare_coverage()?;

    let mut charged = own_cpu();
    let open = socket.write_all(&[0]).is_ok();
    while open && launch::read_within(&socket, &mut [0], None).is_ok_and(|count| count == 1) {
        let affinity = Affinity::pin_to_current_cpu();
        let (status, cpu) = match fork() {
            Err(errno) => (-(errno as i32), Duration::ZERO),
            Ok(None) => {
                shared.header().process.store(nix::unistd::getpid().as_raw(), SeqCst);
                signals::reset_for_seed();
                drop(socket);
                drop(affinity);
                seed::run(scenarios, shared)
            }
            Ok(Some(child)) => {
                let (status, cpu) = wait(child, &socket, shared);
                // The fork is part of what a seed costs.
                let before = mem::replace(&mut charged, own_cpu());
                (status, cpu + (charged - before))
            }
        };
        shared.header().ended.post(status, cpu, &shared.header().for_runner);
    }
    crate::sys::conclude_coverage()
}

/// The processors that this thread may run on. Dropping it allows them all again.
struct Affinity(CpuSet);

impl Affinity {
    const THIS_THREAD: Pid = Pid::from_raw(0);

    /// Linux would start a child on another processor, and then wake its parent on this one again. The two take turns,
    /// so that gains nothing, and it costs two interrupts and the warm caches.
    fn pin_to_current_cpu() -> Option<Affinity> {
        let mut one = CpuSet::new();
        one.set(sched_getcpu().ok()?).ok()?;
        let all = sched_getaffinity(Affinity::THIS_THREAD).ok()?;
        sched_setaffinity(Affinity::THIS_THREAD, &one).ok()?;
        Some(Affinity(all))
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        let _ = sched_setaffinity(Affinity::THIS_THREAD, &self.0);
    }
}

/// Waits for a seed's process, and kills it if the socket closes first. Gives its status and its CPU time.
fn wait(child: Pid, socket: &UnixStream, shared: &SharedMemory) -> (i32, Duration) {
    let mut closed = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
    let without_reaping = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    loop {
        // SIGCHLD is blocked except in here, so it cannot be missed.
        if ppoll(&mut closed, None, Some(signals::end_requests())).is_ok_and(|ready| ready > 0) {
            let _ = kill(child, Signal::SIGKILL);
            break;
        }
        // An error is an end too: nix gives one for a death by a real-time signal, which it has no name for.
        if waitid(Id::Pid(child), without_reaping) != Ok(WaitStatus::StillAlive) {
            break;
        }
    }
    shared.header().process.store(0, SeqCst);
    reap(child)
}

/// Allows as many real descriptors as it can, since each file that a run maps takes one, and no core dumps. A refusal does no harm.
fn set_limits() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let most = hard.min(1 << 20);
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
}
