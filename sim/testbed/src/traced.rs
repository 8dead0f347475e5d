//! Programs that log, print and use the hooks.

use rerace::{Scenario, Sim};
use tracing::{debug, info, info_span};
use tracing_subscriber::layer::SubscriberExt;

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("traced/plain", plain).log_filter("info,shop=debug"),
        Scenario::blocking("traced/global-subscriber", |_| {
            tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).init();
            std::thread::spawn(|| info!("for both")).join().unwrap();
            debug!("only for theirs");
        }),
        Scenario::blocking("traced/scoped-subscriber", |_| {
            let subscriber = tracing_subscriber::registry().with(rerace::trace_layer());
            tracing::subscriber::with_default(subscriber, || info!("through the layer"));
        }),
        Scenario::blocking("traced/hooks", |sim| {
            rerace::sometimes!("even seed", sim.seed().is_multiple_of(2));
            rerace::sometimes!("disk full", rerace::fault("disk full", 0.25));
            rerace::measure("seed", sim.seed() as f64);
        }),
    ]
}

fn plain(sim: Sim) -> anyhow::Result<()> {
    let connection = rusqlite::Connection::open_in_memory()?;
    connection.execute("CREATE TABLE t (a)", [])?;
    connection.execute("INSERT INTO t\n    VALUES (?)", ["bound value"])?;
    info_span!("request", id = 7).in_scope(|| info!(target: "shop", amount = 3, "charged"));
    debug!(target: "shop", "wanted");
    debug!(target: "other", "unwanted");
    sim.number("batch size", 0..1_000_000);
    eprint!("half a line");
    eprintln!(" and the rest");
    Ok(())
}
