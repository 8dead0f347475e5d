//! The account's repositories, and how long their checks take.

use std::ops::RangeInclusive;
use std::time::Duration;

use rerace::secs;

use crate::system::{Config, Variant};

pub const TEMPLATE_NAME: &str = "acme/template";
pub const INSTALLATION: u64 = 7;
pub const BOT_WORKFLOW: &str = "template-update.yml";
pub const UPDATE_BRANCH: &str = "template-update";
/// The small update whose time to merge is measured.
pub const TRIAGE: &str = "acme/triage";
/// GitHub allows no such name. It stands for any text that reaches an annotation or a summary.
pub const AWKWARD_NAME: &str = "acme/100%0A\n::error::x\r| *y* |";

/// The jobs that a pull request starts.
#[derive(Clone, Debug)]
pub struct Suite {
    pub jobs: u32,
    /// The jobs' durations are spread evenly over this range.
    pub durations: RangeInclusive<Duration>,
    /// Further jobs, each of `END_TO_END`.
    pub end_to_end: u32,
}

const END_TO_END: Duration = Duration::from_secs(12 * 60);

impl Suite {
    pub fn new(jobs: u32, shortest_s: u64, longest_s: u64) -> Self {
        Self { jobs, durations: secs(shortest_s)..=secs(longest_s), end_to_end: 0 }
    }

    /// A newcomer's checks, or those of a person's pull request.
    pub fn small() -> Self {
        Self::new(5, 30, 90)
    }

    /// Each job's duration at `percent` of its usual one, in the order in which they queue.
    pub fn durations(&self, percent: u32) -> Vec<Duration> {
        let (shortest, longest) = (*self.durations.start(), *self.durations.end());
        let steps = self.jobs.saturating_sub(1).max(1);
        // Short and long jobs alternate, so that the queue's order favours neither.
        let rank = |job: u32| if job.is_multiple_of(2) { job / 2 } else { steps - job / 2 };
        let ordinary = (0..self.jobs).map(|job| shortest + (longest - shortest) * rank(job) / steps);
        ordinary.chain((0..self.end_to_end).map(|_| END_TO_END)).map(|usual| usual * percent / 100).collect()
    }
}

/// The five consumers, fastest checks first.
pub fn consumers() -> [(&'static str, Suite); 5] {
    [
        ("acme/site", Suite::new(23, 10, 30)),
        (TRIAGE, Suite::new(24, 15, 45)),
        ("acme/app-one", Suite::new(27, 30, 120)),
        ("acme/app-two", Suite::new(28, 45, 180)),
        ("acme/devices", Suite { end_to_end: 3, ..Suite::new(30, 45, 180) }),
    ]
}

pub fn config(variant: Variant) -> Config {
    Config {
        template: TEMPLATE_NAME.to_owned(),
        installation: INSTALLATION,
        bot_workflow: BOT_WORKFLOW.to_owned(),
        update_branch: UPDATE_BRANCH.to_owned(),
        order: consumers().map(|(name, _)| name.to_owned()).into(),
        honour_retry_after: false,
        variant,
    }
}
