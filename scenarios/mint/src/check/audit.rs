//! Checks each commit against its request and the state before it.

use std::time::Duration;

use rerace::{measure, sometimes};

use super::reference::{Group, Value};
use super::{Check, CheckSettings, Commit, Time, Violation, Writer, seconds};
use crate::system::{Flag, SaveRoute};

/// A stamp is written to the millisecond.
const PRECISION: Duration = Duration::from_millis(1);

pub fn audit(commit: &Commit, earlier: &[Commit], terms: &CheckSettings) -> Vec<Violation> {
    let mut found: Vec<_> = Group::ALL.into_iter().filter_map(|group| group_is_whole(commit, group)).collect();
    if commit.writer == Writer::Hand || commit.is_old_page() {
        return found;
    }
    for group in Group::ALL {
        if !commit.was_overtaken_by_old_page(group, earlier) {
            found.extend(serializes(commit, group));
            found.extend(stamp_is_right(commit, group, earlier, terms));
        }
    }
    let kind_is_unsure = commit.was_overtaken_by_old_page(Group::Kind, earlier);
    let flags = Flag::ALL.into_iter().filter(|&flag| !(flag.is_stamp() || flag == Flag::Kind && kind_is_unsure));
    found.extend(flags.filter_map(|flag| flag_is_as_requested(commit, flag, terms)));
    found.extend(stays_in_scope(commit));
    found.extend(retry_changes_nothing(commit, earlier));
    found
}

fn group_is_whole(commit: &Commit, group: Group) -> Option<Violation> {
    let problem = match group.rows(commit.after.global()).map(|row| row.is_some()) {
        [_, false, false] | [true, true, true] => return None,
        [false, true, true] => "a stamp without",
        _ => "half a stamp for",
    };
    Some(Check::SavesAreWhole.broken(format!("{} left {problem} {}", commit.save, group.primary())))
}

fn serializes(commit: &Commit, group: Group) -> Option<Violation> {
    let touches = commit.save.values.contains_key(&group.primary()) || commit.changes(group);
    (touches && commit.was_overtaken(group)).then(|| {
        let (save, flag) = (&commit.save, group.primary());
        Check::WritesSerialize.broken(format!("{save} wrote over a change to {flag} that came after its read"))
    })
}

fn stamp_is_right(commit: &Commit, group: Group, earlier: &[Commit], terms: &CheckSettings) -> Option<Violation> {
    let (save, before, after) = (&commit.save, commit.before.global(), commit.after.global());
    let [flag, _, flip_time] = group.flags();
    let (old, new) = (group.rows(before), group.rows(after));
    // Without its primary a group has been deleted, and has no stamp to judge.
    new[0]?;
    let restamped = old[1..] != new[1..];
    if restamped && save.values.get(&flip_time).is_some_and(|forged| Some(forged.as_str()) == new[2]) {
        return Some(Check::FlagsAreProtected.broken(format!("{save} set the stamp of {flag} itself")));
    }
    let value = group.stored(after);
    if group.stored(before) == value {
        sometimes!(
            "a save left a pending stamp alone",
            group.in_effect(after, commit.times.committed, terms.grace) != value
        );
        let message = || format!("{save} kept {value} but renewed its stamp");
        return restamped.then(|| Check::SameValueKeepsStamp.broken(message()));
    }
    let Some(stamp) = group.stamp(after).filter(|_| restamped) else {
        return Some(Check::ChangeIsStamped.broken(format!("{save} changed {flag} without stamping it")));
    };
    fresh_stamp_is_right(commit, group, stamp, earlier, terms)
}

fn fresh_stamp_is_right(
    commit: &Commit,
    group: Group,
    (previous, flipped_at): (Value, Time),
    earlier: &[Commit],
    terms: &CheckSettings,
) -> Option<Violation> {
    let (save, times, flag) = (&commit.save, commit.times, group.primary());
    if !(times.began - PRECISION..=times.committed).contains(&flipped_at) {
        let off = seconds(times.committed, flipped_at);
        let message = format!("{save} stamped {flag} {off:+} s from the database's clock at its commit");
        return Some(Check::ChangeIsStamped.broken(message));
    }
    let ahead_in_line = |other: &&Commit| !other.is_old_page() && other.times.sent <= times.locked;
    if let Some(other) = earlier.iter().rfind(ahead_in_line).filter(|other| other.times.sent > times.began) {
        sometimes!("weak spot 2: a change waited for the locks, which would backdate a stamp taken at BEGIN");
        measure("lock wait before a stamp (s)", seconds(times.began, times.locked));
        if flipped_at + PRECISION < other.times.sent {
            let early = seconds(flipped_at, other.times.sent);
            let message = format!("{save} stamped {flag} {early} s before the commit of the save that it waited for");
            return Some(Check::StampNotBackdated.broken(message));
        }
    }
    let in_effect = group.in_effect(commit.before.global(), flipped_at, terms.grace);
    sometimes!("a change inside the window skipped a value", in_effect != group.stored(commit.before.global()));
    (previous != in_effect).then(|| {
        Check::ChangeIsStamped.broken(format!("{save} recorded {previous} as previous while {in_effect} was in effect"))
    })
}

fn flag_is_as_requested(commit: &Commit, flag: Flag, terms: &CheckSettings) -> Option<Violation> {
    let (save, scope) = (&commit.save, commit.save.scope());
    let (before, after) = (commit.before.of(&scope).get(&flag), commit.after.of(&scope).get(&flag));
    let (check, expected) = match (save.values.get(&flag), &save.via) {
        (Some(submitted), _) => (Check::SavesAreWhole, Some(submitted)),
        (None, SaveRoute::Api) => (Check::SavesAreWhole, before),
        (None, &SaveRoute::Page { unlock }) if flag == Flag::WorkerGroup && !(unlock && terms.self_hosted) => {
            (Check::FlagsAreProtected, before)
        }
        (None, _) => (Check::SavesAreWhole, None),
    };
    sometimes!("an unlocked page deleted a locked flag", flag.is_locked() && before.is_some() && after.is_none());
    let show = |value: Option<&String>| value.map_or("unset".to_owned(), |text| format!("{text:?}"));
    (after != expected)
        .then(|| check.broken(format!("after {save}, {flag} is {} and should be {}", show(after), show(expected))))
}

fn stays_in_scope(commit: &Commit) -> Option<Violation> {
    let (before, after, own) = (&commit.before, &commit.after, commit.save.scope());
    let mut others = before.0.keys().chain(after.0.keys()).filter(|&scope| *scope != own);
    let changed = others.find(|scope| before.of(scope) != after.of(scope))?;
    Some(Check::SavesAreWhole.broken(format!("{} came with a change to the flags of {changed:?}", commit.save)))
}

fn retry_changes_nothing(commit: &Commit, earlier: &[Commit]) -> Option<Violation> {
    earlier.last().filter(|last| last.request == commit.request)?;
    sometimes!("a save was retried after its reply was lost");
    (commit.before != commit.after)
        .then(|| Check::SameValueKeepsStamp.broken(format!("retrying {} changed the stored flags", commit.save)))
}
