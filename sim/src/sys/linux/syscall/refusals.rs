//! The system calls that would escape the simulation or block its one OS thread.

use libc::*;

use super::refuse;

/// The newer futex calls, which the libc crate does not name.
#[expect(non_upper_case_globals)]
mod futex2 {
    pub const SYS_futex_wake: i64 = 454;
    pub const SYS_futex_wait: i64 = 455;
    pub const SYS_futex_requeue: i64 = 456;
}
use futex2::*;

macro_rules! refused {
    ($($call:ident)*) => {
        /// Ends the run if this call may not be passed on to Linux.
        #[expect(non_upper_case_globals)]
        pub(super) fn check(number: c_long) {
            match number {
                $($call => refuse(&stringify!($call)["SYS_".len()..]),)*
                _ => {}
            }
        }
    };
}

refused! {
    SYS_fork SYS_vfork SYS_clone SYS_clone3 SYS_execve SYS_execveat SYS_wait4 SYS_waitid SYS_exit
    SYS_io_uring_setup SYS_io_uring_enter SYS_io_uring_register SYS_io_setup
    SYS_futex_waitv SYS_futex_wake SYS_futex_wait SYS_futex_requeue
    SYS_select SYS_pselect6 SYS_inotify_init SYS_inotify_init1 SYS_fanotify_init
    SYS_timer_create SYS_alarm SYS_setitimer
    SYS_signalfd SYS_signalfd4 SYS_pause SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_rt_sigreturn
    SYS_tkill SYS_tgkill SYS_rt_sigqueueinfo SYS_rt_tgsigqueueinfo SYS_pidfd_send_signal
    SYS_semget SYS_msgget SYS_mq_open
}

/// The step before `posix_spawn`. It would reject a simulated pipe, and the program would never get as far as the
/// refusal.
pub(in crate::sys) extern "C" fn prepare_spawn() -> i32 {
    refuse("posix_spawn")
}
