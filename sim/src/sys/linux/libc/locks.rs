//! The C library's locks. glibc would wait for them with system calls that we cannot see, so each is tried for real
//! and waited for in the simulation.

use libc::{clockid_t, timespec};

use super::entries::real;
use crate::kernel::{Call, Errno, Result, Time};
use crate::sys::linux::base::glibc::{checked_owner, clock_of, writer_of};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::real::{Real, set_errno};
use crate::sys::linux::host::threads::fake_id;
use crate::sys::linux::syscall::arguments::Ptr;
use crate::sys::linux::syscall::{clocks, futex, signals};
use crate::sys::{Unpreempted, kernel, local};

/// Threads waiting for a mutex or a read-write lock. While there are none, an unlock stays out of the kernel.
static WAITING: Plain<usize> = Plain::new(0);

/// Waits once. A signal is handled, and then counts as a wake, which any caller here must tolerate.
fn wait(address: usize, call: Call, until: Option<Time>) -> Result<()> {
    match futex::wait(address, call, until) {
        Err(Errno::INTR | Errno::RESTART) => {
            signals::run_handlers();
            Ok(())
        }
        result => result,
    }
}

/// Calls a real function that takes only the lock, and never blocks.
///
/// # Safety
/// `lock` must be what the function expects. This goes for every function here.
#[inline(always)]
unsafe fn call(function: &Real, lock: usize) -> i32 {
    // SAFETY: all these functions have this signature.
    unsafe { function.get::<unsafe extern "C" fn(usize) -> i32>()(lock) }
}

/// A thread that holds a C lock is not preempted, since the simulator itself calls into SQLite and libc.
#[inline(always)]
fn count(result: i32, change: i32) -> i32 {
    if result == 0 {
        local::with(|local| local.unpreempted.set(local.unpreempted.get().saturating_add_signed(change)));
    }
    result
}

#[inline(always)]
unsafe fn acquire(attempt: &Real, lock: usize, name: Call, until: Option<Time>) -> i32 {
    loop {
        // SAFETY: the caller vouches for the lock.
        match unsafe { call(attempt, lock) } {
            libc::EBUSY => {}
            result => return count(result, 1),
        }
        // SAFETY: as above.
        let holder = unsafe { if name == Call::Mutex { checked_owner(lock) } else { writer_of(lock) } };
        if holder.is_some_and(|holder| holder == fake_id(kernel(|kernel| kernel.threads.current()))) {
            return libc::EDEADLK;
        }
        WAITING.set(WAITING.get() + 1);
        let waited = wait(lock, name, until);
        WAITING.set(WAITING.get() - 1);
        if let Err(errno) = waited {
            return errno.number();
        }
    }
}

#[inline(always)]
unsafe fn release(unlock: &Real, lock: usize) -> i32 {
    // SAFETY: the caller vouches for the lock.
    let result = count(unsafe { call(unlock, lock) }, -1);
    wake_waiters(lock);
    result
}

#[inline(always)]
fn wake_waiters(lock: usize) {
    if WAITING.get() > 0 {
        kernel(|kernel| kernel.sched().wake(futex::object_at(lock), usize::MAX));
    }
}

/// Calls `wait` with the instant that a `timespec` on this clock stands for.
fn timed(clock: clockid_t, time: Ptr<timespec>, wait: impl FnOnce(Option<Time>) -> i32) -> i32 {
    match time.timeout() {
        Ok(time) => wait(time.map(|time| clocks::instant_of(clock, time))),
        Err(errno) => errno.number(),
    }
}

fn errno_of(result: Result<()>) -> i32 {
    result.err().map_or(0, Errno::number)
}

