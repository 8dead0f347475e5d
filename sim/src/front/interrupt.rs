//! Ctrl-C and SIGTERM, which end a sweep early without losing what it found.

use std::sync::atomic::{AtomicI32, Ordering};

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// The signal that asked this process to stop, if one did.
pub(crate) fn signal() -> Option<u8> {
    u8::try_from(SIGNAL.load(Ordering::Relaxed)).ok().filter(|&signal| signal != 0)
}

pub(crate) fn requested() -> bool {
    signal().is_some()
}

/// From now on the first signal only sets [`requested`]. A later one ends the process.
#[cfg(unix)]
pub(crate) fn catch() {
    use std::sync::OnceLock;
    use std::sync::atomic::AtomicU64;
    use std::time::Instant;

    /// `timeout` signals both its child and the process group, so one request may arrive twice.
    const SAME_REQUEST_MS: u64 = 500;
    static START: OnceLock<Instant> = OnceLock::new();
    static FIRST_MS: AtomicU64 = AtomicU64::new(u64::MAX);

    extern "C" fn handle(signal: libc::c_int) {
        let now = START.get().map_or(0, |start| start.elapsed().as_millis() as u64);
        let first = FIRST_MS.fetch_min(now, Ordering::Relaxed);
        if now.saturating_sub(first) > SAME_REQUEST_MS {
            // SAFETY: `_exit` is async-signal-safe.
            unsafe { libc::_exit(128 + signal) }
        }
        SIGNAL.store(signal, Ordering::Relaxed);
    }

    START.get_or_init(Instant::now);
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only reads the clock and atomics, which is async-signal-safe.
        unsafe { libc::signal(signal, handle as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
}

#[cfg(not(unix))]
pub(crate) fn catch() {}
