//! How a plain test's PostgreSQL is started.

use std::path::Path;

use super::cluster::{Cluster, OTHER_VARIABLES, Recipe, identifier, literal};
use crate::model::{Endpoint, Startup};

/// Nothing crashes it, so it need not sync.
const SETTINGS: &str = "listen_addresses=localhost unix_socket_directories=/tmp fsync=off";

pub(super) fn startup(endpoint: &Endpoint, cache: &Path) -> Result<Startup, String> {
    let Endpoint { url, port, user, password, database } = endpoint;
    let role = identifier(user);
    let statements = [
        (user != "postgres").then(|| format!("CREATE ROLE {role} LOGIN SUPERUSER CREATEDB CREATEROLE REPLICATION")),
        (!password.is_empty()).then(|| format!("ALTER ROLE {role} PASSWORD {}", literal(password))),
        (!["postgres", "template1"].contains(&&**database))
            .then(|| format!("CREATE DATABASE {} OWNER {role} STRATEGY FILE_COPY", identifier(database))),
    ];
    let recipe = Recipe {
        programs: None,
        locale: "C.UTF-8",
        statements: statements.into_iter().flatten().collect(),
        rules: if password.is_empty() { String::new() } else { format!("host all {role} all password\n") },
    };
    let Cluster { programs, folder } = recipe.make_in(cache)?;
    let settings = SETTINGS.split(' ').map(str::to_owned).chain([format!("port={port}")]);
    let port = port.to_string();
    let ours = [
        ("DATABASE_URL", &**url),
        ("PGHOST", "localhost"),
        ("PGPORT", &port),
        ("PGUSER", user),
        ("PGPASSWORD", password),
        ("PGDATABASE", database),
    ];
    let variables = ours.into_iter().chain(OTHER_VARIABLES.split(' ').map(|name| (name, "")));
    Ok(Startup {
        name: "postgres".to_owned(),
        program: programs.join("postgres").into(),
        arguments: ["-D".into(), folder.clone().into()]
            .into_iter()
            .chain(settings.map(|it| format!("--{it}").into()))
            .collect(),
        variables: variables.map(|(name, value)| (name.into(), (!value.is_empty()).then(|| value.into()))).collect(),
        ready_line: Some((folder.join("postmaster.pid"), "ready".to_owned())),
        folder: Some(folder),
        is_the_users: false,
    })
}
