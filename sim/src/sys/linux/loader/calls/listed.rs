//! The calls that a program makes as any node does, once its descriptors and paths have been turned into ours.

use std::ffi::CString;

use libc::*;
use smallvec::SmallVec;

use super::forward;
use crate::kernel::Result;
use crate::sys::linux::loader::guest::Guest;
use crate::sys::linux::loader::overlay::{self, Usage};
use crate::sys::linux::syscall::paths::bytes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Argument {
    Descriptor,
    /// A descriptor, or `AT_FDCWD`, from which the next argument starts.
    Folder,
    Path,
    Other,
}
use Argument::*;

/// The leading arguments of a call.
#[expect(non_upper_case_globals)]
fn shape_of(number: c_long) -> Option<&'static [Argument]> {
    Some(match number {
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev | SYS_pwrite64
        | SYS_pwritev | SYS_pwritev2 | SYS_lseek | SYS_ftruncate | SYS_fallocate | SYS_fsync | SYS_fdatasync
        | SYS_syncfs | SYS_sync_file_range | SYS_fadvise64 | SYS_readahead | SYS_flock | SYS_getdents64
        | SYS_fchmod | SYS_fchown | SYS_fgetxattr | SYS_fsetxattr | SYS_flistxattr | SYS_fremovexattr | SYS_listen
        | SYS_shutdown | SYS_sendto | SYS_sendmsg | SYS_recvfrom | SYS_recvmsg | SYS_getsockname | SYS_getpeername
        | SYS_getsockopt | SYS_setsockopt | SYS_sendmmsg | SYS_recvmmsg | SYS_timerfd_settime | SYS_timerfd_gettime => {
            &[Descriptor]
        }
        SYS_copy_file_range => &[Descriptor, Other, Descriptor],
        SYS_access | SYS_truncate | SYS_chmod | SYS_chown | SYS_lchown | SYS_utime | SYS_utimes | SYS_getxattr
        | SYS_lgetxattr | SYS_setxattr | SYS_lsetxattr | SYS_listxattr | SYS_llistxattr | SYS_removexattr => &[Path],
        SYS_faccessat | SYS_faccessat2 | SYS_unlinkat | SYS_fchmodat | SYS_fchownat | SYS_utimensat => &[Folder, Path],
        SYS_renameat2 | SYS_linkat => &[Folder, Path, Folder, Path],
        SYS_symlinkat => &[Other, Folder, Path],
        _ => return None,
    })
}

pub(super) unsafe fn call(guest: &Guest, number: c_long, arguments: [usize; 6]) -> Option<Result<usize>> {
    // SAFETY: see the parent module's note.
    shape_of(number).map(|shape| unsafe { translated(guest, number, shape, arguments, |it| forward(number, it)) })
}

/// Gives `call` the arguments with our descriptors and real paths in them.
pub(super) unsafe fn translated(
    guest: &Guest,
    number: c_long,
    shape: &[Argument],
    mut arguments: [usize; 6],
    call: impl FnOnce([usize; 6]) -> Result<usize>,
) -> Result<usize> {
    let mut paths = SmallVec::<[CString; 2]>::new();
    guest.process(|process| {
        // In a test's view, a path starts from the name of its folder, and not from a real descriptor.
        let mut start = None;
        for (at, &kind) in shape.iter().enumerate() {
            // SAFETY: see the parent module's note.
            let path = |at: usize| unsafe { bytes(arguments[at]) };
            let starts_here = at == 0 || shape[at - 1] != Folder || arguments[at - 1] as c_int == AT_FDCWD;
            match kind {
                Folder if arguments[at] as c_int == AT_FDCWD || path(at + 1).starts_with(b"/") => {
                    arguments[at] = AT_FDCWD as usize;
                }
                Descriptor | Folder => {
                    let ours = process.files.ours(arguments[at])?;
                    let is_in_view = kind == Folder && process.harness.is_some() && !path(at + 1).is_empty();
                    start = is_in_view.then(|| overlay::path_of(ours)).flatten();
                    arguments[at] = if start.is_some() { AT_FDCWD } else { ours } as usize;
                }
                Path if starts_here && !path(at).is_empty() => {
                    let within = |folder: Vec<u8>| [&folder, path(at)].join(&b'/');
                    let whole = start.take().map_or_else(|| process.absolute(path(at)), within);
                    paths.push(process.real_path(whole, Usage::of(number, arguments))?);
                    arguments[at] = paths[paths.len() - 1].as_ptr() as usize;
                }
                Path | Other => {}
            }
        }
        Ok(())
    })?;
    call(arguments)
}

/// What a refusal calls it.
#[expect(non_upper_case_globals)]
pub(super) fn name_of(number: c_long) -> String {
    macro_rules! names {
        ($($call:ident)*) => {
            match number {
                $($call => stringify!($call)["SYS_".len()..].to_owned(),)*
                _ => format!("the system call numbered {number}"),
            }
        };
    }
    names! {
        SYS_execveat SYS_ptrace SYS_process_vm_readv SYS_process_vm_writev SYS_pidfd_send_signal SYS_rt_sigqueueinfo
        SYS_rt_tgsigqueueinfo SYS_timer_create SYS_inotify_init SYS_inotify_init1 SYS_fanotify_init SYS_shmget SYS_shmat
        SYS_semget SYS_msgget SYS_mq_open SYS_mount SYS_umount2 SYS_chroot SYS_unshare SYS_setns SYS_reboot SYS_bpf
        SYS_settimeofday SYS_clock_settime SYS_adjtimex SYS_clock_adjtime SYS_sethostname SYS_perf_event_open
        SYS_userfaultfd SYS_futex_waitv SYS_getdents SYS_syslog SYS_keyctl
    }
}
