//! The results of a whole command: the JSON that `--json` prints and `merge` reads, and its other forms.

mod ci;
mod groups;
mod lines;
mod merge;
#[cfg(test)]
mod tests;
mod tried;

use std::collections::BTreeSet;
use std::path::Path;

pub(crate) use groups::passing_line;
pub(crate) use lines::{describe, headline};
pub(crate) use merge::merge;
use serde::{Deserialize, Serialize};

use crate::model::Shard;
use crate::report::files;
use crate::runner::Status;
use crate::runner::build::RELEASE;
use crate::runner::sweep::{Problem, Summary};

/// The version of every JSON output.
pub(crate) const FORMAT: u64 = 1;
const LIMIT_MIB: u64 = 64;

/// What `sweep`, `verify` and `merge` found. Later releases must still read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub format: u64,
    /// The release of rerace that made its runs. The first two did not say, nor can a merge of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub scenarios: Vec<Summary>,
    /// `sometimes!` labels that belong to no scenario in particular, and that none reached.
    #[serde(default)]
    pub unreached: BTreeSet<String>,
    /// An interrupt ended the sweep, so later scenarios have run no seed.
    #[serde(default)]
    pub interrupted: bool,
    /// So did this error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Report {
    pub fn new(scenarios: Vec<Summary>) -> Report {
        let release = Some(RELEASE.to_owned());
        Report { format: FORMAT, release, scenarios, unreached: BTreeSet::new(), interrupted: false, error: None }
    }

    pub fn load(path: &Path) -> Result<Report, String> {
        let parsed = Report::parse(&files::read(path, LIMIT_MIB)?);
        parsed.map_err(|(line, cause)| format!("{}:{line}: {cause}", path.display()))
    }

    /// The report, or a line and what is wrong there.
    pub fn parse(text: &str) -> Result<Report, (usize, String)> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
            error: Option<String>,
        }
        let diagnose = |error: serde_json::Error| {
            let hint =
                if error.is_eof() { "the report is cut short" } else { "this is not a report from `sweep --json`" };
            (error.line().max(1), format!("{hint}: {error}"))
        };
        match serde_json::from_str(text).map_err(diagnose)? {
            Head { format: FORMAT, error: None } => serde_json::from_str(text).map_err(diagnose),
            Head { format: FORMAT, error: Some(error) } => Err((1, format!("that sweep ended with an error: {error}"))),
            Head { format, .. } => {
                Err((1, format!("format {format} is not format {FORMAT}, which this release reads")))
            }
        }
    }

    /// Drops from `unreached` whatever some scenario reached, or lists by itself.
    pub fn settle(&mut self) {
        let listed = |label: &String, it: &Summary| it.reached.contains_key(label) || it.unreached.contains(label);
        self.unreached.retain(|label| !self.scenarios.iter().any(|summary| listed(label, summary)));
    }

    /// Whether labels that no scenario reached could not have been reached by runs that were left out.
    pub fn is_complete(&self) -> bool {
        !self.interrupted && self.error.is_none() && self.scenarios.iter().all(|it| it.shard == Shard::WHOLE)
    }

    /// The problems that are no one scenario's.
    pub fn problems(&self) -> Vec<Problem> {
        let required = self.is_complete() && self.scenarios.iter().any(|summary| summary.require_reached);
        let unreached = Problem::unreached(&self.unreached).filter(|_| required);
        let interrupted = self.interrupted.then(|| Problem::new("interrupted", "some seeds were not run".to_owned()));
        let error =
            self.error.clone().map(|error| Problem { status: Status::BadInput, ..Problem::new("error", error) });
        [unreached, interrupted, error].into_iter().flatten().collect()
    }

    pub fn status(&self) -> Status {
        let own = self.problems().into_iter().map(|problem| problem.status);
        Status::worst(self.scenarios.iter().map(Summary::status).chain(own))
    }
}
