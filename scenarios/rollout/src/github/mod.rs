//! A simulated GitHub on the node `github`. The Rollout's jobs run on the node `runner`.

mod actions;
mod bots;
mod faults;
mod gate;
mod groups;
mod limits;
pub mod log;
mod pulls;
mod releases;
mod rest;
mod runners;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::{DateTime, Utc};
use rerace::{Node, Sim, note};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::fleet::{Suite, TEMPLATE_NAME};
use crate::history::{Bot, History, RUNNERS, Repository, RepositoryId, RepositoryState, Time};
use crate::system::workflow::Workflow;
pub use faults::Faults;
pub use releases::Merge;

const LISTEN_ADDRESS: &str = "0.0.0.0:8080";
const API_URL: &str = "http://github.test:8080";

#[derive(Clone)]
pub struct GitHub(Arc<Shared>);

pub struct Shared {
    sim: Sim,
    node: Node,
    runner_node: Node,
    /// One connection pool for all jobs, which keeps a seed cheap.
    http: reqwest::Client,
    rollout_workflow: Workflow,
    world: Mutex<World>,
    runners: Semaphore,
    groups: groups::Groups,
    /// The Release, Rollout and bot runs that have not ended.
    active_runs: watch::Sender<usize>,
    /// Cloned for the duration of each request.
    requests: Arc<()>,
}

impl std::ops::Deref for GitHub {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// The state behind the API.
#[derive(Default)]
pub struct World {
    pub history: History,
    /// The wall-clock time of `Time::ZERO`.
    epoch: DateTime<Utc>,
    faults: Faults,
    installation_limits: limits::Limits,
    built_in_limits: limits::Limits,
    suites: Vec<Suite>,
    /// The task that runs the checks of each repository's update.
    running_checks: BTreeMap<RepositoryId, tokio::task::AbortHandle>,
    /// The messages of the commits on the template's main branch.
    commits: Vec<String>,
    peoples_pulls: usize,
    /// The rollouts in the order in which they joined their concurrency group, each with its wait there.
    arrivals: Vec<(usize, rerace::OperationId)>,
}

impl GitHub {
    /// Starts a GitHub with no faults, whose only repository is the template with this Rollout workflow.
    pub async fn start(sim: &Sim, rollout_workflow: Workflow) -> Self {
        let history = History {
            calm_since: Some(Time::ZERO),
            honours_retry_after: rollout_workflow.config.honour_retry_after,
            ..History::default()
        };
        let world = World {
            history,
            epoch: Utc::now() - sim.now(),
            commits: vec!["Initial commit".to_owned()],
            ..World::default()
        };
        let github = Self(Arc::new(Shared {
            sim: sim.clone(),
            node: sim.node("github"),
            runner_node: sim.node("runner"),
            http: reqwest::Client::builder().no_proxy().build().expect("a client without TLS always builds"),
            rollout_workflow,
            world: Mutex::new(world),
            runners: Semaphore::new(RUNNERS),
            groups: groups::Groups::default(),
            active_runs: watch::Sender::new(0),
            requests: Arc::new(()),
        }));
        github.create_repository(
            TEMPLATE_NAME,
            false,
            Suite::small(),
            RepositoryState { bot: Bot::Unknown, ..RepositoryState::WORKING },
        );

        let api = rest::router(github.clone()).into_make_service();
        let listen = async move {
            let listener = TcpListener::bind(LISTEN_ADDRESS).await.expect("the node's ports are free");
            tokio::spawn(axum::serve(listener, api).into_future());
        };
        github.node.run(listen).await;
        github
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().expect("a panic ends the run")
    }

    fn now(&self) -> Time {
        self.sim.now()
    }

    pub fn create_repository(
        &self,
        name: &str,
        private: bool,
        suite: Suite,
        standing: RepositoryState,
    ) -> RepositoryId {
        let mut world = self.world();
        let standings = vec![(Time::ZERO, standing)];
        world.history.repositories.push(Repository { name: name.to_owned(), private, standings });
        world.suites.push(suite);
        world.suites.len() - 1
    }

    pub fn change_repository(&self, repository: RepositoryId, change: impl FnOnce(&mut RepositoryState)) {
        self.world().change_repository(repository, self.now(), change);
    }

    /// Returns once no Release, Rollout or bot run is left. Checks may still be running.
    pub async fn quiet(&self) {
        let mut active = self.active_runs.subscribe();
        active.wait_for(|runs| *runs == 0).await.expect("the sender lives as long as self");
    }

    fn spawn_run(&self, run: impl Future<Output = ()> + Send + 'static) {
        self.active_runs.send_modify(|runs| *runs += 1);
        let github = self.clone();
        drop(self.node.spawn(async move {
            run.await;
            github.active_runs.send_modify(|runs| *runs -= 1);
        }));
    }
}

impl World {
    fn change_repository(&mut self, repository: RepositoryId, now: Time, change: impl FnOnce(&mut RepositoryState)) {
        let mut standing = self.history.repositories[repository].standing();
        change(&mut standing);
        self.history.repositories[repository].standings.push((now, standing));
        note!("{} is now {standing:?}", self.history.name(repository));
    }
}
