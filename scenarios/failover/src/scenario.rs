//! The test. The lock kit brings the clients, their faults and the network's, and judges the history of the lease.

use std::path::Path;

use rerace::{Scenario, Sim, ms, secs};
use rerace_kit::Error;
use rerace_kit::lock::LockService;
use rerace_postgres::{Database, Postgres};

use crate::flaw::Flaw;
use crate::lease::{LIFE, Lease, SCHEMA, connect};
use crate::upsets;

/// The `failover/` scenarios.
pub fn scenarios() -> Vec<Scenario> {
    let scenario = Scenario::new("failover/lease", lease)
        .about("A lease on a real PostgreSQL with a streaming standby")
        .fixture(Postgres::new().named("primary").migrate_sql(SCHEMA))
        .param_of::<Option<Flaw>>("flaw")
        .seeds(20);
    // Debian keeps the server's programs off PATH.
    let of_debian = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let is_elsewhere = std::env::var_os("RERACE_POSTGRES_BIN").is_some()
        || of_debian.map(|version| version.path().join("bin/initdb")).any(|initdb| initdb.exists());
    vec![if is_elsewhere { scenario } else { scenario.needs_program("initdb", "apt install postgresql") }]
}

async fn lease(sim: Sim) -> Result<(), Error> {
    let flaw = sim.param_as("flaw");
    let primary = Database::start_named(&sim, "primary").await;
    let standby = primary.start_standby(&sim, "standby").await;
    let admin = connect(&primary.superuser_url()).await?;
    if flaw != Some(Flaw::AsyncReplication) {
        admin.batch_execute("ALTER SYSTEM SET synchronous_standby_names = standby").await?;
        admin.batch_execute("SELECT pg_reload_conf()").await?;
    }
    let streams = "SELECT FROM pg_stat_replication WHERE state = 'streaming'";
    let is_streaming = async || admin.query_opt(streams, &[]).await.is_ok_and(|row| row.is_some());
    assert!(sim.wait_until(secs(60), ms(50), is_streaming).await, "the standby never caught up");
    drop(admin);
    sim.checkpoint();

    let upsets = tokio::spawn(upsets::of_the_primary(sim.clone(), primary.clone(), standby.clone()));
    tokio::spawn(upsets::of_a_client(sim.clone(), [primary.clone(), standby.clone()]));
    let connect = async move || Lease::connect(flaw).await;
    LockService::new(LIFE, connect).servers([primary.node(), standby.node()]).check(&sim).await;
    upsets.await?
}
