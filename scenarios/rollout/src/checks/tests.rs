//! One good history, written out in full, and for each check the small changes that must trip it.

use rerace::secs;

use super::violations;
use crate::history::Conclusion::{Failure, Success};
use crate::history::*;

const SITE: RepositoryId = 1;
const APP: RepositoryId = 2;
const SITE_JOB: JobId = 1;
const APP_JOB: JobId = 2;
const REPORT: JobId = 3;

fn job(kind: JobKind, started: u64, ended: u64) -> Job {
    let (started, ended) = (Some(secs(started)), Some((secs(ended), JobEnd::Passed)));
    Job { rollout: 0, kind, started, ended, annotations: Vec::new(), summary: String::new() }
}

/// A successful call by a repository's job. That job, its token and its repository have the same id.
fn call(job: JobId, endpoint: Endpoint, at: u64) -> Call {
    let (at, answer) = (secs(at), Answer::Success);
    Call { job, token: Some(job), endpoint, repository: Some(job), page: 1, at, answered: Some(at), answer }
}

fn bot_run(job: JobId, created: u64) -> BotRun {
    let (created, ended) = (secs(created), Some((secs(created + 40), Success)));
    BotRun {
        repository: job,
        dispatched_by: Some(job),
        created,
        listed: created,
        started: Some(created),
        release: Some(1),
        ended,
    }
}

fn update(repository: RepositoryId, release: ReleaseId, pushed: u64) -> Update {
    let (pushed, ended) = (secs(pushed), secs(pushed + 50));
    let checks = vec![Check { registered: pushed, started: true, ended: Some((ended, Success)) }];
    Update { repository, release, pushed, checks, expected: 1, ended: Some(ended), merged: None }
}

fn token(job: JobId, repositories: Option<Vec<RepositoryId>>, permission: &str, access: Access) -> Token {
    Token { job, repositories, permissions: [(permission.to_owned(), access)].into(), expires: minutes(60) }
}

/// v1.1.0 is published at 50 s, and rolled out to `site` and then to `app`.
fn good() -> History {
    use Endpoint::{Checks, Dispatch, Pulls, Run, Workflow};
    let repository = |name: &str| Repository {
        name: name.into(),
        private: true,
        standings: vec![(secs(0), RepositoryState::WORKING)],
    };
    let mut history = History {
        repositories: ["acme/template", "acme/site", "acme/app"].map(repository).into(),
        releases: vec![
            Release { prerelease: false, published: None },
            Release { prerelease: false, published: Some((secs(50), 0)) },
        ],
        release_runs: vec![ReleaseRun {
            cause: Cause::ReleaseMerge,
            publishing_since: Some(secs(20)),
            conclusion: Some(Success),
        }],
        rollouts: vec![Rollout {
            trigger: Some(0),
            plan: Some((1, vec![SITE, APP])),
            ended: Some((secs(400), Success)),
        }],
        jobs: vec![
            job(JobKind::Plan, 55, 60),
            job(JobKind::Update(vec![SITE]), 60, 221),
            job(JobKind::Update(vec![APP]), 221, 361),
            job(JobKind::Report, 361, 400),
        ],
        tokens: vec![
            token(0, None, "metadata", Access::Read),
            token(SITE_JOB, Some(vec![SITE]), "actions", Access::Write),
            token(APP_JOB, Some(vec![APP]), "actions", Access::Write),
        ],
        bot_runs: vec![bot_run(SITE_JOB, 100), bot_run(APP_JOB, 300)],
        updates: vec![update(SITE, 1, 140), update(APP, 1, 340)],
        calm_since: Some(secs(0)),
        ..History::default()
    };
    let site = [(Workflow, 99), (Dispatch, 100), (Run, 160), (Pulls, 160), (Checks, 160), (Pulls, 220), (Checks, 220)];
    history.calls.extend(site.map(|(endpoint, at)| call(SITE_JOB, endpoint, at)));
    history
        .calls
        .extend([(Workflow, 299), (Dispatch, 300), (Run, 360)].map(|(endpoint, at)| call(APP_JOB, endpoint, at)));
    history.catch_ups.push(secs(500)..secs(600));
    report(&mut history, "updated");
    history
}

fn report(history: &mut History, app: &str) {
    history.jobs[REPORT].summary = format!("| acme/site | updated |\n| acme/app | {app} |\n");
}

fn annotate(history: &mut History, level: &str) {
    let annotation = Annotation { level: level.into(), title: String::new(), message: "acme/app".into() };
    history.jobs[REPORT].annotations.push(annotation);
}

