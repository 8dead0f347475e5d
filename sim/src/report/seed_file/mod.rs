//! Seed files: one saved run each, as TOML that is small enough to review.

mod comments;
mod read;
mod store;
#[cfg(test)]
mod tests;
mod write;

use serde::{Deserialize, Serialize};
pub(crate) use store::{Stored, expand, file_name, folder_of, list, save};

use crate::model::{Choice, Class, Edition, Outcome, Plan, Request, Strategy};
use crate::runner::catalog::Params;
use crate::runner::words::truncate;

/// Each format that this release reads, oldest first, and the edition of its runs. A rewrite keeps a file's format.
const FORMATS: [(u64, Edition); 2] = [(1, Edition::First), (2, Edition::Second)];
const LIMIT_MIB: u64 = 8;
const MESSAGE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Expect {
    Pass,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SeedFile {
    pub edition: Edition,
    pub scenario: String,
    pub params: Params,
    pub seed: u64,
    pub strategy: Strategy,
    pub expect: Expect,
    pub check: String,
    pub message: String,
    pub fingerprint: u64,
    /// `None` when the strategy draws them from the seed, as the sweep did.
    pub choices: Option<Vec<Choice>>,
}

impl SeedFile {
    pub fn new(request: &Request, outcome: &Outcome, expect: Expect) -> SeedFile {
        let mut file = SeedFile {
            edition: request.edition,
            scenario: request.scenario.clone(),
            params: Params::new(),
            seed: 0,
            strategy: request.strategy,
            expect,
            check: String::new(),
            message: String::new(),
            fingerprint: 0,
            choices: None,
        };
        file.record(request, outcome);
        file
    }

    /// Makes the file describe this run of its scenario. If the run passed, the check and the message stay.
    pub fn record(&mut self, request: &Request, outcome: &Outcome) {
        (self.params, self.seed, self.fingerprint) = (request.params.clone(), request.seed, outcome.fingerprint);
        if let Some(failure) = &outcome.failure {
            (self.check, self.message) = (failure.check.clone(), truncate(&failure.message, MESSAGE_BYTES));
        }
        let bare = |choice: &Choice| Choice { step: 0, floor: None, ..choice.clone() };
        self.choices = match &request.plan {
            Plan::Script(choices) => Some(choices.iter().map(bare).collect()),
            _ => None,
        };
    }

    /// Whether a file could list all these choices and still be read back.
    pub fn has_room_for(choices: &[Choice]) -> bool {
        // The last MiB is for the other keys.
        let room = (LIMIT_MIB as usize - 1) << 20;
        choices.iter().try_fold(room - 1, |room, choice| room.checked_sub(write::line_length(choice))).is_some()
    }

    /// Whether the run depends on counts of wakes and allocations, which any rebuild may change.
    pub fn is_build_specific(&self) -> bool {
        let counted = |choice: &Choice| choice.class == Class::Preemption;
        self.choices.as_ref().is_none_or(|choices| choices.iter().any(counted))
    }
}
