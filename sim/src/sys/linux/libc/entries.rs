//! The libc symbols that this crate defines. Outside a simulation each one jumps straight to libc's.
//!
//! They are in one module so that they land in one object file, which the constructor at the end pulls into the link.
//! Under `--cfg madsim`, those that madsim defines are left out.

use libc::*;

use super::intercepts;
use crate::sys::linux::base::arch::{allocator_entry_point, entry_point};
use crate::sys::linux::base::mode::Mode;
use crate::sys::linux::base::real::{Real, look_up_early};
use crate::sys::linux::host::{heap, relaunch, threads};
use crate::sys::linux::instrument::patch;
use crate::sys::linux::syscall::{self, clocks, identity, locks, paths, refusals, resolver, scheduling};

macro_rules! entries {
    (
        |$a:ident, $b:ident, $c:ident, $d:ident, $e:ident, $f:ident|
        system_calls { $($(#[$call_if:meta])? $($call:ident)|+ => $number:ident($($argument:expr),*),)* }
        refused { $($refused:ident)* }
        simulated { $($(#[$simulated_if:meta])? $($simulated:ident)|+ => $handler:path,)* }
        even_in_real_io { $($(#[$guarded_if:meta])? $guarded:ident => $guard:path,)* }
        heap { $($($allocator:ident)|+ => $allocate:path,)* }
    ) => {
        entries!(@real $($($call)+)* $($refused)* $($($simulated)+)* $($guarded)* $($($allocator)+)*);
        $($(#[$call_if])? entries!(@system_call [$($call)+] |$a, $b, $c, $d, $e, $f| syscall::from_libc($number, [$($argument),*]));)*
        $(entries!(@system_call [$refused] |$a, $b, $c, $d, $e, $f| syscall::refuse(stringify!($refused)));)*
        $($(#[$simulated_if])? entries!(@simulated [$($simulated)+] $handler);)*
        $($(#[$guarded_if])? entry_point!(".globl" $guarded, Mode::Real, real::$guarded, $guard, "");)*
        $($(allocator_entry_point!($allocator, Mode::Kernel, real::$allocator, $allocate);)+)*
    };
    (@real $($name:ident)*) => {
        #[expect(non_upper_case_globals)]
        pub(in crate::sys) mod real {
            $(pub(in crate::sys) static $name: super::Real = super::Real::new(concat!(stringify!($name), "\0"));)*
            pub(in crate::sys) static ALL: &[&super::Real] = &[$(&$name),*];
        }
    };
    (@simulated [$($name:ident)+] $handler:path) => {
        $(entry_point!(".globl" $name, Mode::Simulated, real::$name, $handler, "");)+
    };
    (@system_call [$first:ident $($alias:ident)*] |$($parameter:ident),*| $body:expr) => {
        #[allow(non_snake_case)]
        mod $first {
            use super::*;

            #[allow(unused_variables, unused_unsafe)]
            pub unsafe extern "C" fn handler($($parameter: usize),*) -> isize {
                // SAFETY: the program vouches for the arguments of its call to libc.
                unsafe { $body }
            }
        }
        entry_point!(".globl" $first, Mode::Simulated, real::$first, self::$first::handler, "");
        $(entry_point!(".globl" $alias, Mode::Simulated, real::$alias, self::$first::handler, "");)*
    };
}

const HERE: usize = AT_FDCWD as usize;

entries! {
    |a, b, c, d, e, f|
    system_calls {
        #[cfg(not(madsim))] clock_gettime => SYS_clock_gettime(a, b),
        #[cfg(not(madsim))] gettimeofday => SYS_gettimeofday(a, b),
        time => SYS_time(a),
        nanosleep => SYS_nanosleep(a, b),
        sched_yield => SYS_sched_yield(),
        timerfd_create => SYS_timerfd_create(a, b),
        timerfd_settime => SYS_timerfd_settime(a, b, c, d),
        timerfd_gettime => SYS_timerfd_gettime(a, b),
        sched_setaffinity => SYS_sched_setaffinity(a, b, c),
        sched_getscheduler => SYS_sched_getscheduler(a),
        sched_setscheduler => SYS_sched_setscheduler(a, b, c),
        sched_getparam => SYS_sched_getparam(a, b),
        sched_setparam => SYS_sched_setparam(a, b),
        setpriority => SYS_setpriority(a, b, c),
        getpid => SYS_getpid(),
        getppid => SYS_getppid(),
        gettid => SYS_gettid(),
        uname => SYS_uname(a),
        kill => SYS_kill(a, b),
        exit | _exit | _Exit => SYS_exit_group(a),
        open | open64 | __open_2 | __open64_2 => SYS_openat(HERE, a, b, c),
        openat | openat64 => SYS_openat(a, b, c, d),
        unlink => SYS_unlinkat(HERE, a),
        readlink | __readlink_chk => SYS_readlinkat(HERE, a, b, c),
        readlinkat => SYS_readlinkat(a, b, c, d),
        lstat | lstat64 => SYS_newfstatat(HERE, a, b, AT_SYMLINK_NOFOLLOW as usize),
        statx => SYS_statx(a, b, c, d, e),
        flock => SYS_flock(a, b),
        close => SYS_close(a),
        dup => SYS_dup(a),
        dup2 => SYS_dup2(a, b),
        dup3 => SYS_dup3(a, b, c),
        fcntl | fcntl64 => SYS_fcntl(a, b, c),
        ioctl => SYS_ioctl(a, b, c),
        read | __read_chk => SYS_read(a, b, c),
        write => SYS_write(a, b, c),
        pread | pread64 => SYS_pread64(a, b, c, d),
        pwrite | pwrite64 => SYS_pwrite64(a, b, c, d),
        fsync => SYS_fsync(a),
        fdatasync => SYS_fdatasync(a),
        readv => SYS_readv(a, b, c),
        writev => SYS_writev(a, b, c),
        sendfile | sendfile64 => SYS_sendfile(a, b, c, d),
        splice => SYS_splice(a, b, c, d, e, f),
        pipe => SYS_pipe2(a),
        pipe2 => SYS_pipe2(a, b),
        eventfd => SYS_eventfd2(a, b),
        epoll_create => SYS_epoll_create1(),
        epoll_create1 => SYS_epoll_create1(a),
        epoll_ctl => SYS_epoll_ctl(a, b, c, d),
        epoll_wait | epoll_pwait => SYS_epoll_wait(a, b, c, d),
        epoll_pwait2 => SYS_epoll_pwait2(a, b, c, d),
        poll | __poll_chk => SYS_poll(a, b, c),
        ppoll | __ppoll_chk => SYS_ppoll(a, b, c),
        select => SYS_select(a, b, c, d, e),
        socket => SYS_socket(a, b, c),
        socketpair => SYS_socketpair(a, b, c, d),
        bind => SYS_bind(a, b, c),
        listen => SYS_listen(a, b),
        accept => SYS_accept4(a, b, c),
        accept4 => SYS_accept4(a, b, c, d),
        connect => SYS_connect(a, b, c),
        shutdown => SYS_shutdown(a, b),
        getsockname => SYS_getsockname(a, b, c),
        getpeername => SYS_getpeername(a, b, c),
        getsockopt => SYS_getsockopt(a, b, c, d, e),
        setsockopt => SYS_setsockopt(a, b, c, d, e),
        send => SYS_sendto(a, b, c, d),
        sendto => SYS_sendto(a, b, c, d, e, f),
        sendmsg => SYS_sendmsg(a, b, c),
        recv => SYS_recvfrom(a, b, c, d),
        __recv_chk => SYS_recvfrom(a, b, c, e),
        recvfrom => SYS_recvfrom(a, b, c, d, e, f),
        recvmsg => SYS_recvmsg(a, b, c),
        sendmmsg => SYS_sendmmsg(a, b, c, d),
        recvmmsg => SYS_recvmmsg(a, b, c, d, e),
    }
    refused {
        fork vfork posix_spawn posix_spawnp pidfd_spawn pidfd_spawnp system popen execv execve execvp
        wait waitpid waitid pause sigsuspend sigwait sigwaitinfo sigtimedwait signalfd killpg
        alarm setitimer timer_create inotify_init inotify_init1 pselect
        gethostbyname gethostbyname2 gethostbyname_r gethostbyaddr getnameinfo getifaddrs
        pthread_kill pthread_cancel pthread_barrier_wait pthread_timedjoin_np pthread_tryjoin_np
        _Fork clone daemon forkpty execl execle execlp execvpe fexecve wait3 wait4 sigqueue tgkill
        gethostbyname2_r gethostbyaddr_r getaddrinfo_a res_query res_search res_send res_nquery res_nsearch res_nsend
        syslog __syslog_chk semget msgget mq_open pthread_clockjoin_np thrd_create thrd_sleep cnd_wait cnd_timedwait
    }
    simulated {
        clock_nanosleep => clocks::clock_nanosleep,
        pthread_getcpuclockid => clocks::pthread_getcpuclockid,
        usleep => clocks::usleep,
        sleep => clocks::sleep,
        #[cfg(not(madsim))] gethostname => identity::gethostname,
        #[cfg(not(madsim))] sysconf => identity::sysconf,
        get_nprocs => identity::get_nprocs,
        #[cfg(not(madsim))] sched_getaffinity => scheduling::sched_getaffinity,
        sched_getcpu => scheduling::sched_getcpu,
        getpriority => scheduling::getpriority,
        pthread_getaffinity_np => scheduling::pthread_getaffinity_np,
        pthread_setaffinity_np => scheduling::pthread_setaffinity_np,
        pthread_getschedparam => scheduling::pthread_getschedparam,
        pthread_setschedparam => scheduling::pthread_setschedparam,
        __recvfrom_chk => syscall::recvfrom_chk,
        access => paths::access,
        opendir => paths::opendir,
        fopen => paths::fopen,
        fopen64 => paths::fopen64,
        stat => paths::stat,
        stat64 => paths::stat64,
        raise => identity::raise,
        sigaltstack => intercepts::sigaltstack,
        realpath | __realpath_chk => paths::realpath,
        canonicalize_file_name => paths::canonicalize_file_name,
        getcwd | __getcwd_chk => paths::getcwd,
        getaddrinfo => resolver::getaddrinfo,
        posix_spawn_file_actions_adddup2 => refusals::prepare_spawn,
        pthread_join => threads::pthread_join,
        pthread_detach => threads::pthread_detach,
        pthread_setname_np => threads::pthread_setname_np,
        pthread_getattr_np => threads::pthread_getattr_np,
        pthread_once => locks::once,
        pthread_mutex_lock => locks::mutex_lock,
        pthread_mutex_trylock => locks::mutex_trylock,
        pthread_mutex_timedlock => locks::mutex_timedlock,
        pthread_mutex_clocklock => locks::mutex_clocklock,
        pthread_mutex_unlock => locks::mutex_unlock,
        pthread_rwlock_rdlock => locks::read_lock,
        pthread_rwlock_wrlock => locks::write_lock,
        pthread_rwlock_timedrdlock => locks::read_timedlock,
        pthread_rwlock_timedwrlock => locks::write_timedlock,
        pthread_rwlock_clockrdlock => locks::read_clocklock,
        pthread_rwlock_clockwrlock => locks::write_clocklock,
        pthread_rwlock_tryrdlock => locks::try_read_lock,
        pthread_rwlock_trywrlock => locks::try_write_lock,
        pthread_rwlock_unlock => locks::rwlock_unlock,
        pthread_cond_wait => locks::cond_wait,
        pthread_cond_timedwait => locks::cond_timedwait,
        pthread_cond_clockwait => locks::cond_clockwait,
        pthread_cond_signal => locks::cond_signal,
        pthread_cond_broadcast => locks::cond_broadcast,
        sem_wait => locks::sem_wait,
        sem_timedwait => locks::sem_timedwait,
        sem_clockwait => locks::sem_clockwait,
        sem_post => locks::sem_post,
        _Unwind_RaiseException => intercepts::raise_exception,
    }
    even_in_real_io {
        syscall => syscall::syscall,
        #[cfg(not(madsim))] getrandom => identity::getrandom,
        #[cfg(not(madsim))] getentropy => identity::getentropy,
        arc4random => identity::arc4random,
        arc4random_uniform => identity::arc4random_uniform,
        arc4random_buf => identity::getrandom,
        pthread_create => threads::pthread_create,
    }
    heap {
        malloc => heap::malloc,
        calloc => heap::calloc,
        realloc => heap::realloc,
        free => heap::free,
        memalign | aligned_alloc => heap::memalign,
        posix_memalign => heap::posix_memalign,
        malloc_usable_size => heap::malloc_usable_size,
    }
}

/// Looks up every real function before `main`, since `dlsym` may not be called from a signal handler. A worker also
/// patches its code then.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        real::ALL.iter().copied().for_each(look_up_early);
        // SAFETY: no thread is started before `main`.
        unsafe { patch::apply() };
    }
    construct
};

/// It comes before the program's own constructors, which would otherwise run twice.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static RELAUNCH: unsafe extern "C" fn(c_int, *const *const c_char) = relaunch::if_randomised;
