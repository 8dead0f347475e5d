//! The checks. They are told what was committed and what each pod answered, and never drive the workload.

mod agreement;
mod answers;
mod audit;
mod commit;
mod reference;
#[cfg(test)]
mod tests;
mod timeline;

use std::time::Duration;

pub use answers::Answer;
pub use commit::{Commit, Times, Writer};
pub use reference::Keys;

use self::agreement::Agreement;
use self::answers::{Placements, Reports};
use self::timeline::Timeline;
use crate::system::Time;

/// No pod's clock is further than this from the database's.
pub const MAX_SKEW: Duration = Duration::from_millis(500);

/// The staleness that ordinary faults stay within, and so the guard's margin.
pub const ORDINARY_STALENESS: Duration = Duration::from_secs(50);

/// What the checks need to know of a run's configuration.
#[derive(Clone, Copy, Debug)]
pub struct CheckSettings {
    /// The grace that the fleet runs with, which a flaw may have shortened.
    pub grace: Duration,
    pub routable: Keys,
    pub self_hosted: bool,
    /// Whether a second flip late in the window is allowed to split the fleet.
    pub late_flips_excused: bool,
}

rerace::named! {
    pub enum Check {
        OrderIsIrrelevant = "order-is-irrelevant",
        AnswerFollowsRules = "answer-follows-rules",
        HighestScoreWins = "highest-score-wins",
        MinimalMovement = "minimal-movement",
        DrainCompletes = "drain-completes",
        FleetAgrees = "fleet-agrees",
        SavesAreWhole = "saves-are-whole",
        WritesSerialize = "writes-serialize",
        ChangeIsStamped = "change-is-stamped",
        StampNotBackdated = "stamp-not-backdated",
        SameValueKeepsStamp = "same-value-keeps-stamp",
        FlagsAreProtected = "flags-are-protected",
        StaleReportedOnce = "stale-reported-once",
        FleetConverges = "fleet-converges",
        WritersNeverDeadlock = "writers-never-deadlock",
        WritesEndVisibly = "writes-end-visibly",
        AlwaysAnswers = "always-answers",
    }
}

impl Check {
    /// Whether it finds a mistake whose harm, if it does any, another check sees later.
    pub fn precedes_harm(self) -> bool {
        matches!(self, Check::HighestScoreWins | Check::SavesAreWhole | Check::ChangeIsStamped)
    }

    pub fn broken(self, message: String) -> Violation {
        Violation { check: self, message }
    }
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub check: Check,
    pub message: String,
}

/// All the checks over one run's history.
pub struct Checker {
    terms: CheckSettings,
    commits: Vec<Commit>,
    timeline: Timeline,
    agreement: Agreement,
    placements: Placements,
    reports: Reports,
}

impl Checker {
    pub fn new(terms: CheckSettings) -> Self {
        Checker {
            terms,
            commits: Vec::new(),
            timeline: Timeline::new(terms),
            agreement: Agreement::default(),
            placements: Placements::default(),
            reports: Reports::default(),
        }
    }

    /// Takes in the next commit.
    pub fn commit(&mut self, commit: Commit) -> Vec<Violation> {
        let found = audit::audit(&commit, &self.commits, &self.terms);
        self.timeline.record(&commit, &self.commits);
        self.commits.push(commit);
        found
    }

    /// Takes in a pod's answer to a trigger.
    pub fn answer(&mut self, answer: &Answer<'_>) -> Vec<Violation> {
        let expected = answers::expected(answer, &self.terms);
        let mut found = self.agreement.observe(answer, &self.timeline);
        found.extend(self.placements.observe(answer, &expected));
        found.extend(answers::follows_rules(answer, &expected));
        found.extend(self.timeline.drains(answer));
        found.extend(self.reports.observe(answer, &expected));
        found
    }

    /// Judges an answer given after [`Checker::converged_by`], with no fault in force.
    pub fn last_answer(&self, answer: &Answer<'_>) -> Option<Violation> {
        answers::serves_stored(answer, &self.commits.last()?.after)
    }

    /// Whether a commit was seen for this request.
    pub fn committed(&self, request: u64) -> bool {
        self.commits.iter().any(|commit| commit.request == request)
    }

    /// When every pod must be serving the stored values, if nothing else is written.
    pub fn converged_by(&self) -> Time {
        self.timeline.converged_by()
    }

    /// The instants at which stamps run out.
    pub fn cutovers(&self) -> &[Time] {
        self.timeline.cutovers()
    }
}

/// Seconds from `earlier` to `later`, for messages and measures.
fn seconds(earlier: Time, later: Time) -> f64 {
    (later - earlier).num_milliseconds() as f64 / 1000.0
}
