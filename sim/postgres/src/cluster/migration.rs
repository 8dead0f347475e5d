//! Runs one migration.

use std::sync::Arc;

use super::relay::Relay;
use crate::backend::{ClusterPaths, Connection};
use crate::wire::lossy;
use crate::{APP, Error, sql};

/// Changes the database before the snapshot is taken.
#[derive(Clone)]
pub(crate) enum Migration {
    Sql(String),
    /// Connects to the URL that it is given.
    Client(Arc<dyn Fn(String) -> Result<(), Error> + Send + Sync>),
}

impl Migration {
    pub(super) fn run(&self, files: &ClusterPaths) -> Result<(), String> {
        match self {
            Self::Sql(text) => run_sql(text, files).map_err(with_causes),
            Self::Client(migrate) => {
                let relay =
                    Relay::start(files).map_err(|error| format!("cannot listen on a loopback port: {error}"))?;
                let outcome = migrate(relay.url());
                relay.refusal().map_or(outcome.map_err(with_causes), Err)
            }
        }
    }
}

fn run_sql(text: &str, files: &ClusterPaths) -> Result<(), Error> {
    let text = text.trim_start_matches('\u{feff}');
    let text = sql::simulate_keywords(text.as_bytes()).map_err(|what| format!("rerace cannot simulate {what}"))?;
    let mut connection = Connection::open(&files.socket(), &[("user", APP)])?;
    connection.rows()?;
    connection.query(&lossy(&text))?;
    connection.close()
}

/// Database clients often say only "db error", and keep the reason in the error's source.
fn with_causes(error: Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let part = cause.to_string();
        if !text.contains(&part) {
            text = format!("{text}: {part}");
        }
        source = cause.source();
    }
    text
}
