//! The fixture that a scenario declares: which server, and which migrations.

use std::any::Any;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rerace::Fixture;

use crate::cluster::{Cluster, Locale, Migration, Recipe};
use crate::{DEFAULT_NAME, Error};

/// A throwaway PostgreSQL cluster with one migrated database, put back before every seed.
///
/// Give it to [`Scenario::fixture`](rerace::Scenario::fixture), then call
/// [`Database::start`](crate::Database::start) in the scenario. Each job of a sweep starts a
/// cluster of its own, and removes it however the sweep ends.
pub struct Postgres {
    name: String,
    recipe: Recipe,
    /// What tells each migration from any other.
    migrations: Vec<String>,
    cluster: Option<Cluster>,
}

impl Postgres {
    /// An empty database, under the name `postgres`.
    pub fn new() -> Self {
        let recipe = Recipe { programs: None, migrations: Vec::new(), gate_reads: true, locale: None };
        Self { name: DEFAULT_NAME.to_owned(), recipe, migrations: Vec::new(), cluster: None }
    }

    /// Names the fixture and its node. A scenario with two servers needs two names. Scenarios with the same name and
    /// the same settings share one cluster.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Sets the folder that holds `initdb` and `postgres`. Without this, it is taken from
    /// `RERACE_POSTGRES_BIN`, `pg_config`, `PATH` or `/usr/lib/postgresql`, in that order.
    #[must_use]
    pub fn programs(mut self, folder: impl Into<PathBuf>) -> Self {
        self.recipe.programs = Some(folder.into());
        self
    }

    /// Adds a migration written in SQL. Migrations run once, in order, outside the simulation.
    #[must_use]
    pub fn migrate_sql(mut self, sql: impl Into<String>) -> Self {
        let sql = sql.into();
        self.migrations.push(sql.clone());
        self.recipe.migrations.push(Migration::Sql(sql));
        self
    }

    /// Adds a migration that connects to the given URL with a client of its own, on a tokio runtime. The URL has
    /// the form of [`Database::url`](crate::Database::url), and names a port of 127.0.0.1.
    #[must_use]
    pub fn migrate<F, E>(mut self, migrate: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        static WITH_CAPTURES: AtomicU64 = AtomicU64::new(0);
        // A function that captures nothing is known by its type.
        let serial = (size_of_val(&migrate) > 0).then(|| WITH_CAPTURES.fetch_add(1, Relaxed));
        self.migrations.push(format!("{:?} {serial:?}", Any::type_id(&migrate)));
        self.recipe.migrations.push(Migration::Client(Arc::new(move |url| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let migration = async { migrate(url).await.map_err(Into::into) };
            runtime.enable_all().build()?.block_on(migration)
        })));
        self
    }

    /// Gives the database one of this machine's locales, such as `en_US.UTF-8`. The default is `C`, which sorts text by
    /// its bytes and knows the case of ASCII letters only.
    #[must_use]
    pub fn locale(mut self, name: &str) -> Self {
        self.recipe.locale = Some(Locale::System(name.to_owned()));
        self
    }

    /// Gives the database an ICU locale, such as `en-US`. These come with the server, so the machine need not have any.
    #[must_use]
    pub fn icu_locale(mut self, tag: &str) -> Self {
        self.recipe.locale = Some(Locale::Icu(tag.to_owned()));
        self
    }

    /// Whether reading a table is a gate; it is by default. These gates use row security, under
    /// which the server leaves a row's values out of a constraint error's detail.
    #[must_use]
    pub fn gate_reads(mut self, gate: bool) -> Self {
        self.recipe.gate_reads = gate;
        self
    }
}

impl Default for Postgres {
    fn default() -> Self {
        Self::new()
    }
}

/// A clone has the same settings, and will start a cluster of its own.
impl Clone for Postgres {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            recipe: self.recipe.clone(),
            migrations: self.migrations.clone(),
            cluster: None,
        }
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Postgres");
        fields.field("name", &self.name).finish_non_exhaustive()
    }
}

impl Fixture for Postgres {
    fn name(&self) -> &str {
        &self.name
    }

    fn settings(&self) -> Option<String> {
        let Recipe { programs, gate_reads, locale, migrations: _ } = &self.recipe;
        Some(format!("{:?}", (programs, gate_reads, locale, &self.migrations)))
    }

    // The cluster makes a folder of its own: it may run as another user, and its socket needs a
    // short path.
    fn set_up(&mut self, _folder: &Path) -> Result<String, Error> {
        let cluster = Cluster::start(&self.recipe)?;
        let folder = cluster.files().folder().display().to_string();
        self.cluster = Some(cluster);
        Ok(folder)
    }

    fn reset(&mut self) -> Result<(), Error> {
        let cluster = self.cluster.as_mut();
        cluster.ok_or("PostgreSQL has not been set up")?.reset()
    }

    fn tear_down(&mut self) {
        self.cluster = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fixtures_that_would_make_the_same_cluster_have_the_same_settings() {
        let plain = || Postgres::new().migrate(async |_| Ok::<_, Error>(()));
        let capturing = |table: u8| Postgres::new().migrate(move |_| async move { Err(table.to_string()) });
        assert_eq!(plain().migrate_sql("a").settings(), plain().migrate_sql("a").settings());
        let others = [
            plain(),
            plain().migrate_sql("a"),
            plain().migrate_sql("b"),
            plain().locale("C"),
            capturing(1),
            capturing(2),
        ];
        assert_eq!(std::collections::BTreeSet::from_iter(others.iter().map(Postgres::settings)).len(), others.len());
    }
}
