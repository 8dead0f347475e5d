//! The steps that the scenarios share: set the account up, let it settle, and judge what happened.

use std::sync::Arc;
use std::time::Duration;

use rerace::{Sim, always, note, secs};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::github::{Faults, GitHub};
use crate::history::{Cause, RepositoryId, RepositoryState, minutes};
use crate::system::Config;
use crate::system::trigger::Event;
use crate::system::workflow::Workflow;
use crate::{checks, fleet};

/// A rollout that is still going after this long is taken never to end.
const ROLLOUT_TIME_LIMIT: Duration = minutes(48 * 60);

/// A GitHub account whose template has the Rollout workflow that the scenario's parameters describe.
pub struct Account {
    sim: Sim,
    pub github: GitHub,
    pub consumers: Vec<RepositoryId>,
    hourly_runs: Option<JoinHandle<()>>,
}

impl Account {
    pub async fn open(sim: &Sim, honour_retry_after: bool) -> Self {
        let config = Arc::new(Config { honour_retry_after, ..fleet::config(sim.param_as("flaw")) });
        let github = GitHub::start(sim, Workflow { config }).await;
        Self { sim: sim.clone(), github, consumers: Vec::new(), hourly_runs: None }
    }

    /// Adds the five consumers, slowest first so that the listing's order is of no help. Only the site is public.
    pub fn add_consumers(&mut self) {
        for (name, suite) in fleet::consumers().into_iter().rev() {
            self.consumers.push(self.github.create_repository(
                name,
                name != "acme/site",
                suite,
                RepositoryState::WORKING,
            ));
        }
    }

    pub fn start_hourly_release_runs(&mut self) {
        let github = self.github.clone();
        let first = self.sim.duration("the first hourly run is after", secs(1)..=minutes(60));
        self.hourly_runs = Some(tokio::spawn(async move {
            sleep(first).await;
            loop {
                github.start_release_run(Cause::Schedule);
                sleep(minutes(60)).await;
            }
        }));
    }

    /// Stops the hourly runs, waits for every run to end, and fails the seed if a check is broken.
    pub async fn settle(&mut self) {
        if let Some(hourly_runs) = self.hourly_runs.take() {
            hourly_runs.abort();
        }
        self.wait_until_quiet().await;
        self.check();
    }

    /// Ends the faults, then starts what should deliver any release that was missed.
    pub async fn catch_up(&self) {
        note!("the faults cease");
        self.github.set_faults(Faults::default());
        sleep(minutes(1)).await;
        let began = self.sim.now();
        match self.sim.pick("the catch-up is", &["the weekly run", "a manual rollout"]) {
            0 => self.consumers.iter().for_each(|consumer| self.github.run_weekly_bot(*consumer)),
            _ => self.github.start_rollout(Event::Manual),
        }
        self.wait_until_quiet().await;
        self.github.world().history.catch_ups.push(began..self.sim.now());
        self.check();
    }

    /// Lets the seed pick a consumer.
    pub fn pick_consumer(&self, label: &str) -> RepositoryId {
        let names: Vec<String> = self.consumers.iter().map(|id| self.github.world().history.name(*id)).collect();
        self.consumers[self.sim.pick(label, &names)]
    }

    async fn wait_until_quiet(&self) {
        let quiet = timeout(ROLLOUT_TIME_LIMIT, self.github.quiet()).await.is_ok();
        always!("every-job-ends-in-time", quiet, "a run is still going after two days");
    }

    fn check(&self) {
        let wanted = self.sim.param("check");
        let violations = checks::violations(&self.github.world().history);
        for (check, violation) in &violations {
            let others: Vec<&str> = violations.iter().map(|(other, _)| *other).filter(|other| other != check).collect();
            let also = if others.is_empty() { String::new() } else { format!(" (also broken: {})", others.join(", ")) };
            always!(*check, wanted != "all" && wanted != *check, "{violation}{also}");
        }
    }
}
