//! The invariants. They read the history, and share no code or constant with the rollout.

mod delivery;
mod liveness;
mod pacing;
#[cfg(test)]
mod tests;
mod tokens;
pub mod view;

use crate::history::History;
use view::View;

/// `Err` tells the first violation.
type Verdict = Result<(), String>;

/// Returns a violation unless the condition holds.
macro_rules! require {
    ($condition:expr, $($violation:tt)+) => {
        if !$condition {
            return Err(format!($($violation)+));
        }
    };
}
use require;

enum Check {
    EachRollout(fn(&View) -> Verdict),
    Whole(fn(&History) -> Verdict),
}
use Check::{EachRollout, Whole};

/// A run that breaks several fails under the first, so causes come before their consequences.
const CHECKS: [(&str, Check); 13] = [
    ("every-repository-gets-its-job", EachRollout(delivery::every_repository_gets_its_job)),
    ("no-silent-miss", EachRollout(delivery::no_silent_miss)),
    ("outcomes-are-true", EachRollout(delivery::outcomes_are_true)),
    ("one-repository-at-a-time", EachRollout(pacing::one_repository_at_a_time)),
    ("token-never-expires-in-use", EachRollout(tokens::token_never_expires_in_use)),
    ("token-is-scoped", Whole(tokens::token_is_scoped)),
    ("one-rollout-per-repository", Whole(pacing::one_rollout_per_repository)),
    ("attempts-are-bounded", EachRollout(pacing::attempts_are_bounded)),
    ("never-downgraded", Whole(delivery::never_downgraded)),
    ("every-job-ends-in-time", Whole(liveness::every_job_ends_in_time)),
    ("release-reaches-every-bot", Whole(liveness::release_reaches_every_bot)),
    ("missed-release-catches-up", Whole(liveness::missed_release_catches_up)),
    ("no-needless-rollout", EachRollout(pacing::no_needless_rollout)),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    CHECKS.iter().map(|(name, _)| *name)
}

/// Each broken check and its first violation. Every run in the history should have ended.
pub fn violations(history: &History) -> Vec<(&'static str, String)> {
    let views = View::all(history);
    let judge = |check: &Check| match check {
        Whole(check) => check(history),
        EachRollout(check) => {
            views.iter().try_for_each(|view| check(view).map_err(|why| format!("rollout {}: {why}", view.id)))
        }
    };
    CHECKS.iter().filter_map(|(name, check)| Some((*name, judge(check).err()?))).collect()
}
