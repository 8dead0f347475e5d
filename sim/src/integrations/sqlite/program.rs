//! The same points and events for the SQLite that a program has of its own, which is found by its symbols.

use std::ffi::CStr;

use super::{TRACE_STMT, reach_statement, statement};
use crate::model::EventKind;
use crate::sys::{Guest, Probe, kernel};

pub(super) static PROBE: Probe = Probe {
    library: "libsqlite3",
    functions: &[
        "sqlite3_open",
        "sqlite3_open_v2",
        "sqlite3_open16",
        "sqlite3_auto_extension",
        "sqlite3_trace_v2",
        "sqlite3_sql",
        "sqlite3_expanded_sql",
        "sqlite3_get_autocommit",
        "sqlite3_free",
    ],
    entries: 3,
    on_entry,
    callbacks: [opened, traced],
};

fn on_entry(guest: &mut Guest) {
    // SAFETY: the callback takes any arguments, and gives an int.
    unsafe { guest.call("sqlite3_auto_extension", &[Guest::callback(0)]) };
}

fn opened(guest: &mut Guest, [connection, ..]: [usize; 6]) -> usize {
    // SAFETY: SQLite passes the connection that it is opening.
    unsafe { guest.call("sqlite3_trace_v2", &[connection, TRACE_STMT as usize, Guest::callback(1), connection]) };
    0
}

fn traced(guest: &mut Guest, [_, connection, statement, sql, ..]: [usize; 6]) -> usize {
    // SAFETY: SQLite passes a live statement of this connection, and terminated strings.
    unsafe {
        // Any other text is a comment that marks a trigger or a nested statement.
        if guest.call("sqlite3_sql", &[statement]) != Some(sql) {
            return 0;
        }
        let is_between_transactions =
            guest.call("sqlite3_get_autocommit", &[connection]).is_none_or(|it| it as i32 != 0);
        reach_statement(CStr::from_ptr(sql as _), || is_between_transactions);
        let expanded = guest.call("sqlite3_expanded_sql", &[statement]).filter(|&text| text != 0);
        let line = statement::one_line(&CStr::from_ptr(expanded.unwrap_or(sql) as _).to_string_lossy());
        expanded.and_then(|text| guest.call("sqlite3_free", &[text]));
        kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Sql, None, &line));
    }
    0
}
