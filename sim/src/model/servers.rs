//! The servers that a plain test is run with: how a user names them, and how a run starts them.

use std::ffi::OsString;
use std::path::PathBuf;

use iri_string::types::UriStr;
use serde::{Deserialize, Serialize};

/// The parameters that hold the servers, one on each line, and the commands that prepare them.
pub(crate) const WITH: &str = "with";
pub(crate) const SETUP: &str = "setup";
/// The value of either that asks for nothing.
pub(crate) const NOTHING: &str = "none";

/// How the label of a server's stall begins.
pub(crate) const SERVER_STALL: &str = "stall before";

/// The user and the group that a server has in place of root.
pub(crate) const NOBODY: u32 = 65_534;

const POSTGRES_PORT: u16 = 5432;
const REDIS_PORT: u16 = 6379;

/// Where a server listens, and whom it lets in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// As it was given, or else made up.
    pub url: String,
    pub port: u16,
    /// Each of these is empty if the URL has none.
    pub user: String,
    pub password: String,
    pub database: String,
}

/// One value of `--with`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Server {
    Postgres(Endpoint),
    Redis(Endpoint),
    /// For the shell.
    Command(String),
}

impl Server {
    /// Those that a value of the parameter names.
    pub fn all_in(value: &str) -> Result<Vec<Server>, String> {
        let lines = value.lines().map(str::trim).filter(|line| !line.is_empty() && *line != NOTHING);
        lines.map(Server::parse).collect()
    }

    fn parse(text: &str) -> Result<Server, String> {
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match (scheme.filter(|it| !it.contains(char::is_whitespace)).as_deref(), text) {
            (None, "postgres" | "postgresql") => Server::parse("postgres://postgres@localhost:5432/postgres"),
            (None, "redis") => Server::parse("redis://localhost:6379"),
            (None, command) => Ok(Server::Command(command.to_owned())),
            (Some("postgres" | "postgresql"), url) => {
                let mut it = Endpoint::parse(url, POSTGRES_PORT)?;
                it.user = Some(it.user).filter(|user| !user.is_empty()).unwrap_or_else(|| "postgres".to_owned());
                it.database = Some(it.database).filter(|name| !name.is_empty()).unwrap_or_else(|| it.user.clone());
                Ok(Server::Postgres(it))
            }
            (Some("redis"), url) => Endpoint::parse(url, REDIS_PORT).map(Server::Redis),
            (Some(other), _) => {
                Err(format!("rerace knows postgres:// and redis://; for {other}://, give the command that starts it"))
            }
        }
    }
}

impl Endpoint {
    fn parse(text: &str, usual_port: u16) -> Result<Endpoint, String> {
        let url = UriStr::new(text).map_err(|_| "it is no URL; write a password's symbols as in %40 for @")?;
        let authority = url.authority_components().expect("it has two slashes");
        let (host, port) = (authority.host(), authority.port().filter(|port| !port.is_empty()));
        let port = port.map_or(Ok(usual_port), str::parse).map_err(|_| "its port is above 65535")?;
        if !["", "localhost", "127.0.0.1", "[::1]"].contains(&&*host.to_ascii_lowercase()) {
            return Err(format!("its host is {host}, but a server runs beside the test, on localhost"));
        }
        let login = authority.userinfo().unwrap_or_default();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let parts = [user, password, url.path_str().trim_start_matches('/')];
        let parts = parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned());
        if parts.iter().any(|part| part.contains(char::is_control)) {
            return Err("it has a control character".to_owned());
        }
        let [user, password, database] = parts;
        Ok(Endpoint { url: text.to_owned(), port, user, password, database })
    }
}

/// How a run starts a server.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Startup {
    /// What reports call it.
    pub name: String,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// It is the user's own command, which has the environment that the test will.
    pub is_the_users: bool,
    /// For the test, and for whatever starts after this. `None` removes one.
    pub variables: Vec<(String, Option<String>)>,
    /// A folder that must belong to the server, where it runs.
    pub folder: Option<PathBuf>,
    /// A file, and the line that it has once the server is ready. Any other is ready once it listens.
    pub ready_line: Option<(PathBuf, String)>,
}

/// The option that starts what usually listens on this port.
pub(crate) fn advice_for_port(port: u16) -> Option<&'static str> {
    /// etcd, MySQL, NATS, RabbitMQ, Cassandra, Kafka, Elasticsearch, memcached and MongoDB.
    const OTHERS: [u16; 9] = [2379, 3306, 4222, 5672, 9042, 9092, 9200, 11211, 27017];
    match port {
        POSTGRES_PORT => Some("--with postgres"),
        5433..=5439 => Some("--with postgres://USER@localhost:PORT/DATABASE"),
        REDIS_PORT => Some("--with redis"),
        6380..=6389 => Some("--with redis://localhost:PORT"),
        _ => OTHERS.contains(&port).then_some("--with 'COMMAND'"),
    }
}

/// The same for a failure that names a server's variable.
pub(crate) fn advice_for_message(message: &str) -> Option<(&'static str, &'static str)> {
    [("DATABASE_URL", "--with postgres"), ("REDIS_URL", "--with redis")].into_iter().find(|it| message.contains(it.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_role_and_a_database_and_anything_else_is_a_command() {
        let all = Server::all_in("postgresql://me:p%40ss@127.0.0.1:5433\r\n redis \n\nproxy --to http://a").unwrap();
        let [Server::Postgres(postgres), Server::Redis(redis), Server::Command(command)] = &all[..] else {
            panic!("{all:?}")
        };
        assert_eq!([&*postgres.user, &postgres.password, &postgres.database], ["me", "p@ss", "me"]);
        assert_eq!((postgres.port, redis.port, &**command), (5433, 6379, "proxy --to http://a"));
        assert_eq!(Server::all_in(NOTHING), Ok(Vec::new()));
    }

    #[test]
    fn a_server_that_cannot_be_started_is_refused_with_the_cause() {
        let error = |text| Server::all_in(text).unwrap_err();
        assert!(error("postgres://db.test/app").contains("its host is db.test"));
        assert!(error("mysql://localhost").contains("give the command"));
        assert!(error("redis://localhost:99999").contains("its port"));
    }
}
