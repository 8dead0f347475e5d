//! Following a step back to what caused it: through wakes, messages, links and the rows of a table.

use std::collections::BTreeMap;

use crate::model::{Event, EventKind};
use crate::runner::events::position;

/// For each event of a trace, the one that most directly led to it. Events are referred to by position.
pub(super) struct Causes(Vec<Option<usize>>);

impl Causes {
    pub fn new(events: &[Event]) -> Causes {
        let mut latest: BTreeMap<&str, usize> = BTreeMap::new();
        let cause = |at: usize| {
            let event = &events[at];
            let on_node = latest.insert(&event.node, at);
            let on_thread = if event.thread.is_empty() { None } else { latest.insert(&event.thread, at) };
            let named = match event.kind {
                EventKind::Run => event.woken_after,
                // What an operation or a fault did in between is the way to its end.
                EventKind::End | EventKind::Idle | EventKind::Heal => None,
                _ => event.link,
            };
            let named = named.and_then(|step| position(events, step)).filter(|&cause| cause < at);
            // The place of a woken thread in the queue is a step of the woken one's node, and not of the waker's.
            let named = named.and_then(|cause| events[..=cause].iter().rposition(|it| it.kind != EventKind::Choice));
            named.or(on_thread).or(on_node)
        };
        Causes((0..events.len()).map(cause).collect())
    }

    /// The chain of causes of an event, the nearest first.
    pub fn of(&self, at: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(self.0[at], |&at| self.0[at])
    }
}

/// The table that a statement changes, in lower case.
pub(super) fn written_table(sql: &str) -> Option<String> {
    let mut words = sql_words(sql);
    let mut previous = String::new();
    while let Some(word) = words.next() {
        // Not the `FOR UPDATE` of a query, or an upsert's `DO UPDATE`.
        if ["insert", "replace", "delete", "update"].contains(&&*word)
            && !["for", "do", "key", "on", "or"].contains(&&*previous)
        {
            let fillers = ["into", "from", "only", "or", "ignore", "replace", "abort", "fail", "rollback"];
            return words.find(|word| !fillers.contains(&&**word));
        }
        if previous.is_empty() && !["with", "select"].contains(&&*word) {
            return None;
        }
        previous = word;
    }
    None
}

/// Whether a statement reads or changes rows, unlike a `COMMIT` or a `PRAGMA`.
pub(super) fn mentions_data(sql: &str) -> bool {
    let verbs = ["select", "with", "insert", "replace", "update", "delete", "call"];
    verbs.contains(&&*first_word(sql))
}

/// In lower case.
pub(super) fn first_word(sql: &str) -> String {
    sql_words(sql).next().unwrap_or_default()
}

pub(super) fn mentions_table(sql: &str, table: &str) -> bool {
    sql_words(sql).any(|word| word == table)
}

fn sql_words(sql: &str) -> impl Iterator<Item = String> {
    let code =
        sql.split('\'').step_by(2).flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)));
    code.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// What two statements or log lines have in common if they differ only in their data.
pub(super) fn shape(text: &str) -> String {
    let words = text.split('\'').step_by(2).flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '-'));
    words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_that_writes_names_its_table() {
        for (sql, table) in [
            ("UPDATE OR REPLACE Jobs SET a = 1", Some("jobs")),
            ("insert or ignore into q.jobs (a) values (1)", Some("q.jobs")),
            ("WITH due AS (SELECT id FROM jobs FOR UPDATE) DELETE FROM \"locks\" WHERE 1", Some("locks")),
            ("SELECT * FROM jobs WHERE note = 'update it' FOR NO KEY UPDATE SKIP LOCKED", None),
            ("CREATE TRIGGER t AFTER INSERT ON jobs", None),
        ] {
            assert_eq!(written_table(sql).as_deref(), table, "{sql}");
        }
    }
}
