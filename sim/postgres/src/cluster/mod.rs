//! The throwaway cluster, as the fixture's helper process sees it.

mod migration;
mod programs;
mod relay;
mod snapshot;
mod supervisor;

use std::fs;
use std::path::PathBuf;

use crate::backend::{ClusterPaths, Connection, Turn};
use crate::wire::lossy;
use crate::{APP, Error, sql};
pub(crate) use migration::Migration;
use snapshot::Snapshot;
use supervisor::Supervisor;

/// What a cluster is made from.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub programs: Option<PathBuf>,
    pub migrations: Vec<Migration>,
    pub gate_reads: bool,
    /// `None` is the locale C.
    pub locale: Option<Locale>,
}

/// How the database sorts text and changes its case.
#[derive(Clone, Debug)]
pub(crate) enum Locale {
    System(String),
    Icu(String),
}

/// A running server whose database can be put back as the migrations left it.
pub(crate) struct Cluster {
    // Dropped first: the server shuts down at once only if no backend is stopped.
    snapshot: Snapshot,
    supervisor: Supervisor,
}

impl Cluster {
    pub fn start(recipe: &Recipe) -> Result<Self, Error> {
        let supervisor = Supervisor::start(&programs::find(recipe.programs.as_deref())?, recipe.gate_reads)?;
        let files = supervisor.files();
        fs::write(files.turn(), Turn::OUTSIDE)?;

        let mut admin = Connection::admin(files, "postgres")?;
        // Migrations may create extensions and roles. Afterwards row security must apply.
        admin.query(&format!("CREATE ROLE {APP} LOGIN SUPERUSER"))?;
        create_database(&mut admin, recipe.locale.as_ref())?;
        let mut inside = Connection::admin(files, APP)?;
        inside.query(include_str!("gates.sql"))?;
        inside.query(include_str!("builtins.sql"))?;

        for (index, migration) in recipe.migrations.iter().enumerate() {
            migration.run(files).map_err(|cause| format!("migration {} failed: {cause}", index + 1))?;
        }
        admin.query(&format!("ALTER ROLE {APP} NOSUPERUSER"))?;

        let snapshot = gate_rows(&mut inside)
            .and_then(|()| Snapshot::take(files.clone(), admin, inside))
            .map_err(|error| format!("the migrations ran, but adding gates and saving the tables failed: {error}"))?;
        Ok(Self { snapshot, supervisor })
    }

    pub fn files(&self) -> &ClusterPaths {
        self.supervisor.files()
    }

    pub fn reset(&mut self) -> Result<(), Error> {
        self.snapshot.restore().map_err(|error| format!("putting the tables back failed: {error}").into())
    }
}

fn create_database(admin: &mut Connection, locale: Option<&Locale>) -> Result<(), Error> {
    let create = format!("CREATE DATABASE {APP} OWNER {APP} STRATEGY FILE_COPY");
    let (options, name, advice) = match locale {
        None => return admin.query(&create).map(drop),
        Some(Locale::System(name)) => {
            ("LOCALE", name, "`locale -a` lists this machine's; icu_locale needs none of them")
        }
        Some(Locale::Icu(name)) => ("LOCALE_PROVIDER icu ICU_LOCALE", name, "give a tag such as en-US"),
    };
    let created = admin.query(&format!("{create} TEMPLATE template0 {options} {}", sql::literal(name)));
    created.map(drop).map_err(|error| format!("cannot use the locale {name:?}: {error}; {advice}").into())
}

/// Installs the gate between rows, and puts it into the locking queries of the application's functions.
fn gate_rows(inside: &mut Connection) -> Result<(), Error> {
    inside.query(include_str!("rows.sql"))?;
    for function in inside.query("SELECT id, source FROM rerace.locking_functions ORDER BY id")? {
        let gated = lossy(&sql::gate_locked_rows(function[1].as_bytes())?);
        if gated != function[1] {
            inside.query(&format!(
                "UPDATE pg_proc SET prosrc = {} WHERE oid = {}",
                sql::literal(&gated),
                function[0]
            ))?;
        }
    }
    Ok(())
}
