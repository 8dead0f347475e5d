//! A real PostgreSQL server inside a [rerace] simulation.
//!
//! A scenario declares the [`Postgres`] fixture and starts a [`Database`]. The machine's own server then runs, unmodified, as
//! a program of a node, with its files on that node's disk. Stock clients connect to its URL over the simulated network.
//! Every statement, and every read, write, row, advisory lock and commit inside one, is a *gate*: a point at which the seed
//! can hold the client's backend while others run.
//!
//! | Module | Job |
//! |---|---|
//! | `server` | Starts and stops the server's programs, and runs SQL on it |
//! | `fixture` | Makes the cluster, and migrates it before the scenario's body |
//! | `database` | What a scenario can ask of a database, and its standbys |

mod database;
mod fixture;
mod server;

pub use database::Database;
pub use fixture::Postgres;
pub use rerace::__database::Commit;

type Error = Box<dyn std::error::Error + Send + Sync>;

const DEFAULT_NAME: &str = "postgres";
/// The application's role and database.
const APP: &str = "app";
/// The superuser.
const ADMIN: &str = "postgres";
const PORT: u16 = 5432;

fn url_of(host: &str, user: &str) -> String {
    format!("postgres://{user}:{user}@{host}:{PORT}/{APP}?sslmode=disable")
}
