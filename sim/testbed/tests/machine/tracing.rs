//! Traces a sweep's real system calls, to see which real files it opens for writing or changes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libc::*;
use rerace_testbed::driver;

use crate::snapshot;

/// Each file that a call may change, as the places of a descriptor and of a path among its arguments. Either may be absent.
#[expect(non_upper_case_globals)]
fn changed_by(number: i64, arguments: [u64; 6]) -> &'static [(Option<usize>, Option<usize>)] {
    let writes = |at: usize| arguments[at] as c_int & (O_ACCMODE | O_CREAT | O_TRUNC) != 0;
    match number {
        SYS_open if writes(1) => &[(None, Some(0))],
        SYS_openat if writes(2) => &[(Some(0), Some(1))],
        SYS_creat | SYS_truncate | SYS_mkdir | SYS_rmdir | SYS_unlink | SYS_mknod | SYS_chmod | SYS_chown
        | SYS_lchown | SYS_utime | SYS_utimes | SYS_setxattr | SYS_lsetxattr | SYS_removexattr | SYS_lremovexattr => {
            &[(None, Some(0))]
        }
        SYS_openat2 | SYS_mkdirat | SYS_unlinkat | SYS_mknodat | SYS_fchmodat | SYS_fchownat | SYS_utimensat
        | SYS_futimesat => &[(Some(0), Some(1))],
        SYS_ftruncate | SYS_fallocate | SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => {
            &[(Some(0), None)]
        }
        SYS_rename | SYS_link => &[(None, Some(0)), (None, Some(1))],
        SYS_renameat | SYS_renameat2 | SYS_linkat => &[(Some(0), Some(1)), (Some(2), Some(3))],
        SYS_symlink => &[(None, Some(1))],
        SYS_symlinkat => &[(Some(1), Some(2))],
        _ => &[],
    }
}

/// The files that the call at which a thread has stopped may change.
fn targets(thread: pid_t) -> Vec<PathBuf> {
    // SAFETY: all zeroes is valid for the structure, and the call is told its size.
    let (info, entry) = unsafe {
        let mut info: ptrace_syscall_info = std::mem::zeroed();
        ptrace(PTRACE_GET_SYSCALL_INFO, thread, size_of_val(&info), &mut info);
        (info, info.u.entry)
    };
    let resolve = |&(folder, path): &(Option<usize>, Option<usize>)| {
        let fd = folder.map(|at| entry.args[at] as c_int).filter(|&fd| fd != AT_FDCWD);
        let start =
            fs::read_link(fd.map_or(format!("/proc/{thread}/cwd"), |fd| format!("/proc/{thread}/fd/{fd}"))).ok()?;
        let mut text = [0; 4096];
        path.map(|at| {
            File::open(format!("/proc/{thread}/mem")).and_then(|memory| memory.read_at(&mut text, entry.args[at]))
        });
        Some(start.join(OsStr::from_bytes(text.split(|&byte| byte == 0).next()?)))
    };
    let changed = if info.op == PTRACE_SYSCALL_INFO_ENTRY { changed_by(entry.nr as i64, entry.args) } else { &[] };
    changed.iter().filter_map(resolve).collect()
}

/// Runs a command, which must succeed, and gives every file that it or its descendants asked to change.
#[allow(clippy::zombie_processes, reason = "the loop reaps it")]
fn trace(command: &mut Command) -> BTreeSet<PathBuf> {
    const OPTIONS: c_int = PTRACE_O_TRACESYSGOOD
        | PTRACE_O_TRACEFORK
        | PTRACE_O_TRACEVFORK
        | PTRACE_O_TRACECLONE
        | PTRACE_O_TRACEEXEC
        | PTRACE_O_EXITKILL;
    let (mut changed, mut status, mut known) = (BTreeSet::new(), 0, BTreeSet::new());
    // SAFETY: the closure makes one system call, and each request is about a thread that this one traces.
    unsafe {
        let be_traced =
            || if ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) };
        let child = command.stdout(Stdio::null()).pre_exec(be_traced).spawn().unwrap().id() as pid_t;
        // Other tests' children belong to other threads.
        while let thread @ 1.. = waitpid(-1, &mut status, __WALL | __WNOTHREAD) {
            if !WIFSTOPPED(status) {
                assert!(thread != child || status == 0, "the sweep ended with {status:#x}");
                continue;
            }
            let is_new = known.insert(thread) && ptrace(PTRACE_SETOPTIONS, thread, 0, OPTIONS) == 0;
            let is_call = WSTOPSIG(status) == SIGTRAP | 0x80;
            changed.extend(if is_call { targets(thread) } else { Vec::new() });
            ptrace(
                PTRACE_SYSCALL,
                thread,
                0,
                if is_new || is_call || status >> 16 != 0 { 0 } else { WSTOPSIG(status) },
            );
        }
    }
    changed
}

/// Sweeps over a new folder of real files. Gives the files outside the save folder and cargo's target folder that the
/// sweep asked to change, and whether that folder is as it was.
fn sweep(from: &str, seeds: u32) -> (Vec<PathBuf>, bool) {
    let (driver, real) = (driver!(), tempfile::tempdir().unwrap());
    ('a'..='r').for_each(|name| fs::write(real.path().join(name.to_string()), "old").unwrap());
    fs::create_dir(real.path().join("empty")).unwrap();
    let before = snapshot(real.path());
    let mut command = driver.command(&format!("sweep writes/every-way --set from={from} --seeds 0..{seeds} --jobs 1"));
    let changed = trace(command.env("TESTBED_FOLDER", real.path()).env("RERACE_TMPDIR", env!("CARGO_TARGET_TMPDIR")));
    let allowed = [Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap(), driver.folder(), Path::new("/dev/null")];
    // A worker patches its own code through the second.
    let is_a_file =
        |path: &PathBuf| !["/memfd:", "/proc/self/mem"].iter().any(|it| path.to_string_lossy().starts_with(it));
    let outside = changed.into_iter().filter(|path| is_a_file(path) && !allowed.iter().any(|it| path.starts_with(it)));
    (outside.collect(), snapshot(real.path()) == before)
}

#[test]
fn neither_a_node_nor_a_program_changes_a_real_file() {
    for from in ["node", "program"] {
        assert_eq!(sweep(from, 5), (Vec::new(), true), "from a {from}");
    }
}

#[test]
fn the_trace_sees_each_change_that_real_io_makes() {
    let (changed, is_as_it_was) = sweep("real_io", 1);
    let names = BTreeSet::from_iter(changed.iter().filter_map(|path| path.file_name()?.to_str()));
    let unseen = Vec::from_iter(('a'..='r').filter(|name| !names.contains(&*name.to_string())));
    // `j` is reached by its descriptor's number.
    assert_eq!((unseen, is_as_it_was), (vec!['j'], false));
}
