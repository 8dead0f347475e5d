//! The checks on literal histories, with no simulator.

use std::sync::Arc;

use tokio::time::Instant;

use super::*;
use crate::system::Flag::*;
use crate::system::{
    Decision, Flag, Flags, Flaw, Lookup, MintKind, Observed, Release, Save, SaveRoute, Scope, Settings, ShardList,
    Stale, Tables,
};

type Rows<'a> = &'a [(Flag, &'a str)];

const AT_100: &str = "1970-01-01T00:01:40.000Z";
const AT_180: &str = "1970-01-01T00:03:00.000Z";
const A: Rows = &[(List, "a")];
/// Cuts over at second 190.
const A_TO_B: Rows = &[(List, "b"), (ListPrev, "a"), (ListFlippedAt, AT_100)];
const A_TO_C: Rows = &[(List, "c"), (ListPrev, "a"), (ListFlippedAt, AT_180)];

fn at(seconds: f64) -> Time {
    Time::UNIX_EPOCH + Duration::from_secs_f64(seconds)
}

fn flags(rows: Rows) -> Flags {
    rows.iter().map(|&(flag, text)| (flag, text.to_owned())).collect()
}

fn tables(rows: Rows) -> Tables {
    Tables([(Scope::Global, flags(rows))].into())
}

fn checker(late_flips_excused: bool) -> Checker {
    Checker::new(CheckSettings {
        grace: Settings::GRACE,
        routable: Keys::parse("a,b,c"),
        self_hosted: true,
        late_flips_excused,
    })
}

/// An API save that takes no time and reaches the replica at once.
fn commit(second: u32, before: Rows, submitted: Rows, after: Rows) -> Commit {
    let now = at(second.into());
    Commit {
        request: second.into(),
        writer: Writer::Server(Release::Current),
        save: Save { via: SaveRoute::Api, values: flags(submitted) },
        times: Times { began: now, locked: now, sent: now, committed: now, replicated: now },
        read: Some(tables(before)),
        before: Arc::new(tables(before)),
        after: Arc::new(tables(after)),
    }
}

fn flip() -> Commit {
    commit(100, A, &[(List, "b")], A_TO_B)
}

fn checks(found: Vec<Violation>) -> Vec<Check> {
    found.iter().map(|violation| violation.check).collect()
}

fn audit(commits: impl IntoIterator<Item = Commit>) -> Vec<Check> {
    let mut checker = checker(true);
    commits.into_iter().flat_map(|commit| checks(checker.commit(commit))).collect()
}

/// A pod's answer for `env_1`, for which the hash prefers c, then a. It has `rows` cached and serves the list `serving`.
fn answer(
    pod: &'static str,
    second: f64,
    rows: Rows,
    serving: &str,
    target: &str,
) -> impl FnOnce(&mut Checker) -> Vec<Check> {
    reporting(pod, second, rows, serving, target, Vec::new())
}

fn reporting(
    pod: &'static str,
    second: f64,
    rows: Rows,
    serving: &str,
    target: &str,
    reported: Vec<Stale>,
) -> impl FnOnce(&mut Checker) -> Vec<Check> {
    let (time, instant) = (at(second), Instant::now());
    let rows = Arc::new(flags(&[rows, &[(Kind, "runOpsId")]].concat()));
    let list = ShardList::parse(serving, Flaw::None).unwrap();
    let decision = Decision {
        target: Ok(target.parse().unwrap()),
        kind: Lookup::Read(Observed { in_effect: MintKind::RunOpsId, rows: Arc::clone(&rows), instant, wall: time }),
        list: Lookup::Read(Observed { in_effect: list, rows: Arc::clone(&rows), instant, wall: time }),
        pins: Lookup::Read(rows),
        reported,
    };
    move |checker| {
        let (release, decision) = (Release::Current, &decision);
        let answer =
            Answer { pod, life: 0, release, organization: "acme", environment: "env_1", decision, time, instant };
        checks(checker.answer(&answer))
    }
}

#[test]
fn a_change_needs_a_fresh_stamp_from_the_database_that_names_the_value_in_effect() {
    assert_eq!(audit([flip(), commit(180, A_TO_B, &[(List, "c")], A_TO_C)]), []);
    let unstamped = commit(100, A, &[(List, "b")], &[(List, "b")]);
    let wrong_clock = commit(130, A, &[(List, "b")], A_TO_B);
    let skipped_value = commit(180, A_TO_B, &[(List, "c")], &[(List, "c"), (ListPrev, "b"), (ListFlippedAt, AT_180)]);
    for bad in [unstamped, wrong_clock, skipped_value] {
        assert_eq!(audit([bad]), [Check::ChangeIsStamped]);
    }
}

#[test]
fn a_stamp_may_not_precede_the_save_that_it_waited_for() {
    let mut waiter = commit(120, A, &[(List, "b")], A_TO_B);
    waiter.times.began = at(100.0);
    assert_eq!(audit([waiter.clone()]), []);
    assert_eq!(audit([commit(110, A, &[], A), waiter]), [Check::StampNotBackdated]);
}

#[test]
fn a_save_that_read_too_early_does_not_serialize() {
    let overtaken = Commit { read: Some(tables(&[(List, "c")])), ..flip() };
    assert_eq!(audit([overtaken]), [Check::WritesSerialize]);
}

#[test]
fn partial_groups_and_partial_saves_are_found() {
    let half_a_stamp = commit(5, &[(List, "a"), (ListPrev, "")], &[], &[(List, "a"), (ListPrev, "")]);
    let orphan = commit(5, &A_TO_B[1..], &[], &A_TO_B[1..]);
    let half_a_save = commit(100, A, &[(List, "b"), (Override, "b")], A_TO_B);
    let mut stray = commit(5, A, &[], A);
    Arc::make_mut(&mut stray.after).0.insert(Scope::Organization("acme".to_owned()), flags(&[(OrganizationPin, "a")]));
    for bad in [half_a_stamp, orphan, half_a_save, stray] {
        assert_eq!(audit([bad]), [Check::SavesAreWhole]);
    }
}

#[test]
fn saving_the_same_value_must_keep_the_stamp() {
    assert_eq!(audit([commit(180, A_TO_B, &[(List, "b")], A_TO_B)]), []);
    let restamped = commit(180, A_TO_B, &[(List, "b")], &[(List, "b"), (ListPrev, "a"), (ListFlippedAt, AT_180)]);
    assert_eq!(audit([restamped]), [Check::SameValueKeepsStamp]);
}

#[test]
fn a_callers_stamp_and_a_deleted_locked_flag_are_found() {
    assert_eq!(audit([commit(100, A, A_TO_B, A_TO_B)]), [Check::FlagsAreProtected]);
    let deleting = |unlock| {
        let save = Save { via: SaveRoute::Page { unlock }, values: Flags::new() };
        audit([Commit { save, ..commit(5, &[(WorkerGroup, "w")], &[], &[]) }])
    };
    assert_eq!((deleting(true), deleting(false)), (vec![], vec![Check::FlagsAreProtected]));
}

#[test]
fn pods_may_differ_only_around_a_cutover() {
    let with_a_lagging_pod = |second| {
        let mut checker = checker(true);
        checker.commit(flip());
        assert_eq!(answer("pod-1", second, A_TO_B, "b", "b")(&mut checker), []);
        answer("pod-2", second, A, "a", "a")(&mut checker)
    };
    assert_eq!(with_a_lagging_pod(190.4), []);
    assert_eq!(with_a_lagging_pod(190.6), [Check::FleetAgrees, Check::DrainCompletes]);
}

#[test]
fn a_late_flip_is_an_excuse_only_where_allowed_and_only_until_caches_expire() {
    let split = |excused, second| {
        let mut checker = checker(excused);
        checker.commit(flip());
        checker.commit(commit(180, A_TO_B, &[(List, "c")], A_TO_C));
        answer("pod-1", second, A_TO_C, "a", "a")(&mut checker);
        answer("pod-2", second, A_TO_B, "b", "b")(&mut checker)
    };
    assert_eq!(split(true, 209.0), []);
    assert_eq!(split(true, 211.0), [Check::FleetAgrees]);
    assert_eq!(split(false, 209.0), [Check::FleetAgrees]);
}

#[test]
fn an_answer_must_follow_the_rules_and_the_hash() {
    let judged = |rows, serving, target| answer("pod-1", 0.0, rows, serving, target)(&mut checker(true));
    assert_eq!(judged(&[(List, "a,b,c")], "a,b,c", "c"), []);
    assert_eq!(judged(&[(List, "a,b,c")], "a,b,c", "a"), [Check::HighestScoreWins]);
    assert_eq!(judged(&[(List, "a,d")], "a,d", "d"), [Check::AnswerFollowsRules]);
    assert_eq!(judged(&[(List, "a,b"), (OrganizationPin, "b")], "a,b", "a"), [Check::AnswerFollowsRules]);
    assert_eq!(judged(A_TO_B, "b", "b"), [Check::AnswerFollowsRules]);
}

#[test]
fn an_environment_may_move_only_onto_a_new_shard() {
    let after_a_on_ab = |typed, target| {
        let mut checker = checker(true);
        answer("pod-1", 0.0, &[(List, "a,b")], "a,b", "a")(&mut checker);
        answer("pod-1", 1.0, &[(List, typed)], typed, target)(&mut checker).first().copied()
    };
    assert_eq!(after_a_on_ab("a,b,c", "c"), None);
    assert_eq!(after_a_on_ab("a,b,c", "b"), Some(Check::MinimalMovement));
    assert_eq!(after_a_on_ab("b,a", "b"), Some(Check::OrderIsIrrelevant));
}

#[test]
fn a_stale_pin_is_reported_once_an_hour() {
    let mut checker = checker(true);
    let mut meet = |second, reports: bool| {
        let reported = Vec::from_iter(reports.then(|| Stale::Pin { environment: "env_1".to_owned() }));
        reporting("pod-1", second, &[(List, "a"), (OrganizationPin, "c")], "a", "a", reported)(&mut checker).is_empty()
    };
    let history = [(0.0, false), (1.0, true), (2.0, false), (3.0, true), (3602.0, false), (3603.0, true)];
    assert_eq!(history.map(|(second, reports)| meet(second, reports)), [false, true, true, false, false, true]);
}
