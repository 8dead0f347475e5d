//! One backend and its client: following what they send each other, and passing a gate.
//!
//! A backend is let read one request at a time, so each has its gate just before the backend begins it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use libc::{SYS_epoll_pwait, SYS_epoll_wait, SYS_recvfrom, SYS_sendto, c_long};

use super::statement::Statement;
use super::values;
use super::wire::{Fields, OPENING, Stream};
use crate::kernel::net::{self, Address};
use crate::kernel::{Chore, FileId, Kernel, NodeId, ThreadId};
use crate::model::source::PointKind;
use crate::model::{EventKind, Failure, FailureKind, Family, Secrets, Tag};
use crate::sys::{self, Guest, SeedCell, kernel};

/// After this many gates in one request each takes time, or a retry loop would spin for ever on a held row.
const FREE_GATES: u32 = 100;
const GATE_TIME: Duration = Duration::from_millis(1);
/// A request stops after each of its first so many rows. Then the gaps double, so that a bulk write stays quick.
const GATED_ROWS: u64 = 16;
const DEADLOCK: &str = "40P01";

/// What sort of point a gate is in a scenario, and what chore beside a plain test.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Boundary(Chore),
    Inside(Chore),
    Housekeeping,
}

type Gate = (String, Kind);

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Opening,
    /// The next byte that it sends says whether it will.
    AskedToEncrypt,
    Open,
    /// What it carries is no SQL, or cannot be read.
    Opaque,
}

#[derive(Default)]
pub(super) struct Transaction {
    pub has_id: bool,
    pub has_written: bool,
}

/// What a backend has done since its request came.
#[derive(Default)]
struct Request {
    /// Its first, which has had its gate.
    statement: Option<Rc<Statement>>,
    /// The latest that it has asked to have prepared.
    prepared: Option<Rc<Statement>>,
    /// The function, if the whole request is a call of one.
    call: Option<String>,
    /// The steps of those that have not been answered. A simple query may get several answers.
    unanswered: VecDeque<(u64, bool)>,
    gates: u32,
    rows: u64,
    /// The table that it is writing, whose scan is no second place to stop.
    writing: Option<u32>,
    /// Whether it has locked a row since its last gate of another kind.
    has_locked_row: bool,
    has_seen_write: bool,
}

pub(super) struct Session {
    node: NodeId,
    /// Its gates and its events belong to this node.
    pub client: NodeId,
    /// In shared memory.
    pub place: usize,
    phase: Phase,
    from_client: Stream,
    to_client: Stream,
    /// By name, with the types of their values.
    prepared: BTreeMap<Vec<u8>, (Rc<Statement>, Vec<u32>)>,
    described: VecDeque<Vec<u8>>,
    request: Request,
    is_in_block: bool,
    pub transaction: Transaction,
    pub waits_for_lock: bool,
    pub loses_reply: bool,
}

/// Each thread of the server that has used a socket.
static SESSIONS: SeedCell<BTreeMap<ThreadId, Session>> = SeedCell::new(BTreeMap::new());

/// The current thread's. `act` must not switch threads.
pub(super) fn with<R>(act: impl FnOnce(&mut Session) -> R) -> Option<R> {
    let thread = kernel(|kernel| kernel.threads.current());
    SESSIONS.with(|all| all.get_mut(&thread).map(act))
}

pub(super) fn end() {
    let thread = kernel(|kernel| kernel.threads.current());
    SESSIONS.with(|all| all.remove(&thread));
}

/// Forgets the backends of a node that has crashed.
pub(in crate::integrations) fn release(node: NodeId) {
    SESSIONS.with(|all| all.retain(|_, session| session.node != node));
}

/// Whether the current thread is at work on a client's statement.
pub(super) fn is_gated() -> bool {
    kernel(|kernel| kernel.are_servers_open()) && with(|it| it.request.statement.is_some()) == Some(true)
}

pub(super) fn name_reply() -> Option<String> {
    with(|Session { request, .. }| match (&request.statement, &request.prepared) {
        (Some(statement), _) => Some(format!("the reply to {}", statement.name())),
        (None, prepared) => prepared.as_ref().map(|statement| format!("preparing {}", statement.name())),
    })?
}

impl Session {
    fn new(kernel: &mut Kernel, socket: FileId, phase: Phase) -> Session {
        let (node, peer) = (kernel.current_node(), kernel.network().peer_address(socket));
        let client = if let Ok(Address::Ip(peer)) = peer { net::node_at(&kernel.run.nodes, peer.ip()) } else { None };
        let (from_client, to_client, prepared, described, request, transaction) = Default::default();
        Session {
            node,
            client: client.unwrap_or(node),
            place: 0,
            phase,
            from_client,
            to_client,
            prepared,
            described,
            request,
            is_in_block: false,
            transaction,
            waits_for_lock: false,
            loses_reply: false,
        }
    }

