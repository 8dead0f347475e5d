//! What the commits so far entitle us to: when pods may disagree, when a drain is over, and when all must have converged.

use std::ops::RangeInclusive;

use super::reference::{Group, Value};
use super::{Answer, Check, CheckSettings, Commit, MAX_SKEW, ORDINARY_STALENESS, Time, Violation, Writer, seconds};
use crate::system::{Lookup, Settings};

/// Why pods disagree. Where several apply, the last is the one to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Their clocks differ, and it is about the time of a cutover.
    Cutover,
    LateFlip,
    Deletion,
    OldPage,
    HandEdit,
    /// Faults kept a change from some pod for longer than the design allows for.
    Stale,
    Unexcused,
}

pub struct Timeline {
    terms: CheckSettings,
    excuses: Vec<(Group, RangeInclusive<Time>, Cause)>,
    cutovers: Vec<Time>,
    /// The stored list, and when the change that led to it must have taken hold.
    drain: Option<(Value, Time)>,
    known_everywhere: Time,
}

impl Timeline {
    pub fn new(terms: CheckSettings) -> Self {
        Timeline { terms, excuses: Vec::new(), cutovers: Vec::new(), drain: None, known_everywhere: Time::MIN_UTC }
    }

    pub fn record(&mut self, commit: &Commit, earlier: &[Commit]) {
        self.known_everywhere = commit.known_everywhere();
        for group in Group::ALL.into_iter().filter(|&group| commit.changes(group)) {
            let cutover = group.stamp(commit.after.global()).map(|(_, flipped_at)| flipped_at + self.terms.grace);
            if let Some(cutover) = cutover {
                self.cutovers.push(cutover);
                self.excuses.push((group, cutover - MAX_SKEW..=cutover + MAX_SKEW, Cause::Cutover));
            }
            if let Some((from, cause)) = self.excuse_while_spreading(commit, group, earlier) {
                self.excuses.push((group, from..=self.known_everywhere, cause));
            }
            if group == Group::List {
                let exists = group.rows(commit.after.global())[0].is_some();
                let graced_until = cutover.filter(|_| exists).map_or(Time::MIN_UTC, |cutover| cutover + MAX_SKEW);
                self.drain = Some((group.stored(commit.after.global()), graced_until.max(self.known_everywhere)));
            }
        }
    }

    /// From when, and why, pods that have heard of this commit may differ from those that have not.
    ///
    /// This goes by who wrote and by what the faults did, never by the stamp written or the grace configured: otherwise a
    /// bad stamp or a short grace would excuse itself.
    fn excuse_while_spreading(&self, commit: &Commit, group: Group, earlier: &[Commit]) -> Option<(Time, Cause)> {
        let times = commit.times;
        let ungraced = if commit.writer == Writer::Hand {
            Some(Cause::HandEdit)
        } else if commit.is_old_page() || commit.was_overtaken_by_old_page(group, earlier) {
            Some(Cause::OldPage)
        } else {
            group.rows(commit.after.global())[0].is_none().then_some(Cause::Deletion)
        };
        if let Some(cause) = ungraced {
            return Some((times.committed, cause));
        }

        let reach = commit.known_everywhere() + MAX_SKEW;
        let pending = group.stamp(commit.before.global()).map(|(_, flipped_at)| flipped_at + self.terms.grace);
        let overtaken = pending.filter(|cutover| (times.locked..=reach).contains(cutover));
        let too_stale = reach >= times.locked + Settings::GRACE;
        match overtaken {
            Some(cutover) if too_stale => Some((cutover - MAX_SKEW, Cause::Stale)),
            Some(cutover) if self.terms.late_flips_excused => Some((cutover - MAX_SKEW, Cause::LateFlip)),
            Some(cutover) if reach >= times.locked + ORDINARY_STALENESS => Some((cutover - MAX_SKEW, Cause::Stale)),
            _ => too_stale.then(|| (times.locked + Settings::GRACE - MAX_SKEW, Cause::Stale)),
        }
    }

    /// Why two pods might differ on `group`, one asked at each of these times.
    pub fn cause(&self, group: Group, times: [Time; 2]) -> Cause {
        let (from, to) = (times[0].min(times[1]), times[0].max(times[1]));
        let overlaps = |span: &RangeInclusive<Time>| *span.start() <= to && from <= *span.end();
        let excuses = self.excuses.iter().filter(|(excused, span, _)| *excused == group && overlaps(span));
        excuses.map(|&(_, _, cause)| cause).max().unwrap_or(Cause::Unexcused)
    }

    /// Checks that a shard that is off the list receives nothing once its removal has had time to take hold.
    pub fn drains(&self, answer: &Answer<'_>) -> Option<Violation> {
        let (Some((Value::List(stored), deadline)), Lookup::Read(seen)) = (self.drain, &answer.decision.list) else {
            return None;
        };
        let (shard, at) = (answer.shard()?, answer.time_of(seen));
        (at > deadline && !stored.contains(shard)).then(|| {
            let (pod, environment, late) = (answer.pod, answer.environment, seconds(deadline, at));
            Check::DrainCompletes.broken(format!(
                "{pod} sent {environment} to shard {shard}, {late} s after every pod had to be on the list {stored}"
            ))
        })
    }

    pub fn converged_by(&self) -> Time {
        self.cutovers.iter().map(|&cutover| cutover + MAX_SKEW).fold(self.known_everywhere, Time::max)
    }

    pub fn cutovers(&self) -> &[Time] {
        &self.cutovers
    }
}
