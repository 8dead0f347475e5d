//! Short messages between processes, through shared memory. Nothing here allocates, and all zeroes is a valid start.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::Duration;

use nix::sys::time::TimeSpec;

use crate::kernel::nanos;

/// Holds a number and a time, from when one process posts them until another takes them.
#[repr(C)]
pub(super) struct Slot {
    is_full: AtomicBool,
    number: AtomicI32,
    time: AtomicU64,
}

impl Slot {
    pub fn post(&self, number: i32, time: Duration, bell: &Bell) {
        self.number.store(number, SeqCst);
        self.time.store(nanos(time), SeqCst);
        self.is_full.store(true, SeqCst);
        bell.0.fetch_add(1, SeqCst);
        bell.futex(libc::FUTEX_WAKE, 1, Duration::ZERO);
    }

    pub fn take(&self) -> Option<(i32, Duration)> {
        self.is_full
            .swap(false, SeqCst)
            .then(|| (self.number.load(SeqCst), Duration::from_nanos(self.time.load(SeqCst))))
    }
}

/// What one process waits on for any of its slots.
#[repr(C)]
pub(super) struct Bell(AtomicU32);

impl Bell {
    /// Calls `look`, and if that finds nothing, again after a ring. It may give up before the limit.
    pub fn wait<T>(&self, limit: Duration, look: impl Fn() -> Option<T>) -> Option<T> {
        let rings = self.0.load(SeqCst);
        look().or_else(|| {
            self.futex(libc::FUTEX_WAIT, rings, limit);
            look()
        })
    }

    /// A wake ignores the limit.
    #[allow(unsafe_code)]
    fn futex(&self, operation: i32, value: u32, limit: Duration) {
        let limit: libc::timespec = *TimeSpec::from(limit).as_ref();
        // SAFETY: the word is this one's, and the limit outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, &raw const limit) };
    }
}
