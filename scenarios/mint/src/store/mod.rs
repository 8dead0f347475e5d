//! The two real databases behind [`FlagStore`](crate::system::FlagStore). They share a table and its row format.

mod locks;
pub mod postgres;
pub mod sqlite;

use crate::system::{Flag, Scope, StoreError, Tables};

/// `organization` is empty for a global flag.
pub const SCHEMA: &str = "CREATE TABLE flags (
    organization TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (organization, name))";

const SELECT: &str = "SELECT organization, name, value FROM flags";
const UPSERT: &str =
    "INSERT INTO flags VALUES ($1, $2, $3) ON CONFLICT (organization, name) DO UPDATE SET value = excluded.value";
const DELETE: &str = "DELETE FROM flags WHERE organization = $1 AND name = $2";

fn organization(scope: &Scope) -> &str {
    match scope {
        Scope::Global => "",
        Scope::Organization(name) => name,
    }
}

fn tables(rows: impl IntoIterator<Item = (String, String, String)>) -> Result<Tables, StoreError> {
    let mut tables = Tables::default();
    for (organization, name, value) in rows {
        let scope = if organization.is_empty() { Scope::Global } else { Scope::Organization(organization) };
        let flag = Flag::ALL.into_iter().find(|flag| flag.name() == name);
        let flag = flag.ok_or_else(|| StoreError::Other(format!("the database holds an unknown flag, {name:?}")))?;
        tables.0.entry(scope).or_default().insert(flag, value);
    }
    Ok(tables)
}
