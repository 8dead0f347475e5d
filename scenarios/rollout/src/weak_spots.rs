//! Counts the known weak spots of the accepted design, and the releases that they let a repository miss.

use rerace::sometimes;

use crate::checks::view::{Turn, View};
use crate::history::{Answer, Cause, Conclusion, Endpoint, History, JobEnd, RUNNERS, RunnerUser, Time};
use crate::measures::{full_spans, holders};

/// Whether the run is green, and yet the repository goes without the release until a catch-up.
fn missed_under_green(view: &View, turn: &Turn) -> bool {
    let until = view.history.next_catch_up(view.ended);
    let missed = |release| !view.history.has_received(turn.repository, release, until);
    view.conclusion == Conclusion::Success && view.release.is_some_and(missed)
}

fn is_rate_limited(answer: Answer) -> bool {
    matches!(answer, Answer::RateLimited { .. })
}

/// Weak spots 1, 2, 3, 4 and 6.
pub fn count_under_faults(history: &History) {
    let views = View::all(history);
    let any =
        |found: &dyn Fn(&View, &Turn) -> bool| views.iter().any(|view| view.turns.iter().any(|turn| found(view, turn)));
    let bot_ended = |turn: &Turn, how| turn.bots_ended_by(Time::MAX).any(|(_, ended)| ended == how);

    let unseen_failure = |turn: &Turn| turn.reported("unconfirmed") && !bot_ended(turn, Conclusion::Success);
    let blind = |turn: &Turn| turn.calls.iter().all(|call| !call.endpoint.is_poll() || is_rate_limited(call.answer));
    sometimes!("weak spot 1: a bot failed unseen", any(&|_, turn| unseen_failure(turn)));
    sometimes!("weak spot 1: while every poll was rate-limited", any(&|_, turn| unseen_failure(turn) && blind(turn)));
    sometimes!(
        "weak spot 1: missed under a green run",
        any(&|view, turn| unseen_failure(turn) && missed_under_green(view, turn))
    );

    let unacknowledged = |turn: &Turn| turn.acknowledged().is_none() && !turn.was_killed();
    let failed_though_updated = |turn: &Turn| turn.reported("failed") && bot_ended(turn, Conclusion::Success);
    sometimes!("weak spot 2: a bot was started twice", any(&|_, turn| turn.bots.len() > 1));
    sometimes!(
        "weak spot 2: reported as failed, though updated",
        any(&|_, turn| unacknowledged(turn) && failed_though_updated(turn))
    );
    sometimes!(
        "weak spot 2: a third run cancelled the one being followed",
        any(&|_, turn| turn.bots.len() > 1
            && !unacknowledged(turn)
            && failed_though_updated(turn)
            && bot_ended(turn, Conclusion::Cancelled))
    );

    let failed_by_limit = |turn: &&Turn| {
        let last_attempt =
            turn.calls.last().filter(|call| matches!(call.endpoint, Endpoint::Workflow | Endpoint::Dispatch));
        turn.reported("failed") && last_attempt.is_some_and(|call| is_rate_limited(call.answer))
    };
    sometimes!(
        "weak spot 3: a rate limit failed all remaining repositories",
        views.iter().any(|view| view.turns.iter().rev().take_while(failed_by_limit).count() >= 2)
    );

    let out_of_reach = |turn: &Turn| turn.reported("no-bot") && turn.last_lookup() == Some(Answer::OutOfReach);
    sometimes!("weak spot 4: out of reach was taken for no bot", any(&|_, turn| out_of_reach(turn)));
    sometimes!(
        "weak spot 4: missed under a green run",
        any(&|view, turn| out_of_reach(turn) && missed_under_green(view, turn))
    );

    sometimes!(
        "weak spot 6: early checks looked like all of them",
        any(&|_, turn| turn.was_fooled_by_early_checks(history))
    );
}

