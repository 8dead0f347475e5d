//! The mistakes that can be planted in the SQLite provider, to prove that the contract's checks find them.

/// A deliberate mistake in how instances are leased. Only
/// [`SqliteFactory::with_planted_flaw`](super::SqliteFactory::with_planted_flaw) switches one on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// Acknowledge checks its token, then commits in a later transaction.
    CheckThenCommit,
    /// Renewal overwrites the lease's end.
    RenewalShortens,
    /// Renewal of a released token is refused, but locks its messages again.
    RenewalRelocks,
    /// A displaced token's renewal moves the new owner's lease.
    RenewalIgnoresToken,
    /// Renewal reports success and leaves the lease as it was.
    RenewalDoesNothing,
    /// History commits in one transaction, new work and deletions in a second.
    PartialAck,
    /// Acknowledge deletes messages that arrived after the fetch too.
    AckDeletesUnfetched,
    /// A displaced token's abandon releases the new owner's lease.
    AbandonIgnoresToken,
    /// Fetch sees a free instance, then locks it in a later transaction without looking again.
    FetchThenLock,
    /// A takeover hands out the previous owner's token.
    ReusedToken,
    /// A commit does not wait for the disk. Only a power cut shows it.
    UnsyncedCommits,
}

impl Flaw {
    /// Every flaw.
    pub const ALL: &[Flaw] = &[
        Self::CheckThenCommit,
        Self::RenewalShortens,
        Self::RenewalRelocks,
        Self::RenewalIgnoresToken,
        Self::RenewalDoesNothing,
        Self::PartialAck,
        Self::AckDeletesUnfetched,
        Self::AbandonIgnoresToken,
        Self::FetchThenLock,
        Self::ReusedToken,
        Self::UnsyncedCommits,
    ];

    /// Its name on the command line, such as `check-then-commit`.
    pub fn name(self) -> &'static str {
        match self {
            Self::CheckThenCommit => "check-then-commit",
            Self::RenewalShortens => "renewal-shortens",
            Self::RenewalRelocks => "renewal-relocks",
            Self::RenewalIgnoresToken => "renewal-ignores-token",
            Self::RenewalDoesNothing => "renewal-does-nothing",
            Self::PartialAck => "partial-ack",
            Self::AckDeletesUnfetched => "ack-deletes-unfetched",
            Self::AbandonIgnoresToken => "abandon-ignores-token",
            Self::FetchThenLock => "fetch-then-lock",
            Self::ReusedToken => "reused-token",
            Self::UnsyncedCommits => "unsynced-commits",
        }
    }
}

impl rerace::Named for Flaw {
    fn named() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.iter().map(|&flaw| (flaw.name(), flaw))
    }
}
