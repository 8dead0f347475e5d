//! The process that a job's fixtures live in, and the way to it. They exchange lines of JSON.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::launch::{Launched, read_within};
use super::watchdog::{TICK, Watchdog};
use super::{Entry, family};
use crate::api::{Fixture, Scenario};
use crate::model::Request;
use crate::runner::{Error, Observer};

/// The least that fixtures are given for one request. A scenario with a short timeout may still start a server.
const LEAST_PATIENCE: Duration = Duration::from_secs(20);
/// What they are given once the user has asked to stop.
const PATIENCE_AFTER_INTERRUPT: Duration = Duration::from_secs(5);

type Texts = BTreeMap<String, String>;

/// A scenario's name and its parameters.
type Need = (String, Texts);

/// Each fixture's text, or the name of one that failed and why.
type Reply = Result<Texts, (String, String)>;

pub(super) struct FixtureHost {
    process: Launched,
    patience: Duration,
    /// How much of its CPU time has been charged to runs.
    charged: Duration,
}

impl FixtureHost {
    pub fn launch(entry: &Entry) -> Result<FixtureHost, Error> {
        let process = Launched::start(entry, None).map_err(Error::io("start a process for fixtures"))?;
        Ok(FixtureHost { process, patience: LEAST_PATIENCE, charged: Duration::ZERO })
    }

    /// Its process id.
    pub fn id(&self) -> i32 {
        self.process.child.id() as i32
    }

    /// The CPU time that the fixtures and their servers have used since the last call.
    pub fn uncharged_cpu(&mut self) -> Duration {
        let total = family::cpu(self.id()).max(self.charged);
        total - std::mem::replace(&mut self.charged, total)
    }

    /// Sets up or resets each fixture that the run needs.
    pub fn prepare(&mut self, scenario: &Scenario, request: &Request, observer: &dyn Observer) -> Result<Texts, Error> {
        self.patience = scenario.timeout.saturating_mul(2).max(LEAST_PATIENCE);
        let patience = || if observer.is_interrupted() { PATIENCE_AFTER_INTERRUPT } else { self.patience };
        let asked = send(&self.process.socket, &(&request.scenario, &request.params));
        match asked.and_then(|()| Ok(serde_json::from_slice::<Reply>(&self.read_line(&patience)?)?)) {
            Ok(reply) => reply.map_err(|(name, message)| Error::Fixture { name, message }),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(Error::Fixture {
                name: Vec::from_iter(scenario.fixtures_for(&request.params).map(|it| &*it.name)).join(" or "),
                message: format!("not set up or reset after {:?}; if it needs longer, raise the timeout", patience()),
            }),
            Err(error) => Err(Error::io("hear from the process for fixtures")(error)),
        }
    }

    /// Waits for a line. If the patience runs out, it kills the process and gives `TimedOut`.
    fn read_line(&self, patience: &dyn Fn() -> Duration) -> io::Result<Vec<u8>> {
        let (mut line, mut part, mut watchdog) = (Vec::new(), [0; 1024], Watchdog::default());
        while !line.ends_with(b"\n") {
            match read_within(&self.process.socket, &mut part, Some(TICK)) {
                Ok(0) => return Err(io::Error::other("it has died")),
                Ok(length) => line.extend(&part[..length]),
                Err(error) if error.kind() != io::ErrorKind::TimedOut => return Err(error),
                Err(error) if watchdog.look(self.id(), None) > patience() => {
                    // It leads a group of its own, and has not been reaped.
                    let _ = killpg(Pid::from_raw(self.id()), Signal::SIGKILL);
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        Ok(line)
    }
}

impl Drop for FixtureHost {
    /// Has the fixtures torn down, which may hang too.
    fn drop(&mut self) {
        let _ = self.process.socket.shutdown(Shutdown::Write);
        let _ = self.read_line(&|| self.patience);
    }
}

fn send(mut socket: &UnixStream, message: &impl serde::Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

type Shared = &'static Mutex<Box<dyn Fixture>>;

/// A fixture whose set-up has begun, and its text if that worked.
struct Live {
    name: &'static str,
    fixture: Shared,
    text: Result<String, String>,
}

/// The fixtures that are set up, oldest first.
struct Host<'a> {
    folder: &'a Path,
    /// Invariant: no two have one name.
    live: Vec<Live>,
    set_ups: u64,
}

impl Host<'_> {
    fn prepare(&mut self, needed: impl Iterator<Item = (&'static str, Shared)>) -> Reply {
        let mut texts = Texts::new();
        for (name, fixture) in needed {
            let text = if texts.contains_key(name) {
                Err("the scenario has two fixtures of this name".to_owned())
            } else {
                self.make_ready(name, fixture)
            };
            texts.insert(name.to_owned(), text.map_err(|message| (name.to_owned(), message))?);
        }
        Ok(texts)
    }

    /// Resets the fixture, or one that is the same. It takes the place of any other of its name.
    fn make_ready(&mut self, name: &'static str, fixture: Shared) -> Result<String, String> {
        let settings = |fixture| call(fixture, |fixture| Ok(fixture.settings())).ok().flatten();
        let is_same =
            |other: Shared| ptr::eq(fixture, other) || settings(fixture).is_some_and(|it| Some(it) == settings(other));
        self.live.extract_if(.., |live| live.name == name && !is_same(live.fixture)).for_each(Live::tear_down);
        let index = self.live.iter().position(|live| live.name == name).unwrap_or_else(|| {
            let own = self.folder.join(self.set_ups.to_string());
            self.set_ups += 1;
            let text = call(fixture, |fixture| {
                DirBuilder::new().mode(0o700).create(&own)?;
                fixture.set_up(&own)
            });
            self.live.push(Live { name, fixture, text });
            self.live.len() - 1
        });
        let Live { fixture, text, .. } = &self.live[index];
        text.clone().and_then(|text| call(fixture, |fixture| fixture.reset()).map(|()| text))
    }
}

impl Live {
    fn tear_down(self) {
        let _ = call(self.fixture, |fixture| {
            fixture.tear_down();
            Ok(())
        });
    }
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
    let mut host = Host { folder, live: Vec::new(), set_ups: 0 };
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        let Ok((name, params)) = serde_json::from_str::<Need>(&line) else { break };
        let needed = scenarios.iter().filter(|scenario| scenario.name == name).flat_map(|s| s.fixtures_for(&params));
        if send(&socket, &host.prepare(needed.map(|it| (&*it.name, &it.instance)))).is_err() {
            break;
        }
    }
    host.live.into_iter().rev().for_each(Live::tear_down);
    // A program that a fixture left behind may hold the socket open, so its closing is no sign.
    let _ = socket.write_all(b"\n");
    Ok(())
}
