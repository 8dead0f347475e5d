//! Adding the number of rows that a statement has changed to its event.
//!
//! SQLite can tell when a statement ends, but reads the clock to do so, which would change the run. So its counts are looked
//! at after each call and before the next statement, and only in a run that keeps its trace.

use std::cell::Cell;
use std::ffi::c_int;

use super::Handle;
use crate::sys::{kernel, privately, weak};

/// A connection's last statement, while its event has no count.
#[derive(Default)]
pub(super) struct Rows(Cell<Option<Uncounted>>);

#[derive(Clone, Copy)]
struct Uncounted {
    connection: Handle,
    step: u64,
    /// The connection's count of all changes, as it began.
    before: c_int,
    /// It has `RETURNING`, so it takes several calls, and may be unfinished when another begins.
    returns: bool,
}

/// The connection's count of all changes, and that of the last statement to end.
///
/// # Safety
/// The connection's memory must not have been freed.
unsafe fn counts(connection: Handle) -> Option<(c_int, c_int)> {
    let total = weak!(sqlite3_total_changes: unsafe extern "C" fn(Handle) -> c_int)?;
    let last = weak!(sqlite3_changes: unsafe extern "C" fn(Handle) -> c_int)?;
    // SAFETY: each only reads a field of the connection.
    privately(|| unsafe { Some((total(connection), last(connection))) })
}

impl Rows {
    /// The statement of this step begins.
    ///
    /// # Safety
    /// The connection must be open.
    pub unsafe fn begin(&self, connection: Handle, step: u64, sql: &[u8]) {
        if !kernel(|kernel| kernel.run.trace.is_kept()) {
            return;
        }
        privately(|| {
            let mut words = sql.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let is =
                |word: &[u8], keywords: &[&str]| keywords.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
            if words.next().is_some_and(|verb| is(verb, &["INSERT", "REPLACE", "UPDATE", "DELETE"])) {
                let returns = words.any(|word| is(word, &["RETURNING"]));
                // SAFETY: by the caller's promise.
                let counts = unsafe { counts(connection) };
                self.0.set(counts.map(|(before, _)| Uncounted { connection, step, before, returns }));
            }
        });
    }

    /// Counts the statement's rows, if they are known by now. With `is_over`, there will be no later chance.
    ///
    /// # Safety
    /// The connection's memory must not have been freed.
    pub unsafe fn count(&self, is_over: bool) {
        let Some(it) = self.0.get().filter(|it| is_over || !it.returns) else { return };
        // SAFETY: by the caller's promise.
        let rows = match unsafe { counts(it.connection) } {
            Some((total, last)) if total != it.before => u64::try_from(last).ok(),
            _ => (is_over && !it.returns).then_some(0),
        };
        if let Some(rows) = rows {
            kernel(|kernel| kernel.run.trace.count_rows(it.step, rows));
        }
        if is_over || rows.is_some() {
            self.0.set(None);
        }
    }
}
