//! What a program asks of its process and its machine. A change is remembered, and never made.

use libc::*;

use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::peek;
use crate::sys::linux::loader::guest::Guest;
use crate::sys::linux::loader::life::{name_thread, thread_name};
use crate::sys::linux::loader::load::STACK;
use crate::sys::linux::loader::paths::MEMORY;
use crate::sys::linux::syscall::memory;
use crate::sys::linux::syscall::paths::bytes;

const ARCH_SET_FS: usize = 0x1002;
const ARCH_GET_FS: usize = 0x1003;
/// The first of the calls that Linux gained after 6.1. Programs must cope without them.
const FIRST_RECENT: c_long = 451;

/// As systemd gives them to a service.
pub(in crate::sys::linux::loader) fn first_limits() -> [[u64; 2]; 16] {
    let mut limits = [[RLIM_INFINITY; 2]; 16];
    limits[RLIMIT_NOFILE as usize] = [1024, 524_288];
    limits[RLIMIT_STACK as usize][0] = STACK as u64;
    limits[RLIMIT_CORE as usize][0] = 0;
    limits
}

#[expect(non_upper_case_globals)]
pub(super) unsafe fn call(guest: &mut Guest, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    let ([a, b, c, d, ..], thread) = (arguments, guest.thread);
    let (pid, user, group) = guest.process(|process| (process.pid as usize, process.user, process.group));
    let elapsed = || peek(|kernel| kernel.now().since_start());
    // SAFETY: see the parent module's note. All zeroes is valid for each structure.
    Some(unsafe {
        match number {
            SYS_getpid | SYS_getpgrp | SYS_getpgid | SYS_getsid | SYS_setsid => Ok(pid),
            SYS_getppid => Ok(1),
            SYS_gettid | SYS_set_tid_address => guest.process(|process| {
                let task = process.task(thread);
                task.exit_word = if number == SYS_gettid { task.exit_word } else { a };
                Ok(task.tid as usize)
            }),
            SYS_getuid | SYS_geteuid => Ok(user as usize),
            SYS_getgid | SYS_getegid => Ok(group as usize),
            SYS_getresuid => [a, b, c].into_iter().try_fold(0, |_, out| memory::write(out, user)),
            SYS_getresgid => [a, b, c].into_iter().try_fold(0, |_, out| memory::write(out, group)),
            SYS_setuid | SYS_setreuid | SYS_setresuid | SYS_setgid | SYS_setregid | SYS_setresgid => {
                let id = if matches!(number, SYS_setuid | SYS_setgid) { a } else { b } as u32;
                let is_user = matches!(number, SYS_setuid | SYS_setreuid | SYS_setresuid);
                if id != u32::MAX {
                    guest.process(|process| *if is_user { &mut process.user } else { &mut process.group } = id);
                }
                Ok(0)
            }
            SYS_umask => Ok(guest.process(|process| std::mem::replace(&mut process.umask, a as u32 & 0o777)) as usize),
            SYS_getrlimit => limit(guest, a, 0, b),
            SYS_setrlimit => limit(guest, a, b, 0),
            SYS_prlimit64 if [0, pid as i32].contains(&(a as i32)) => limit(guest, b, c, d),
            SYS_prlimit64 => Err(Errno::new(ESRCH)),
            SYS_prctl => control(guest, a as c_int, b),
            SYS_arch_prctl if a == ARCH_SET_FS => {
                guest.registers.thread_pointer = b;
                Ok(0)
            }
            SYS_arch_prctl if a == ARCH_GET_FS => memory::write(b, guest.registers.thread_pointer),
            SYS_arch_prctl => Err(Errno::INVAL),

            SYS_getrusage => memory::write(b, std::mem::zeroed::<rusage>()),
            SYS_times => memory::write(a, [0_u64; 4]).or(Ok(0)).map(|_| (elapsed().as_millis() / 10) as usize),
            SYS_sysinfo => {
                let (uptime, [totalram, freeram]) = (elapsed().as_secs() as i64, [MEMORY; 2]);
                memory::write(a, sysinfo { uptime, totalram, freeram, procs: 1, mem_unit: 1, ..std::mem::zeroed() })
            }
            // An event loop that counts in floats adds this to the time, to see whether a timer is due.
            SYS_clock_getres => memory::write(b, [0_u64, 1000]).or(Ok(0)),
            SYS_getcpu => [a, b].into_iter().try_fold(0, |_, out| memory::write(out, 0_u32).or(Ok(0))),
            SYS_getpriority => Ok(20),
            SYS_sched_getparam => memory::write(b, 0_i32),
            SYS_getgroups
            | SYS_setgroups
            | SYS_setpgid
            | SYS_setpriority
            | SYS_sched_setaffinity
            | SYS_sched_setparam
            | SYS_sched_setscheduler
            | SYS_sched_getscheduler
            | SYS_sched_get_priority_max
            | SYS_sched_get_priority_min
            | SYS_ioprio_set
            | SYS_ioprio_get
            | SYS_set_robust_list
            | SYS_madvise
            | SYS_mlock
            | SYS_mlock2
            | SYS_munlock
            | SYS_mlockall
            | SYS_munlockall => Ok(0),
            SYS_mknodat => Err(Errno::new(EPERM)),

            SYS_clone3
            | SYS_rseq
            | SYS_membarrier
            | SYS_io_uring_setup
            | SYS_io_setup
            | SYS_pidfd_open
            | SYS_openat2
            | SYS_mincore
            | SYS_get_mempolicy
            | SYS_set_mempolicy
            | SYS_mbind
            | SYS_seccomp
            | SYS_capget
            | SYS_capset
            | SYS_landlock_create_ruleset
            | SYS_pkey_alloc
            | SYS_sched_getattr
            | SYS_sched_setattr
            | SYS_personality
            | SYS_name_to_handle_at
            | SYS_get_robust_list
            | FIRST_RECENT.. => Err(Errno::NOSYS),
            _ => return None,
        }
    })
}

unsafe fn limit(guest: &Guest, resource: usize, new: usize, old: usize) -> Result<usize> {
    // SAFETY: see the parent module's note.
    let new = unsafe { memory::read::<[u64; 2]>(new) }.ok();
    let before = guest.process(|process| {
        let limit = process.limits.get_mut(resource as u32 as usize).ok_or(Errno::INVAL)?;
        match new.unwrap_or(*limit) {
            [soft, hard] if soft > hard => Err(Errno::INVAL),
            [_, hard] if hard > limit[1] => Err(Errno::new(EPERM)),
            new => Ok(std::mem::replace(limit, new)),
        }
    })?;
    // SAFETY: likewise.
    unsafe { memory::write(old, before) }.or(Ok(0))
}

/// `prctl`.
unsafe fn control(guest: &Guest, option: c_int, argument: usize) -> Result<usize> {
    match option {
        PR_SET_NAME => {
            // SAFETY: see the parent module's note.
            let name = thread_name(unsafe { bytes(argument) });
            guest.process(|process| process.task(guest.thread).name = name);
            name_thread(guest.thread, &name);
            Ok(0)
        }
        // SAFETY: likewise.
        PR_GET_NAME => unsafe { memory::write(argument, guest.process(|process| process.task(guest.thread).name)) },
        PR_SET_PDEATHSIG | PR_SET_DUMPABLE | PR_GET_DUMPABLE | PR_SET_KEEPCAPS | PR_SET_NO_NEW_PRIVS
        | PR_SET_TIMERSLACK | PR_SET_THP_DISABLE | PR_GET_THP_DISABLE | PR_SET_PTRACER => Ok(0),
        _ => Err(Errno::INVAL),
    }
}