/// Weak spots 5 and 8, and the gap that the trigger rule leaves.
pub fn count_under_overlap(history: &History) {
    let views = View::all(history);
    type Visit<'a> = (&'a View<'a>, &'a Turn<'a>);
    let turns: Vec<Visit> = views.iter().flat_map(|view| view.turns.iter().map(move |turn| (view, turn))).collect();
    let any_pair = |found: &dyn Fn(Visit, Visit) -> bool| {
        turns.iter().any(|a| turns.iter().any(|b| a.0.id != b.0.id && found(*a, *b)))
    };
    let at_once = |a: &Turn, b: &Turn| a.span().zip(b.span()).is_some_and(|(a, b)| a.0.max(b.0) < a.1.min(b.1));
    sometimes!("weak spot 5: two rollouts worked at once", any_pair(&|(_, a), (_, b)| at_once(a, b)));
    // A job joins its group at the instant when the one before it in its rollout ends.
    let arrival = |view: &View, turn: &Turn| Some(view.history.jobs[turn.job?.0 - 1].ended_at());
    let displaced_at = |turn: &Turn| turn.job?.1.ended.filter(|(_, end)| *end == JobEnd::Displaced).map(|(at, _)| at);
    sometimes!(
        "weak spot 5: an older release's job displaced a newer one's",
        any_pair(&|(newer, lost), (older, won)| {
            older.release < newer.release
                && lost.repository == won.repository
                && won.job.is_some_and(|(id, _)| history.jobs[id - 1].rollout == older.id)
                && displaced_at(lost).is_some_and(|at| arrival(older, won) == Some(at))
        })
    );
    sometimes!(
        "weak spot 5: superseded, and missed under a green run",
        turns.iter().any(|(view, turn)| turn.reported("superseded") && missed_under_green(view, turn))
    );

    // For each full release that a matching run published: whether some repository went without it.
    let published_by = |matches: &dyn Fn(Cause, Option<Conclusion>) -> bool| -> Vec<bool> {
        let missed = |(id, release): (usize, &crate::history::Release)| {
            let (at, run) = release.published?;
            let (run, until) = (&history.release_runs[run], history.next_catch_up(at));
            let lacks = |repository| !history.has_received(repository, id, until);
            (!release.prerelease && matches(run.cause, run.conclusion)).then(|| history.working(at, until).any(lacks))
        };
        history.releases.iter().enumerate().filter_map(missed).collect()
    };
    let all_green = views.iter().all(|view| view.conclusion != Conclusion::Failure);
    let by_failed_run = published_by(&|_, conclusion| conclusion == Some(Conclusion::Failure));
    sometimes!("weak spot 8: a Release run published and then failed", !by_failed_run.is_empty());
    sometimes!("weak spot 8: missed, and no rollout was red", all_green && by_failed_run.contains(&true));
    let by_merge =
        published_by(&|cause, conclusion| cause == Cause::OrdinaryMerge && conclusion == Some(Conclusion::Success));
    sometimes!("trigger gap: an ordinary merge's run published", !by_merge.is_empty());
    sometimes!("trigger gap: missed, and no rollout was red", all_green && by_merge.contains(&true));
    let by_schedule = published_by(&|cause, _| cause == Cause::Schedule);
    sometimes!("the hourly run finished a lost release, and it was rolled out", by_schedule.contains(&false));
}

/// Weak spot 7.
pub fn count_under_contention(history: &History) {
    let one_update_has_all = |time| {
        let holders: Vec<RunnerUser> = holders(history, time).collect();
        let of_update = holders.iter().find(|user| matches!(user, RunnerUser::Update(_)));
        holders.len() == RUNNERS && holders.iter().all(|user| *user == RunnerUser::Rollout || Some(user) == of_update)
    };
    sometimes!(
        "weak spot 7: one pull request and the polling job held every runner",
        full_spans(history).iter().any(|span| one_update_has_all(span.start))
    );
}
