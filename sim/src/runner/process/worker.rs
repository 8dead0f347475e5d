//! One job, as the sweeping process sees it: sending a seed, watching over it, and reading its outcome.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::bell::Slot;
use super::fixtures::FixtureHost;
use super::launch::{Launched, SHARED_MEMORY_FD, read_within};
use super::shared::{Order, SharedMemory};
use super::watchdog::{TICK, Watchdog};
use super::{Entry, Start};
use crate::api::Scenario;
use crate::model::{Failure, FailureKind, Outcome, PlainSites, Request, Setup};
use crate::runner::{Error, Observer};

/// What a seed is given to say where it is stuck, or to hand over its outcome. Symbols and long traces are slow.
const GRACE: Duration = Duration::from_secs(60);
/// What a seed is given to react to the watchdog's signal, which it may have blocked.
const REACTION: Duration = Duration::from_secs(2);
/// Making ready for rewinding costs a few forks, so it waits until this many runs in a row could have been undone.
const STREAK: u32 = 2;

/// One job. Dropping it ends its processes and removes its folders.
pub(crate) struct Worker {
    process: Launched,
    shared: SharedMemory,
    entry: Entry,
    fixtures: Option<FixtureHost>,
    /// If a seed's process is waiting for the next order, the CPU time that runs have been charged for it.
    waiting: Option<Duration>,
    /// The set-up that it has done, if it waits at a checkpoint.
    setup: Option<SetupKey>,
    /// How many runs in a row have changed nothing but memory.
    streak: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    Running,
    Debugged,
    Overran,
    Cancelled,
}

/// How a run came to its end, with all the CPU time that its process has used.
enum Reply {
    Waiting(ExitStatus, Duration),
    Ended(ExitStatus, Duration),
}

/// All that a run's set-up depends on.
#[derive(PartialEq)]
struct SetupKey {
    name: String,
    params: BTreeMap<String, String>,
    setup: Setup,
    /// A plain test's binary, which alone has any, is loaded later.
    plain_sites: Option<Arc<PlainSites>>,
    relocation: u64,
    allows_panics: bool,
}

impl SetupKey {
    /// `None` unless the run can start from a copy. A real fixture is reset for each run, and with it what a set-up did.
    fn of(scenario: &Scenario, request: &Request) -> Option<SetupKey> {
        let Request { params, relocation, allows_panics, .. } = request;
        let can_be_copied = || !request.is_watched() && scenario.fixtures_for(params).all(|it| it.is_simulated);
        request.setup.filter(|_| can_be_copied()).map(|setup| SetupKey {
            name: scenario.setup_name(),
            params: params.clone(),
            setup,
            plain_sites: request.plain_sites.clone().filter(|it| !scenario.is_plain_test() && !it.patches.is_empty()),
            relocation: *relocation,
            allows_panics: *allows_panics,
        })
    }
}

impl Worker {
    pub fn launch(entry: &Entry) -> Result<Worker, Error> {
        allow_fixed_descriptors().map_err(Error::io("start a worker"))?;
        let shared = SharedMemory::create().map_err(Error::io("share memory with a worker"))?;
        let process = Launched::start(entry, Some(&shared.file)).map_err(Error::io("start a worker"))?;
        Ok(Worker { process, shared, entry: entry.clone(), fixtures: None, waiting: None, setup: None, streak: 0 })
    }

    /// Makes one run. `cancelled` is polled about ten times a second.
    pub fn run(
        &mut self,
        scenario: &Scenario,
        request: &Request,
        start: Start,
        observer: &dyn Observer,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let setup = SetupKey::of(scenario, request).filter(|_| start == Start::Any);
        let mut order = Order { request, fixtures: Default::default(), may_copy: setup.is_some() };
        if scenario.fixtures_for(&request.params).next().is_some() {
            let host = self.fixtures.take().map_or_else(|| FixtureHost::launch(&self.entry), Ok)?;
            order.fixtures = self.fixtures.insert(host).prepare(scenario, request, observer)?;
        }
        if start == Start::Forked || self.setup.as_ref().is_some_and(|done| Some(done) != setup.as_ref()) {
            self.retire()?;
        }
        let header = self.shared.header();
        header.steps.store(0, SeqCst);
        header.may_rewind.store(start == Start::Any && self.streak >= STREAK, SeqCst);
        header.delivered.store(false, SeqCst);
        header.is_ending.store(false, SeqCst);
        self.shared.put(&order).and_then(|()| self.announce()).map_err(Error::io("reach a worker"))?;

        let (reply, watch) =
            self.watch(scenario.timeout, observer, cancelled).map_err(Error::io("hear from a worker"))?;
        let charged = self.waiting.take();
        self.setup = setup.filter(|_| header.is_at_checkpoint.swap(false, SeqCst));
        let (status, cpu) = match reply {
            Reply::Waiting(status, cpu) => (status, *self.waiting.insert(cpu)),
            Reply::Ended(status, cpu) => (status, cpu),
        };
        // A process that was killed as it waited has not taken it.
        header.order.take();
        if header.left_no_trace.swap(false, SeqCst) {
            self.streak = self.streak.saturating_add(1);
        } else {
            self.streak = 0;
        }
        if watch != Watch::Running {
            // A signal may be on its way to it.
            self.retire()?;
        }
        let header = self.shared.header();
        let mut outcome = match (watch, header.delivered.load(SeqCst)) {
            (Watch::Cancelled, _) => return Err(Error::Cancelled),
            (_, true) => self.shared.take().map_err(Error::io("read a seed's outcome"))?,
            (_, false) => {
                let failure = match (watch, status) {
                    (Watch::Overran, _) => Failure::new(FailureKind::Timeout, "the run ran out of real time"),
                    (_, status) if status.signal() == Some(Signal::SIGKILL as i32) => {
                        return Err(Error::Killed { seed: request.seed });
                    }
                    (_, status) => {
                        Failure::new(FailureKind::Crash, format!("the seed's process ended early ({status})"))
                    }
                };
                Outcome { failure: Some(failure), steps: header.steps.load(SeqCst), ..Outcome::default() }
            }
        };
        // The signal that interrupts a sweep may have ended a fixture's server too.
        if outcome.failure.is_some() && !order.fixtures.is_empty() && cancelled() {
            return Err(Error::Cancelled);
        }
        outcome.cpu = cpu.saturating_sub(charged.unwrap_or_default());
        outcome.cpu += self.fixtures.as_mut().map(FixtureHost::uncharged_cpu).unwrap_or_default();
        Ok(outcome)
    }

