//! Ctrl-C, SIGTERM and SIGHUP, which end a sweep early without losing what it found.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

/// The latest signal's number, or zero.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The signal that asked this process to stop, if one did.
pub(crate) fn signal() -> Option<u8> {
    u8::try_from(SIGNAL.load(Ordering::Relaxed)).ok().filter(|&signal| signal != 0)
}

pub(crate) fn requested() -> bool {
    signal().is_some()
}

/// From now on the first signal only sets [`requested`]. A later one ends the process.
#[cfg(unix)]
pub(crate) fn catch() -> Result<(), String> {
    try_to_catch().map_err(|error| format!("cannot catch Ctrl-C: {error}"))
}

#[cfg(unix)]
fn try_to_catch() -> std::io::Result<()> {
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    /// `timeout` signals both its child and the process group, so one request may arrive twice.
    const SAME_REQUEST: Duration = Duration::from_millis(500);

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    // A hangup may come from both the terminal and the shell, so it never counts as a second request.
    for signal in [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)) {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
    }
    let end_on_repeat = move || {
        let mut first = None;
        if let Some(signal) =
            signals.forever().find(|_| first.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST)
        {
            signal_hook::low_level::exit(128 + signal);
        }
    };
    std::thread::Builder::new().name("signals".to_owned()).spawn(end_on_repeat).map(drop)
}

/// Whether this process was started with the signal ignored, as by `nohup`.
#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

#[cfg(not(unix))]
pub(crate) fn catch() -> Result<(), String> {
    Ok(())
}

/// Asks this process to stop, as SIGTERM would.
pub(crate) fn request() {
    const SIGTERM: usize = 15;
    let _ = SIGNAL.compare_exchange(0, SIGTERM, Ordering::Relaxed, Ordering::Relaxed);
}
