//! Finding the machine's programs for the servers that a run starts.

pub mod cluster;
mod postgres;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::api::Scenario;
use crate::model::{Endpoint, Request, Server, Startup, WITH};
use crate::runner::Error;

/// The folder for clusters, in that of a profile of cargo's.
const CACHE: &str = "rerace-servers";

/// By the folder for what is cached, and the value of the parameter.
static KNOWN: Mutex<BTreeMap<(PathBuf, String), Vec<Startup>>> = Mutex::new(BTreeMap::new());

/// How the request's run starts its servers. Whatever they need on the real machine is made once.
pub(super) fn startups(scenario: &Scenario, request: &Request) -> Result<Vec<Startup>, Error> {
    let cache = scenario.executable().and_then(|path| path.ancestors().nth(2)).map(|profile| profile.join(CACHE));
    let Some((cache, with)) = cache.as_deref().zip(request.params.get(WITH)) else { return Ok(Vec::new()) };
    let (mut known, key) = (KNOWN.lock().expect("no holder panics"), (cache.to_owned(), with.clone()));
    if !known.contains_key(&key) {
        let startup = |server| match server {
            Server::Postgres(endpoint) => postgres::startup(&endpoint, cache),
            Server::Redis(endpoint) => redis(&endpoint),
            Server::Command(command) => shell(&command),
        };
        let all = Server::all_in(with).and_then(|servers| servers.into_iter().map(startup).collect());
        known.insert(key.clone(), all.map_err(Error::Server)?);
    }
    Ok(known[&key].clone())
}

fn on_path(name: &str) -> Option<PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH")?));
    folders.into_iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn redis(Endpoint { url, port, user, password, .. }: &Endpoint) -> Result<Startup, String> {
    let program = ["redis-server", "valkey-server"].into_iter().find_map(on_path);
    let program = program.ok_or("redis-server is not on PATH; on Debian or Ubuntu: apt-get install redis-server")?;
    let usual = format!("--port {port} --dir /tmp --dbfilename redis-{port}.rdb --loglevel warning");
    let secret = if password.is_empty() { "nopass".to_owned() } else { format!(">{password}") };
    let login = match (&**user, &**password) {
        ("", "") => Vec::new(),
        ("" | "default", _) => vec!["--requirepass", password],
        _ => vec!["--user", user, "on", &secret, "~*", "&*", "+@all"],
    };
    Ok(Startup {
        name: "redis-server".to_owned(),
        program: program.into(),
        arguments: usual.split(' ').chain(login).map(Into::into).collect(),
        variables: vec![("REDIS_URL".to_owned(), Some(url.clone()))],
        ..Startup::default()
    })
}

fn shell(command: &str) -> Result<Startup, String> {
    let first = command.split_whitespace().next().unwrap_or_default();
    // Anything else is the shell's to make sense of, and it says so if it cannot.
    let is_a_name = first.chars().all(|c| c.is_alphanumeric() || "-_+".contains(c)) && !["cd", "exec"].contains(&first);
    if is_a_name && !command.contains([';', '&']) && on_path(first).is_none() {
        return Err(format!("{first} is not on PATH; on Debian or Ubuntu, try: apt-get install {first}"));
    }
    Ok(Startup {
        name: Path::new(first).file_name().unwrap_or_default().to_string_lossy().into_owned(),
        program: "/bin/sh".into(),
        arguments: ["-c", command].map(Into::into).into(),
        is_the_users: true,
        ..Startup::default()
    })
}
