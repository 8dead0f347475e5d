//! Finding PostgreSQL, and keeping a new cluster for runs to start from.
//!
//! The real `initdb` makes it once for each version, role and database. A run sees it as it sees any of the machine's
//! files, so no run changes it.

use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use super::on_path;
use crate::model::{Endpoint, NOBODY, Startup};

const VARIABLE: &str = "RERACE_POSTGRES_BIN";
const OLDEST: u32 = 15;
/// Holds the [`digest`] of the other files.
const SEAL: &str = "rerace-digest";

/// None of these changes what a client can do. Each spares every run some work, or a process that would only idle.
const SETTINGS: &str = "listen_addresses=localhost unix_socket_directories=/tmp shared_buffers=16MB huge_pages=off \
                        max_files_per_process=128 fsync=off jit=off autovacuum=off max_logical_replication_workers=0 \
                        update_process_title=off log_checkpoints=off log_line_prefix=";
/// What would lead a client to another server, or have it ask for what this one lacks.
const OTHER_VARIABLES: &str = "PGHOSTADDR PGOPTIONS PGPASSFILE PGSERVICE PGSSLMODE PGSSLROOTCERT PGSSLCERT PGSSLKEY";

struct Installation {
    folder: PathBuf,
    /// As in `postgres (PostgreSQL) 15.4 (Debian 15.4-1)`.
    banner: String,
    major: u32,
}

pub(super) fn startup(endpoint: &Endpoint, cache: &Path) -> Result<Startup, String> {
    let (installed, Endpoint { url, port, user, password, database }) = (find()?, endpoint);
    let recipe = format!("{:?}", (&installed.folder, &installed.banner, port, user, password, database));
    let cluster = cache.join(format!("postgres-{}-{:016x}", installed.major, xxh3_64(recipe.as_bytes())));
    if !is_whole(&cluster) {
        make(&installed, endpoint, &cluster).map_err(|error| format!("cannot make a PostgreSQL cluster: {error}"))?;
    }
    let more = [format!("port={port}")].into_iter().chain((installed.major >= 18).then(|| "io_method=sync".to_owned()));
    let settings = SETTINGS.split(' ').map(str::to_owned).chain(more).map(|setting| format!("--{setting}").into());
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
        program: installed.folder.join("postgres").into(),
        arguments: ["-D".into(), cluster.clone().into()].into_iter().chain(settings).collect(),
        variables: variables.map(|(name, value)| (name.into(), (!value.is_empty()).then(|| value.into()))).collect(),
        ready_line: Some((cluster.join("postmaster.pid"), "ready".to_owned())),
        folder: Some(cluster),
        is_the_users: false,
    })
}

fn output_of(program: &Path, option: &str) -> Option<String> {
    let output = Command::new(program).arg(option).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn find() -> Result<Installation, String> {
    let examine = |folder: PathBuf| {
        let folder = fs::canonicalize(folder.join("initdb")).ok()?.parent()?.to_owned();
        let banner = output_of(&folder.join("postgres"), "--version")?;
        let major = banner.split_whitespace().nth(2)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        (major >= OLDEST).then_some(Installation { folder, banner, major })
    };
    if let Some(folder) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        let lack = || format!("{VARIABLE} is {}, which has no PostgreSQL {OLDEST} or later", folder.display());
        return examine(folder.clone().into()).ok_or_else(lack);
    }
    let configured = output_of(Path::new("pg_config"), "--bindir").map(PathBuf::from);
    let mut usual = configured.into_iter().chain(on_path("initdb").and_then(|it| it.parent().map(Into::into)));
    let of_debian = || fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    usual.find_map(examine).or_else(|| of_debian().filter_map(examine).max_by_key(|it| it.major)).ok_or_else(|| {
        format!(
            "found no server of PostgreSQL {OLDEST} or later; on Debian or Ubuntu: apt-get install postgresql. Or set \
             {VARIABLE} to the folder that holds initdb"
        )
    })
}

