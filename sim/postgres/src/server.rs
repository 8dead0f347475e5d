//! The server's programs on one node. All of this runs on a thread of that node, and may block it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rerace::__database::Server as Program;
use rerace::{Node, secs};
use tokio_postgres::NoTls;

use crate::{ADMIN, Error, url_of};

/// Errors reach the trace through the clients that get them, so the log has only what stops a process.
const SETTINGS: [&str; 3] = ["--listen_addresses=*", "--unix_socket_directories=", "--log_min_messages=panic"];
/// In simulated time.
const LONGEST_START: Duration = secs(600);
/// A server that has failed is started again after this, as a service manager would.
const RESTART_DELAY: Duration = secs(1);

#[derive(Clone)]
pub(crate) struct Server {
    /// The folder that holds `postgres`.
    pub programs: &'static Path,
    pub data: PathBuf,
}

impl Server {
    /// One of its programs, which sees none of the machine's environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().env("PGDATA", &self.data).env("TZ", "UTC").current_dir("/");
        command
    }

    fn lock_file(&self) -> PathBuf {
        self.data.join("postmaster.pid")
    }

    /// A power cut can leave a lock file that the server would refuse to read.
    pub fn launch(&self, settings: &[&str]) -> Program {
        let _may_be_absent = fs::remove_file(self.lock_file());
        Program::start(self.command("postgres").args(SETTINGS).args(settings))
    }

    /// Returns once it takes connections. `pause` waits for so long, and says why the server has ended, if it has.
    pub fn await_ready(&self, pause: impl Fn(Duration) -> Option<Result<(), String>>) -> Result<(), String> {
        let mut waited = Duration::ZERO;
        while !fs::read_to_string(self.lock_file()).is_ok_and(|text| text.lines().any(|line| line.trim() == "ready")) {
            let length = (waited / 4).max(Duration::from_micros(1));
            waited += length;
            match pause(length) {
                Some(end) => return end.and(Err("the server stopped as it started".to_owned())),
                None if waited > LONGEST_START => return Err("the server did not start in ten minutes".to_owned()),
                None => {}
            }
        }
        Ok(())
    }

    /// Keeps it running on the node from now on, and again after each crash. Returns once it is ready.
    pub fn supervise(&self, node: &Node) -> Result<(), String> {
        let server = self.clone();
        node.start_blocking::<()>(move || {
            loop {
                server.launch(&[]).wait(Duration::MAX);
                std::thread::sleep(RESTART_DELAY);
            }
        });
        self.await_ready(|length| (std::thread::sleep(length), None).1)
    }
}

/// Runs a future on a runtime of its own, which ends with it.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}

/// Runs statements as one query, on the current node's server.
pub(crate) async fn execute(url: &str, sql: &str) -> Result<(), Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    let connection = tokio::spawn(connection);
    client.batch_execute(sql).await?;
    drop(client);
    Ok(connection.await??)
}

/// The same as the superuser.
pub(crate) fn administer(sql: &str) -> Result<(), String> {
    block_on(execute(&url_of("127.0.0.1", ADMIN), sql)).map_err(with_causes)
}

/// Database clients often say only "db error", and keep the reason in the error's source.
pub(crate) fn with_causes(error: Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
