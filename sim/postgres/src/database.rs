//! The database as a scenario sees it.

use std::ffi::CString;
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use rerace::__cluster::OTHER_VARIABLES;
use rerace::__database::{self, Commit, Server as Program};
use rerace::{Node, Sim};

use crate::server::Server;
use crate::{ADMIN, APP, DEFAULT_NAME, PORT, url_of};

/// A [`Postgres`](crate::Postgres) fixture's server, as a node of the running simulation.
#[derive(Clone)]
pub struct Database {
    node: Node,
    url: String,
    server: Server,
    gate_reads: bool,
}

/// Those that this run's fixtures have started.
static STARTED: Mutex<Vec<Database>> = Mutex::new(Vec::new());

pub(crate) fn register(node: &Node, server: &Server, gate_reads: bool) {
    point_libpq_variables_at(node.name());
    STARTED.lock().expect("no holder panics").push(Database::on(node.clone(), server.clone(), gate_reads));
}

impl Database {
    fn on(node: Node, server: Server, gate_reads: bool) -> Self {
        Self { url: url_of(node.name(), APP), node, server, gate_reads }
    }

    /// The database on the node `postgres`, which is ready for clients.
    ///
    /// Within the run, `PGHOST` and libpq's other variables then describe this database, whatever they were outside.
    pub async fn start(sim: &Sim) -> Self {
        Self::start_named(sim, DEFAULT_NAME).await
    }

    /// The same for the fixture that was [named](crate::Postgres::named) so.
    ///
    /// # Panics
    ///
    /// If the scenario has no such fixture.
    pub async fn start_named(sim: &Sim, name: &str) -> Self {
        sim.fixture(name);
        let found = STARTED.lock().expect("no holder panics").iter().find(|it| it.node.name() == name).cloned();
        point_libpq_variables_at(name);
        found.unwrap_or_else(|| panic!("the fixture {name:?} is not a Postgres; give that to the scenario as it is"))
    }

    /// Starts a streaming standby of this database on a new node, from a real `pg_basebackup`.
    ///
    /// It takes read-only queries, and `SELECT pg_promote()` makes it a primary. It is asynchronous until
    /// `synchronous_standby_names` names it, which is done as the [superuser](Database::superuser_url).
    ///
    /// # Panics
    ///
    /// If the backup fails, as it does while this database is down.
    pub async fn start_standby(&self, sim: &Sim, name: &str) -> Self {
        let node = sim.node(name);
        let data = __database::install(&node, None, self.gate_reads).expect("it has no files yet");
        let server = Server { data, ..self.server.clone() };
        let source = format!("host={} user={ADMIN} sslmode=disable application_name={name}", self.node.name());
        let standby = Self::on(node.clone(), server.clone(), self.gate_reads);
        let started = node.clone().thread(move || {
            __database::give_to_server(node.disk().path());
            let options =
                ["--write-recovery-conf", "--checkpoint=fast", "--wal-method=fetch", "--no-sync", "--no-manifest"];
            let mut backup = server.command("pg_basebackup");
            backup.args(options).arg("--pgdata").arg(&server.data).args(["--dbname", &source]);
            Program::start(&backup).wait(Duration::MAX).expect("the wait has no limit")?;
            node.disk().sync();
            server.supervise(&node)
        });
        match started.await {
            Ok(Ok(())) => standby,
            Ok(Err(cause)) => panic!("the standby {name} did not start: {cause}"),
            Err(_) => panic!("{name} crashed before it was a standby"),
        }
    }

    /// The URL at which a stock client connects, from any node.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The same for the superuser `postgres`, who may change the server's settings.
    pub fn superuser_url(&self) -> String {
        url_of(self.node.name(), ADMIN)
    }

    /// The database's node. Its wall clock is the server's clock, and its disk has the server's files. It can be cut off,
    /// paused and crashed like any other, and the server then recovers as a real one does.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Drops the connection of `client`'s next transaction that writes, on that side of its commit.
    pub fn lose_connection(&self, client: &Node, when: Commit) {
        __database::lose_connection(&self.node, client, when);
    }

    /// From now on, each transaction that writes loses its connection with this chance, on a side
    /// of its commit that the seed picks. The default is 0.
    ///
    /// # Panics
    ///
    /// If `chance` is not between 0 and 1.
    #[track_caller]
    pub fn lose_connections(&self, chance: f64) {
        check_chance(chance);
        __database::lose_connections(&self.node, chance);
    }

    /// From now on, a backend is delayed at each gate with this chance, for between half of `longest`
    /// and all of it. This is what lets statements overlap when no hold is armed. The default is
    /// 0.05 and 20 ms.
    ///
    /// # Panics
    ///
    /// If `chance` is not between 0 and 1.
    #[track_caller]
    pub fn slow_gates(&self, chance: f64, longest: Duration) {
        check_chance(chance);
        __database::slow_gates(&self.node, chance, longest);
    }

    /// From now on, a deadlock in the server fails the check `no-sql-deadlock`. By default its victim just gets the
    /// error, and may try again.
    pub fn forbid_deadlocks(&self) {
        __database::forbid_deadlocks(&self.node);
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Database").field(&self.url).finish()
    }
}

/// Clients read these variables even when given a URL. Without `PGHOST`, sqlx also looks for a socket of the host's
/// own server, so a seed would run differently while one is up.
fn point_libpq_variables_at(host: &str) {
    // How much this allocates depends on the size of the environment.
    rerace::__kit::unseen(|| {
        let text = |text: &str| CString::new(text).expect("a node's name has no zero byte");
        let port = PORT.to_string();
        let ours = [("PGHOST", host), ("PGPORT", &port), ("PGDATABASE", APP), ("PGUSER", APP), ("PGPASSWORD", APP)];
        for (name, value) in ours {
            // SAFETY: both strings are terminated, and no other thread runs meanwhile.
            unsafe { libc::setenv(text(name).as_ptr(), text(value).as_ptr(), 1) };
        }
        for name in OTHER_VARIABLES.split(' ') {
            // SAFETY: as above.
            unsafe { libc::unsetenv(text(name).as_ptr()) };
        }
    });
}

#[track_caller]
fn check_chance(chance: f64) {
    let valid = (0.0..=1.0).contains(&chance);
    assert!(valid, "a chance lies between 0 and 1, not at {chance}");
}
