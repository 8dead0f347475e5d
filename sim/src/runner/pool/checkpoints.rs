//! Finding out whether a scenario has a checkpoint.
//!
//! A run must know before it begins, since its set-up goes by its block's seed. So one run of a fixed seed looks for it, in
//! a binary that asks for any. The answer is then the same in every sweep and every shard.

use super::cache::Cache;
use super::surveys::first_seed_of;
use crate::api::Scenario;
use crate::model::{Checkpoint, Outcome, Plan, Request, Setup};
use crate::runner::Error;

#[derive(Default)]
pub(super) struct Checkpoints(Cache<bool>);

impl Checkpoints {
    /// Where the set-up of the request's run ends, if it has one.
    pub fn find(
        &self,
        scenario: &Scenario,
        request: &Request,
        run: impl FnOnce(&Request) -> Result<Outcome, Error>,
    ) -> Result<Option<Checkpoint>, Error> {
        let seek = || {
            let (scenario, params) = (request.scenario.clone(), request.params.clone());
            let setup = Some(Setup::of(0, Checkpoint::Sought));
            Ok(run(&Request { scenario, params, setup, ..Request::default() })?.has_checkpoint)
        };
        if scenario.may_have_checkpoint() && *self.0.get_or_make(request, 0, seek)? {
            return Ok(Some(Checkpoint::InBody));
        }
        Ok(scenario.has_servers(&request.params).then_some(Checkpoint::BeforeBody))
    }
}

/// A survey has the set-up of the seeds that it is first made for, so that its worker need not do another.
pub(super) fn setup_of(request: &Request, end: Checkpoint) -> Setup {
    match request.plan {
        Plan::Survey { logging: None, .. } => Setup::of(first_seed_of(request.seed), end),
        _ => Setup::of(request.seed, end),
    }
}
