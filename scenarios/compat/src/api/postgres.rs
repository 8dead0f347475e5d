//! `rerace-postgres`.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::time::Duration;

use rerace::{Fixture, Node, Sim};
use rerace_postgres::{Commit, Database, Postgres};

use super::output_of_send;

implements!(Commit, Database, Postgres => Clone + Debug + Send + Sync + Unpin + 'static);
implements!(Commit => Copy + Eq + UnwindSafe + RefUnwindSafe);
implements!(Postgres => Default + Fixture);

fn fixture() -> Postgres {
    let _: fn(Postgres, &str) -> Postgres = Postgres::named;
    let _: fn(Postgres, bool) -> Postgres = Postgres::gate_reads;
    Postgres::new()
        .programs("folder")
        .programs(PathBuf::new())
        .migrate_sql("SELECT 1")
        .migrate_sql(String::new())
        .migrate(|url: String| async { Err(url) })
        .migrate(async |_| std::io::Result::Ok(()))
}

fn database(sim: &Sim, side: Commit) {
    let _: [Option<Database>; 2] =
        [output_of_send(Database::start(sim)), output_of_send(Database::start_named(sim, "name"))];
    let _: fn(&Database) -> &str = Database::url;
    let _: fn(&Database) -> &Node = Database::node;
    let _: fn(&Database, &Node, Commit) = Database::lose_connection;
    let _: fn(&Database, f64) = Database::lose_connections;
    let _: fn(&Database, f64, Duration) = Database::slow_gates;
    let _: fn(&Database) = Database::forbid_deadlocks;
    let (Commit::Before | Commit::After) = side;
}
