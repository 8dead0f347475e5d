//! Every repository is served, and what the run says about it is true.

use super::view::{Turn, View};
use super::{Verdict, require};
use crate::history::{
    Annotation, Answer, Call, Conclusion, Endpoint, History, JobEnd, JobKind, RepositoryState, TEMPLATE, Time, tag,
};

pub fn every_repository_gets_its_job(view: &View) -> Verdict {
    for turn in &view.turns {
        let ran = turn.job.is_some_and(|(_, job)| job.started.is_some());
        // A job that serves several repositories may have run and left before this one.
        let got_there = !turn.calls.is_empty() || !turn.outcomes.is_empty() || turn.was_killed();
        require!(
            (ran && got_there) || turn.job_ended_as(JobEnd::Displaced),
            "{} was planned, but no job ever turned to it",
            turn.name
        );
    }
    Ok(())
}

pub fn no_silent_miss(view: &View) -> Verdict {
    let (Some(release), Some(plan)) = (view.release, view.plan_job()) else { return Ok(()) };
    let began = plan.started.unwrap_or_default();
    for (id, repository) in view.history.repositories.iter().enumerate() {
        let turn = view.turns.iter().find(|turn| turn.repository == id);
        let owed = id != TEMPLATE
            && repository.throughout(began, plan.ended_at(), RepositoryState::is_eligible)
            && repository.throughout(began, view.ended, RepositoryState::has_bot);
        let accounted_for = |turn: &Turn| {
            turn.job_ended_as(JobEnd::Displaced)
                || (turn.reported("failed") && view.annotates("error", id))
                // The accepted exception: a private repository that left the token's reach.
                || turn.last_lookup() == Some(Answer::OutOfReach)
        };
        require!(
            !owed || view.started().any(|started| started == id) || turn.is_some_and(accounted_for),
            "{} has a bot, which was not started for {}, yet the run ({}) does not name it as failed in both its \
             annotations and its summary",
            view.history.name(id),
            tag(release),
            view.conclusion.as_str()
        );
    }
    Ok(())
}

pub fn outcomes_are_true(view: &View) -> Verdict {
    for turn in &view.turns {
        let [outcome] = &turn.outcomes[..] else {
            return Err(format!("{} has {} outcomes in the summary", turn.name, turn.outcomes.len()));
        };
        if let Err(but) = outcome_has_evidence(view, turn, outcome) {
            return Err(format!("{} is reported as {outcome}, but {but}", turn.name));
        }
    }
    if view.plan_job().is_some_and(|plan| plan.end() == Some(JobEnd::Passed)) {
        let failed = view.turns.iter().filter(|turn| turn.reported("failed")).count();
        let red = view.conclusion == Conclusion::Failure;
        require!(red == (failed > 0), "it ended as {} with {failed} failed repositories", view.conclusion.as_str());
    }
    Ok(())
}

fn outcome_has_evidence(view: &View, turn: &Turn, outcome: &str) -> Verdict {
    let end = turn.job.map_or(Time::MAX, |(_, job)| job.ended_at());
    let some_bot = |succeeded: bool| turn.bots_ended_by(end).any(|(_, how)| (how == Conclusion::Success) == succeeded);
    match outcome {
        "updated" => require!(some_bot(true), "no run of its bot had succeeded"),
        "superseded" => require!(turn.job_ended_as(JobEnd::Displaced), "no other job displaced its job"),
        "no-bot" => require!(
            matches!(turn.last_lookup(), Some(Answer::NoWorkflow | Answer::OutOfReach)),
            "GitHub never said that its workflow does not exist"
        ),
        "unconfirmed" => {
            let saw_the_end = |call: &Call| {
                call.answer == Answer::Success
                    && turn.bots.iter().all(|run| run.ended.is_some_and(|(at, _)| at < call.at))
            };
            require!(turn.acknowledged().is_some(), "no start was acknowledged");
            require!(!turn.calls_to(Endpoint::Run).any(saw_the_end), "a poll saw how its bot ended");
            require!(view.annotates("warning", turn.repository), "no warning names it");
        }
        "failed" => {
            let went_wrong = |call: &&Call| call.answer != Answer::Success;
            let is_our_token =
                |call: &&Call| call.endpoint == Endpoint::Token && turn.job.is_some_and(|(id, _)| id == call.job);
            let no_token = view.calls.iter().copied().filter(is_our_token).any(|call| went_wrong(&call));
            let gave_up = |endpoint| turn.calls_to(endpoint).filter(went_wrong).count() >= 3;
            require!(
                turn.was_killed()
                    || (turn.job_ended_as(JobEnd::Displaced) && could_not_list_jobs(view))
                    || no_token
                    || gave_up(Endpoint::Workflow)
                    || gave_up(Endpoint::Dispatch)
                    || some_bot(false),
                "its job lived, had a token, was not refused three times, and saw no bot fail"
            );
            require!(view.annotates("error", turn.repository), "no error annotation names it");
        }
        _ => return Err("there is no such outcome".to_owned()),
    }
    Ok(())
}

/// Only the list of the run's jobs tells a displaced job from one that was killed. So a report may call a displaced job
/// failed if it was refused that list three times, never got the whole of it, and warned of that.
fn could_not_list_jobs(view: &View) -> bool {
    let is_listing =
        |call: &&Call| call.endpoint == Endpoint::Jobs && view.history.jobs[call.job].kind == JobKind::Report;
    let listings = Vec::from_iter(view.calls.iter().copied().filter(is_listing));
    let is_refused = |call: &&&Call| call.answer != Answer::Success;
    let reports = view.jobs.iter().filter(|job| job.kind == JobKind::Report);
    let is_warning = |it: &Annotation| it.level == "warning" && it.title == "Could not list the jobs";
    // An attempt may get its first pages, and so only the last call shows that none got them all.
    listings.iter().filter(is_refused).count() >= 3
        && listings.last().filter(is_refused).is_some()
        && reports.flat_map(|job| &job.annotations).any(is_warning)
}

pub fn never_downgraded(history: &History) -> Verdict {
    let mut newest = vec![0; history.repositories.len()];
    for update in &history.updates {
        let before = std::mem::replace(&mut newest[update.repository], update.release);
        let name = history.name(update.repository);
        require!(before <= update.release, "{name} was moved from {} back to {}", tag(before), tag(update.release));
    }
    Ok(())
}
