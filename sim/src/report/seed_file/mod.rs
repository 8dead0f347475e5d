//! Seed files: one saved run each, as TOML that is small enough to review.

mod comments;
mod folders;
mod read;
mod store;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use folders::{expand, file_name, folder_of, folders_of, list};
use serde::{Deserialize, Serialize};
pub(crate) use store::{Provisional, Stored, save};

use crate::model::{Choice, Class, FailureKind, Outcome, Plan, Request, Strategy};
use crate::runner::build::{Build, RELEASE};
use crate::runner::catalog::Params;
use crate::runner::words::truncate;

/// The format that this release writes. It reads every earlier one too.
const FORMAT: u64 = 3;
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
    /// The release of rerace that wrote it. Formats 1 and 2 do not say.
    pub release: Option<String>,
    pub scenario: String,
    pub params: Params,
    pub seed: u64,
    pub strategy: Strategy,
    pub expect: Expect,
    pub check: String,
    /// What tells the failure from others of its check. `None` stands for any.
    pub place: Option<String>,
    pub message: String,
    pub fingerprint: u64,
    /// The run holds for one build only, for a reason that its choices do not show.
    pub has_hidden_ties: bool,
    /// It has just been made, in a launch whose addresses were random. A new file says so in a comment.
    pub has_random_addresses: bool,
    /// The build that saved it, where that matters: for a run that holds in no other, and for a panic's line.
    pub build: Option<String>,
    /// The options with which `cargo rerace` built its test.
    pub cargo: Vec<String>,
    /// `None` when the strategy draws them from the seed, as the sweep did.
    pub choices: Option<Vec<Choice>>,
}

impl SeedFile {
    /// See [`record`](SeedFile::record).
    pub fn new(request: &Request, outcome: &Outcome, uses_addresses: bool, build: &Build, expect: Expect) -> SeedFile {
        let mut file = SeedFile {
            release: None,
            scenario: request.scenario.clone(),
            params: Params::new(),
            seed: 0,
            strategy: request.strategy,
            expect,
            check: String::new(),
            place: None,
            message: String::new(),
            fingerprint: 0,
            has_hidden_ties: false,
            has_random_addresses: outcome.has_random_addresses,
            build: None,
            cargo: Vec::new(),
            choices: None,
        };
        file.record(request, outcome, uses_addresses, build);
        file
    }

    /// Makes the file describe this failing run of its scenario. `uses_addresses` says whether the run changes when its
    /// memory is moved.
    pub fn record(&mut self, request: &Request, outcome: &Outcome, uses_addresses: bool, build: &Build) {
        let failure = outcome.failure.as_ref().expect("only a failing run is saved");
        self.release = Some(RELEASE.to_owned());
        (self.params, self.seed, self.fingerprint) = (request.params.clone(), request.seed, outcome.fingerprint);
        (self.check, self.message) = (failure.check.clone(), truncate(&failure.message, MESSAGE_BYTES));
        self.place.clone_from(&failure.place);
        let bare = |choice: &Choice| Choice { step: 0, floor: None, ..choice.clone() };
        self.choices = match &request.plan {
            Plan::Script(choices) => Some(choices.iter().map(bare).collect()),
            _ => None,
        };
        self.has_hidden_ties = (uses_addresses || outcome.was_busy) && !self.has_counted_choices();
        self.build = (failure.kind == FailureKind::Panic || self.is_build_specific()).then(|| build.id().to_owned());
    }

    /// Whether a file could list all these choices and still be read back.
    pub fn has_room_for(choices: &[Choice]) -> bool {
        // The last MiB is for the other keys.
        let room = (LIMIT_MIB as usize - 1) << 20;
        choices.iter().try_fold(room - 1, |room, choice| room.checked_sub(write::line_length(choice))).is_some()
    }

    /// Whether the run depends on addresses or on counts of operations, which any rebuild may change.
    pub fn is_build_specific(&self) -> bool {
        self.has_hidden_ties || self.has_counted_choices()
    }

    fn has_counted_choices(&self) -> bool {
        let counted = |choice: &Choice| choice.class == Class::Preemption;
        self.choices.as_ref().is_none_or(|choices| choices.iter().any(counted))
    }
}
