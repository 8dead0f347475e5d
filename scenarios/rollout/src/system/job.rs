//! A repository's job: find the bot, start it, then wait for it and for its pull request's checks.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::{self, Api, Run};
use super::output::{Level, Output};
use super::report::{Checks, Outcome};
use super::trigger::MAIN;
use super::{Config, Context, Variant};

const POLLS: u32 = 15;
const POLL_INTERVAL: Duration = Duration::from_secs(60);
const FIXED_PAUSE: Duration = Duration::from_secs(4 * 60);

#[derive(Clone, Debug)]
pub struct Target {
    pub repository: String,
    /// Nothing queues behind the last repository, so its checks are not awaited.
    pub last: bool,
}

/// Runs the job and returns its outputs. It has one target, except in the loop variants.
pub async fn run(context: &Context, targets: &[Target], output: &mut Output) -> Vec<(String, Outcome)> {
    let config = &*context.config;
    let names: Vec<&str> = targets.iter().map(|target| target.repository.as_str()).collect();
    let permissions = json!({
        "actions": "write",
        "checks": "read",
        "contents": "read",
        "pull_requests": "read",
        "statuses": "read",
    });
    let api = context.app.installation(config.installation, Some(&names), permissions).await;

    let mut outcomes = Vec::new();
    for target in targets {
        let outcome = match &api {
            Ok(api) => Update { config, api, target }.run().await,
            Err(error) => Outcome::Failed(format!("could not get a token: {error}")),
        };
        announce(&target.repository, &outcome, output);
        let abort = config.variant == Variant::AbortLoop && outcome.is_failure();
        outcomes.push((target.repository.clone(), outcome));
        if abort {
            break;
        }
    }
    outcomes
}

fn announce(repository: &str, outcome: &Outcome, output: &mut Output) {
    let text = format!("{repository}: {}", outcome.detail());
    match outcome {
        Outcome::Failed(_) => output.annotate(Level::Error, "Release not delivered", &text),
        Outcome::Unconfirmed => output.annotate(Level::Warning, "Release not confirmed", &text),
        Outcome::Updated(Checks::Failed(_)) => output.annotate(Level::Warning, "Checks failed", &text),
        Outcome::NoBot => output.annotate(Level::Notice, "Skipped", &text),
        Outcome::Updated(_) | Outcome::Superseded => {}
    }
    output.paragraph(&text);
}

struct Update<'a> {
    config: &'a Config,
    api: &'a Api,
    target: &'a Target,
}

/// What the polls have learned so far.
struct Progress {
    first_attempt: DateTime<Utc>,
    run: Option<u64>,
    bot_succeeded: bool,
}

impl Update<'_> {
    async fn run(&self) -> Outcome {
        let Self { config, api, target } = self;
        let (repository, bot) = (&target.repository, &config.bot_workflow);

        match config.retry_in_job(|| api.has_workflow(repository, bot)).await {
            Ok(true) => {}
            Ok(false) => return Outcome::NoBot,
            Err(_) if config.variant == Variant::ErrorMeansNoBot => return Outcome::NoBot,
            Err(error) => return Outcome::Failed(format!("could not look the bot up: {error}")),
        }
        let first_attempt = Utc::now();
        let run = match config.retry_in_job(|| api.dispatch(repository, bot, MAIN)).await {
            Ok(run) => run,
            Err(error) => return Outcome::Failed(format!("could not start the bot: {error}")),
        };
        match config.variant {
            Variant::AbortLoop | Variant::GuardedLoop | Variant::AllAtOnce => Outcome::Unconfirmed,
            Variant::FixedPause => {
                if !target.last {
                    sleep(FIXED_PAUSE).await;
                }
                Outcome::Unconfirmed
            }
            _ => self.follow(Progress { first_attempt, run, bot_succeeded: false }).await,
        }
    }

    /// The bot and the checks draw on one budget of polls.
    async fn follow(&self, mut progress: Progress) -> Outcome {
        let started = Instant::now();
        for poll in 1..=POLLS {
            sleep_until(started + POLL_INTERVAL * poll).await;
            match self.poll(&mut progress).await {
                Ok(Some(outcome)) => return outcome,
                Ok(None) => {}
                Err(error) => tracing::warn!(poll, %error, "the poll learned nothing"),
            }
        }
        if progress.bot_succeeded { Outcome::Updated(Checks::Unfinished) } else { Outcome::Unconfirmed }
    }

    async fn poll(&self, progress: &mut Progress) -> api::Result<Option<Outcome>> {
        if !progress.bot_succeeded {
            let Some(run) = self.bot_run(progress).await? else { return Ok(None) };
            progress.run = Some(run.id);
            match run.conclusion.as_deref() {
                None => return Ok(None),
                Some("success") => progress.bot_succeeded = true,
                Some(other) => return Ok(Some(Outcome::Failed(format!("the bot's run ended as {other}")))),
            }
        }
        Ok(self.checks().await?.map(Outcome::Updated))
    }

    async fn bot_run(&self, progress: &Progress) -> api::Result<Option<Run>> {
        let Self { config, api, target } = self;
        match progress.run {
            Some(id) => api.run(&target.repository, id).await.map(Some),
            None => api.newest_dispatched_run(&target.repository, &config.bot_workflow, progress.first_attempt).await,
        }
    }

    async fn checks(&self) -> api::Result<Option<Checks>> {
        let Self { config, api, target } = self;
        if target.last {
            return Ok(Some(Checks::NotAwaited));
        }
        // Asked anew at each poll, because a newer release moves the head.
        let Some(head) = api.open_pull_head(&target.repository, &config.update_branch).await? else {
            return Ok(Some(Checks::NoOpenPull));
        };
        Ok(verdict(&api.check_runs(&target.repository, &head).await?))
    }
}

/// `None` while any check is unfinished, or none exists yet.
fn verdict(checks: &[Run]) -> Option<Checks> {
    if checks.is_empty() {
        return None;
    }
    let mut failed = 0;
    for check in checks {
        if !matches!(check.conclusion.as_deref()?, "success" | "neutral" | "skipped") {
            failed += 1;
        }
    }
    Some(if failed == 0 { Checks::Passed } else { Checks::Failed(failed) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict_of(conclusions: &[Option<&str>]) -> Option<Checks> {
        let run = |conclusion: &Option<&str>| Run { id: 1, conclusion: conclusion.map(str::to_owned) };
        verdict(&conclusions.iter().map(run).collect::<Vec<_>>())
    }

    #[test]
    fn checks_are_pending_until_some_exist_and_all_have_ended() {
        assert_eq!(verdict_of(&[]), None);
        assert_eq!(verdict_of(&[Some("failure"), None]), None);
    }

    #[test]
    fn only_success_neutral_and_skipped_pass() {
        assert_eq!(verdict_of(&["success", "neutral", "skipped"].map(Some)), Some(Checks::Passed));
        let mixed = ["success", "failure", "cancelled", "timed_out", "action_required"].map(Some);
        assert_eq!(verdict_of(&mixed), Some(Checks::Failed(4)));
    }

    #[test]
    fn failed_checks_raise_a_warning_and_no_error() {
        let mut output = Output::default();
        announce("acme/site", &Outcome::Updated(Checks::Failed(2)), &mut output);
        assert_eq!(output.stdout, "::warning title=Checks failed::acme/site: 2 of its checks failed\n");
    }
}
