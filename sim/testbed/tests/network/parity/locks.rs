//! Futexes, and the C library's mutexes, condition variables, read-write locks and semaphores.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr, thread};

use libc::*;
use rerace::ms;

use super::clocks::{lasting, soon, spec};
use super::{checked, errno};

parity!(
    a_futex_wait_checks_its_word_and_times_out,
    a_futex_wake_counts_those_it_woke,
    a_mutex_excludes_and_times_out,
    a_recursive_mutex_knows_its_owner,
    a_lock_that_checks_refuses_its_own_holder,
    a_condition_hands_over_every_item,
    a_broadcast_wakes_everyone,
    a_condition_times_out_on_its_own_clock,
    readers_share_and_a_writer_excludes,
    a_semaphore_counts,
    once_makes_later_callers_wait,
);

/// An object of the C library.
struct C<T>(UnsafeCell<T>);

// SAFETY: these objects are made to be shared, and are reached only through their own functions.
unsafe impl<T> Sync for C<T> {}

impl<T> C<T> {
    /// All zeroes, which is also how glibc spells the static initialisers.
    fn new() -> C<T> {
        // SAFETY: each of these C types is an array of bytes.
        C(UnsafeCell::new(unsafe { std::mem::zeroed() }))
    }

    fn get(&self) -> *mut T {
        self.0.get()
    }
}

/// Calls a C function on objects that outlive the call.
macro_rules! c {
    ($call:expr) => {
        // SAFETY: every object is initialised before use, and stays in place until its threads are joined.
        unsafe { $call }
    };
}

unsafe extern "C" {
    fn pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> i32;
    fn pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, time: *const timespec) -> i32;
}

fn elsewhere<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(body).join().unwrap())
}

fn futex(word: &AtomicU32, operation: i32, value: u32, time: Option<&timespec>) -> io::Result<i64> {
    let time = time.map_or(ptr::null(), ptr::from_ref);
    checked(c!(syscall(SYS_futex, word.as_ptr(), operation | FUTEX_PRIVATE_FLAG, value, time, 0, u32::MAX)))
}

fn a_futex_wait_checks_its_word_and_times_out() {
    let word = AtomicU32::new(1);
    assert_eq!(errno(futex(&word, FUTEX_WAIT, 0, None)), EAGAIN);
    assert_eq!(lasting(|| errno(futex(&word, FUTEX_WAIT, 1, Some(&spec(ms(2)))))), ETIMEDOUT);
    for (flag, clock) in [(0, CLOCK_MONOTONIC), (FUTEX_CLOCK_REALTIME, CLOCK_REALTIME)] {
        assert_eq!(lasting(|| errno(futex(&word, FUTEX_WAIT_BITSET | flag, 1, Some(&soon(clock))))), ETIMEDOUT);
    }
    assert_eq!(errno(futex(&word, FUTEX_WAIT, 1, Some(&timespec { tv_sec: 0, tv_nsec: -1 }))), EINVAL);
}

fn a_futex_wake_counts_those_it_woke() {
    let word = AtomicU32::new(0);
    assert_eq!(futex(&word, FUTEX_WAKE, 1, None).unwrap(), 0);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(futex(&word, FUTEX_WAIT, 0, None).unwrap(), 0));
        }
        let mut woken = 0;
        while woken < 3 {
            thread::sleep(ms(1));
            let count = futex(&word, FUTEX_WAKE, 2, None).unwrap();
            assert!(count <= 2);
            woken += count;
        }
        assert_eq!(woken, 3);
    });
}

