//! What a scenario tells the kernel.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub max_steps: u64,
    /// The units of work at one instant that take no simulated time.
    pub free_work: u64,
    /// The longest that a thread may stall at an atomic operation, in simulated time.
    pub longest_stall: Duration,
    /// How long after its time is up a wait ends.
    pub timer_slack: Duration,
    pub reorders_tasks: bool,
    /// Whether a panic unwinds, and fails the run only if it escapes.
    pub allows_panics: bool,
    /// What the wall clocks read as the run begins, from the Unix epoch. With `None`, the seed picks it.
    pub start_date: Option<Duration>,
    /// If the user cannot set the limits above in code, how else to raise them.
    pub way_to_raise: Option<&'static str>,
    /// Whether the limits on steps and on busy work grow with the search's own switches, which add to both.
    pub refunds_switches: bool,
    /// Whether the user can add servers to the run.
    pub takes_servers: bool,
    /// Whether the search may stall those.
    pub stalls_servers: bool,
}

impl Settings {
    /// The most that `longest_stall` can be, so that several stalls still fit the clock.
    pub const LONGEST_STALL: Duration = Duration::from_secs(u32::MAX as u64);

    /// What to do about a limit that is too low.
    pub fn remedy(&self, limit: &str) -> String {
        self.way_to_raise.map_or_else(|| format!("raise {limit}"), str::to_owned)
    }
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            max_steps: 2_000_000,
            free_work: 1_000_000,
            longest_stall: Duration::ZERO,
            timer_slack: Duration::ZERO,
            reorders_tasks: true,
            allows_panics: false,
            start_date: None,
            way_to_raise: None,
            refunds_switches: false,
            takes_servers: false,
            stalls_servers: false,
        }
    }
}
