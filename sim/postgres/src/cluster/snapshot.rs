//! Puts the database back between seeds, so exactly that plans and row order come out the same.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::backend::{ClusterPaths, Connection, Turn, signal};
use crate::{APP, Error};

const TEMPLATE: &str = "rerace_template";
const BACKEND_EXIT_TIMEOUT: Duration = Duration::from_secs(60);
/// Often enough that the server never starts a checkpoint of its own in the middle of a seed.
const SEEDS_PER_CHECKPOINT: u64 = 100;
const FIND_AS_APPLICATION: &str = "SELECT set_config('search_path', rerace.application_path(), false)";

/// The database as the migrations left it.
pub(super) struct Snapshot {
    files: ClusterPaths,
    /// A connection to another database, from which ours can be dropped.
    outside: Connection,
    inside: Connection,
    shape: String,
    restores: u64,
}

impl Snapshot {
    pub fn take(files: ClusterPaths, outside: Connection, inside: Connection) -> Result<Self, Error> {
        let mut snapshot = Self { files, outside, inside, shape: String::new(), restores: 0 };
        snapshot.evict_clients()?;
        snapshot.inside.query(include_str!("reset.sql"))?;
        snapshot.inside.query(FIND_AS_APPLICATION)?;
        snapshot.inside.query("CALL rerace.gate_database()")?;
        snapshot.inside.query("VACUUM")?;
        snapshot.inside.query("CALL rerace.save()")?;
        snapshot.inside.query("VACUUM (FREEZE, INDEX_CLEANUP ON)")?;
        // The first seed must find the tables as every later one does.
        snapshot.shape = snapshot.refill(true)?;

        snapshot.inside.close()?;
        snapshot.copy(APP, TEMPLATE, "ALLOW_CONNECTIONS false")?;
        snapshot.reconnect()?;
        Ok(snapshot)
    }

    pub fn restore(&mut self) -> Result<(), Error> {
        self.evict_clients()?;
        fs::write(self.files.turn(), Turn::OUTSIDE)?;
        fs::write(self.files.log(), "")?;
        self.restores += 1;
        if self.restores.is_multiple_of(SEEDS_PER_CHECKPOINT) {
            self.inside.query("CHECKPOINT")?;
        }
        let altered = self.inside.value("SELECT rerace.altered()")? == "t";
        if altered || self.refill(false)? != self.shape {
            self.inside.close()?;
            self.outside.query(&format!("DROP DATABASE {APP}"))?;
            self.copy(TEMPLATE, APP, &format!("OWNER {APP}"))?;
            self.reconnect()?;
        }
        Ok(())
    }

    fn reconnect(&mut self) -> Result<(), Error> {
        self.inside = Connection::admin(&self.files, APP)?;
        self.inside.query(FIND_AS_APPLICATION).map(drop)
    }

    /// The quick way back. Returns the shape that it leaves.
    fn refill(&mut self, everything: bool) -> Result<String, Error> {
        // Our own writes must be counted before the counters are cleared, not after.
        let flush = "DO $$ BEGIN PERFORM pg_stat_force_next_flush(); END $$";
        let empty = format!("{flush}; SELECT * FROM rerace.empty({everything})");
        let mut tables = self.inside.query(&empty)?;
        self.vacuum(&tables)?;
        tables.retain(|table| table[2] == "t");
        if !tables.is_empty() {
            let ids = column(&tables, 1);
            let refill = format!("{flush}; CALL rerace.refill('{{{ids}}}')");
            self.inside.query(&refill)?;
            self.vacuum(&tables)?;
        }
        self.inside.value("SELECT rerace.shape(), pg_stat_reset()")
    }

    fn vacuum(&mut self, tables: &[Vec<String>]) -> Result<(), Error> {
        if !tables.is_empty() {
            // The server has quoted the names.
            let names = column(tables, 0);
            let vacuum = format!("VACUUM (INDEX_CLEANUP ON) {names}");
            self.inside.query(&vacuum)?;
        }
        Ok(())
    }

    /// Copies a database along with its `ALTER DATABASE ... SET` settings.
    fn copy(&mut self, from: &str, to: &str, options: &str) -> Result<(), Error> {
        self.outside.query(&format!("CREATE DATABASE {to} TEMPLATE {from} STRATEGY FILE_COPY {options}"))?;
        self.outside.query(&format!(
            "INSERT INTO pg_db_role_setting SELECT new.oid, setrole, setconfig
             FROM pg_db_role_setting, pg_database old, pg_database new
             WHERE setdatabase = old.oid AND old.datname = '{from}' AND new.datname = '{to}'"
        ))?;
        Ok(())
    }

    /// Ends the backends that a seed left behind: running, waiting at a gate, or stopped.
    fn evict_clients(&mut self) -> Result<(), Error> {
        let others = format!(
            "SELECT pg_stat_get_backend_pid(id) FROM pg_stat_get_backend_idset() id
             WHERE pg_stat_get_backend_dbid(id) <> 0 AND pg_stat_get_backend_pid(id) NOT IN ({}, {})",
            self.inside.pid(),
            self.outside.pid()
        );
        let start = Instant::now();
        loop {
            let backends = self.outside.query(&others)?;
            if backends.is_empty() {
                return Ok(());
            }
            if start.elapsed() > BACKEND_EXIT_TIMEOUT {
                return Err("a backend of the previous seed would not exit".into());
            }
            for backend in backends {
                let pid = backend[0].parse()?;
                signal(pid, libc::SIGTERM);
                signal(pid, libc::SIGCONT);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let _ = self.evict_clients();
    }
}

fn column(rows: &[Vec<String>], index: usize) -> String {
    let values: Vec<&str> = rows.iter().map(|row| row[index].as_str()).collect();
    values.join(", ")
}