/// Of the names and the lengths of a cluster's files.
fn digest(cluster: &Path) -> io::Result<String> {
    let mut listing = String::new();
    for entry in WalkDir::new(cluster).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let length = if entry.file_type().is_dir() { 0 } else { entry.metadata()?.len() };
        listing.extend((entry.file_name() != SEAL).then(|| format!("{:?} {length}\n", entry.file_name())));
    }
    Ok(format!("{:016x}", xxh3_64(listing.as_bytes())))
}

fn is_whole(cluster: &Path) -> bool {
    fs::read_to_string(cluster.join(SEAL)).is_ok_and(|sealed| digest(cluster).is_ok_and(|found| found == sealed))
}

fn make(installed: &Installation, endpoint: &Endpoint, cluster: &Path) -> io::Result<()> {
    let cache = cluster.parent().expect("it lies in the cache");
    fs::create_dir_all(cache)?;
    // The programs refuse root, and the user who stands in may be unable to reach the cache.
    let (work, copy) = (tempfile::tempdir()?, tempfile::tempdir_in(cache)?);
    let made = initialise(installed, endpoint, work.path())?;
    for entry in WalkDir::new(&made).min_depth(1) {
        let entry = entry?;
        let target = copy.path().join(entry.path().strip_prefix(&made).expect("it lies there"));
        if entry.file_type().is_dir() { fs::create_dir(target) } else { fs::copy(entry.path(), target).map(drop) }?;
    }
    fs::write(copy.path().join(SEAL), digest(copy.path())?)?;
    fs::set_permissions(copy.path(), fs::Permissions::from_mode(0o700))?;
    // Another command may have made it meanwhile, and be using it.
    if !is_whole(cluster) && cluster.exists() {
        fs::remove_dir_all(cluster)?;
    }
    fs::rename(copy.path(), cluster).or_else(|error| if is_whole(cluster) { Ok(()) } else { Err(error) })
}

/// Makes a cluster below this folder, and gives its path.
fn initialise(installed: &Installation, endpoint: &Endpoint, folder: &Path) -> io::Result<PathBuf> {
    let (data, is_root) = (folder.join("data"), nix::unistd::Uid::effective().is_root());
    if is_root {
        chown(folder, Some(NOBODY), Some(NOBODY))?;
    }
    let run = |program: &str, arguments: &str, input: &str| {
        let mut command = Command::new(installed.folder.join(program));
        command.env_clear().env("TZ", "UTC").env("PGDATA", &data).current_dir(folder).args(arguments.split(' '));
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        let started = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let who = if is_root { " as the user nobody" } else { "" };
        let mut child = started.map_err(|error| io::Error::other(format!("cannot run {program}{who}: {error}")))?;
        // If it has ended already, what it has printed says more than the broken pipe.
        let _ = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        output.status.success().then_some(()).ok_or_else(|| io::Error::other(format!("{program}: {}", said.trim())))
    };
    run("initdb", "--username=postgres --auth=trust --locale=C.UTF-8 --wal-segsize=1 --no-sync", "")?;
    run("postgres", "--single -F -c exit_on_error=on postgres", &statements(endpoint))?;
    if !endpoint.password.is_empty() {
        let (rules, role) = (data.join("pg_hba.conf"), identifier(&endpoint.user));
        fs::write(&rules, format!("host all {role} all password\n{}", fs::read_to_string(&rules)?))?;
    }
    Ok(data)
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// One on each line. No part of an endpoint has a line end.
fn statements(Endpoint { user, password, database, .. }: &Endpoint) -> String {
    let (role, password) = (identifier(user), (!password.is_empty()).then(|| password.replace('\'', "''")));
    let statements = [
        (user != "postgres").then(|| format!("CREATE ROLE {role} LOGIN SUPERUSER CREATEDB CREATEROLE REPLICATION")),
        password.map(|password| format!("ALTER ROLE {role} PASSWORD '{password}'")),
        (!["postgres", "template1"].contains(&&**database))
            .then(|| format!("CREATE DATABASE {} OWNER {role} STRATEGY FILE_COPY", identifier(database))),
    ];
    statements.into_iter().flatten().map(|statement| statement + ";\n").collect()
}