/// Defines entry points whose whole body rests on the program having passed what the C function asks for.
macro_rules! handlers {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        pub(super) unsafe extern "C" fn $name($($parameter: $type),*) -> i32 {
            // SAFETY: the program vouches for the arguments of its call to libc.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}

handlers! {
    fn mutex_lock(mutex: usize) { acquire(&real::pthread_mutex_trylock, mutex, Call::Mutex, None) }
    fn mutex_trylock(mutex: usize) { count(call(&real::pthread_mutex_trylock, mutex), 1) }
    fn mutex_timedlock(mutex: usize, time: Ptr<timespec>) { mutex_clocklock(mutex, libc::CLOCK_REALTIME, time) }
    fn mutex_clocklock(mutex: usize, clock: clockid_t, time: Ptr<timespec>) {
        timed(clock, time, |until| acquire(&real::pthread_mutex_trylock, mutex, Call::Mutex, until))
    }
    fn mutex_unlock(mutex: usize) { release(&real::pthread_mutex_unlock, mutex) }

    fn read_lock(lock: usize) { acquire(&real::pthread_rwlock_tryrdlock, lock, Call::ReadLock, None) }
    fn write_lock(lock: usize) { acquire(&real::pthread_rwlock_trywrlock, lock, Call::WriteLock, None) }
    fn read_timedlock(lock: usize, time: Ptr<timespec>) { read_clocklock(lock, libc::CLOCK_REALTIME, time) }
    fn write_timedlock(lock: usize, time: Ptr<timespec>) { write_clocklock(lock, libc::CLOCK_REALTIME, time) }
    fn read_clocklock(lock: usize, clock: clockid_t, time: Ptr<timespec>) {
        timed(clock, time, |until| acquire(&real::pthread_rwlock_tryrdlock, lock, Call::ReadLock, until))
    }
    fn write_clocklock(lock: usize, clock: clockid_t, time: Ptr<timespec>) {
        timed(clock, time, |until| acquire(&real::pthread_rwlock_trywrlock, lock, Call::WriteLock, until))
    }
    fn try_read_lock(lock: usize) { count(call(&real::pthread_rwlock_tryrdlock, lock), 1) }
    fn try_write_lock(lock: usize) { count(call(&real::pthread_rwlock_trywrlock, lock), 1) }
    fn rwlock_unlock(lock: usize) { release(&real::pthread_rwlock_unlock, lock) }

    fn cond_wait(condition: usize, mutex: usize) { cond_clockwait(condition, mutex, libc::CLOCK_REALTIME, Ptr::NULL) }
    fn cond_timedwait(condition: usize, mutex: usize, time: Ptr<timespec>) {
        cond_clockwait(condition, mutex, clock_of(condition), time)
    }
    fn cond_clockwait(condition: usize, mutex: usize, clock: clockid_t, time: Ptr<timespec>) {
        timed(clock, time, |until| match mutex_unlock(mutex) {
            0 => {
                let result = errno_of(wait(condition, Call::Condition, until));
                mutex_lock(mutex).max(result)
            }
            error => error,
        })
    }
    fn cond_signal(condition: usize) { futex::wake(condition, 1); 0 }
    fn cond_broadcast(condition: usize) { futex::wake(condition, usize::MAX); 0 }

    fn sem_wait(semaphore: usize) { sem_timedwait(semaphore, Ptr::NULL) }
    fn sem_timedwait(semaphore: usize, time: Ptr<timespec>) { sem_clockwait(semaphore, libc::CLOCK_REALTIME, time) }
    fn sem_clockwait(semaphore: usize, clock: clockid_t, time: Ptr<timespec>) {
        let errno = timed(clock, time, |until| loop {
            if libc::sem_trywait(semaphore as _) == 0 {
                return 0;
            } else if let Err(errno) = wait(semaphore, Call::Semaphore, until) {
                return errno.number();
            }
        });
        if errno != 0 {
            set_errno(errno);
        }
        -errno.signum()
    }
    fn sem_post(semaphore: usize) {
        let result = call(&real::sem_post, semaphore);
        futex::wake(semaphore, 1);
        result
    }
}

/// A second caller would wait inside glibc, so it waits here until the first is done.
pub(super) unsafe extern "C-unwind" fn once(control: usize, routine: usize) -> i32 {
    const IN_PROGRESS: i32 = 1;
    let _whole = Unpreempted::begin();
    // SAFETY: a `pthread_once_t` is an int.
    while unsafe { (control as *const i32).read_volatile() } & IN_PROGRESS != 0 {
        WAITING.set(WAITING.get() + 1);
        let _no_limit = wait(control, Call::Once, None);
        WAITING.set(WAITING.get() - 1);
    }
    // SAFETY: this is the real function of the same name, and it has the same signature.
    let result =
        unsafe { real::pthread_once.get::<unsafe extern "C-unwind" fn(usize, usize) -> i32>()(control, routine) };
    wake_waiters(control);
    result
}
