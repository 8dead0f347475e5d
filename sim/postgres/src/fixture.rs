//! The fixture that a scenario declares: which server, and which migrations.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rerace::__cluster::{Recipe, literal};
use rerace::{__database, Fixture, Node, Sim};

use crate::database::register;
use crate::server::{Server, administer, block_on, execute, with_causes};
use crate::{APP, DEFAULT_NAME, Error, url_of};

/// What the server's clock reads during migrations: the start of 2000. So what they stamp is old, whatever the run's date.
const MIGRATION_DATE: Duration = Duration::from_secs(946_684_800);

/// It is given a URL.
type Migration = Arc<dyn Fn(String) -> Result<(), Error> + Send + Sync>;

/// A PostgreSQL server with one migrated database, which every seed finds as the migrations left it.
///
/// Give it to [`Scenario::fixture`](rerace::Scenario::fixture), then call [`Database::start`](crate::Database::start) in
/// the scenario. The server is started and migrated inside the simulation, before the scenario's body, and a block of seeds
/// [shares](Sim::checkpoint) that work.
#[derive(Clone)]
pub struct Postgres {
    name: String,
    programs: Option<PathBuf>,
    migrations: Vec<Migration>,
    gate_reads: bool,
    /// `None` is the locale C.
    locale: Option<Locale>,
}

/// How the database sorts text and changes its case.
#[derive(Clone, Debug)]
enum Locale {
    System(String),
    Icu(String),
}

impl Postgres {
    /// An empty database, under the name `postgres`.
    pub fn new() -> Self {
        Self { name: DEFAULT_NAME.to_owned(), programs: None, migrations: Vec::new(), gate_reads: true, locale: None }
    }

    /// Names the fixture and its node. A scenario with two servers needs two names.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Sets the folder that holds `initdb` and `postgres`. Without this, it is taken from
    /// `RERACE_POSTGRES_BIN`, `pg_config`, `PATH` or `/usr/lib/postgresql`, in that order.
    #[must_use]
    pub fn programs(mut self, folder: impl Into<PathBuf>) -> Self {
        self.programs = Some(folder.into());
        self
    }

    /// Adds a migration written in SQL. Migrations run in order, as a superuser.
    #[must_use]
    pub fn migrate_sql(self, sql: impl Into<String>) -> Self {
        let sql: Arc<str> = sql.into().trim_start_matches('\u{feff}').into();
        self.migrate(move |url| {
            let sql = sql.clone();
            async move { execute(&url, &sql).await }
        })
    }

    /// Adds a migration that connects to the given URL with a client of its own, on a tokio runtime. It runs on the
    /// database's node. The URL has the form of [`Database::url`](crate::Database::url), and names 127.0.0.1.
    #[must_use]
    pub fn migrate<F, E>(mut self, migrate: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        self.migrations.push(Arc::new(move |url| block_on(async { migrate(url).await.map_err(Into::into) })));
        self
    }

    /// Gives the database one of this machine's locales, such as `en_US.UTF-8`. The default is `C`, which sorts text by
    /// its bytes and knows the case of ASCII letters only.
    #[must_use]
    pub fn locale(mut self, name: &str) -> Self {
        self.locale = Some(Locale::System(name.to_owned()));
        self
    }

    /// Gives the database an ICU locale, such as `en-US`. These come with the server, so the machine need not have any.
    #[must_use]
    pub fn icu_locale(mut self, tag: &str) -> Self {
        self.locale = Some(Locale::Icu(tag.to_owned()));
        self
    }

    /// Whether reading a table is a gate; it is by default.
    #[must_use]
    pub fn gate_reads(mut self, gate: bool) -> Self {
        self.gate_reads = gate;
        self
    }

    /// Runs the migrations on a server of their own, which is then shut down.
    fn migrate_all(&self, server: &Server) -> Result<(), String> {
        let program = server.launch(&["--fsync=off", "--log_min_messages=fatal"]);
        server.await_ready(|length| program.wait(length))?;
        for (number, migration) in (1..).zip(&self.migrations) {
            let failed = |error| format!("migration {number} failed: {}", with_causes(error));
            migration(url_of("127.0.0.1", APP)).map_err(failed)?;
        }
        // Row security applies to the application, as it would in production.
        administer(&format!("ALTER ROLE {APP} NOSUPERUSER"))?;
        program.signal(libc::SIGINT);
        program.wait(Duration::MAX).expect("the wait has no limit")
    }

    /// It runs on a thread of the node.
    fn bring_up(&self, node: &Node, server: &Server) -> Result<(), String> {
        __database::at_date(node, MIGRATION_DATE, || self.migrate_all(server))?;
        node.disk().sync();
        server.supervise(node)?;
        // The first backend fills caches that all later ones start from.
        administer("SELECT 1")
    }
}

impl Default for Postgres {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Postgres").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Fixture for Postgres {
    fn name(&self) -> &str {
        &self.name
    }

    /// The migrations are no part of what is set up outside a run.
    fn settings(&self) -> Option<String> {
        Some(format!("{:?}", (&self.programs, &self.locale)))
    }

    /// Gives the folders of the programs and of an empty cluster, a line each.
    fn set_up(&mut self, folder: &Path) -> Result<String, Error> {
        let (locale, advice) = match &self.locale {
            None => (String::new(), ""),
            Some(Locale::System(name)) => (
                format!("TEMPLATE template0 LOCALE {}", literal(name)),
                "; `locale -a` lists this machine's locales, and icu_locale needs none of them",
            ),
            Some(Locale::Icu(tag)) => (
                format!("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE {}", literal(tag)),
                "; give a tag such as en-US",
            ),
        };
        let statements = vec![
            format!(
                "CREATE ROLE {APP} LOGIN SUPERUSER CREATEDB CREATEROLE REPLICATION IN ROLE pg_signal_backend, pg_monitor"
            ),
            format!("CREATE DATABASE {APP} OWNER {APP} STRATEGY FILE_COPY {locale}"),
        ];
        let rules = "host all all all trust\nhost replication all all trust\n".to_owned();
        let recipe = Recipe { programs: self.programs.clone(), locale: "C", statements, rules };
        let cluster =
            recipe.make(folder).map_err(|cause| cause.clone() + if cause.contains("locale") { advice } else { "" })?;
        Ok(format!("{}\n{}", cluster.programs.display(), cluster.folder.display()))
    }

    /// No run changes the cluster's real files.
    fn reset(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn tear_down(&mut self) {}

    fn __is_simulated(&self) -> bool {
        true
    }

    fn __start(&self, sim: &Sim) -> Result<(), String> {
        let (programs, cluster) = sim.fixture(&self.name).split_once('\n').expect("it has two lines");
        let node = sim.node(&self.name);
        let data = __database::install(&node, Some(cluster), self.gate_reads).map_err(|error| error.to_string())?;
        let (server, (sender, started)) = (Server { programs: Path::new(programs), data }, std::sync::mpsc::channel());
        register(&node, &server, self.gate_reads);
        let (fixture, own) = (self.clone(), node.clone());
        node.thread(move || sender.send(fixture.bring_up(&own, &server)));
        started.recv().map_err(|_| "a migration panicked")?
    }
}
