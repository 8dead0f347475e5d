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
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { max_steps: 2_000_000, free_work: 1_000_000, longest_stall: Duration::ZERO, reorders_tasks: true }
    }
}
