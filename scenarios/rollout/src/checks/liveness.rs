//! Everything ends, and once the faults have ceased, releases arrive.

use std::time::Duration;

use super::{Verdict, require};
use crate::history::{BotRun, Cause, Conclusion, History, minutes, tag};

/// A job's 25 minutes, and a second in which to kill it.
const JOB_LIMIT: Duration = minutes(25).saturating_add(Duration::from_secs(1));

pub fn every_job_ends_in_time(history: &History) -> Verdict {
    for job in &history.jobs {
        let Some(started) = job.started else { continue };
        let rollout = job.rollout;
        require!(
            job.ended_at() - started <= JOB_LIMIT,
            "rollout {rollout}: a job that began at {started:.0?} ran for over 25 minutes"
        );
    }
    for (id, rollout) in history.rollouts.iter().enumerate() {
        require!(rollout.ended.is_some(), "rollout {id} never ended");
    }
    Ok(())
}

pub fn release_reaches_every_bot(history: &History) -> Verdict {
    for (id, release) in history.releases.iter().enumerate() {
        let Some((published, by)) = release.published else { continue };
        let run = &history.release_runs[by];
        let triggers = run.conclusion == Some(Conclusion::Success)
            && matches!(run.cause, Cause::ReleaseMerge | Cause::Schedule | Cause::Manual);
        if release.prerelease || !triggers || history.calm_since.is_none_or(|calm| published < calm) {
            continue;
        }
        // A catch-up would deliver it anyway, and so must not count.
        let until = history.next_catch_up(published);
        let rollout = history.rollouts.iter().enumerate().find(|(_, rollout)| rollout.trigger == Some(by));
        let fate = match rollout.and_then(|(id, rollout)| Some((id, rollout.ended?))) {
            Some((id, (_, conclusion))) => format!("rollout {id} ended as {}", conclusion.as_str()),
            None => "no rollout followed".to_owned(),
        };
        for repository in history.working(published, until) {
            let delivers =
                |run: &BotRun| run.repository == repository && run.created < until && run.release >= Some(id);
            require!(
                history.bot_runs.iter().any(delivers),
                "Release run {by} ({:?}) published {} at {published:.0?}, but the bot of {} never ran for it: {fate}",
                run.cause,
                tag(id),
                history.name(repository)
            );
        }
    }
    Ok(())
}

pub fn missed_release_catches_up(history: &History) -> Verdict {
    for span in &history.catch_ups {
        let Some(release) = history.latest_release(span.start) else { continue };
        for repository in history.working(span.start, span.end) {
            require!(
                history.has_received(repository, release, span.end),
                "{} still lacks {} after the manual rollout or weekly run at {:.0?}",
                history.name(repository),
                tag(release),
                span.start
            );
        }
    }
    Ok(())
}