    pub fn scan(&mut self, (id, table): (u32, String)) -> Option<Gate> {
        self.request.has_locked_row = false;
        let is_gated = kernel(|kernel| kernel.database_on(self.node).is_none_or(|it| it.gates_reads));
        (is_gated && self.request.writing != Some(id))
            .then(|| (format!("reading {table}"), Kind::Inside(Chore::Statement)))
    }

    /// The start of a write to this table, or of a change to the schema.
    pub fn write(&mut self, table: Option<u32>, name: String) -> Gate {
        (self.request.writing, self.request.has_locked_row) = (table, false);
        (self.request.has_seen_write, self.transaction.has_written) = (true, true);
        let chore = if table.is_some() { Chore::Statement } else { Chore::Row };
        (name, if self.transaction.has_id { Kind::Inside(chore) } else { Kind::Boundary(chore) })
    }

    /// If it wrote rows, they are locked. If not, a hold here does no more than one at the next gate.
    pub fn end_write(&mut self, name: &str) -> Gate {
        (self.write(None, format!("the end of {name}")).0, Kind::Inside(Chore::Row))
    }

    pub fn row(&mut self, name: impl FnOnce() -> String) -> Option<Gate> {
        (self.request.rows, self.request.has_locked_row) = (self.request.rows + 1, false);
        let beyond = self.request.rows.saturating_sub(GATED_ROWS);
        (beyond == 0 || beyond.is_power_of_two()).then(|| (name(), Kind::Inside(Chore::Row)))
    }

    pub fn lock_row(&mut self) -> Option<Gate> {
        let gate = self.request.has_locked_row.then(|| self.row(|| "the next row to lock".to_owned())).flatten();
        self.request.has_locked_row = true;
        gate
    }

    /// As in ` in buy()`, for a gate of this name.
    fn place_of(&self, name: &str) -> String {
        let call = self.request.call.as_ref().filter(|call| name.strip_suffix("()") != Some(call));
        call.map_or(String::new(), |call| format!(" in {call}()"))
    }

    /// Reads up to the end of a request. Gives the statements that these bytes begin, each with what follows its names.
    fn read(&mut self, bytes: &mut &[u8], secrets: &Secrets) -> Vec<Begun> {
        let statement = |sql: &[u8]| Rc::new(Statement::read(&secrets.hide_values(sql)));
        let (mut begun, mut is_over) = (Vec::new(), false);
        while !is_over && matches!(self.phase, Phase::Opening | Phase::Open) {
            let Some((tag, body)) = self.from_client.next(bytes, self.phase == Phase::Opening) else { break };
            let mut fields = Fields(&body);
            match tag {
                OPENING if self.phase == Phase::Opening => self.phase = phase_after(fields),
                b'Q' => begun.push(Begun { statement: statement(fields.text()), values: None }),
                b'P' => {
                    let (name, statement) = (fields.text().to_vec(), statement(fields.text()));
                    self.request.prepared = Some(statement.clone());
                    self.prepared.insert(name, (statement, fields.list(4)));
                }
                b'B' => {
                    let (_portal, prepared) = (fields.text(), self.prepared.get(fields.text()).cloned());
                    let values = |types| Some((fields.0.to_vec(), types));
                    begun.extend(prepared.map(|(statement, types)| Begun { statement, values: values(types) }));
                }
                b'D' if fields.bytes(1) == b"S" => self.described.push_back(fields.text().to_vec()),
                b'C' if fields.bytes(1) == b"S" => drop(self.prepared.remove(fields.text())),
                _ => {}
            }
            is_over = matches!(tag, b'Q' | b'S');
        }
        begun.retain(|it| !it.statement.text.is_empty());
        begun
    }

    /// Takes in one of the backend's messages.
    fn answer(&mut self, kernel: &mut Kernel, tag: u8, mut fields: Fields<'_>) {
        match tag {
            b't' => {
                let prepared = self.described.pop_front().and_then(|name| self.prepared.get_mut(&name));
                prepared.into_iter().for_each(|(_, types)| *types = fields.list(4));
            }
            b'C' => self.complete(kernel, &String::from_utf8_lossy(fields.text())),
            b'E' => {
                let [code, text] = [b'C', b'M'].map(|code| String::from_utf8_lossy(Fields(fields.0).named(code)));
                // Clients often retry a deadlock quietly, so it belongs in a failure's story.
                let kind = if code == DEADLOCK { EventKind::Note } else { EventKind::Sql };
                let step = kernel.run.say(self.client, kind, None, &format!("error {code}: {text}"));
                kernel.run.tag(step, Tag::Refusal);
                if code == DEADLOCK && kernel.database_on(self.node).is_some_and(|it| it.forbids_deadlocks) {
                    let statement = self.request.statement.as_deref().map(Statement::name).unwrap_or_default();
                    let client = kernel.run.nodes.name(self.client);
                    let failure = Failure::new(
                        FailureKind::Check,
                        format!("{client}'s {statement} ended in error {code}: {text}"),
                    );
                    kernel.run.trace.fail(Failure { check: "no-sql-deadlock".to_owned(), ..failure });
                }
            }
            b'Z' => {
                (self.is_in_block, self.request) = (fields.bytes(1) != b"I", Request::default());
                self.described.clear();
            }
            _ => {}
        }
    }

