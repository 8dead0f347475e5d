//! The rollout spares the runners and the API.

use std::collections::BTreeSet;
use std::time::Duration;

use super::view::{Turn, View};
use super::{Verdict, require};
use crate::history::{Answer, Call, Cause, Conclusion, Endpoint, History, Time, minutes};

const ATTEMPTS: usize = 3;
const ATTEMPT_GAP: Duration = Duration::from_secs(15);
const POLLS: u64 = 15;
/// For the network, between a time that the job keeps and the one that the server sees.
const SLACK: Duration = Duration::from_secs(1);

pub fn one_repository_at_a_time(view: &View) -> Verdict {
    let turns: Vec<(&Turn, (Time, Time))> = view.turns.iter().filter_map(|turn| Some((turn, turn.span()?))).collect();
    for ((earlier, (_, ended)), (later, (began, _))) in turns.iter().zip(turns.iter().skip(1)) {
        let (first, second) = (&earlier.name, &later.name);
        require!(
            ended <= began,
            "the turn of {second} began at {began:.0?}, before that of {first} ended at {ended:.0?}"
        );
        require!(
            may_move_on(view.history, earlier, *began),
            "it turned to {second} at {began:.0?}, while the bot or the checks of {first} were running and polls were left"
        );
    }
    Ok(())
}

fn may_move_on(history: &History, turn: &Turn, now: Time) -> bool {
    let Some(started) = turn.acknowledged() else { return true };
    let checks_ended = |bot_ended: Time| {
        // A head that was pushed after the job last asked is not one that it could wait for.
        let asked = turn.calls_to(Endpoint::Pulls).next_back().map_or(bot_ended, |call| call.at.max(bot_ended));
        let update = history.latest_update(turn.repository, asked);
        update.is_none_or(|id| history.updates[id].ended.is_some_and(|at| at <= now))
    };
    now >= started + minutes(POLLS)
        || turn.bots_ended_by(now).any(|(at, how)| how != Conclusion::Success || checks_ended(at))
        // The accepted exceptions.
        || turn.was_killed()
        || turn.was_fooled_by_early_checks(history)
}

pub fn one_rollout_per_repository(history: &History) -> Verdict {
    let started = history.jobs.iter().filter(|job| !job.repositories().is_empty());
    let started: Vec<_> = started.filter_map(|job| Some((job, job.started?))).collect();
    for (index, (a, a_started)) in started.iter().enumerate() {
        for (b, b_started) in &started[..index] {
            let Some(shared) = a.repositories().iter().find(|id| b.repositories().contains(id)) else { continue };
            let from = *a_started.max(b_started);
            require!(
                from >= a.ended_at().min(b.ended_at()),
                "from {from:.0?}, rollouts {} and {} were both active in {}",
                b.rollout,
                a.rollout,
                history.name(*shared)
            );
        }
    }
    Ok(())
}

pub fn attempts_are_bounded(view: &View) -> Verdict {
    for turn in &view.turns {
        attempts(view.history, turn, Endpoint::Workflow)?;
        attempts(view.history, turn, Endpoint::Dispatch)?;
        polls(turn)?;
    }
    if let Some(last) = view.turns.last() {
        require!(last.calls_to(Endpoint::Checks).next().is_none(), "it polled the checks of {}, the last", last.name);
    }
    Ok(())
}

fn attempts(history: &History, turn: &Turn, endpoint: Endpoint) -> Verdict {
    let (calls, name): (Vec<&Call>, _) = (turn.calls_to(endpoint).collect(), &turn.name);
    require!(calls.len() <= ATTEMPTS, "{name} got {} {endpoint:?} calls", calls.len());
    for (failed, next) in calls.iter().zip(calls.iter().skip(1)) {
        require!(failed.answer != Answer::Success, "{name} got another {endpoint:?} call after a success");
        let due = match failed.answer {
            Answer::RateLimited { retry_after: Some(wait) } if history.honours_retry_after => ATTEMPT_GAP.max(wait),
            _ => ATTEMPT_GAP,
        };
        let gap = next.at.saturating_sub(failed.answered.unwrap_or(failed.at));
        // The server cannot tell when a client gave up on silence.
        let on_time = gap >= due && (gap <= due + SLACK || failed.answered.is_none());
        require!(on_time, "{name} got {endpoint:?} calls {gap:.1?} apart, not {due:?}");
    }
    Ok(())
}

fn polls(turn: &Turn) -> Verdict {
    let name = &turn.name;
    let mut asked = BTreeSet::new();
    let mut previous = 0;
    for call in turn.calls.iter().filter(|call| call.endpoint.is_poll()) {
        let Some(after) = turn.acknowledged().and_then(|started| call.at.checked_sub(started)) else {
            return Err(format!("{name} was polled before its bot was started"));
        };
        let poll = after.as_secs() / 60;
        let on_time = (1..=POLLS).contains(&poll) && poll <= previous + 1 && after - minutes(poll) <= SLACK;
        require!(on_time, "after {previous} polls, {name} was polled {after:.1?} after its bot's start");
        require!(
            asked.insert((poll, call.endpoint, call.page)),
            "poll {poll} of {name} asked for {:?} twice",
            call.endpoint
        );
        previous = poll;
    }
    Ok(())
}

pub fn no_needless_rollout(view: &View) -> Verdict {
    let history = view.history;
    let Some(trigger) = history.rollouts[view.id].trigger else { return Ok(()) };
    let run = &history.release_runs[trigger];
    let took_a_runner = view.jobs.iter().any(|job| job.started.is_some());
    require!(!took_a_runner || run.cause != Cause::OrdinaryMerge, "it took a runner after an ordinary merge");
    // A pre-release counts as nothing, unless a full release overtook it before the plan looked.
    let latest = view.plan_job().and_then(|plan| history.latest_release(plan.ended_at()));
    let published = latest.and_then(|release| history.releases[release].published);
    let something_new = run.publishing_since.zip(published).is_some_and(|(since, (at, _))| at >= since);
    require!(
        something_new || view.started().next().is_none(),
        "it started a bot, though Release run {trigger} published no release"
    );
    Ok(())
}