    /// Has the order taken by the process that is waiting for it, or else by a new one.
    fn announce(&self) -> io::Result<()> {
        let header = self.shared.header();
        if self.waiting.is_none() {
            return (&self.process.socket).write_all(&[0]);
        }
        header.order.post(0, Duration::ZERO, &header.for_seed);
        Ok(())
    }

    /// Waits for a reply, for a tick at most.
    fn hear(&self) -> io::Result<Option<Reply>> {
        let header = self.shared.header();
        let reply = header.for_runner.wait(TICK, || {
            let read = |slot: &Slot, reply: fn(ExitStatus, Duration) -> Reply| match slot.take()? {
                (errno @ ..0, _) => Some(Err(io::Error::from_raw_os_error(-errno))),
                (status, cpu) => Some(Ok(reply(ExitStatus::from_raw(status), cpu))),
            };
            read(&header.waiting, Reply::Waiting).or_else(|| read(&header.ended, Reply::Ended))
        });
        if reply.is_none() && !self.is_alive() {
            return Err(io::Error::other("it has died"));
        }
        reply.transpose()
    }

    /// The worker says nothing more on its socket, which can only close.
    fn is_alive(&self) -> bool {
        read_within(&self.process.socket, &mut [0], Some(Duration::ZERO))
            .is_err_and(|it| it.kind() == io::ErrorKind::TimedOut)
    }

    /// Ends the seed's process that is waiting for an order, if there is one.
    fn retire(&mut self) -> Result<(), Error> {
        self.setup = None;
        if self.waiting.take().is_some() {
            self.signal(Signal::SIGKILL);
            while !matches!(self.hear().map_err(Error::io("hear from a worker"))?, Some(Reply::Ended(..))) {}
        }
        Ok(())
    }

    /// Waits for the run to end, and ends it if it stops taking steps.
    fn watch(
        &self,
        timeout: Duration,
        observer: &dyn Observer,
        cancelled: &dyn Fn() -> bool,
    ) -> io::Result<(Reply, Watch)> {
        let header = self.shared.header();
        let (mut watch, mut progress, mut watchdog) = (Watch::Running, (0, false), Watchdog::default());
        loop {
            if let Some(reply) = self.hear()? {
                return Ok((reply, watch));
            }
            let (steps, is_ending) = (header.steps.load(SeqCst), header.is_ending.load(SeqCst));
            if header.awaits_debugger.swap(false, SeqCst) {
                observer.awaits_debugger(steps.saturating_sub(1), header.process.load(SeqCst));
                watch = Watch::Debugged;
            }
            let process = header.process.load(SeqCst);
            if watch == Watch::Cancelled || cancelled() {
                watch = Watch::Cancelled;
                self.signal(Signal::SIGKILL);
            } else if std::mem::replace(&mut progress, (steps, is_ending)) != progress || process == 0 {
                watchdog = Watchdog::default();
            } else if watch != Watch::Debugged {
                let (limit, signal) = match watch {
                    _ if is_ending => (GRACE.max(timeout), Signal::SIGKILL),
                    Watch::Overran => (REACTION, Signal::SIGKILL),
                    _ => (timeout, Signal::SIGXCPU),
                };
                if watchdog.look(process, self.fixtures.as_ref().map(FixtureHost::id)) > limit {
                    (watch, watchdog) = (Watch::Overran, Watchdog::default());
                    self.signal(signal);
                }
            }
        }
    }

    fn signal(&self, signal: Signal) {
        if let process @ 1.. = self.shared.header().process.load(SeqCst) {
            // The worker clears the id before it reaps the process.
            let _ = kill(Pid::from_raw(process), signal);
        }
    }
}

/// Raises the limit on open files, which a worker inherits, as far as the descriptors that it finds by number.
fn allow_fixed_descriptors() -> io::Result<()> {
    /// The files that a run maps take those beyond the fixed ones.
    const NEEDED: u64 = 1024;
    const { assert!((SHARED_MEMORY_FD as u64) < NEEDED) };
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if hard < NEEDED {
        let message = format!("the hard limit on open files (ulimit -Hn) is {hard}, and it needs {NEEDED}");
        return Err(io::Error::other(message));
    }
    if soft < NEEDED {
        setrlimit(Resource::RLIMIT_NOFILE, NEEDED, hard)?;
    }
    Ok(())
}