fn a_mutex_excludes_and_times_out() {
    let (mutex, count) = (C::new(), AtomicU32::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(c!(pthread_mutex_lock(mutex.get())), 0);
                let seen = count.load(SeqCst);
                assert_eq!(elsewhere(|| c!(pthread_mutex_trylock(mutex.get()))), EBUSY);
                let timed = || lasting(|| c!(pthread_mutex_timedlock(mutex.get(), &soon(CLOCK_REALTIME))));
                assert_eq!(elsewhere(timed), ETIMEDOUT);
                count.store(seen + 1, SeqCst);
                assert_eq!(c!(pthread_mutex_unlock(mutex.get())), 0);
            });
        }
    });
    assert_eq!(count.into_inner(), 3);
}

fn a_recursive_mutex_knows_its_owner() {
    let (mutex, attributes) = (C::new(), C::new());
    c!(pthread_mutexattr_init(attributes.get()));
    c!(pthread_mutexattr_settype(attributes.get(), PTHREAD_MUTEX_RECURSIVE));
    c!(pthread_mutex_init(mutex.get(), attributes.get()));
    assert_eq!([(); 2].map(|()| c!(pthread_mutex_lock(mutex.get()))), [0; 2]);
    assert_eq!(
        elsewhere(|| c!([pthread_mutex_trylock(mutex.get()), pthread_mutex_unlock(mutex.get())])),
        [EBUSY, EPERM]
    );
    assert_eq!([(); 3].map(|()| c!(pthread_mutex_unlock(mutex.get()))), [0, 0, EPERM]);
}

fn a_lock_that_checks_refuses_its_own_holder() {
    let check = || {
        let (mutex, attributes, lock) = (C::new(), C::new(), C::new());
        c!(pthread_mutexattr_init(attributes.get()));
        c!(pthread_mutexattr_settype(attributes.get(), PTHREAD_MUTEX_ERRORCHECK));
        c!(pthread_mutex_init(mutex.get(), attributes.get()));
        assert_eq!([(); 2].map(|()| c!(pthread_mutex_lock(mutex.get()))), [0, EDEADLK]);
        assert_eq!(elsewhere(|| c!(pthread_mutex_timedlock(mutex.get(), &soon(CLOCK_REALTIME)))), ETIMEDOUT);
        assert_eq!([(); 2].map(|()| c!(pthread_rwlock_wrlock(lock.get()))), [0, EDEADLK]);
        assert_eq!(c!([pthread_rwlock_rdlock(lock.get()), pthread_rwlock_tryrdlock(lock.get())]), [EDEADLK, EBUSY]);
        assert_eq!(c!([pthread_rwlock_unlock(lock.get()), pthread_mutex_unlock(mutex.get())]), [0; 2]);
    };
    check();
    elsewhere(check);
}

/// Waits under the mutex until `ready`, and then calls `act` while still holding it.
fn when(mutex: &C<pthread_mutex_t>, condition: &C<pthread_cond_t>, ready: impl Fn() -> bool, act: impl FnOnce()) {
    c!(pthread_mutex_lock(mutex.get()));
    while !ready() {
        assert_eq!(c!(pthread_cond_wait(condition.get(), mutex.get())), 0);
        assert_eq!(c!(pthread_mutex_trylock(mutex.get())), EBUSY);
    }
    act();
    c!(pthread_mutex_unlock(mutex.get()));
}

fn a_condition_hands_over_every_item() {
    let (mutex, filled, emptied, slot) = (C::new(), C::new(), C::new(), AtomicU32::new(0));
    let mut taken = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for item in 1..=20 {
                when(&mutex, &emptied, || slot.load(SeqCst) == 0, || slot.store(item, SeqCst));
                c!(pthread_cond_signal(filled.get()));
            }
        });
        for _ in 0..20 {
            when(&mutex, &filled, || slot.load(SeqCst) != 0, || taken.push(slot.swap(0, SeqCst)));
            c!(pthread_cond_signal(emptied.get()));
        }
    });
    assert_eq!(taken, Vec::from_iter(1..=20));
}

