//! The gates of a real PostgreSQL that runs as a program, and its statements as events.
//!
//! The server exports its functions for extensions, so it is stopped at a few of them, where it holds no lock but those
//! that SQL shows. Its SQL and its schemas stay as they are. In a scenario a [gate](crate::kernel::Commit) is a point of the
//! client's node. Beside a plain test it is a [chore](Chore), which takes time and may stall.
//!
//! | Module | Job |
//! |---|---|
//! | This one | Says what each function stands for |
//! | [`session`] | One backend: its requests, its replies, and passing a gate |
//! | [`layout`] | Reads the few structures that it needs from the server's memory |
//! | [`wire`], [`values`] | Splits the protocol's bytes into messages, and shows bound values |
//! | [`statement`], [`lexer`] | Names a statement |

mod layout;
mod lexer;
mod session;
mod statement;
mod values;
mod wire;

use std::ffi::CStr;
use std::sync::LazyLock;

pub(super) use session::release;
use session::{Kind, Session};

use crate::kernel::{Chore, Commit};
use crate::model::Family;
use crate::sys::{Gates, Guest, kernel};

#[derive(Clone, Copy)]
enum Event {
    /// It is given the backend's place in shared memory.
    Joins,
    Exits,
    Scans,
    /// Each of these three has the table as its second argument, and here the words that name the write.
    BeginsWrite(&'static str),
    EndsWrite(&'static str),
    HasWrittenRow,
    LocksRow,
    BeginsSchemaChange,
    EndsSchemaChange,
    /// With the name that SQL has for the function.
    Advisory(&'static str),
    BeginsLockWait,
    /// It also follows any other wait that has a timeout.
    EndsLockWait,
    GetsTransactionId,
    Commits,
    EndsTransaction,
}

const ADVISORY: [&str; 10] = [
    "pg_advisory_lock",
    "pg_advisory_lock_shared",
    "pg_advisory_unlock",
    "pg_advisory_unlock_shared",
    "pg_advisory_xact_lock",
    "pg_advisory_xact_lock_shared",
    "pg_try_advisory_lock",
    "pg_try_advisory_lock_shared",
    "pg_try_advisory_xact_lock",
    "pg_try_advisory_xact_lock_shared",
];

static EVENTS: LazyLock<Vec<(String, Event)>> = LazyLock::new(|| {
    let named = [
        ("ProcArrayAdd", Event::Joins),
        ("proc_exit", Event::Exits),
        ("heap_beginscan", Event::Scans),
        ("index_beginscan", Event::Scans),
        ("ExecARInsertTriggers", Event::HasWrittenRow),
        ("ExecARUpdateTriggers", Event::HasWrittenRow),
        ("ExecARDeleteTriggers", Event::HasWrittenRow),
        ("heap_lock_tuple", Event::LocksRow),
        ("EventTriggerDDLCommandStart", Event::BeginsSchemaChange),
        ("EventTriggerDDLCommandEnd", Event::EndsSchemaChange),
        ("pg_advisory_unlock_all", Event::Advisory("pg_advisory_unlock_all")),
        ("ProcSleep", Event::BeginsLockWait),
        ("disable_timeout", Event::EndsLockWait),
        ("disable_timeouts", Event::EndsLockWait),
        ("XactLockTableInsert", Event::GetsTransactionId),
        ("PreCommit_on_commit_actions", Event::Commits),
        ("ProcArrayEndTransaction", Event::EndsTransaction),
    ];
    let writes = [("Insert", "INSERT INTO"), ("Update", "UPDATE"), ("Delete", "DELETE FROM"), ("Truncate", "TRUNCATE")];
    let writes = writes.into_iter().flat_map(|(verb, words)| {
        [
            (format!("ExecBS{verb}Triggers"), Event::BeginsWrite(words)),
            (format!("ExecAS{verb}Triggers"), Event::EndsWrite(words)),
        ]
    });
    let advisory =
        ADVISORY.into_iter().flat_map(|name| [4, 8].map(|it| (format!("{name}_int{it}"), Event::Advisory(name))));
    named.into_iter().map(|(name, event)| (name.to_owned(), event)).chain(writes).chain(advisory).collect()
});

pub(super) fn gates() -> Gates {
    Gates {
        functions: EVENTS.iter().map(|(name, _)| &**name).chain(["CreateCommandTag", "GetCommandTagName"]).collect(),
        entries: EVENTS.len(),
        on_entry,
        before_call: session::before_call,
        name_reply: session::name_reply,
        after_call: session::after_call,
    }
}

fn on_entry(guest: &mut Guest, function: usize, [first, second]: [usize; 2]) {
    let event = EVENTS[function].1;
    match event {
        Event::Joins => return session::with(|it| it.place = first).unwrap_or_default(),
        Event::Exits => return session::end(),
        _ if !session::is_gated() => return,
        _ => {}
    }
    // SAFETY: each function is given the arguments that it takes, and the server has stopped at its start.
    let gate = unsafe {
        match event {
            Event::Joins | Event::Exits => None,
            Event::Scans => layout::table(first).and_then(|table| session::with(|it| it.scan(table))?),
            Event::BeginsWrite(words) => layout::target(second)
                .and_then(|(id, table)| session::with(|it| it.write(Some(id), format!("{words} {table}")))),
            Event::EndsWrite(words) => layout::target(second)
                .and_then(|(_, table)| session::with(|it| it.end_write(&format!("{words} {table}")))),
            Event::HasWrittenRow => layout::target(second)
                .and_then(|(_, table)| session::with(|it| it.row(|| format!("the next row of {table}")))?),
            Event::LocksRow => layout::table(first).and_then(|_| session::with(Session::lock_row)?),
            Event::BeginsSchemaChange => {
                command(guest, first).and_then(|name| session::with(|it| it.write(None, name)))
            }
            Event::EndsSchemaChange => command(guest, first).and_then(|name| session::with(|it| it.end_write(&name))),
            Event::Advisory(name) => Some((format!("{name}()"), Kind::Inside(Chore::Row))),
            Event::BeginsLockWait => return session::tell_of_wait(layout::awaited(first)),
            Event::EndsLockWait => session::with(|it| std::mem::take(&mut it.waits_for_lock))
                .filter(|&has_waited| has_waited)
                .map(|_| ("the end of a lock wait".to_owned(), Kind::Inside(Chore::Row))),
            Event::GetsTransactionId => session::with(|it| it.transaction.has_id = true).and(None),
            Event::EndsTransaction => session::with(|it| it.transaction = Default::default()).and(None),
            Event::Commits => return commit(guest),
        }
    };
    gate.into_iter().for_each(|(name, kind)| session::pass_inside(guest, &name, kind));
}

/// As in `CREATE TABLE`.
///
/// # Safety
/// The address must be that of a statement's parse tree.
unsafe fn command(guest: &mut Guest, tree: usize) -> Option<String> {
    // SAFETY: the first function takes such a tree, and the second its tag, for which it gives a terminated string.
    unsafe {
        let tag = guest.call_gate("CreateCommandTag", &[tree])? as u32;
        Some(CStr::from_ptr(guest.call_gate("GetCommandTagName", &[tag as usize])? as _).to_string_lossy().into_owned())
    }
}

fn commit(guest: &mut Guest) {
    let wrote = |it: &mut Session| (it.transaction.has_id && it.transaction.has_written).then_some(it.client);
    let Some(client) = session::with(wrote).flatten() else { return };
    session::pass_inside(guest, "the commit", Kind::Boundary(Chore::Commit));
    match kernel(|kernel| kernel.loss_at_commit(client)) {
        Some(Commit::Before) => {
            kernel(|kernel| kernel.run.inject(client, Family::Reset, "connection lost before commit"));
            // SAFETY: it takes a status. The backend rolls back as it exits, as it does when its client has gone.
            unsafe { guest.call_gate("proc_exit", &[0]) };
        }
        Some(Commit::After) => _ = session::with(|it| it.loses_reply = true),
        None => {}
    }
}
