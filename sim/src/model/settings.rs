//! What a scenario tells the kernel.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub max_steps: u64,
    /// The units of work at one instant that take no simulated time.
    pub free_work: u64,
    /// The longest that a thread may stall at an atomic operation, in simulated time.
    pub longest_stall: Duration,
    pub reorders_tasks: bool,
    /// Whether a panic unwinds, and fails the run only if it escapes.
    pub allows_panics: bool,
    /// What the wall clocks read as the run begins, from the Unix epoch. With `None`, the seed picks it.
    pub start_date: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            max_steps: 2_000_000,
            free_work: 1_000_000,
            longest_stall: Duration::ZERO,
            reorders_tasks: true,
            allows_panics: false,
            start_date: None,
        }
    }
}
