//! Lets one backend run at a time, until it is ready, at a gate or blocked on a lock.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::scrub::{awaited_lock, scrub};
use super::version::VersionFilter;
use super::{ClusterPaths, Connection, Turn, signal};
use crate::wire::{Message, Parameters, lossy};
use crate::{APP, Error};

/// The first half of the key of every gate's advisory lock, as in `gates.sql`.
const GATE_LOCKS: u32 = 1_919_251_041;
/// Milliseconds of silence between looks at what a backend is waiting for.
const WAIT_POLL_MS: u32 = 100;

/// Sessions count from 1, and clients see these numbers in place of process ids.
pub(crate) type SessionId = u32;

/// What came of letting one backend run. It holds nothing that real timing could change.
#[derive(Clone)]
pub(crate) struct Step {
    pub stop: Stop,
    /// The reply so far, once the backend is ready or has exited.
    pub reply: Vec<u8>,
    /// The code and message of the error in that reply.
    pub error: Option<(String, String)>,
    /// Blocked sessions that now have their lock. They stay stopped until they are resumed.
    pub woken: Vec<SessionId>,
    /// Notifications for idle sessions.
    pub notifications: Vec<(SessionId, Vec<u8>)>,
}

#[derive(Clone)]
pub(crate) enum Stop {
    /// The reply ends with ReadyForQuery.
    Ready {
        in_transaction: bool,
    },
    /// The request ended in Flush, and all of it has been answered.
    Flushed,
    Gate(Gate),
    Blocked {
        lock: String,
        by: Vec<SessionId>,
    },
    Exited,
    Unsupported(String),
}

#[derive(Clone)]
pub(crate) struct Gate {
    pub kind: GateKind,
    pub label: String,
    /// The table that is about to be written, if any.
    pub table: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GateKind {
    Step,
    /// A row has been written or locked, and more may follow.
    Row,
    /// The transaction has not written yet.
    Boundary,
    Commit,
    Sleep(Duration),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// Between a Flush and its Sync.
    Flushed,
    /// Waiting on this gate lock.
    Parked(u32),
    /// Waiting on a real lock, and stopped by SIGSTOP: one commit can wake several waiters, which
    /// would then race in real time.
    Blocked,
    /// Granted its lock, but still stopped.
    Woken,
}

struct Backend {
    connection: Connection,
    state: State,
    listens: bool,
    reply: Vec<u8>,
    error: Option<(String, String)>,
    /// For a request that ends in Flush: how many CloseComplete messages are yet to come.
    closes_due: usize,
    version_filter: VersionFilter,
}

pub(crate) struct Stepper {
    files: ClusterPaths,
    /// Holds the gate locks.
    control: Connection,
    turn: File,
    log: File,
    /// The latest gate lock taken. The next backend to reach a gate waits on it.
    lock: u32,
    lock_is_spare: bool,
    backends: BTreeMap<SessionId, Backend>,
    sessions: BTreeMap<i32, SessionId>,
}

impl Stepper {
    pub fn connect(files: ClusterPaths) -> Result<Self, Error> {
        Ok(Self {
            control: Connection::admin(&files, APP)?,
            turn: File::options().write(true).open(files.turn())?,
            log: File::open(files.log())?,
            files,
            lock: 0,
            lock_is_spare: false,
            backends: BTreeMap::new(),
            sessions: BTreeMap::new(),
        })
    }

    /// Starts a backend whose `random()` follows `seed`, which lies between -1 and 1.
    pub fn open(&mut self, id: SessionId, parameters: &Parameters, seed: f64) -> Result<Step, Error> {
        let mut parameters = parameters.clone();
        parameters.push(("rerace.session".to_owned(), id.to_string()));
        let mut connection = Connection::open(&self.files.socket(), &parameters)?;
        connection.send(Message::query(&format!("SET seed = {seed}")).bytes());
        let backend = Backend {
            connection,
            state: State::Idle,
            listens: false,
            reply: Vec::new(),
            error: None,
            closes_due: 0,
            version_filter: VersionFilter::default(),
        };
        self.backends.insert(id, backend);
        let stop = self.watch(id)?;
        if matches!(stop, Stop::Ready { .. }) {
            self.backend(id).connection.rows()?;
        }
        self.finish(id, stop)
    }

