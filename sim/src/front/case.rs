//! What a command is run on: a scenario or a test, and the process that makes its runs.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::{Context, Error};
use crate::api::Scenario;
use crate::report::results::FORMAT;
use crate::runner::Status;
use crate::runner::catalog::Params;

#[derive(Clone)]
pub(crate) struct Case<'a> {
    pub scenario: &'a Scenario,
    /// The folder whose `seeds` is the default for its files.
    pub home: PathBuf,
    pub host: Host<'a>,
}

#[derive(Clone)]
pub(crate) enum Host<'a> {
    Here(Rc<Context>),
    /// A test with a scenario of its own has workers of its own, so it is started and handed its share of the command.
    /// The case's scenario only describes the test's.
    Elsewhere(Rc<dyn Fn(Share) -> Result<Reply, Error> + 'a>),
}

impl Case<'_> {
    pub fn context(&self) -> Option<&Rc<Context>> {
        if let Host::Here(context) = &self.host { Some(context) } else { None }
    }
}

/// What is asked of one test, beside the command's own options.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Share {
    pub params: Params,
    pub time: Option<Duration>,
    /// Whether a failure may have its story told.
    pub tells: bool,
    /// Which of the command's seed files, and whether the command has others.
    pub file: Option<PathBuf>,
    pub is_one_of_many: bool,
}

/// What a command hands back: its exit code, and what `--json` prints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub code: u8,
    pub json: String,
}

impl Reply {
    pub fn new(status: Status, json: &impl Serialize) -> Reply {
        Reply { code: status as u8, json: serde_json::to_string_pretty(json).expect("every key is a string") }
    }

    pub fn error(message: &str) -> Reply {
        Reply::new(Status::BadInput, &json!({ "format": FORMAT, "error": message }))
    }

    /// The value under a key of its JSON, or else its error.
    pub fn get<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        let json = serde_json::from_str::<serde_json::Value>(&self.json).unwrap_or_default();
        T::deserialize(&json[key]).map_err(|_| json["error"].as_str().unwrap_or("a reply is of another release").into())
    }
}

/// Keeps workers for one binary at a time, since each has a patched copy of it.
#[derive(Default)]
pub(crate) struct Awake(Option<Rc<Context>>);

impl Awake {
    pub fn turn_to(&mut self, context: &Rc<Context>) {
        if let Some(other) = self.0.replace(context.clone()).filter(|other| !Rc::ptr_eq(other, context)) {
            other.pools.rest();
        }
    }
}
