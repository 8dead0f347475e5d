//! The runner's own failures, as opposed to those of a seed.

/// Why a run could not be made at all.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[cfg_attr(native, allow(dead_code))]
    #[cfg_attr(
        sanitized,
        error("simulations cannot run under a sanitizer; build without -Zsanitizer, or skip these tests")
    )]
    #[cfg_attr(
        not(sanitized),
        error("simulations run only on x86-64 Linux with a dynamically linked glibc, and this is another target")
    )]
    UnsupportedTarget,
    #[error("cannot {doing}: {source}")]
    Io { doing: &'static str, source: std::io::Error },
    #[error("fixture {name}: {message}")]
    Fixture { name: String, message: String },
    #[error("{0}")]
    Server(String),
    #[error("the process of seed {seed} was killed from outside, as Linux does when the machine runs out of memory")]
    Killed { seed: u64 },
    #[error("the run was cancelled")]
    Cancelled,
}

impl Error {
    pub(super) fn io(doing: &'static str) -> impl FnOnce(std::io::Error) -> Error {
        move |source| Error::Io { doing, source }
    }
}