fn a_broadcast_wakes_everyone() {
    let (mutex, condition, state) = (C::new(), C::new(), AtomicU32::new(0));
    let count = || assert!(state.fetch_add(1, SeqCst) > 0);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| when(&mutex, &condition, || state.load(SeqCst) > 0, count));
        }
        thread::sleep(ms(1));
        when(&mutex, &condition, || true, || state.store(1, SeqCst));
        c!(pthread_cond_broadcast(condition.get()));
    });
    assert_eq!(state.into_inner(), 4);
}

fn a_condition_times_out_on_its_own_clock() {
    for clock in [CLOCK_REALTIME, CLOCK_MONOTONIC] {
        let (mutex, condition, attributes) = (C::new(), C::new(), C::new());
        c!(pthread_condattr_init(attributes.get()));
        c!(pthread_condattr_setclock(attributes.get(), clock));
        c!(pthread_cond_init(condition.get(), attributes.get()));
        c!(pthread_mutex_lock(mutex.get()));
        let start = std::time::Instant::now();
        assert_eq!(lasting(|| c!(pthread_cond_timedwait(condition.get(), mutex.get(), &soon(clock)))), ETIMEDOUT);
        assert!(start.elapsed().as_secs() < 86_400, "the two clocks are years apart");
        assert_eq!(c!([pthread_mutex_trylock(mutex.get()), pthread_mutex_unlock(mutex.get())]), [EBUSY, 0]);
        assert_eq!(c!(pthread_cond_destroy(condition.get())), 0);
    }
}

fn readers_share_and_a_writer_excludes() {
    let (lock, value) = (C::new(), AtomicU32::new(0));
    let unlock = || assert_eq!(c!(pthread_rwlock_unlock(lock.get())), 0);
    assert_eq!(c!(pthread_rwlock_rdlock(lock.get())), 0);
    elsewhere(|| {
        assert_eq!(c!(pthread_rwlock_tryrdlock(lock.get())), 0);
        unlock();
        assert_eq!(c!(pthread_rwlock_trywrlock(lock.get())), EBUSY);
        assert_eq!(lasting(|| c!(pthread_rwlock_timedwrlock(lock.get(), &soon(CLOCK_REALTIME)))), ETIMEDOUT);
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(c!(pthread_rwlock_wrlock(lock.get())), 0);
            assert_eq!(value.swap(2, SeqCst), 1, "the reader was done");
            let timed = || lasting(|| c!(pthread_rwlock_timedrdlock(lock.get(), &soon(CLOCK_REALTIME))));
            assert_eq!(elsewhere(timed), ETIMEDOUT);
            unlock();
        });
        thread::sleep(ms(1));
        value.store(1, SeqCst);
        unlock();
    });
    assert_eq!(value.into_inner(), 2);
}

fn a_semaphore_counts() {
    let (semaphore, posted) = (C::new(), AtomicU32::new(0));
    c!(sem_init(semaphore.get(), 0, 1));
    assert_eq!(c!(sem_wait(semaphore.get())), 0);
    assert_eq!(errno(checked(c!(sem_trywait(semaphore.get())))), EAGAIN);
    assert_eq!(lasting(|| errno(checked(c!(sem_timedwait(semaphore.get(), &soon(CLOCK_REALTIME)))))), ETIMEDOUT);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(c!(sem_wait(semaphore.get())), 0);
                assert!(posted.fetch_sub(1, SeqCst) > 0);
            });
        }
        for _ in 0..3 {
            thread::sleep(ms(1));
            posted.fetch_add(1, SeqCst);
            assert_eq!(c!(sem_post(semaphore.get())), 0);
        }
    });
    assert_eq!(errno(checked(c!(sem_trywait(semaphore.get())))), EAGAIN);
}

fn once_makes_later_callers_wait() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn slowly() {
        thread::sleep(ms(2));
        RUNS.fetch_add(1, SeqCst);
    }
    let control = C::new();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!((c!(pthread_once(control.get(), slowly)), RUNS.load(SeqCst)), (0, 1)));
        }
    });
}
