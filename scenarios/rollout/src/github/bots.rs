//! The update bot: a workflow that moves its repository to the template's latest release.

use std::time::Duration;

use rerace::{note, secs};
use tokio::time::sleep;

use super::{GitHub, World};
use crate::history::{Bot, BotRun, Conclusion, JobId, RepositoryId, RunnerUser, minutes};

const TIME_LIMIT: Duration = minutes(15);

impl GitHub {
    /// The weekly schedule fires in one repository.
    pub fn run_weekly_bot(&self, repository: RepositoryId) {
        let mut world = self.world();
        let standing = world.history.repositories[repository].standing();
        if standing.bot == Bot::Active && !standing.archived {
            self.start_bot(&mut world, repository, None);
        }
    }

    pub(super) fn start_bot(&self, world: &mut World, repository: RepositoryId, dispatched_by: Option<JobId>) -> usize {
        let (id, now) = (world.history.bot_runs.len(), self.now());
        let name = world.history.name(repository);
        let kind = if dispatched_by.is_some() { "dispatched" } else { "weekly" };
        note!("bot run {id} of {name} is created ({kind})");
        let behind_another =
            world.history.bot_runs.iter().any(|run| run.repository == repository && run.ended.is_none());
        world.history.bot_runs.push(BotRun {
            repository,
            dispatched_by,
            created: now,
            listed: now,
            started: None,
            release: None,
            ended: None,
        });
        let turn = self.groups.join(repository, "update");
        let collision = format_args!("the weekly run of {name} arrives behind a pending run");
        if behind_another && dispatched_by.is_some() && self.fault_happens(world.faults.weekly_run_collides, collision)
        {
            self.start_bot(world, repository, None);
        }

        let github = self.clone();
        self.spawn_run(async move {
            let conclusion = match turn.await {
                Ok(_member) => github.run_bot(id, repository, &name).await,
                Err(_displaced) => Conclusion::Cancelled,
            };
            github.world().history.bot_runs[id].ended = Some((github.now(), conclusion));
            note!("bot run {id} of {name} ends: {}", conclusion.as_str());
        });
        id
    }

    async fn run_bot(&self, id: usize, repository: RepositoryId, name: &str) -> Conclusion {
        let _runner = self.runner(RunnerUser::Bot).await;
        let (faults, release) = {
            let mut world = self.world();
            let release = world.history.latest_release(self.now());
            let run = &mut world.history.bot_runs[id];
            (run.started, run.release) = (Some(self.now()), release);
            (world.faults, release)
        };
        if self.fault_happens(faults.bot_hangs, format_args!("the bot of {name} hangs")) {
            sleep(TIME_LIMIT).await;
            return Conclusion::TimedOut;
        }
        let fails = self.fault_happens(faults.bot_fails, format_args!("the bot of {name} fails"));
        sleep(self.sim.duration(&format!("the bot of {name} takes"), secs(30)..=secs(75))).await;
        if fails {
            return Conclusion::Failure;
        }
        // The bot takes what it found, older or not: only its concurrency group keeps the order.
        let mut world = self.world();
        let current = world.history.latest_update(repository, self.now());
        let current = current.map(|update| world.history.updates[update].release);
        if let Some(release) = release.filter(|release| Some(*release) != current) {
            self.push_update(&mut world, repository, release);
        }
        Conclusion::Success
    }
}
