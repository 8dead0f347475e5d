//! Offering a switch before a system call.
//!
//! Each kind of call is one place, and all calls are taken to touch one word, so the search treats them as it does atomics.

use xxhash_rust::xxh3::xxh3_64;

use super::{give_way, is_alone, look_again, may_switch};
use crate::kernel::{Describe, Kernel};
use crate::model::source::Access;
use crate::model::{Place, Priority};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{kernel, peek, privately};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::instrument::discovery;

/// No instruction has this number, and no memory this address.
const SITE: u32 = u32::MAX;
const WORD: usize = 1;

static IS_WATCHED: Plain<bool> = Plain::new(false);
/// Whether calls are counted even where no switch is possible.
static SEES_ALL: Plain<bool> = Plain::new(false);

struct Call(&'static str);

impl Describe for Call {
    fn sort(&self) -> &'static str {
        "call"
    }

    fn label(&self) -> String {
        self.0.to_owned()
    }

    fn owner(&self) -> u64 {
        SITE.into()
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn may_fail(&self) -> bool {
        false
    }
}

pub(super) fn begin(kernel: &mut Kernel) {
    SEES_ALL.set(kernel.run.sees_every_operation());
    IS_WATCHED.set(SEES_ALL.get() || kernel.run.watched_sites().contains(&SITE));
}

/// The current thread is about to make this call. It may lose its turn first, if another thread could tell the difference.
#[inline(always)]
pub(in crate::sys) fn before_call(number: libc::c_long) {
    if IS_WATCHED.get()
        && let Some(name) = name_of(number)
        && (SEES_ALL.get() || !peek(is_alone))
    {
        privately(|| offer_switch(Call(name)));
    }
}

/// The name of a call's kind, which seed files hold. `None` for one that touches nothing that threads share, or only waits.
#[inline]
#[expect(non_upper_case_globals)]
fn name_of(number: libc::c_long) -> Option<&'static str> {
    use libc::*;
    Some(match number {
        SYS_open | SYS_openat | SYS_creat => "open",
        SYS_close => "close",
        SYS_dup | SYS_dup2 | SYS_dup3 => "dup",
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 => "read",
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendfile | SYS_copy_file_range => {
            "write"
        }
        SYS_lseek => "lseek",
        SYS_truncate | SYS_ftruncate | SYS_fallocate => "truncate",
        SYS_fsync | SYS_fdatasync => "fsync",
        SYS_flock | SYS_fcntl => "fcntl",
        SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat | SYS_statx => "stat",
        SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_readlink | SYS_readlinkat => "access",
        SYS_getdents64 => "getdents",
        SYS_mkdir | SYS_mkdirat => "mkdir",
        SYS_link | SYS_linkat | SYS_symlink | SYS_symlinkat => "link",
        SYS_unlink | SYS_unlinkat | SYS_rmdir => "unlink",
        SYS_rename | SYS_renameat | SYS_renameat2 => "rename",
        SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_utimensat => "chmod",
        SYS_chdir | SYS_fchdir => "chdir",
        SYS_bind | SYS_listen => "bind",
        SYS_connect => "connect",
        SYS_accept | SYS_accept4 => "accept",
        SYS_sendto | SYS_sendmsg | SYS_sendmmsg => "send",
        SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => "recv",
        SYS_shutdown => "shutdown",
        SYS_epoll_ctl | SYS_inotify_add_watch | SYS_inotify_rm_watch => "watch",
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_pidfd_send_signal => "kill",
        SYS_wait4 | SYS_waitid => "wait",
        SYS_execve => "exec",
        SYS_exit_group => "exit",
        SYS_setpgid | SYS_setsid => "setpgid",
        SYS_pause | SYS_rt_sigsuspend => "pause",
        _ => return None,
    })
}

#[inline(never)]
fn offer_switch(call: Call) {
    if !meter::IS_THREADED.get() || !may_switch(true) || discovery::is_present() {
        return;
    }
    let place = Place { id: xxh3_64(call.0.as_bytes()), site: SITE, priority: Priority::Full };
    let access = Access { place, word: WORD, writes: true, clock: meter::now(), is_work: false };
    let switch = kernel(|kernel| {
        kernel.sched().survey_atomic(&access, &call);
        let switch = kernel.sched().reach_atomic(&access, &call);
        look_again(kernel);
        switch
    });
    switch.into_iter().for_each(give_way);
}
