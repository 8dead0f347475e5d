//! Hooks into whatever SQLite the program links: each statement is a point and an event, and a crash frees its locks.
//!
//! | Module | Job |
//! |---|---|
//! | [`statement`] | Names a statement as a point |
//! | [`rows`] | Tells how many rows it has changed |
//! | [`connection`] | Knows who uses each connection, and refuses one that died in a crash |
//! | [`mutex`] | Sees every call on a connection, by standing in for its mutex |
//! | [`crash`] | Frees the locks of a crashed node's connections |
//! | [`program`] | Gives the same points and events for a program's own SQLite |

mod connection;
mod crash;
mod mutex;
mod program;
mod rows;
mod statement;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub(super) use crash::release;

use self::connection::Connection;
use crate::model::EventKind;
use crate::model::source::PointKind;
use crate::sys::{count_sqlite_mutex, is_program_running, kernel, privately, reach_point, weak};

type Handle = *mut c_void;
type Destructor = unsafe extern "C" fn(Handle);
type Function = extern "C" fn(Handle, c_int, Handle);
type Tracer = unsafe extern "C" fn(c_uint, &Connection, Handle, *const c_char) -> c_int;
type Extension = unsafe extern "C" fn(Handle, Handle, Handle) -> c_int;

const TRACE_STMT: c_uint = 1;
const TRACE_CLOSE: c_uint = 8;

/// The first release that can tell of each statement, as `sqlite3_libversion_number` gives it.
const LEAST: c_int = 3_014_000;

/// Zero if the program has no SQLite.
fn version() -> c_int {
    // SAFETY: the call takes no argument.
    weak!(sqlite3_libversion_number: unsafe extern "C" fn() -> c_int).map_or(0, |version| unsafe { version() })
}

pub(super) fn install() -> Result<(), String> {
    if let old @ 1..LEAST = version() {
        let (major, minor) = (old / 1_000_000, old / 1000 % 1000);
        return Err(format!("simulations need SQLite 3.14 or later, and this program links {major}.{minor}"));
    }
    crate::sys::set_probe(&program::PROBE);
    // A program may configure SQLite only until that is initialised, which registering does. So this waits for the program.
    if !mutex::install(register) {
        register();
    }
    Ok(())
}

/// Has SQLite tell us of each connection that it opens.
fn register() {
    if let Some(register) = weak!(sqlite3_auto_extension: unsafe extern "C" fn(Extension) -> c_int) {
        // SAFETY: `opened` has the signature of an extension's entry point.
        unsafe { register(opened) };
    }
}

unsafe extern "C" fn opened(handle: Handle, _: Handle, _: Handle) -> c_int {
    const UTF8: c_int = 1;
    extern "C" fn nothing(_: Handle, _: c_int, _: Handle) {}
    type Create =
        unsafe extern "C" fn(Handle, *const c_char, c_int, c_int, Handle, Function, usize, usize, Destructor) -> c_int;

    if is_program_running()
        && let Some(trace) = weak!(sqlite3_trace_v2: unsafe extern "C" fn(Handle, c_uint, Tracer, &Connection) -> c_int)
        && let Some(create_function) = weak!(sqlite3_create_function_v2: Create)
    {
        // SAFETY: the connection is being opened, and each call is given what SQLite's documentation asks for.
        unsafe {
            let (connection, tracer): (_, Tracer) = (Connection::register(handle), traced);
            trace(handle, TRACE_STMT | TRACE_CLOSE, tracer, connection);
            // A function's destructor tells us of the close, even if the program replaces our trace callback.
            create_function(handle, c"rerace_watch".as_ptr(), 0, UTF8, handle, nothing, 0, 0, connection::closed);
            connection.watch_tracer(tracer as usize);
            mutex::stand_in(connection);
        }
    }
    0
}

unsafe extern "C" fn traced(event: c_uint, connection: &Connection, subject: Handle, sql: *const c_char) -> c_int {
    if event == TRACE_STMT {
        // SAFETY: these are the arguments of that event.
        unsafe { statement_begins(connection, subject, sql) };
        return 0;
    }
    // SAFETY: it is only about to be closed.
    unsafe { connection.rows.count(true) };
    if connection.has_attached.get() && connection.calls.get() > 0 && !connection.is_sealed.replace(true) {
        count_sqlite_mutex(true, 1);
    }
    0
}

unsafe fn statement_begins(connection: &Connection, statement: Handle, sql: *const c_char) {
    if is_program_running()
        && let Some(source) = weak!(sqlite3_sql: unsafe extern "C" fn(Handle) -> *const c_char)
        && let Some(expand) = weak!(sqlite3_expanded_sql: unsafe extern "C" fn(Handle) -> *mut c_char)
        && let Some(autocommit) = weak!(sqlite3_get_autocommit: unsafe extern "C" fn(Handle) -> c_int)
        && let Some(free) = weak!(sqlite3_free: unsafe extern "C" fn(*mut c_char))
    {
        // SAFETY: SQLite passes a live statement of this connection, and terminated strings.
        unsafe {
            // Any other text is a comment that marks a trigger or a nested statement.
            if source(statement) != sql {
                return;
            }
            connection.note_use();
            connection.rows.count(true);
            reach_statement(CStr::from_ptr(sql), || autocommit(connection.handle) != 0);
            let line = privately(|| {
                let expanded = expand(statement);
                let text = CStr::from_ptr(if expanded.is_null() { sql } else { expanded }).to_string_lossy();
                let line = statement::one_line(&text);
                free(expanded);
                if line.to_ascii_uppercase().contains("ATTACH ") {
                    connection.has_attached.set(true);
                }
                line
            });
            let step = kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Sql, None, &line));
            connection.rows.begin(connection.handle, step, CStr::from_ptr(sql).to_bytes());
        }
    }
}

/// The point before a statement.
#[inline]
fn reach_statement(sql: &CStr, is_between_transactions: impl FnOnce() -> bool) {
    if kernel(|kernel| kernel.threads.heeds_points()) {
        let name = privately(|| statement::point_name(&sql.to_string_lossy()));
        let kind = match name.split(' ').next() {
            Some("PRAGMA" | "CREATE") => PointKind::Call,
            _ if is_between_transactions() => PointKind::Boundary,
            _ => PointKind::Inside,
        };
        reach_point(&name, kind);
    } else {
        kernel(|kernel| {
            let node = kernel.current_node();
            kernel.sched().count_point(node);
        });
    }
}
