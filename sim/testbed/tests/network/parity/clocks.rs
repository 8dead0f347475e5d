//! Clocks and sleeps. Only lower bounds are demanded, since a real machine may be slow.

use std::ptr::null_mut;
use std::time::{Duration, Instant, SystemTime};

use libc::*;
use rerace::ms;

use super::{checked, errno};

parity!(every_sleep_lasts_at_least_as_long_as_asked, the_wall_clocks_agree, bad_times_are_refused);

pub fn read(clock: clockid_t) -> Duration {
    let mut time = spec(Duration::ZERO);
    // SAFETY: the time is a local.
    assert_eq!(unsafe { clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn spec(time: Duration) -> timespec {
    timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() }
}

/// What the clock will show in 2 ms.
pub fn soon(clock: clockid_t) -> timespec {
    spec(read(clock) + ms(2))
}

/// Demands that a wait of 2 ms does not end early.
#[track_caller]
pub fn lasting<T>(wait: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = wait();
    assert!(start.elapsed() >= ms(2));
    result
}

fn every_sleep_lasts_at_least_as_long_as_asked() {
    let mut interval = timeval { tv_sec: 0, tv_usec: 2000 };
    // SAFETY: each pointer is null where that is allowed, or is to a local.
    let results = unsafe {
        [
            lasting(|| nanosleep(&spec(ms(2)), null_mut())),
            lasting(|| usleep(2000)),
            lasting(|| clock_nanosleep(CLOCK_MONOTONIC, 0, &spec(ms(2)), null_mut())),
            lasting(|| clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &soon(CLOCK_MONOTONIC), null_mut())),
            lasting(|| clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &soon(CLOCK_REALTIME), null_mut())),
            lasting(|| poll(null_mut(), 0, 2)),
            lasting(|| ppoll(null_mut(), 0, &spec(ms(2)), null_mut())),
            lasting(|| select(0, null_mut(), null_mut(), null_mut(), &mut interval)),
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &spec(Duration::ZERO), null_mut()),
        ]
    };
    assert_eq!(results, [0; 9]);
    lasting(|| std::thread::sleep(ms(2)));
}

fn the_wall_clocks_agree() {
    let before = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let mut day = timeval { tv_sec: 0, tv_usec: 0 };
    // SAFETY: each pointer is null where that is allowed, or is to a local.
    let (result, seconds) = unsafe { (gettimeofday(&mut day, null_mut()), time(null_mut())) };
    let after = read(CLOCK_REALTIME);
    assert_eq!(result, 0);
    assert!((before.as_micros()..=after.as_micros()).contains(&((day.tv_sec * 1_000_000 + day.tv_usec) as u128)));
    // Linux updates this one only at each tick.
    assert!((before.as_secs() - 1..=after.as_secs()).contains(&(seconds as u64)));
}

fn bad_times_are_refused() {
    for time in [timespec { tv_sec: 0, tv_nsec: 1_000_000_000 }, timespec { tv_sec: -1, tv_nsec: 0 }] {
        // SAFETY: the time is a local, and the remainder may be null.
        unsafe {
            assert_eq!(errno(checked(nanosleep(&time, null_mut()))), EINVAL);
            assert_eq!(clock_nanosleep(CLOCK_MONOTONIC, 0, &time, null_mut()), EINVAL);
        }
    }
}
