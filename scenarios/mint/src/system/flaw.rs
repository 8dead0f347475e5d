//! The planted flaws. Each is a small branch beside the right behaviour; search for its name to find it.

rerace::named! {
    /// One departure from the accepted design.
    pub enum Flaw {
        None = "none",
        ListInEnvVar = "list-in-env-var",
        BareUpsert = "bare-upsert",
        OrphanStamp = "orphan-stamp",
        NewLockOnly = "new-lock-only",
        UnorderedLocks = "unordered-locks",
        Score32 = "score-32",
        UnsortedList = "unsorted-list",
        /// `UnsortedList` and `Score32` together.
        UnsortedTies = "unsorted-ties",
        ObeyStalePin = "obey-stale-pin",
        ThrowOnStalePin = "throw-on-stale-pin",
        GuessOnReadFailure = "guess-on-read-failure",
        UnboundedList = "unbounded-list",
        ModuloHash = "modulo-hash",
        RestampAlways = "restamp-always",
        PrevIsStored = "prev-is-stored",
        WriterClock = "writer-clock",
        ShortGrace = "short-grace",
        StampAtBegin = "stamp-at-begin",
        CallerStamps = "caller-stamps",
        PageDeletesLocked = "page-deletes-locked",
        ReportEveryTime = "report-every-time",
        CacheForever = "cache-forever",
        SilentFailure = "silent-failure",
    }
}

impl Flaw {
    pub fn keeps_typed_order(self) -> bool {
        matches!(self, Flaw::UnsortedList | Flaw::UnsortedTies)
    }

    pub fn narrows_scores(self) -> bool {
        matches!(self, Flaw::Score32 | Flaw::UnsortedTies)
    }
}
