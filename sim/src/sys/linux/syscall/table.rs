//! Every system call, and what becomes of it.
//!
//! A row has the call's number, the libc functions that take the same arguments, its handler, and a note if something is
//! missing. The handler's types say how each argument is decoded. glibc's other functions make their calls by a trap.

use libc::*;

use super::arguments::{Answer, Argument};
use super::{Caller, decline, note_lack, refuse};
use crate::kernel::files::flags::AT_OPEN_FILE;
use crate::kernel::{Errno, Result};

/// Decodes the arguments, which must suit the call, and answers it.
pub(in crate::sys) type Row = unsafe fn(&mut dyn Caller, [usize; 6]) -> Result<usize>;

const HERE: c_int = AT_FDCWD;
const NO_FOLLOW: c_int = AT_SYMLINK_NOFOLLOW;
const EMPTY: *const c_char = c"".as_ptr();
/// The first of the calls that Linux gained after 6.1. Programs must cope without them.
const FIRST_RECENT: c_long = 451;

/// Gives the table to another macro.
macro_rules! table {
    ($then:ident) => { $then! {
        |caller, a, b, c, d, e, f|
        simulated {
            SYS_close [close] => descriptors::close(a),
            SYS_close_range [] => descriptors::close_range(a, b, c),
            SYS_dup [dup] => descriptors::dup(a),
            SYS_dup2 [dup2] => descriptors::dup2(a, b),
            SYS_dup3 [dup3] => descriptors::dup3(a, b, c),
            SYS_fcntl [fcntl fcntl64] => descriptors::fcntl(a, b, c) "Leases and `F_NOTIFY` are refused. `SIGIO` is never sent",
            SYS_ioctl [ioctl] => descriptors::ioctl[caller](a, b, c) "Only `FIONBIO`, `FIONREAD` and close-on-exec. Nothing is a terminal",
            SYS_pipe [pipe] => descriptors::pipe(a, 0),
            SYS_pipe2 [pipe2] => descriptors::pipe(a, b),
            SYS_eventfd [] => descriptors::eventfd(a, 0),
            SYS_eventfd2 [eventfd] => descriptors::eventfd(a, b),
            SYS_memfd_create [] => descriptors::memfd_create(a, b),
            SYS_inotify_init [inotify_init] => descriptors::inotify_init(0),
            SYS_inotify_init1 [inotify_init1] => descriptors::inotify_init(a),
            SYS_inotify_add_watch [inotify_add_watch] => descriptors::inotify_add_watch(a, b, c),
            SYS_inotify_rm_watch [inotify_rm_watch] => descriptors::inotify_rm_watch(a, b),

            SYS_read [read __read_chk] => transfer::read(a, b, c),
            SYS_write [write] => transfer::write(a, b, c),
            SYS_pread64 [pread pread64] => transfer::pread(a, b, c, d),
            SYS_pwrite64 [pwrite pwrite64] => transfer::pwrite(a, b, c, d),
            SYS_readv [readv] => transfer::preadv2(a, b, c, -1_i64, 0),
            SYS_writev [writev] => transfer::pwritev2(a, b, c, -1_i64, 0),
            SYS_preadv [] => transfer::preadv(a, b, c, d),
            SYS_pwritev [] => transfer::pwritev(a, b, c, d),
            SYS_preadv2 [] => transfer::preadv2(a, b, c, d, f),
            SYS_pwritev2 [] => transfer::pwritev2(a, b, c, d, f),
            SYS_sendfile [sendfile sendfile64] => transfer::sendfile(a, b, c, d),
            SYS_copy_file_range [] => transfer::copy_file_range(a, b, c, d, e, f),
            SYS_splice [splice] => transfer::splice() "It fails with `EINVAL`, on which callers fall back to reads and writes",
            SYS_tee [] => transfer::splice() "Likewise",
            SYS_vmsplice [] => transfer::splice() "Likewise",

            SYS_poll [poll __poll_chk] => polling::poll(a, b, c),
            SYS_ppoll [] => polling::ppoll(a, b, c, d),
            SYS_select [select] => polling::select(a, b, c, d, e) "A node's descriptors begin at 256, so only its first 768 fit a set",
            SYS_pselect6 [] => polling::pselect(a, b, c, d, e, f),
            SYS_epoll_create [epoll_create] => polling::epoll_create(0),
            SYS_epoll_create1 [epoll_create1] => polling::epoll_create(a),
            SYS_epoll_ctl [epoll_ctl] => polling::epoll_ctl(a, b, c, d),
            SYS_epoll_wait [epoll_wait] => polling::epoll_wait(a, b, c, d),
            SYS_epoll_pwait [epoll_pwait] => polling::epoll_pwait(a, b, c, d, e),
            SYS_epoll_pwait2 [epoll_pwait2] => polling::epoll_pwait2(a, b, c, d, e),

            SYS_open [open open64 __open_2 __open64_2] => names::open(HERE, a, b, c),
            SYS_creat [creat creat64] => names::open(HERE, a, O_CREAT | O_WRONLY | O_TRUNC, b),
            SYS_openat [openat openat64] => names::open(a, b, c, d),
            SYS_mkdir [mkdir] => names::mkdir(HERE, a, b),
            SYS_mkdirat [mkdirat] => names::mkdir(a, b, c),
            SYS_mknod [] => names::mknod(HERE, a, b),
            SYS_mknodat [] => names::mknod(a, b, c) "As in a container, making a device gives `EPERM`",
            SYS_symlink [symlink] => names::symlink(a, HERE, b),
            SYS_symlinkat [symlinkat] => names::symlink(a, b, c),
            SYS_link [link] => names::link(HERE, a, HERE, b, 0),
            SYS_linkat [linkat] => names::link(a, b, c, d, e),
            SYS_unlink [unlink] => names::unlink(HERE, a, 0),
            SYS_rmdir [rmdir] => names::unlink(HERE, a, AT_REMOVEDIR),
            SYS_unlinkat [unlinkat] => names::unlink(a, b, c),
            SYS_rename [rename] => names::rename(HERE, a, HERE, b, 0),
            SYS_renameat [renameat] => names::rename(a, b, c, d, 0),
            SYS_renameat2 [] => names::rename(a, b, c, d, e),
            SYS_readlink [readlink __readlink_chk] => names::readlink(HERE, a, b, c),
            SYS_readlinkat [readlinkat] => names::readlink(a, b, c, d),
            SYS_getcwd [] => names::getcwd(a, b),
            SYS_chdir [chdir] => names::chdir(a),
            SYS_fchdir [fchdir] => names::fchdir(a),

            SYS_lseek [lseek lseek64] => contents::lseek(a, b, c),
            SYS_truncate [truncate truncate64] => contents::truncate(a, b),
            SYS_ftruncate [ftruncate ftruncate64] => contents::ftruncate(a, b),
            SYS_fallocate [fallocate fallocate64] => contents::fallocate(a, b, c, d) "Collapsing or inserting a range gives `EOPNOTSUPP`",
            SYS_fsync [fsync] => contents::fsync(a, false),
            SYS_fdatasync [fdatasync] => contents::fsync(a, true),
            SYS_syncfs [] => contents::syncfs(a),
            SYS_sync [] => contents::sync(),
            SYS_sync_file_range [] => contents::advise(a),
            SYS_fadvise64 [] => contents::advise(a),
            SYS_readahead [] => contents::advise(a),
            SYS_flock [flock] => locks::flock(a, b),

            SYS_stat [stat stat64] => status::stat(HERE, a, b, 0),
            SYS_lstat [lstat lstat64] => status::stat(HERE, a, b, NO_FOLLOW),
            SYS_fstat [fstat fstat64] => status::fstat(a, b),
            SYS_newfstatat [fstatat fstatat64] => status::stat(a, b, c, d),
            SYS_statx [statx] => status::statx(a, b, c, e),
            SYS_statfs [] => status::statfs(HERE, a, b, 0),
            SYS_fstatfs [] => status::statfs(a, EMPTY, b, AT_EMPTY_PATH),
            SYS_access [access] => status::access(HERE, a, b, 0),
            SYS_faccessat [] => status::access(a, b, c, 0),
            SYS_faccessat2 [] => status::access(a, b, c, d),
            SYS_getdents64 [] => status::getdents(a, b, c),

            SYS_chmod [chmod] => attributes::chmod(HERE, a, b, 0),
            SYS_fchmod [fchmod] => attributes::chmod(a, EMPTY, b, AT_OPEN_FILE),
            SYS_fchmodat [] => attributes::chmod(a, b, c, 0),
            SYS_chown [chown] => attributes::chown(HERE, a, b, c, 0),
            SYS_lchown [lchown] => attributes::chown(HERE, a, b, c, NO_FOLLOW),
            SYS_fchown [fchown] => attributes::chown(a, EMPTY, b, c, AT_OPEN_FILE),
            SYS_fchownat [fchownat] => attributes::chown(a, b, c, d, e),
            SYS_utime [] => attributes::utime(a, b),
            SYS_utimes [utimes] => attributes::utimes(HERE, a, b),
            SYS_futimesat [] => attributes::utimes(a, b, c),
            SYS_utimensat [utimensat] => attributes::utimensat(a, b, c, d),
            SYS_getxattr [] => attributes::getxattr(HERE, a, 0, b, c, d),
            SYS_lgetxattr [] => attributes::getxattr(HERE, a, NO_FOLLOW, b, c, d),
            SYS_fgetxattr [] => attributes::getxattr(a, EMPTY, AT_OPEN_FILE, b, c, d),
            SYS_listxattr [] => attributes::listxattr(HERE, a, 0, b, c),
            SYS_llistxattr [] => attributes::listxattr(HERE, a, NO_FOLLOW, b, c),
            SYS_flistxattr [] => attributes::listxattr(a, EMPTY, AT_OPEN_FILE, b, c),
            SYS_setxattr [] => attributes::setxattr(HERE, a, 0, b, c, d, e) "Only `user.` attributes exist, and the machine's files have none",
            SYS_lsetxattr [] => attributes::setxattr(HERE, a, NO_FOLLOW, b, c, d, e),
            SYS_fsetxattr [] => attributes::setxattr(a, EMPTY, AT_OPEN_FILE, b, c, d, e),
            SYS_removexattr [] => attributes::removexattr(HERE, a, 0, b),
            SYS_lremovexattr [] => attributes::removexattr(HERE, a, NO_FOLLOW, b),
            SYS_fremovexattr [] => attributes::removexattr(a, EMPTY, AT_OPEN_FILE, b),

            SYS_socket [socket] => sockets::socket[caller](a, b, c) "Only streams and datagrams, over IPv4, IPv6 and unix sockets",
            SYS_socketpair [socketpair] => sockets::socketpair[caller](a, b, c, d) "A pair can be of `SOCK_SEQPACKET` too",
            SYS_bind [bind] => sockets::bind(a, b, c),
            SYS_listen [listen] => sockets::listen(a, b),
            SYS_accept [accept] => sockets::accept(a, b, c, 0),
            SYS_accept4 [accept4] => sockets::accept(a, b, c, d),
            SYS_connect [connect] => sockets::connect(a, b, c),
            SYS_shutdown [shutdown] => sockets::shutdown(a, b),
            SYS_getsockname [getsockname] => sockets::name(a, b, c, false),
            SYS_getpeername [getpeername] => sockets::name(a, b, c, true),
            SYS_getsockopt [getsockopt] => options::get(a, b, c, d, e),
            SYS_setsockopt [setsockopt] => options::set(a, b, c, d, e) "Multicast, filters, low-water marks and passing credentials are refused",
            SYS_sendto [sendto] => transfer::sendto(a, b, c, d, e, f) "Urgent data and TCP Fast Open are refused",
            SYS_recvfrom [recvfrom] => transfer::recvfrom(a, b, c, d, e, f) "Urgent data and the error queue are refused",
            SYS_sendmsg [sendmsg] => messages::sendmsg(a, b, c) "Sending credentials is refused, and so is a descriptor in a datagram",
            SYS_recvmsg [recvmsg] => messages::recvmsg(a, b, c),
            SYS_sendmmsg [sendmmsg] => messages::sendmmsg(a, b, c, d),
            SYS_recvmmsg [recvmmsg] => messages::recvmmsg(a, b, c, d, e),

            SYS_brk [] => memory::brk[caller](a),
            SYS_mmap [mmap mmap64] => memory::mmap[caller](a, b, c, d, e, f),
            SYS_munmap [munmap] => memory::munmap[caller](a, b),
            SYS_mremap [] => memory::mremap[caller](a, b, c, d, e),
            SYS_mprotect [] => memory::mprotect[caller](a, b, c),
            SYS_madvise [] => memory::madvise[caller](a, b, c),
            SYS_msync [] => memory::msync(a, b, c),
            SYS_shmget [] => segments::shmget(a, b, c),
            SYS_shmat [] => segments::shmat[caller](a, b, c),
            SYS_shmdt [] => segments::shmdt[caller](a),
            SYS_shmctl [] => segments::shmctl(a, b, c) "Only `IPC_STAT` and `IPC_RMID`",
            SYS_mlock [] => memory::mlock(),
            SYS_mlock2 [] => memory::mlock(),
            SYS_munlock [] => memory::mlock(),
            SYS_mlockall [] => memory::mlock(),
            SYS_munlockall [] => memory::mlock(),

            SYS_clock_gettime [] => clocks::clock_gettime(a, b),
            SYS_clock_getres [] => clocks::clock_getres(a, b),
            SYS_gettimeofday [] => clocks::gettimeofday(a),
            SYS_time [time] => clocks::time(a),
            SYS_times [] => clocks::times(a),
            SYS_getrusage [] => clocks::getrusage(b) "It gives simulated time as the time used, and zero for the rest",
            SYS_nanosleep [nanosleep] => clocks::sleep(CLOCK_MONOTONIC, 0, a, b),
            SYS_clock_nanosleep [] => clocks::sleep(a, b, c, d),
            SYS_timerfd_create [timerfd_create] => timers::timerfd_create(a, b),
            SYS_timerfd_settime [timerfd_settime] => timers::timerfd_settime(a, b, c, d),
            SYS_timerfd_gettime [timerfd_gettime] => timers::timerfd_settime(a, 0, 0, b),
            SYS_alarm [alarm] => timers::alarm(a),
            SYS_setitimer [setitimer] => timers::setitimer(a, b, c) "The two timers of processor time never ring",
            SYS_getitimer [] => timers::setitimer(a, 0, b),
            SYS_timer_create [] => timers::timer_create(a, b, c),
            SYS_timer_settime [] => timers::timer_settime(a, b, c, d),
            SYS_timer_gettime [] => timers::timer_settime(a, 0, 0, b),
            SYS_timer_getoverrun [] => timers::timer_getoverrun(a),
            SYS_timer_delete [] => timers::timer_delete(a),
            SYS_futex [] => futex::futex(a, b, c, d, f) "Only waits and wakes. Locks that lend their priority are refused",
            SYS_set_robust_list [] => futex::set_robust_list(a) "Only a program's robust locks outlive their owner",

            SYS_rt_sigaction [] => signals::sigaction(a, b, c),
            SYS_rt_sigprocmask [] => signals::sigprocmask(a, b, c),
            SYS_rt_sigpending [] => signals::sigpending(a),
            SYS_rt_sigsuspend [] => signals::sigsuspend(a),
            SYS_pause [pause] => signals::sigsuspend(0),
            SYS_rt_sigtimedwait [] => signals::sigtimedwait(a, b, c),
            SYS_rt_sigreturn [] => signals::sigreturn[caller](),
            SYS_sigaltstack [sigaltstack] => signals::sigaltstack[caller](a, b) "A node's handlers run on the thread's own stack, or on the simulator's",
            SYS_signalfd [] => signals::signalfd(a, b, 0),
            SYS_signalfd4 [] => signals::signalfd(a, b, d),
            SYS_kill [kill] => signals::kill(a, b) "Stopping a node is refused, and so is signalling one on another node",
            SYS_tkill [] => signals::tgkill(0, a, b, 0),
            SYS_tgkill [] => signals::tgkill(a, b, c, 0),
            SYS_rt_sigqueueinfo [] => signals::sigqueue(a, b, c),
            SYS_rt_tgsigqueueinfo [] => signals::tgkill(a, b, c, d),

            SYS_clone [] => process::clone[caller](a, b, c, d, e) "Only in a program, and only as a thread, a `fork` or a `vfork`. A node can use `posix_spawn`",
            SYS_fork [] => process::clone[caller](SIGCHLD, 0, 0, 0, 0),
            SYS_vfork [] => process::clone[caller](CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0),
            SYS_execve [] => process::execve[caller](a, b, c) "Only in a program",
            SYS_exit [] => process::exit[caller](a, false),
            SYS_exit_group [] => process::exit[caller](a, true) "In a node it fails the seed",
            SYS_wait4 [] => children::wait4(a, b, c, d) "A child's use of resources reads as zero",
            SYS_waitid [] => children::waitid(a, b, c, d, e),
            SYS_pidfd_open [] => children::pidfd_open(a, b),
            SYS_pidfd_send_signal [] => children::pidfd_send_signal(a, b, c, d),
            SYS_getpid [getpid] => process::getpid(),
            SYS_getppid [getppid] => process::getppid(),
            SYS_gettid [gettid] => process::gettid(),
            SYS_set_tid_address [] => process::set_tid_address(a),
            SYS_getpgrp [] => process::getpgid(0),
            SYS_getpgid [] => process::getpgid(a),
            SYS_setpgid [] => process::setpgid(a, b),
            SYS_getsid [] => process::getsid(a),
            SYS_setsid [] => process::setsid(),
            SYS_umask [umask] => process::umask(a),
            SYS_getrlimit [] => process::prlimit(0, a, 0, b),
            SYS_setrlimit [] => process::prlimit(0, a, b, 0),
            SYS_prlimit64 [] => process::prlimit(a, b, c, d) "Only the limits on descriptors and on a file's length have an effect",
            SYS_prctl [] => process::prctl(a, b) "A thread's name, the parent-death signal, taking in orphans, and options that change no result",
            SYS_arch_prctl [] => process::arch_prctl[caller](a, b),

            SYS_getuid [getuid] => identity::get_id(false, 0),
            SYS_geteuid [geteuid] => identity::get_id(false, 1),
            SYS_getgid [] => identity::get_id(true, 0),
            SYS_getegid [] => identity::get_id(true, 1),
            SYS_getresuid [] => identity::get_ids(false, a, b, c),
            SYS_getresgid [] => identity::get_ids(true, a, b, c),
            SYS_setuid [setuid] => identity::set_id(false, a),
            SYS_setgid [setgid] => identity::set_id(true, a),
            SYS_setreuid [setreuid] => identity::set_two_ids(false, a, b),
            SYS_setregid [setregid] => identity::set_two_ids(true, a, b),
            SYS_setresuid [setresuid] => identity::set_ids(false, a, b, c),
            SYS_setresgid [setresgid] => identity::set_ids(true, a, b, c),
            SYS_getgroups [] => identity::getgroups(a, b),
            SYS_setgroups [setgroups] => identity::setgroups(a, b),
            SYS_getrandom [] => identity::getrandom(a, b),
            SYS_uname [uname] => identity::uname(a),
            SYS_sysinfo [] => identity::sysinfo(a),

            SYS_sched_yield [sched_yield] => scheduling::sched_yield(),
            SYS_sched_getaffinity [] => scheduling::sched_getaffinity(a, b, c),
            SYS_sched_setaffinity [sched_setaffinity] => scheduling::sched_setaffinity(a, b, c),
            SYS_sched_getscheduler [sched_getscheduler] => scheduling::sched_getscheduler(a),
            SYS_sched_setscheduler [sched_setscheduler] => scheduling::sched_setscheduler(a, b, c),
            SYS_sched_getparam [sched_getparam] => scheduling::sched_getparam(a, b),
            SYS_sched_setparam [sched_setparam] => scheduling::sched_setparam(a, b),
            SYS_sched_get_priority_min [] => scheduling::priority_bound(a, 1),
            SYS_sched_get_priority_max [] => scheduling::priority_bound(a, 99),
            SYS_getpriority [] => scheduling::getpriority(a, b),
            SYS_setpriority [setpriority] => scheduling::setpriority(a, b, c),
            SYS_ioprio_get [] => scheduling::io_priority(),
            SYS_ioprio_set [] => scheduling::io_priority() "It has no effect, and is not read back",
            SYS_getcpu [] => scheduling::getcpu(a, b),
        }
        // Their callers have a fallback, so they fail with `ENOSYS`.
        absent {
            SYS_clone3 SYS_rseq SYS_membarrier SYS_openat2 SYS_mincore SYS_get_mempolicy SYS_set_mempolicy
            SYS_mbind SYS_seccomp SYS_capget SYS_capset SYS_landlock_create_ruleset SYS_pkey_alloc SYS_sched_getattr
            SYS_sched_setattr SYS_personality SYS_name_to_handle_at SYS_get_robust_list
        }
        // A server does without these, and is given `ENOSYS`. A test is refused.
        declined { SYS_io_uring_setup SYS_io_setup }
        refused {
            SYS_execveat SYS_ptrace SYS_process_vm_readv SYS_process_vm_writev
            SYS_io_uring_enter SYS_io_uring_register SYS_futex_waitv SYS_fanotify_init SYS_getdents
            SYS_semget SYS_msgget SYS_mq_open SYS_mount SYS_umount2 SYS_chroot SYS_unshare SYS_setns
            SYS_reboot SYS_bpf SYS_settimeofday SYS_clock_settime SYS_adjtimex SYS_clock_adjtime SYS_sethostname
            SYS_perf_event_open SYS_userfaultfd SYS_syslog SYS_keyctl SYS_setfsuid SYS_setfsgid
        }
    }};
}
pub(in crate::sys) use table;