    /// Sends a request, which ends in Query, Sync or Flush, and lets the backend run.
    pub fn begin(&mut self, id: SessionId, request: &[Message], turn: &Turn) -> Result<Step, Error> {
        let backend = self.backend(id);
        for message in request {
            backend.connection.send(message.bytes());
        }
        if request.last().is_some_and(|last| last.tag() == b'H') {
            // Nothing marks the end of the answer to a Flush, so close a portal that does not exist.
            let marker = [Message::new(b'C', &[b"Prerace\0"]), Message::new(b'H', &[])];
            marker.iter().for_each(|m| backend.connection.send(m.bytes()));
            backend.closes_due = 1 + request.iter().filter(|m| m.tag() == b'C').count();
        }
        self.resume(id, turn)
    }

    /// Lets the backend run on from a gate, or from a lock that it has been granted.
    pub fn resume(&mut self, id: SessionId, turn: &Turn) -> Result<Step, Error> {
        let mut calls = Vec::new();
        if !self.lock_is_spare {
            (self.lock, self.lock_is_spare) = (self.lock + 1, true);
            calls.push(lock_call("lock", self.lock));
        }
        self.turn.write_all_at(turn.encode(self.lock).as_bytes(), 0)?;
        self.log.seek(SeekFrom::End(0))?;
        let state = self.backend(id).state;
        if let State::Parked(lock) = state {
            calls.push(lock_call("unlock", lock));
        }
        if !calls.is_empty() {
            self.control.query(&format!("SELECT {}", calls.join(", ")))?;
        }
        if state == State::Woken {
            signal(self.backend(id).connection.pid(), libc::SIGCONT);
        }
        let stop = self.watch(id)?;
        self.finish(id, stop)
    }

    /// Ends a session wherever it is. Its transaction rolls back.
    pub fn close(&mut self, id: SessionId) -> Result<Step, Error> {
        let backend = self.backend(id);
        let (state, pid) = (backend.state, backend.connection.pid());
        if !matches!(state, State::Idle | State::Flushed) {
            signal(pid, libc::SIGTERM);
            signal(pid, libc::SIGCONT);
        }
        backend.connection.close()?;
        if let State::Parked(lock) = state {
            let unlock = lock_call("unlock", lock);
            self.control.query(&format!("SELECT {unlock}"))?;
        }
        self.finish(id, Stop::Exited)
    }

    pub fn close_all(&mut self) -> Result<(), Error> {
        while let Some(&id) = self.backends.keys().next() {
            self.close(id)?;
        }
        Ok(())
    }

    /// From now on, fetch this session's notifications as soon as they are sent.
    pub fn watch_notifications(&mut self, id: SessionId) {
        self.backend(id).listens = true;
    }

    fn backend(&mut self, id: SessionId) -> &mut Backend {
        self.backends.get_mut(&id).expect("the session is open")
    }

    /// Waits until the running backend stops.
    fn watch(&mut self, id: SessionId) -> Result<Stop, Error> {
        let mut log = Vec::new();
        let mut silence = 0;
        loop {
            let connection = &mut self.backend(id).connection;
            let pid = connection.pid();
            if let Some(message) = connection.receive_within(1)? {
                match self.accept(id, message)? {
                    Some(stop) => return Ok(stop),
                    None => continue,
                }
            }
            if connection.is_closed() {
                return Ok(Stop::Exited);
            }
            // The line is logged after the deadlock check, so whoever closes a cycle is its victim.
            self.log.read_to_end(&mut log)?;
            if let Some(lock) = awaited_lock(&lossy(&log), pid) {
                let by = self.blockers(pid)?;
                if !by.is_empty() {
                    signal(pid, libc::SIGSTOP);
                    self.backend(id).state = State::Blocked;
                    return Ok(Stop::Blocked { lock, by });
                }
                log.clear();
            }
            silence += 1;
            if silence % WAIT_POLL_MS == 0 && self.awaits_safe_snapshot(pid)? {
                let what = "a DEFERRABLE transaction's wait for a safe snapshot";
                return Ok(Stop::Unsupported(what.to_owned()));
            }
        }
    }

