//! The accepted design and the designs that were rejected.

/// Each variant but `Accepted` is a named branch somewhere in this module's siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Accepted,
    /// One loop starts every bot and exits at the first error.
    AbortLoop,
    /// Any error during the lookup is read as "no bot".
    ErrorMeansNoBot,
    /// Only a release merge's own run rolls out, and only while that merge is the newest commit.
    MergeOnlyTrigger,
    /// Every bot is started together.
    AllAtOnce,
    /// One loop with one token starts every bot and collects the failures.
    GuardedLoop,
    /// The same loop, made to wait for each repository.
    GuardedLoopWaiting,
    /// Bots are started in turn, four minutes apart.
    FixedPause,
    /// The whole workflow is in one concurrency group.
    GlobalGroup,
    /// The matrix keeps GitHub's default of `fail-fast: true`.
    FailFast,
    /// The per-repository jobs are in no concurrency group.
    NoRepoGroup,
    /// The plan reads one page of repositories.
    FirstPageOnly,
}

impl Variant {
    /// Every variant by name, the accepted design first.
    pub const ALL: [(&str, Self); 12] = [
        ("none", Self::Accepted),
        ("abort-loop", Self::AbortLoop),
        ("error-means-no-bot", Self::ErrorMeansNoBot),
        ("merge-only-trigger", Self::MergeOnlyTrigger),
        ("all-at-once", Self::AllAtOnce),
        ("guarded-loop", Self::GuardedLoop),
        ("guarded-loop-waiting", Self::GuardedLoopWaiting),
        ("fixed-pause", Self::FixedPause),
        ("global-group", Self::GlobalGroup),
        ("fail-fast", Self::FailFast),
        ("no-repo-group", Self::NoRepoGroup),
        ("first-page-only", Self::FirstPageOnly),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| *known == name).map(|(_, variant)| *variant)
    }
}
