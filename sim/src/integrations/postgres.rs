//! Seeing the statements of a real PostgreSQL that runs as a program, inside procedures too.
//!
//! The server exports its functions for extensions, so it is stopped at a few of them. Its SQL and its schemas stay as
//! they are. Each statement is an event, and a plain test's server can be [stalled](crate::kernel::Chore) before a
//! statement, between its rows, and before a commit.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::statement::{one_line, point_name};
use crate::kernel::{Chore, ThreadId};
use crate::model::EventKind;
use crate::sys::{Gates, Guest, SeedCell, kernel};

/// A statement has a gate before each of its first so many rows.
const GATED_ROWS: u32 = 16;

pub(super) static GATES: Gates = Gates {
    functions: &[
        "standard_ExecutorStart",
        "standard_ProcessUtility",
        "XactLogCommitRecord",
        "heap_update",
        "heap_delete",
        "heap_lock_tuple",
    ],
    on_entry,
};

/// Each backend's latest query: its name, and how many of its rows have had gates.
static QUERIES: SeedCell<BTreeMap<ThreadId, (String, u32)>> = SeedCell::new(BTreeMap::new());

/// The start of a `QueryDesc`, in versions 15 to 18.
#[repr(C)]
struct Query {
    operation: u32,
    plan: usize,
    text: usize,
}

/// The start of a `PlannedStmt`, in all versions: a tag, and the same operation.
#[repr(C)]
struct Plan(u32, u32);

fn on_entry(guest: &Guest, function: usize, [first, second]: [usize; 2]) {
    let thread = kernel(|kernel| kernel.threads.current());
    match function {
        0 => {
            // SAFETY: the function takes a `QueryDesc`, whose first two fields have never moved.
            let (query, plan) = unsafe { (&*(first as *const Query), &*((*(first as *const Query)).plan as *const Plan)) };
            if query.operation != plan.1 || query.text == 0 {
                return kernel(|it| it.run.findings.notice("this version of PostgreSQL's statements cannot be read"));
            }
            let name = begin(guest, query.text);
            QUERIES.with(|queries| queries.insert(thread, (name, 0)));
        }
        1 => {
            // What it changes are the catalogs' rows.
            QUERIES.with(|queries| queries.remove(&thread));
            begin(guest, second);
        }
        2 => guest.do_chore(Chore::Commit, "the commit"),
        _ => {
            let name = QUERIES.with(|queries| {
                let (name, rows) = queries.get_mut(&thread).filter(|(_, rows)| *rows < GATED_ROWS)?;
                *rows += 1;
                Some(format!("a row of {name}"))
            });
            name.inspect(|name| guest.do_chore(Chore::Row, name));
        }
    }
}

/// A statement with the text at this address begins. Gives its name.
fn begin(guest: &Guest, text: usize) -> String {
    // SAFETY: the server passes a terminated string.
    let text = unsafe { CStr::from_ptr(text as _) }.to_string_lossy();
    let (name, line) = (point_name(&text), one_line(&text));
    guest.do_chore(Chore::Statement, &name);
    kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Sql, None, &line));
    name
}