/// Under faults, three lookups of `app` fail, and the run says so.
fn app_fails(history: &mut History) {
    history.calls.retain(|call| call.job != APP_JOB);
    let lookup = |at| Call { answer: Answer::Error, ..call(APP_JOB, Endpoint::Workflow, at) };
    history.calls.extend([230, 245, 260].map(lookup));
    history.bot_runs.pop();
    history.updates.pop();
    history.catch_ups.clear();
    history.calm_since = None;
    history.rollouts[0].ended = Some((secs(400), Failure));
    report(history, "failed");
    annotate(history, "error");
}

#[track_caller]
fn assert_breaks(expected: &[&str], change: impl FnOnce(&mut History)) {
    let mut history = good();
    change(&mut history);
    let found = violations(&history);
    assert_eq!(found.iter().map(|(check, _)| *check).collect::<Vec<_>>(), expected, "{found:#?}");
}

#[track_caller]
fn assert_failure_breaks(expected: &[&str], change: impl FnOnce(&mut History)) {
    assert_breaks(expected, |history| {
        app_fails(history);
        change(history);
    });
}

#[test]
fn a_good_rollout_and_a_well_reported_failure_pass() {
    assert_breaks(&[], |_| {});
    assert_breaks(&[], app_fails);
}

#[test]
fn a_failure_must_be_named_in_both_places() {
    let broken = &["no-silent-miss", "outcomes-are-true"];
    assert_failure_breaks(broken, |history| history.jobs[REPORT].annotations.clear());
    assert_failure_breaks(broken, |history| history.jobs[REPORT].summary.clear());
}

#[test]
fn a_repository_that_the_plan_forgot_is_a_silent_miss() {
    assert_failure_breaks(&["no-silent-miss"], |history| {
        history.rollouts[0] = Rollout { trigger: None, plan: Some((1, vec![SITE])), ended: Some((secs(400), Success)) };
        history.calls.retain(|call| call.endpoint != Endpoint::Checks);
    });
}

#[test]
fn a_cancelled_job_is_not_a_superseded_one() {
    let never_starts = |end| {
        move |history: &mut History| {
            history.calls.retain(|call| call.job != APP_JOB);
            (history.jobs[APP_JOB].started, history.jobs[APP_JOB].ended) = (None, Some((secs(221), end)));
            history.rollouts[0].ended = Some((secs(400), Success));
            report(history, "superseded");
        }
    };
    assert_failure_breaks(&[], never_starts(JobEnd::Displaced));
    let broken = &["every-repository-gets-its-job", "no-silent-miss", "outcomes-are-true"];
    assert_failure_breaks(broken, never_starts(JobEnd::Cancelled));
}

#[test]
fn a_displaced_job_is_failed_only_if_the_report_could_not_list_the_jobs_and_says_so() {
    use Answer::{Error, Success};
    let displaced = |answers: &'static [Answer], warns: bool| {
        move |history: &mut History| {
            history.calls.retain(|call| call.job != APP_JOB);
            (history.jobs[APP_JOB].started, history.jobs[APP_JOB].ended) = (None, Some((secs(221), JobEnd::Displaced)));
            history.calls.extend(answers.iter().zip(0..).map(|(&answer, attempt)| Call {
                answer,
                token: None,
                repository: None,
                ..call(REPORT, Endpoint::Jobs, 362 + 10 * attempt)
            }));
            let (level, title) = ("warning".into(), "Could not list the jobs".into());
            history.jobs[REPORT].annotations.extend(warns.then(|| Annotation { level, title, message: "502".into() }));
        }
    };
    assert_failure_breaks(&[], displaced(&[Error, Error, Error], true));
    assert_failure_breaks(&[], displaced(&[Success, Error, Error, Error], true));
    let broken = &["outcomes-are-true"];
    assert_failure_breaks(broken, displaced(&[], true));
    assert_failure_breaks(broken, displaced(&[Error, Error], true));
    assert_failure_breaks(broken, displaced(&[Error, Error, Error, Success], true));
    assert_failure_breaks(broken, displaced(&[Error, Error, Error], false));
}

#[test]
fn each_outcome_needs_its_evidence() {
    for outcome in ["no-bot", "superseded", "unconfirmed", "failed", "fine"] {
        assert_breaks(&["outcomes-are-true"], |history| {
            report(history, outcome);
            annotate(history, "warning");
            annotate(history, "error");
            history.rollouts[0].ended = Some((secs(400), if outcome == "failed" { Failure } else { Success }));
        });
    }
    assert_breaks(&["outcomes-are-true"], |history| history.bot_runs[1].ended = Some((secs(340), Failure)));
}