    /// Takes in one of the running backend's messages, and says whether it has stopped there.
    fn accept(&mut self, id: SessionId, message: Message) -> Result<Option<Stop>, Error> {
        if message.tag() == b'N' && message.field(b'C')? == "RR001" {
            self.backend(id).state = State::Parked(self.lock);
            self.lock_is_spare = false;
            return Ok(Some(read_gate(&message)?));
        }
        if message.tag() == b'K' {
            self.sessions.insert(message.pid()?, id);
        }
        let message = self.scrub(message)?;
        let Backend { version_filter, reply, .. } = self.backend(id);
        let Some(message) = version_filter.pass(message, reply)? else { return Ok(None) };
        let backend = self.backend(id);
        match message.tag() {
            b'G' | b'H' | b'W' => return Ok(Some(Stop::Unsupported("COPY".to_owned()))),
            b'3' if backend.closes_due > 0 => {
                backend.closes_due -= 1;
                if backend.closes_due == 0 {
                    backend.state = State::Flushed;
                    return Ok(Some(Stop::Flushed));
                }
            }
            b'E' => {
                backend.error = Some((message.field(b'C')?, message.field(b'M')?));
                // It now skips everything up to a Sync. Only the answer to that shows that its
                // locks are gone, so send it one early.
                if std::mem::take(&mut backend.closes_due) > 0 {
                    backend.connection.send(Message::new(b'S', &[]).bytes());
                }
            }
            _ => {}
        }
        backend.reply.extend(message.bytes());
        if message.tag() != b'Z' {
            return Ok(None);
        }
        backend.state = State::Idle;
        let in_transaction = message.body() != b"I";
        Ok(Some(Stop::Ready { in_transaction }))
    }

    /// Collects what the step did to the other sessions.
    fn finish(&mut self, id: SessionId, stop: Stop) -> Result<Step, Error> {
        let backend = self.backend(id);
        let (reply, error) = match stop {
            Stop::Gate(_) | Stop::Blocked { .. } => (Vec::new(), None),
            _ => (std::mem::take(&mut backend.reply), backend.error.take()),
        };
        if matches!(stop, Stop::Exited) {
            self.backends.remove(&id);
        }
        let (mut woken, mut notifications) = (Vec::new(), Vec::new());
        let others: Vec<_> = self.backends.keys().copied().filter(|o| *o != id).collect();
        for other in others {
            let backend = self.backend(other);
            let (state, listens, pid) = (backend.state, backend.listens, backend.connection.pid());
            if state == State::Blocked && self.blockers(pid)?.is_empty() {
                self.backend(other).state = State::Woken;
                woken.push(other);
            } else if state == State::Idle && listens {
                let bytes = self.notifications(other)?;
                notifications.extend((!bytes.is_empty()).then_some((other, bytes)));
            }
        }
        Ok(Step { stop, reply, error, woken, notifications })
    }

    /// A listener is signalled during the commit, so what it has to say comes before its next
    /// ReadyForQuery.
    fn notifications(&mut self, id: SessionId) -> Result<Vec<u8>, Error> {
        let sync = Message::new(b'S', &[]);
        self.backend(id).connection.send(sync.bytes());
        let mut bytes = Vec::new();
        while let Some(message) = self.backend(id).connection.receive()?
            && message.tag() != b'Z'
        {
            bytes.extend(self.scrub(message)?.bytes());
        }
        Ok(bytes)
    }

    fn scrub(&self, message: Message) -> Result<Message, Error> {
        Ok(scrub(message, |pid| self.session_of(pid))?)
    }

    fn session_of(&self, pid: i32) -> SessionId {
        self.sessions.get(&pid).copied().unwrap_or(0)
    }

    fn blockers(&mut self, pid: i32) -> Result<Vec<SessionId>, Error> {
        let query = format!("SELECT unnest(rerace_real_pg_blocking_pids({pid}))");
        let mut sessions = Vec::new();
        for row in self.control.query(&query)? {
            sessions.push(self.session_of(row[0].parse()?));
        }
        sessions.sort_unstable();
        sessions.dedup();
        Ok(sessions)
    }

    fn awaits_safe_snapshot(&mut self, pid: i32) -> Result<bool, Error> {
        let query = format!("SELECT pg_safe_snapshot_blocking_pids({pid})");
        Ok(self.control.value(&query)? != "{}")
    }
}

fn lock_call(action: &str, lock: u32) -> String {
    format!("rerace_real_pg_advisory_{action}({GATE_LOCKS}, {lock})")
}

fn read_gate(notice: &Message) -> Result<Stop, Error> {
    let label = notice.field(b'M')?;
    let kind = match notice.field(b'H')?.as_str() {
        "refuse" => return Ok(Stop::Unsupported(label)),
        "boundary" => GateKind::Boundary,
        "row" => GateKind::Row,
        "commit" => GateKind::Commit,
        "sleep" => {
            let length = Duration::try_from_secs_f64(label.parse::<f64>()?.max(0.0));
            GateKind::Sleep(length.unwrap_or(Duration::MAX))
        }
        _ => GateKind::Step,
    };
    let table = notice.field(b'D')?;
    Ok(Stop::Gate(Gate { kind, label, table }))
}
