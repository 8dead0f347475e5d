//! The throwaway cluster, as the fixture's helper process sees it.

mod programs;
mod relay;
mod snapshot;
mod supervisor;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use crate::backend::{ClusterPaths, Connection, Turn};
use crate::{APP, Error};
use relay::Relay;
use snapshot::Snapshot;
use supervisor::Supervisor;

/// Changes the database through the relay, before the snapshot is taken.
pub(crate) type Migration = Arc<dyn Fn(&Relay) -> Result<(), Error> + Send + Sync>;

/// A running server whose database can be put back as the migrations left it.
pub(crate) struct Cluster {
    // Dropped first: the server shuts down at once only if no backend is stopped.
    snapshot: Snapshot,
    supervisor: Supervisor,
}

impl Cluster {
    pub fn start(programs: Option<&Path>, migrations: &[Migration], gate_reads: bool) -> Result<Self, Error> {
        let supervisor = Supervisor::start(&programs::find(programs)?, gate_reads)?;
        let files = supervisor.files();
        fs::write(files.turn(), Turn::OUTSIDE)?;

        let mut admin = Connection::admin(files, "postgres")?;
        // Migrations may create extensions and roles. Afterwards row security must apply.
        admin.query(&format!("CREATE ROLE {APP} LOGIN SUPERUSER"))?;
        admin.query(&format!("CREATE DATABASE {APP} OWNER {APP} STRATEGY FILE_COPY"))?;
        let mut inside = Connection::admin(files, APP)?;
        inside.query(include_str!("gates.sql"))?;
        inside.query(include_str!("builtins.sql"))?;

        let relay = Relay::start(files)?;
        for (index, migration) in migrations.iter().enumerate() {
            let outcome = migration(&relay);
            if let Some(cause) = relay.refusal().or(outcome.err().map(with_causes)) {
                return Err(format!("migration {} failed: {cause}", index + 1).into());
            }
        }
        drop(relay);

        admin.query(&format!("ALTER ROLE {APP} NOSUPERUSER"))?;
        let snapshot = Snapshot::take(files.clone(), admin, inside)?;
        Ok(Self { snapshot, supervisor })
    }

    pub fn files(&self) -> &ClusterPaths {
        self.supervisor.files()
    }

    pub fn reset(&mut self) -> Result<(), Error> {
        self.snapshot.restore()
    }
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
