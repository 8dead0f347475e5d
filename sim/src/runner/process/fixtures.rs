//! The process that a job's fixtures live in, and the way to it. They exchange lines of JSON.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::Entry;
use super::launch::Launched;
use crate::api::{Fixture, Scenario};
use crate::model::Request;
use crate::runner::Error;

type Texts = BTreeMap<String, String>;

/// A scenario's name and its parameters.
type Need = (String, Texts);

/// Each fixture's text, or the name of one that failed and why.
type Reply = Result<Texts, (String, String)>;

/// Asks, in place of a [`Need`], for the CPU time that the process and its servers have used.
const CPU_QUESTION: &str = "cpu";

/// The process, and how much of its CPU time has been charged to runs.
pub(super) struct FixtureHost(Launched, Duration);

impl FixtureHost {
    pub fn launch(entry: &Entry) -> Result<FixtureHost, Error> {
        Launched::start(entry, None)
            .map(|process| FixtureHost(process, Duration::ZERO))
            .map_err(Error::io("start a process for fixtures"))
    }

    /// The CPU time that the fixtures and their servers have used since the last call. If the process has died, the next
    /// [`prepare`](Self::prepare) says so.
    pub fn uncharged_cpu(&mut self) -> Duration {
        let line = writeln!(&self.0.socket, "{CPU_QUESTION}")
            .ok()
            .and_then(|()| BufReader::new(&self.0.socket).lines().next()?.ok());
        let total = line.and_then(|line| serde_json::from_str(&line).ok()).unwrap_or(self.1).max(self.1);
        total - std::mem::replace(&mut self.1, total)
    }

    /// Sets up or resets each fixture that the run needs.
    pub fn prepare(&mut self, request: &Request) -> Result<Texts, Error> {
        let ask = || -> io::Result<Reply> {
            send(&self.0.socket, &(&request.scenario, &request.params))?;
            let line = BufReader::new(&self.0.socket).lines().next();
            Ok(serde_json::from_str(&line.unwrap_or_else(|| Err(io::Error::other("it has died")))?)?)
        };
        let reply = ask().map_err(Error::io("hear from the process for fixtures"))?;
        reply.map_err(|(name, message)| Error::Fixture { name, message })
    }
}

fn send(mut socket: &UnixStream, message: &impl serde::Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// A fixture whose set-up has begun, and its text if that worked.
struct Live {
    name: &'static str,
    fixture: &'static Mutex<Box<dyn Fixture>>,
    text: Result<String, String>,
}

/// Calls a fixture, with a panic as one more kind of error.
fn call<T>(
    fixture: &Mutex<Box<dyn Fixture>>,
    method: impl FnOnce(&mut dyn Fixture) -> Result<T, Box<dyn std::error::Error + Send + Sync>>,
) -> Result<T, String> {
    let mut fixture = fixture.lock().unwrap_or_else(PoisonError::into_inner);
    match catch_unwind(AssertUnwindSafe(|| method(&mut **fixture))) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) => {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(format!("panicked: {}", text.unwrap_or("(not a string)")))
        }
    }
}

pub(super) fn serve(scenarios: &'static [Scenario], folder: &Path, mut socket: UnixStream) -> io::Result<()> {
    super::signals::discard_end_requests();
    socket.write_all(&[0])?;
    let mut live: Vec<Live> = Vec::new();
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        if line == CPU_QUESTION && send(&socket, &super::family::cpu(std::process::id())).is_ok() {
            continue;
        }
        let Ok((name, params)) = serde_json::from_str::<Need>(&line) else { break };
        let needed = scenarios.iter().filter(|scenario| scenario.name == name).flat_map(|s| s.fixtures_for(&params));
        let reply: Reply = needed
            .map(|(name, fixture)| {
                let index = live.iter().position(|live| live.name == name).unwrap_or_else(|| {
                    let own = folder.join(live.len().to_string());
                    let text = call(fixture, |fixture| {
                        DirBuilder::new().mode(0o700).create(&own)?;
                        fixture.set_up(&own)
                    });
                    live.push(Live { name, fixture, text });
                    live.len() - 1
                });
                let Live { fixture, text, .. } = &live[index];
                let ready = text.clone().and_then(|text| call(fixture, |fixture| fixture.reset()).map(|()| text));
                ready.map(|text| (name.to_owned(), text)).map_err(|message| (name.to_owned(), message))
            })
            .collect();
        if send(&socket, &reply).is_err() {
            break;
        }
    }
    for Live { fixture, .. } in live.iter().rev() {
        let _ = call(fixture, |fixture| {
            fixture.tear_down();
            Ok(())
        });
    }
    Ok(())
}
