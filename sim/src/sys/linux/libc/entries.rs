//! The libc symbols that this crate defines. Outside a simulation each one jumps straight to libc's.
//!
//! They are in one module so that they land in one object file, which the constructor at the end pulls into the link.
//! Under `--cfg madsim`, those that madsim defines are left out.

use libc::*;

use super::{folders, functions, intercepts, locks, resolver, spawn};
use crate::sys::linux::base::arch::{allocator_entry_point, entry_point};
use crate::sys::linux::base::mode::Mode;
use crate::sys::linux::base::real::{Real, look_up_early};
use crate::sys::linux::host::{heap, relaunch, threads};
use crate::sys::linux::instrument::patch;
use crate::sys::linux::syscall::refuse;
use crate::sys::linux::syscall::table::{rows, table};

macro_rules! entries {
    (
        |$a:ident, $b:ident, $c:ident, $d:ident, $e:ident, $f:ident|
        system_calls { $($(#[$call_if:meta])? $($call:ident)|+ => $number:ident($($argument:expr),*),)* }
        refused { $($refused:ident)* }
        inside_libc { $($inside:ident)* }
        simulated { $($(#[$simulated_if:meta])? $($simulated:ident)|+ => $handler:path,)* }
        even_in_real_io { $($(#[$guarded_if:meta])? $guarded:ident => $guard:path,)* }
        heap { $($($allocator:ident)|+ => $allocate:path,)* }
    ) => {
        entries!(@real $($($call)+)* $($refused)* $($inside)* $($($simulated)+)* $($guarded)* $($($allocator)+)*);
        $($(#[$call_if])? entries!(@system_call [$($call)+] |$a, $b, $c, $d, $e, $f| functions::call($number, rows::$number, [$($argument),*]));)*
        $(entries!(@system_call [$refused] |$a, $b, $c, $d, $e, $f| refuse(stringify!($refused)));)*
        $(entries!(@system_call [$inside] |$a, $b, $c, $d, $e, $f| {
            intercepts::if_trapped(stringify!($inside), &real::$inside, [$a, $b, $c, $d, $e, $f])
        });)*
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

/// An entry point for each function that the table names.
macro_rules! entries_from_table {
    (
        |$caller:ident, $a:ident, $b:ident, $c:ident, $d:ident, $e:ident, $f:ident|
        simulated { $(
            $number:ident [$($($function:ident)+)?] => $module:ident::$handler:ident $([$passed:ident])? ($($argument:expr),*) $($note:literal)?,
        )* }
        $($rest:tt)*
    ) => {
        mod from_table {
            use super::*;
            entries!(@real $($($($function)+)?)*);
            $($(entries!(@system_call [$($function)+] |$a, $b, $c, $d, $e, $f| {
                functions::call($number, rows::$number, [$a, $b, $c, $d, $e, $f])
            });)?)*
        }
    };
}
table!(entries_from_table);

/// Leaves an id as it is.
const SAME: usize = usize::MAX;

entries! {
    |a, b, c, d, e, f|
    system_calls {
        #[cfg(not(madsim))] clock_gettime => SYS_clock_gettime(a, b),
        #[cfg(not(madsim))] gettimeofday => SYS_gettimeofday(a, b),
        exit | _exit | _Exit => SYS_exit_group(a),
        send => SYS_sendto(a, b, c, d),
        recv => SYS_recvfrom(a, b, c, d),
        __recv_chk => SYS_recvfrom(a, b, c, e),
        futimens => SYS_utimensat(a, 0, b),
        seteuid => SYS_setresuid(SAME, a, SAME),
        setegid => SYS_setresgid(SAME, a, SAME),
    }
    refused {
        vfork pidfd_spawn pidfd_spawnp system popen execv execve execvp
        _Fork clone daemon forkpty execl execle execlp execvpe fexecve
        gethostbyname gethostbyname2 gethostbyname_r gethostbyname2_r gethostbyaddr gethostbyaddr_r getnameinfo getifaddrs
        getaddrinfo_a res_query res_search res_send res_nquery res_nsearch res_nsend syslog __syslog_chk
        semget msgget mq_open
        pthread_cancel pthread_barrier_wait pthread_timedjoin_np pthread_tryjoin_np pthread_clockjoin_np
        thrd_create thrd_sleep cnd_wait cnd_timedwait
    }
    inside_libc {
        fopen fopen64 freopen freopen64 remove mkstemp mkstemp64 mkdtemp tmpfile tmpfile64
        mkfifo fchmodat
        wait waitpid waitid wait3 wait4
        sigsuspend sigwait sigwaitinfo sigtimedwait signalfd killpg sigqueue pthread_kill timer_create
    }
    simulated {
        clock_nanosleep => functions::clock_nanosleep,
        pthread_getcpuclockid => functions::pthread_getcpuclockid,
        opendir => folders::opendir,
        fdopendir => folders::fdopendir,
        readdir | readdir64 => folders::readdir,
        closedir => folders::closedir,
        realpath => folders::realpath,
        usleep => functions::usleep,
        sleep => functions::sleep,
        ppoll | __ppoll_chk => functions::ppoll,
        pselect => functions::pselect,
        __recvfrom_chk => functions::recvfrom_chk,
        #[cfg(not(madsim))] gethostname => functions::gethostname,
        #[cfg(not(madsim))] sysconf => functions::sysconf,
        get_nprocs => functions::get_nprocs,
        #[cfg(not(madsim))] sched_getaffinity => functions::sched_getaffinity,
        sched_getcpu => functions::sched_getcpu,
        getpriority => functions::getpriority,
        pthread_getaffinity_np => functions::pthread_getaffinity_np,
        pthread_setaffinity_np => functions::pthread_setaffinity_np,
        pthread_getschedparam => functions::pthread_getschedparam,
        pthread_setschedparam => functions::pthread_setschedparam,
        posix_spawn => spawn::posix_spawn::<false>,
        posix_spawnp => spawn::posix_spawn::<true>,
        fork => spawn::fork,
        getaddrinfo => resolver::getaddrinfo,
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
        syscall => functions::syscall,
        #[cfg(not(madsim))] getrandom => functions::getrandom,
        #[cfg(not(madsim))] getentropy => functions::getentropy,
        arc4random => functions::arc4random,
        arc4random_uniform => functions::arc4random_uniform,
        arc4random_buf => functions::getrandom,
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
        real::ALL.iter().chain(from_table::real::ALL).copied().for_each(look_up_early);
        // SAFETY: no thread is started before `main`.
        unsafe { patch::apply() };
    }
    construct
};

/// It comes before the program's own constructors, which would otherwise run twice.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static RELAUNCH: unsafe extern "C" fn(c_int, *const *const c_char) = relaunch::if_randomised;
