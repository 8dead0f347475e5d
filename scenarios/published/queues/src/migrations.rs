//! sqlxmq ships its migrations as files for the user to copy. This reads them from cargo's copy of the crate.

use std::path::{Path, PathBuf};
use std::process::Command;

use rerace_kit::Error;
use rerace_postgres::Postgres;
use sqlx::{PgPool, migrate::Migrator};

pub fn sqlxmq_server() -> Postgres {
    Postgres::new()
        .named("sqlxmq")
        .migrate(async |url| Ok::<_, Error>(Migrator::new(folder()?).await?.run(&PgPool::connect(&url).await?).await?))
}

fn folder() -> Result<PathBuf, Error> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--frozen", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)
        .map_err(|_| format!("cargo metadata failed: {}", String::from_utf8_lossy(&output.stderr)))?;
    let sqlxmq = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == "sqlxmq");
    let manifest = sqlxmq.and_then(|package| package["manifest_path"].as_str()).ok_or("cargo knows no sqlxmq")?;
    Ok(Path::new(manifest).with_file_name("migrations"))
}
