//! How often things go wrong on the simulated GitHub.

use std::fmt::Arguments;

use rerace::{EventKind, secs};

use super::{GitHub, World};
use crate::history::RepositoryId;

/// Probabilities. The default is a GitHub on which nothing goes wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// A call ends in a server error or in silence, before or after it took effect.
    pub call_fails: f64,
    /// A dispatch does not tell the run's id, and the run may be listed late.
    pub run_id_withheld: f64,
    /// Other clients spend the installation's quota just after a dispatch.
    pub quota_runs_out: f64,
    /// Other clients trip the secondary rate limit just before a job's lookup.
    pub throttled: f64,
    /// A repository leaves the installation between a job's token and its lookup.
    pub repository_leaves: f64,
    /// The runner of a plan or of a repository's job dies.
    pub runner_dies: f64,
    pub bot_fails: f64,
    pub bot_hangs: f64,
    /// The weekly run arrives while a dispatched run is pending.
    pub weekly_run_collides: f64,
    /// One of a pull request's checks fails or hangs, or most of them register late.
    pub checks_misbehave: f64,
    pub release_run_lost: f64,
    pub release_run_fails_after_publishing: f64,
}

impl GitHub {
    /// Replaces the faults, and ends what other clients did to the rate limits.
    pub fn set_faults(&self, faults: Faults) {
        let mut world = self.world();
        world.faults = faults;
        world.installation_limits = super::limits::Limits::default();
        if faults.call_fails + faults.quota_runs_out + faults.throttled + faults.repository_leaves + faults.runner_dies
            > 0.0
        {
            world.history.calm_since = None;
        } else {
            world.history.calm_since.get_or_insert(self.now());
        }
    }

    /// Other clients of the installation spend this hour's quota, but for `left` requests.
    pub fn drain_quota(&self, left: u32) {
        self.sim.event(EventKind::Fault, format_args!("other clients leave {left} requests of the quota"));
        self.world().installation_limits.drain(self.now(), left);
    }

    /// Other clients of the installation trip the secondary rate limit.
    pub fn throttle(&self) {
        self.throttle_in(&mut self.world());
    }

    fn throttle_in(&self, world: &mut World) {
        let lasting = self.sim.duration("the throttle lasts", secs(10)..=secs(120));
        let tell_retry_after = !self.sim.chance("retry-after is left out", 0.3);
        self.sim.event(EventKind::Fault, format_args!("the secondary rate limit holds for {lasting:.0?}"));
        world.installation_limits.throttle(self.now() + lasting, tell_retry_after);
    }

    /// Faults whose window, between a job's token and its lookup, is too short to be hit by chance.
    pub(super) fn before_lookup(&self, world: &mut World, repository: RepositoryId) {
        let name = world.history.name(repository);
        if self
            .fault_happens(world.faults.repository_leaves, format_args!("the app is uninstalled from {name} mid-job"))
        {
            world.change_repository(repository, self.now(), |standing| standing.installed = false);
        }
        if self.fault_happens(world.faults.throttled, format_args!("other clients crowd the lookup in {name}")) {
            self.throttle_in(world);
        }
    }

    /// Lets the seed decide whether `fault` happens now.
    pub(super) fn fault_happens(&self, probability: f64, fault: Arguments) -> bool {
        let fault_happens = probability > 0.0 && self.sim.chance(&fault.to_string(), probability);
        if fault_happens {
            self.sim.event(EventKind::Fault, fault);
        }
        fault_happens
    }
}
