//! Ctrl-C and SIGTERM, which end a sweep early without losing what it found.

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
pub(crate) fn catch() -> std::io::Result<()> {
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM};

    /// `timeout` signals both its child and the process group, so one request may arrive twice.
    const SAME_REQUEST: Duration = Duration::from_millis(500);

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    for signal in [SIGINT, SIGTERM] {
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

#[cfg(not(unix))]
pub(crate) fn catch() -> std::io::Result<()> {
    Ok(())
}

/// Asks a child to stop too. It may have had the same request already, from a terminal.
pub(crate) fn pass_on(child: &std::process::Child) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGTERM);
    #[cfg(not(target_os = "linux"))]
    let _ = child;
}
