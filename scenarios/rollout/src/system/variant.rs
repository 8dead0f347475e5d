//! The accepted design and the designs that were rejected.

rerace::named! {
    /// Each variant but `Accepted` is a named branch somewhere in this module's siblings.
    pub enum Variant {
        Accepted = "none",
        /// One loop starts every bot and exits at the first error.
        AbortLoop = "abort-loop",
        /// Any error during the lookup is read as "no bot".
        ErrorMeansNoBot = "error-means-no-bot",
        /// Only a release merge's own run rolls out, and only while that merge is the newest commit.
        MergeOnlyTrigger = "merge-only-trigger",
        /// Every bot is started together.
        AllAtOnce = "all-at-once",
        /// One loop with one token starts every bot and collects the failures.
        GuardedLoop = "guarded-loop",
        /// The same loop, made to wait for each repository.
        GuardedLoopWaiting = "guarded-loop-waiting",
        /// Bots are started in turn, four minutes apart.
        FixedPause = "fixed-pause",
        /// The whole workflow is in one concurrency group.
        GlobalGroup = "global-group",
        /// The matrix keeps GitHub's default of `fail-fast: true`.
        FailFast = "fail-fast",
        /// The per-repository jobs are in no concurrency group.
        NoRepoGroup = "no-repo-group",
        /// The plan reads one page of repositories.
        FirstPageOnly = "first-page-only",
    }
}
