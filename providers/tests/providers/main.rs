//! Tests of the SQLite provider and the kit.

#![forbid(unsafe_code)]

#[cfg(feature = "rusqlite")]
mod real_clock;
#[cfg(feature = "rusqlite")]
mod sqlite;

#[cfg(feature = "rusqlite")]
mod contract {
    use rerace_providers::sqlite::SqliteFactory;

    rerace_providers::lease_contract!(|sim| SqliteFactory::new(sim.scratch().join("queue.db")), seeds = 10);
}