    /// Adds the count of rows in an answer such as `UPDATE 1` to its statement's event.
    fn complete(&mut self, kernel: &mut Kernel, answer: &str) {
        const UNSEEN: &str =
            "writes cannot be seen in this build of PostgreSQL, so there is no gate inside a statement";
        let Some((step, is_simple)) = self.request.unanswered.pop_front() else { return };
        if is_simple {
            self.request.unanswered.push_front((step, true));
        }
        let Some(rows) = answer.rsplit_once(' ').and_then(|(_, rows)| rows.parse::<u64>().ok()) else { return };
        if answer.starts_with("INSERT") && !self.request.has_seen_write && rows > 0 {
            kernel.run.findings.notice(UNSEEN);
        }
        kernel.run.trace.count_rows(step, rows);
    }
}

/// A statement that a backend is about to read.
struct Begun {
    statement: Rc<Statement>,
    /// The rest of its Bind message, and its types. `None` for a simple query.
    values: Option<(Vec<u8>, Vec<u32>)>,
}

fn phase_after(mut opening: Fields<'_>) -> Phase {
    const ENCRYPTION: [u32; 2] = [80_877_103, 80_877_104];
    let code = opening.number(4);
    let mut parameters = std::iter::from_fn(|| Some((opening.text(), opening.text())).filter(|it| !it.0.is_empty()));
    match code {
        _ if ENCRYPTION.contains(&code) => Phase::AskedToEncrypt,
        _ if code >> 16 == 3 && parameters.all(|(name, _)| name != b"replication") => Phase::Open,
        _ => Phase::Opaque,
    }
}

#[expect(non_upper_case_globals)]
pub(super) fn before_call(guest: &mut Guest, number: c_long, [fd, buffer, size, ..]: &mut [usize; 6]) {
    match number {
        SYS_recvfrom | SYS_sendto if *size > 0 => {
            let Some(socket) = open(*fd, number == SYS_recvfrom) else { return };
            if number == SYS_recvfrom {
                // SAFETY: the server is about to have these bytes filled.
                *size = receive(guest, socket, unsafe { std::slice::from_raw_parts_mut(*buffer as *mut u8, *size) });
            } else if let Some((true, client)) = with(|it| (std::mem::take(&mut it.loses_reply), it.client)) {
                kernel(|kernel| {
                    kernel.run.inject(client, Family::Reset, "connection lost after commit");
                    let _has_gone = kernel.network().shutdown(socket, true, true);
                });
            }
        }
        SYS_epoll_wait | SYS_epoll_pwait => {
            let has_client = |thread| SESSIONS.peek(|all| all.get(&thread).is_some_and(|it| it.phase == Phase::Open));
            if kernel(|it| it.database_on(it.current_node()).is_some() && it.hangs_beside(has_client)) {
                sys::deadlock("every thread waits, and only the database's housekeeping has a timer");
            }
        }
        _ => {}
    }
}

/// The socket, unless what it carries is not followed. A thread that sends first is itself a client.
fn open(fd: usize, receives: bool) -> Option<FileId> {
    kernel(|kernel| {
        let (socket, thread) = (kernel.file_of(fd as i32).ok()?, kernel.threads.current());
        let new = || Session::new(kernel, socket, if receives { Phase::Opening } else { Phase::Opaque });
        SESSIONS.with(|all| all.entry(thread).or_insert_with(new).phase != Phase::Opaque).then_some(socket)
    })
}

