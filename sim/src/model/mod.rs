//! Plain data, and the sources of a run's choices. This layer imports nothing from the others.

#![forbid(unsafe_code)]

mod choice;
mod event;
mod fault;
mod histogram;
mod identity;
mod numbers;
mod outcome;
mod request;
mod scene;
mod seeds;
mod settings;
pub(crate) mod source;
mod survey;
mod testimony;

pub(crate) use choice::{Choice, Class, Key, Question, Value};
pub use event::EventKind;
pub(crate) use event::{Event, Tag};
pub use fault::{FaultKind, FileSystem};
pub(crate) use histogram::Histogram;
pub(crate) use identity::{Identity, gist, short_path};
pub(crate) use numbers::{parse_date, parse_duration, parse_number, parse_seed};
pub(crate) use outcome::{Failure, FailureKind, Outcome, RANDOM_ADDRESSES};
pub(crate) use request::{Keep, Plan, Request, Strategy};
pub(crate) use scene::{Frame, Origin, Passage, Remark, Scene, Shown};
pub(crate) use seeds::{Seeds, Shard, Stride};
pub(crate) use settings::Settings;
pub(crate) use survey::{Place, Promise, Survey, SurveyedHold, SurveyedPlace, SurveyedPoint};
pub(crate) use testimony::{
    Actor, Deed, Instruction, SeenTask, SeenThread, Sighting, Standing, Testimony, Touch, Watch,
};

/// The settings of a property test that tries the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