/// As in `read`.
fn name(constant: &str) -> &str {
    &constant["SYS_".len()..]
}

macro_rules! rows {
    (
        |$caller:ident, $a:ident, $b:ident, $c:ident, $d:ident, $e:ident, $f:ident|
        simulated { $(
            $number:ident [$($function:ident)*] => $module:ident::$handler:ident $([$passed:ident])? ($($argument:expr),*) $($note:literal)?,
        )* }
        absent { $($absent:ident)* }
        declined { $($declined:ident)* }
        refused { $($refused:ident)* }
    ) => {
        /// A [`Row`] for each call that is simulated, under the name of its number.
        #[expect(non_snake_case)]
        #[allow(unused_variables, unused_unsafe, clippy::unnecessary_cast)]
        pub(in crate::sys) mod rows {
            use super::*;
            $(#[cfg_attr(debug_assertions, inline)]
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub(in crate::sys) unsafe fn $number($caller: &mut dyn Caller, [$a, $b, $c, $d, $e, $f]: [usize; 6]) -> Result<usize> {
                // SAFETY: the program vouches for the arguments of its own call.
                crate::sys::linux::syscall::$module::$handler($($passed,)? $(unsafe { Argument::decode(($argument) as usize) }?),*).encode()
            })*
        }

        #[expect(non_upper_case_globals)]
        pub(in crate::sys) fn row_of(number: c_long) -> Row {
            match number {
                $($number => rows::$number,)*
                $($absent => |_, _| lacks(name(stringify!($absent)), $absent),)*
                $($declined => |caller, _| Err(decline(caller, name(stringify!($declined)), Errno::NOSYS)),)*
                $($refused => |_, _| refuse(name(stringify!($refused))),)*
                FIRST_RECENT.. => |_, _| Err(Errno::NOSYS),
                _ => refuse(format_args!("the system call numbered {number}")),
            }
        }

        /// The part of the manual that lists them all.
        #[cfg(test)]
        fn listing() -> String {
            let list = |calls: &[&str]| Vec::from_iter(calls.iter().map(|call| format!("`{}`", name(call)))).join(", ");
            let notes: &[(&str, &str)] = &[$($((stringify!($number), $note),)?)*];
            let notes = String::from_iter(notes.iter().map(|(call, note)| format!("| `{}` | {note} |\n", name(call))));
            format!(
                "These are simulated: {}.\n\n| Call | What is missing |\n|---|---|\n{notes}\n\
                 These fail with `ENOSYS`, since their callers have a fallback, and so does any that Linux gained after 6.1: {}.\n\n\
                 These fail with `ENOSYS` in a server, and are refused in a node or a test: {}.\n\n\
                 Any other is refused, such as {}.\n",
                list(&[$(stringify!($number)),*]),
                list(&[$(stringify!($absent)),*]),
                list(&[$(stringify!($declined)),*]),
                list(&[$(stringify!($refused)),*]),
            )
        }
    };
}
table!(rows);

fn lacks(call: &str, number: c_long) -> Result<usize> {
    // glibc and the runtimes try these in every run.
    if ![SYS_clone3, SYS_rseq, SYS_membarrier].contains(&number) {
        note_lack(call);
    }
    Err(Errno::NOSYS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_what_the_table_has() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/system-calls.md")).unwrap();
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words(&manual).ends_with(&words(&super::listing())), "it should end with:\n\n{}", super::listing());
    }
}
