//! The planted flaws. Each is a small branch beside the right behaviour; search for its name to find it.

/// One departure from the accepted design.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    None,
    ListInEnvVar,
    BareUpsert,
    OrphanStamp,
    NewLockOnly,
    UnorderedLocks,
    Score32,
    UnsortedList,
    /// `UnsortedList` and `Score32` together.
    UnsortedTies,
    ObeyStalePin,
    ThrowOnStalePin,
    GuessOnReadFailure,
    UnboundedList,
    ModuloHash,
    RestampAlways,
    PrevIsStored,
    WriterClock,
    ShortGrace,
    StampAtBegin,
    CallerStamps,
    PageDeletesLocked,
    ReportEveryTime,
    CacheForever,
    SilentFailure,
}

impl Flaw {
    /// Every flaw under its name on the command line, the default first.
    pub const NAMED: [(&str, Flaw); 24] = [
        ("none", Flaw::None),
        ("list-in-env-var", Flaw::ListInEnvVar),
        ("bare-upsert", Flaw::BareUpsert),
        ("orphan-stamp", Flaw::OrphanStamp),
        ("new-lock-only", Flaw::NewLockOnly),
        ("unordered-locks", Flaw::UnorderedLocks),
        ("score-32", Flaw::Score32),
        ("unsorted-list", Flaw::UnsortedList),
        ("unsorted-ties", Flaw::UnsortedTies),
        ("obey-stale-pin", Flaw::ObeyStalePin),
        ("throw-on-stale-pin", Flaw::ThrowOnStalePin),
        ("guess-on-read-failure", Flaw::GuessOnReadFailure),
        ("unbounded-list", Flaw::UnboundedList),
        ("modulo-hash", Flaw::ModuloHash),
        ("restamp-always", Flaw::RestampAlways),
        ("prev-is-stored", Flaw::PrevIsStored),
        ("writer-clock", Flaw::WriterClock),
        ("short-grace", Flaw::ShortGrace),
        ("stamp-at-begin", Flaw::StampAtBegin),
        ("caller-stamps", Flaw::CallerStamps),
        ("page-deletes-locked", Flaw::PageDeletesLocked),
        ("report-every-time", Flaw::ReportEveryTime),
        ("cache-forever", Flaw::CacheForever),
        ("silent-failure", Flaw::SilentFailure),
    ];

    pub fn keeps_typed_order(self) -> bool {
        matches!(self, Flaw::UnsortedList | Flaw::UnsortedTies)
    }

    pub fn narrows_scores(self) -> bool {
        matches!(self, Flaw::Score32 | Flaw::UnsortedTies)
    }
}