#[test]
fn the_run_is_red_exactly_when_a_repository_failed() {
    assert_breaks(&["outcomes-are-true"], |history| history.rollouts[0].ended = Some((secs(400), Failure)));
    assert_failure_breaks(&["outcomes-are-true"], |history| history.rollouts[0].ended = Some((secs(400), Success)));
}

#[test]
fn the_next_job_waits_for_the_previous_one_and_for_its_checks() {
    let broken = &["one-repository-at-a-time"];
    assert_breaks(broken, |history| history.jobs[APP_JOB].started = Some(secs(200)));
    assert_breaks(broken, |history| history.updates[0].ended = Some(secs(250)));
    // The same, but the check that still runs had not registered when the job looked.
    assert_breaks(&[], |history| (history.updates[0].ended, history.updates[0].expected) = (Some(secs(250)), 2));
}

#[test]
fn two_rollouts_may_not_share_a_repository() {
    assert_breaks(&["one-rollout-per-repository"], |history| {
        history.rollouts.push(Rollout { trigger: None, plan: None, ended: Some((secs(400), Success)) });
        history.jobs.push(Job { rollout: 1, ..job(JobKind::Update(vec![SITE]), 220, 230) });
    });
}

#[test]
fn a_token_may_be_neither_wider_nor_older_than_needed() {
    let broken = &["token-is-scoped"];
    assert_breaks(broken, |history| history.tokens[1].repositories = None);
    assert_breaks(broken, |history| history.tokens[1].repositories = Some(vec![APP]));
    assert_breaks(broken, |history| history.tokens[1] = token(1, Some(vec![SITE]), "contents", Access::Write));
    assert_breaks(broken, |history| history.tokens[0] = token(0, None, "contents", Access::Read));
    assert_breaks(&["token-never-expires-in-use"], |history| history.tokens[2].expires = secs(360));
}

#[test]
fn attempts_and_polls_keep_their_count_and_spacing() {
    let broken = &["attempts-are-bounded"];
    let lookup = |at| Call { answer: Answer::Error, ..call(APP_JOB, Endpoint::Workflow, at) };
    assert_failure_breaks(broken, |history| history.calls.push(lookup(275)));
    for at in [250, 270] {
        assert_failure_breaks(broken, |history| *history.calls.last_mut().unwrap() = lookup(at));
    }
    for (endpoint, at) in [(Endpoint::Run, 360), (Endpoint::Run, 425), (Endpoint::Run, 480), (Endpoint::Checks, 360)] {
        assert_breaks(broken, |history| history.calls.push(call(APP_JOB, endpoint, at)));
    }
    let polls = |count: u64| {
        move |history: &mut History| {
            history.calls.extend((2..=count).map(|n| call(APP_JOB, Endpoint::Run, 300 + 60 * n)))
        }
    };
    assert_breaks(&[], polls(15));
    assert_breaks(broken, polls(16));
}

#[test]
fn nothing_is_rolled_out_without_a_release() {
    let broken = &["no-needless-rollout"];
    assert_breaks(broken, |history| history.release_runs[0].cause = Cause::OrdinaryMerge);
    assert_breaks(broken, |history| history.release_runs[0].publishing_since = None);
    assert_breaks(broken, |history| history.releases[1].prerelease = true);
}

#[test]
fn a_repository_may_not_go_back() {
    assert_breaks(&["never-downgraded"], |history| history.updates.push(update(SITE, 0, 700)));
}

#[test]
fn jobs_and_rollouts_must_end() {
    let broken = &["every-job-ends-in-time"];
    assert_breaks(broken, |history| history.jobs[APP_JOB].ended = Some((minutes(29), JobEnd::Passed)));
    assert_breaks(broken, |history| history.rollouts[0].ended = None);
}

#[test]
fn in_calm_a_release_must_reach_every_bot_without_a_catch_up() {
    assert_failure_breaks(&["release-reaches-every-bot"], |history| {
        history.calm_since = Some(secs(0));
        history.catch_ups.push(secs(500)..secs(600));
        history.bot_runs.push(BotRun { dispatched_by: None, ..bot_run(APP_JOB, 500) });
        history.updates.push(update(APP, 1, 540));
    });
}

#[test]
fn a_catch_up_must_deliver_what_was_missed() {
    assert_failure_breaks(&["missed-release-catches-up"], |history| history.catch_ups.push(secs(500)..secs(600)));
}