/// Looks at what has arrived, and passes its gate. Gives how much of it the backend is to read.
fn receive(guest: &mut Guest, socket: FileId, buffer: &mut [u8]) -> usize {
    let Ok(count @ 1..) = kernel(|kernel| kernel.receive(socket, buffer, true)).map(|it| it.count) else {
        return buffer.len();
    };
    let (mut rest, secrets) = (&buffer[..count], kernel(|kernel| kernel.run.trace.secrets));
    let begun = with(|session| session.read(&mut rest, secrets)).unwrap_or_default();
    let is_open = kernel(|kernel| kernel.are_servers_open());
    for Begun { statement, values } in begun.into_iter().filter(|_| is_open) {
        let (client, is_first, is_in_block) = with(|session| {
            let is_first = session.request.statement.is_none();
            session.request.call = statement.call.clone().filter(|_| is_first);
            session.request.statement.get_or_insert_with(|| statement.clone());
            (session.client, is_first, session.is_in_block)
        })
        .expect("it has just read");
        if is_first {
            let kind = if !is_in_block || statement.ends_transaction { Kind::Boundary } else { Kind::Inside };
            let kind = if statement.is_housekeeping { Kind::Housekeeping } else { kind(Chore::Statement) };
            pass(guest, client, &statement.name(), kind);
        }
        let show =
            || values.as_ref().map_or(String::new(), |(bytes, types)| values::show_all(Fields(bytes), types, secrets));
        let step = kernel(|kernel| kernel.run.say_more(client, EventKind::Sql, &statement.text, show));
        if statement.call.is_some() {
            kernel(|kernel| kernel.run.tag(step, Tag::Call));
        }
        with(|session| session.request.unanswered.push_back((step, values.is_none())));
    }
    // A session that has just become opaque has read its opening, and no more.
    Some(count - rest.len()).filter(|&read| read > 0).unwrap_or(count)
}

pub(super) fn after_call(number: c_long, [_, buffer, ..]: [usize; 6], sent: usize) {
    if number != SYS_sendto || sent == 0 {
        return;
    }
    // SAFETY: the server has just sent these bytes.
    let mut bytes = unsafe { std::slice::from_raw_parts(buffer as *const u8, sent) };
    kernel(|kernel| {
        SESSIONS.with(|all| match all.get_mut(&kernel.threads.current()) {
            Some(Session { phase: phase @ Phase::AskedToEncrypt, .. }) => {
                *phase = if bytes[0] == b'N' { Phase::Opening } else { Phase::Opaque };
            }
            Some(session @ Session { phase: Phase::Open, .. }) => {
                while let Some((tag, body)) = session.to_client.next(&mut bytes, false) {
                    session.answer(kernel, tag, Fields(&body));
                }
            }
            _ => {}
        });
    });
}

/// The current thread is about to wait for a lock, which those in these places hold.
pub(super) fn tell_of_wait(awaited: Option<(&str, Vec<usize>)>) {
    let Some((node, client, place)) = with(|it| (it.waits_for_lock = true, (it.node, it.client, it.place_of(""))).1)
    else {
        return;
    };
    let (what, places) = awaited.unwrap_or(("a lock", Vec::new()));
    kernel(|kernel| {
        let mut holders = SESSIONS.with(|all| {
            // One client's connections are told apart by their backends.
            let name = |(&thread, it): (&ThreadId, &Session)| match it.client == client {
                true => kernel.threads.label(thread).to_owned(),
                false => kernel.run.nodes.name(it.client).to_owned(),
            };
            Vec::from_iter(all.iter().filter(|(_, it)| it.node == node && places.contains(&it.place)).map(name))
        });
        holders.sort_unstable();
        holders.dedup();
        let holders = if holders.is_empty() { "the server".to_owned() } else { holders.join(", ") };
        kernel.run.say(client, EventKind::Note, None, &format!("waits for {holders} ({what}){place}"));
    });
}

/// Passes a gate that lies inside a statement.
pub(super) fn pass_inside(guest: &mut Guest, name: &str, kind: Kind) {
    let Some((client, place, gates)) = with(|session| {
        session.request.gates += 1;
        (session.client, session.place_of(name), session.request.gates)
    }) else {
        return;
    };
    if gates > FREE_GATES && kernel(|it| !it.run.settings.takes_servers && (it.serve_for(GATE_TIME), true).1) {
        sys::suspend();
    }
    pass(guest, client, &format!("{name}{place}"), kind);
}

fn pass(guest: &mut Guest, client: NodeId, name: &str, kind: Kind) {
    let (point, chore) = match kind {
        Kind::Boundary(chore) => (PointKind::Boundary, chore),
        Kind::Inside(chore) => (PointKind::Inside, chore),
        Kind::Housekeeping => (PointKind::Call, Chore::Statement),
    };
    if kernel(|kernel| kernel.run.settings.takes_servers) {
        return guest.do_chore(chore, name);
    }
    if let Some(hold) = kernel(|kernel| kernel.sched().offer_holds(client, name, point, false)) {
        kernel(|kernel| (client != kernel.current_node()).then(|| kernel.sched().offer_whole_node(hold)));
        guest.await_release(hold);
    }
    if kernel(|kernel| {
        kernel.run.say(client, EventKind::Point, None, name);
        kernel.slow_at_gate(client, name)
    }) {
        sys::suspend();
    }
}
