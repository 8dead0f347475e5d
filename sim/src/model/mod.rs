//! Plain data, and the sources of a run's choices. This layer imports nothing from the others.

#![forbid(unsafe_code)]

mod choice;
mod event;
mod fault;
mod histogram;
mod identity;
mod numbers;
mod outcome;
mod plain_sites;
mod preview;
mod recording;
mod request;
mod scene;
mod secrets;
mod seeds;
mod servers;
mod settings;
pub(crate) mod source;
mod survey;
mod tried;
mod workload;

pub(crate) use choice::{Choice, Class, Key, Question, Value};
pub use event::EventKind;
pub(crate) use event::{Event, Tag};
pub(crate) use fault::Family;
pub use fault::{FaultKind, FileSystem};
pub(crate) use histogram::Histogram;
pub(crate) use identity::{Identity, gist, short_path};
pub(crate) use numbers::{parse_date, parse_duration, parse_number, parse_seed, today};
pub(crate) use outcome::{Failure, FailureKind, Outcome, RANDOM_ADDRESSES};
pub(crate) use plain_sites::{Discovery, Logging, PlainPatches, PlainSites, SharedAccess};
pub(crate) use preview::preview;
pub(crate) use recording::{
    Action, Actor, Instruction, Observation, Recording, SeenTask, SeenThread, Standing, Touch, Watch,
};
pub(crate) use request::{Checkpoint, Keep, Plan, Request, Setup, Strategy};
pub(crate) use scene::{Frame, Origin, Passage, Remark, Scene, Shown};
pub(crate) use secrets::Secrets;
pub(crate) use seeds::{Seeds, Shard, Stride};
pub(crate) use servers::{
    Endpoint, NOBODY, NOTHING, SERVER_STALL, SETUP, Server, Startup, WITH, advice_for_message, advice_for_port,
};
pub(crate) use settings::Settings;
pub(crate) use survey::{Place, Priority, Survey, SurveyedHold, SurveyedPlace, SurveyedPoint};
pub(crate) use tried::{MOST_POINTS, Tried};
pub(crate) use workload::{CANCEL_FUTURE, Cancellation, WORKLOAD, WorkloadStep};
pub use workload::{WORKLOAD_CALLS, WORKLOAD_CLIENT, WORKLOAD_HOSTS, WORKLOAD_OPERATION, WORKLOAD_STEP};

/// The settings of a property test that tries the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
