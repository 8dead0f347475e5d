//! A real PostgreSQL server inside a [rerace] simulation.
//!
//! A scenario declares the [`Postgres`] fixture and starts a [`Database`]. Stock clients connect to
//! its URL over the simulated network. Behind it runs an unmodified server, one backend at a time.
//! Every statement, and every read, write, row, advisory lock and commit inside one, is a *gate*: a point
//! at which the seed can hold the client's backend while others run.
//!
//! | Module | Job |
//! |---|---|
//! | `cluster` | Starts, migrates, resets and removes the cluster, and installs the gates and the clock |
//! | `proxy` | The database's node: turns gates into points and choices |
//! | `backend` | Lets one real backend run until it next stops |
//! | `wire`, `sql` | The protocol and statement text, as far as the proxy looks into them |

mod backend;
mod cluster;
mod database;
mod fixture;
mod proxy;
mod sql;
mod wire;

pub use database::Database;
pub use fixture::Postgres;
pub use proxy::Commit;

type Error = Box<dyn std::error::Error + Send + Sync>;

const DEFAULT_NAME: &str = "postgres";
/// The application's role and database.
const APP: &str = "app";
/// The cluster's superuser, as in `supervise.sh`.
const ADMIN: &str = "rerace";

/// The same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
