//! Launching this binary again, as a worker or as a host for fixtures.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::personality::{self, Persona};
use nix::unistd::dup2_stdin;
use tempfile::TempDir;

use super::{COMMAND_VARIABLE, Entry, SUITE_VARIABLE};
use crate::api::arguments_for;
use crate::sys;

const ROLE: &str = "RERACE_INTERNAL_ROLE";
/// It differs in each launch, so a seed must not see it.
pub(super) const FOLDER: &str = "RERACE_INTERNAL_FOLDER";

/// Where a worker finds its shared memory.
pub(super) const SHARED_MEMORY_FD: RawFd = 901;

/// Variables that would make a run depend on the shell that started it.
const HIDDEN: [&str; 7] = [
    "RUST_LOG",
    "RUST_LIB_BACKTRACE",
    "RUST_MIN_STACK",
    "TOKIO_WORKER_THREADS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Worker,
    Fixtures,
}

/// A launched process. Dropping this tells it to clean up, and waits until it has.
pub(super) struct Launched {
    pub socket: UnixStream,
    pub child: Child,
    /// It is removed when this is dropped.
    _folder: TempDir,
}

impl Launched {
    /// A worker is given shared memory, and a host for fixtures is not.
    #[allow(unsafe_code)]
    pub fn start(entry: &Entry, shared: Option<&File>) -> io::Result<Launched> {
        let folder = private_folder()?;
        let log = folder.path().join("log");
        let (socket, theirs) = UnixStream::pair()?;
        // This name still works if the binary has been rebuilt since it started.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("rerace-worker").process_group(0);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(File::create(&log)?);
        command.env(ROLE, if shared.is_some() { "worker" } else { "fixtures" }).env(FOLDER, folder.path());
        match entry {
            Entry::Main => &mut command,
            Entry::Test(name) => command.args(arguments_for(name)).env_remove(COMMAND_VARIABLE),
            Entry::Suite(file) => command.env(SUITE_VARIABLE, file),
        };
        if let Some(shared) = shared.map(File::as_raw_fd) {
            let patches = folder.path().join("patches");
            fs::write(&patches, super::plan::of_this_binary())?;
            command.env("RUST_BACKTRACE", "0").env(sys::PLAN_VARIABLE, patches);
            for name in HIDDEN {
                command.env_remove(name).env_remove(name.to_ascii_lowercase());
            }
            // SAFETY: the closure makes only system calls, which is allowed between fork and exec.
            unsafe { command.pre_exec(move || isolate(shared)) };
        }
        let child = command.spawn()?;
        drop(command);
        let mut launched = Launched { socket, child, _folder: folder };
        if launched.socket.read_exact(&mut [0]).is_err() {
            let status = launched.child.wait()?;
            let said = fs::read_to_string(log).unwrap_or_default();
            let message = format!("it ended ({status}) before it reached the simulation\n{said}");
            return Err(io::Error::other(message.trim_end().to_owned()));
        }
        Ok(launched)
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.child.wait();
    }
}

/// Turns off address randomisation, and leaves open only the standard descriptors and the shared memory.
#[allow(unsafe_code)]
fn isolate(shared: RawFd) -> io::Result<()> {
    // Before the exec, so that libtest's own thread has them blocked too. It would swallow a SIGCHLD otherwise.
    super::signals::block_for_worker();
    // If this is refused the worker loads itself again at fixed addresses, and it can do without `close_range`.
    let _ = personality::set(personality::get().unwrap_or(Persona::empty()) | Persona::ADDR_NO_RANDOMIZE);
    // SAFETY: none of these calls takes a pointer, and the exec that follows ends whatever owned these descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
        if libc::dup2(shared, SHARED_MEMORY_FD) < 0 || libc::fcntl(SHARED_MEMORY_FD, libc::F_SETFD, 0) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// A new folder, in memory where that is possible. Its name always has the same length, so that copies of it take the
/// same room in a seed's heap.
fn private_folder() -> io::Result<TempDir> {
    let make = |base: &Path| {
        let within = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", base.display()));
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix("rerace-").rand_bytes(8).tempdir_in(base.canonicalize().map_err(within)?)?;
        // A fixture may run a server as another user, who must be able to pass through.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
        Ok(folder)
    };
    match std::env::var_os("RERACE_TMPDIR") {
        Some(base) => make(Path::new(&base)),
        None => make(Path::new("/dev/shm")).or_else(|_| make(&std::env::temp_dir())),
    }
}

/// This process's role and folder, if it was launched.
pub(super) fn role() -> Option<(Role, PathBuf)> {
    let role = if std::env::var_os(ROLE)? == "worker" { Role::Worker } else { Role::Fixtures };
    Some((role, std::env::var_os(FOLDER)?.into()))
}

/// Takes over the socket that came as standard input.
pub(super) fn take_socket() -> io::Result<UnixStream> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?.into();
    dup2_stdin(null_device()?)?;
    Ok(socket)
}

pub(super) fn null_device() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

/// Reads from a launched process's socket, or gives `TimedOut`.
///
/// It waits in `poll`, because Linux also wakes a blocked `read` when the peer takes what was last written. That would
/// be two needless wakes for each seed.
pub(super) fn read_within(mut socket: &UnixStream, into: &mut [u8], limit: Option<Duration>) -> io::Result<usize> {
    let limit = limit.map_or(PollTimeout::NONE, |limit| limit.try_into().unwrap_or(PollTimeout::MAX));
    loop {
        match poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], limit) {
            Ok(0) => return Err(io::ErrorKind::TimedOut.into()),
            Ok(_) => return socket.read(into),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}
