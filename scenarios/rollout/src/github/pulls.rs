//! Pull requests and their checks: the bot's, which merges itself when green, and people's.

use std::time::Duration;

use rerace::note;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{GitHub, World};
use crate::fleet::Suite;
use crate::history::{Check, Conclusion, ReleaseId, RepositoryId, RunnerUser, Update, minutes, tag};

const TIME_TO_REGISTER: Duration = Duration::from_secs(3);
const TIME_TO_MERGE: Duration = Duration::from_secs(5);
const JOB_LIMIT: Duration = minutes(360);
/// The checks that are on time when the others register late.
const EARLY_CHECKS: usize = 2;

/// How long each check runs, and how it ends.
type Script = Vec<(Duration, Conclusion)>;

impl GitHub {
    pub fn open_persons_pull(&self) {
        let mut world = self.world();
        let user = RunnerUser::Person(world.peoples_pulls);
        world.peoples_pulls += 1;
        for duration in Suite::small().durations(100) {
            let github = self.clone();
            drop(self.node.spawn(async move { github.occupy_runner(user, duration).await }));
        }
    }

    /// Opens the repository's update pull request, or advances it and cancels the old head's checks.
    pub(super) fn push_update(&self, world: &mut World, repository: RepositoryId, release: ReleaseId) {
        let now = self.now();
        if let Some(old) = world.history.latest_update(repository, now) {
            world.running_checks[&repository].abort();
            let old = &mut world.history.updates[old];
            old.ended.get_or_insert(now);
            for check in &mut old.checks {
                check.ended.get_or_insert((now, Conclusion::Cancelled));
            }
        }
        let name = world.history.name(repository);
        note!("the pull request of {name} moves to {}", tag(release));
        let (script, delay) = self.script(world, repository, &name);
        let id = world.history.updates.len();
        world.history.updates.push(Update {
            repository,
            release,
            pushed: now,
            checks: Vec::new(),
            expected: script.len(),
            ended: None,
            merged: None,
        });
        let checks = tokio::spawn(self.clone().run_checks(id, name, script, delay));
        world.running_checks.insert(repository, checks.abort_handle());
    }

    /// The checks' fate, and how late all but the first few register.
    fn script(&self, world: &World, repository: RepositoryId, name: &str) -> (Script, Option<Duration>) {
        let percent = self.sim.number(&format!("the checks of {name} take, in percent"), 80..131) as u32;
        let durations = world.suites[repository].durations(percent);
        let mut script: Script = durations.into_iter().map(|duration| (duration, Conclusion::Success)).collect();
        let last = script.len() - 1;
        let mut delay = None;
        if self.fault_happens(world.faults.checks_misbehave, format_args!("the checks of {name} misbehave")) {
            match self.sim.pick(&format!("the checks of {name}"), &["fail", "hang", "register late"]) {
                0 => script[last].1 = Conclusion::Failure,
                1 => script[last] = (JOB_LIMIT, Conclusion::TimedOut),
                _ => delay = Some(self.sim.duration("checks are late by", minutes(1)..=minutes(5))),
            }
        }
        (script, delay)
    }

    async fn run_checks(self, update: usize, name: String, script: Script, delay: Option<Duration>) {
        let green = script.iter().all(|(_, conclusion)| *conclusion == Conclusion::Success);
        let mut jobs = JoinSet::new();
        sleep(TIME_TO_REGISTER).await;
        for (index, (duration, conclusion)) in script.into_iter().enumerate() {
            if let (EARLY_CHECKS, Some(delay)) = (index, delay) {
                sleep(delay).await;
                note!("the remaining checks of {name} register");
            }
            let check = Check { registered: self.now(), started: false, ended: None };
            self.world().history.updates[update].checks.push(check);
            let github = self.clone();
            jobs.spawn(async move {
                let _runner = github.runner(RunnerUser::Update(update)).await;
                github.world().history.updates[update].checks[index].started = true;
                sleep(duration).await;
                let now = github.now();
                github.world().history.updates[update].checks[index].ended.get_or_insert((now, conclusion));
            });
        }
        jobs.join_all().await;
        self.world().history.updates[update].ended = Some(self.now());
        note!("the checks of {name} end {}", if green { "green" } else { "red" });
        if green {
            sleep(TIME_TO_MERGE).await;
            self.world().history.updates[update].merged = Some(self.now());
        }
    }
}
