//! The orchestrator queue: messages that wait for their instance's next turn.

use duroxide::providers::{DispatcherCapabilityFilter, WorkItem};
use rusqlite::{Connection, params};

use super::database::{Error, FetchAttempt, Result, Statements, Time};

pub(super) fn enqueue(db: &Connection, item: &WorkItem, visible_at: Time) -> Result<()> {
    let (instance, kind) = match item {
        WorkItem::StartOrchestration { instance, .. } | WorkItem::ContinueAsNew { instance, .. } => (instance, "start"),
        WorkItem::QueueMessage { instance, .. } => (instance, "queue"),
        WorkItem::ActivityCompleted { instance, .. }
        | WorkItem::ActivityFailed { instance, .. }
        | WorkItem::TimerFired { instance, .. }
        | WorkItem::ExternalRaised { instance, .. }
        | WorkItem::CancelInstance { instance, .. }
        | WorkItem::SubOrchCompleted { parent_instance: instance, .. }
        | WorkItem::SubOrchFailed { parent_instance: instance, .. } => (instance, "other"),
        _ => return Err(Error::Refused(format!("the orchestrator queue cannot take {item:?}"))),
    };
    db.run(
        "INSERT INTO messages (instance, kind, item, visible_at) VALUES (?, ?, ?, ?)",
        params![instance, kind, serde_json::to_string(item)?, visible_at],
    )?;
    Ok(())
}

/// Selects from the messages that a dispatcher may have, now or later. One of kind `other` waits for its
/// instance to start, and holds nobody up meanwhile.
macro_rules! select_eligible {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM messages m LEFT JOIN leases l USING (instance) LEFT JOIN instances i USING (instance) \
             WHERE (i.instance NOT NULL OR kind != 'other') \
             AND (major IS NULL OR (major, minor, patch) BETWEEN (?, ?, ?) AND (?, ?, ?))",
            $rest
        )
    };
}

/// The free instance with the oldest visible message, or else the time when there will be one.
pub(super) fn ready_instance(
    db: &Connection,
    filter: Option<&DispatcherCapabilityFilter>,
) -> Result<FetchAttempt<String>> {
    // duroxide's validation suite demands that only the first range counts.
    let [a, b, c, x, y, z] = match filter.map(|filter| filter.supported_duroxide_versions.first()) {
        None => [0, 0, 0, u64::MAX, 0, 0],
        Some(None) => return Ok(FetchAttempt::Wait(None)),
        Some(Some(range)) => {
            let (min, max) = (&range.min, &range.max);
            [min.major, min.minor, min.patch, max.major, max.minor, max.patch]
        }
    }
    .map(|part| i64::try_from(part).unwrap_or(i64::MAX));

    let ready = select_eligible!("m.instance", " AND max(visible_at, ifnull(ends_at, 0)) <= ? ORDER BY id LIMIT 1");
    if let Some((instance,)) = db.first(ready, params![a, b, c, x, y, z, Time::now()])? {
        return Ok(FetchAttempt::Found(instance));
    }
    let next = select_eligible!("min(max(visible_at, ifnull(ends_at, 0)))", "");
    let next: Option<(Option<i64>,)> = db.first(next, [a, b, c, x, y, z])?;
    Ok(FetchAttempt::Wait(next.and_then(|(time,)| time).map(Time)))
}

/// Marks the instance's visible messages with `token`. Returns them, and the most attempts among them.
pub(super) fn deliver(db: &Connection, instance: &str, token: &str) -> Result<(Vec<WorkItem>, u32)> {
    let mut rows: Vec<(i64, String, u32)> = db.all(
        "UPDATE messages SET token = ?, attempts = attempts + 1 WHERE instance = ? AND visible_at <= ? \
         RETURNING id, item, attempts",
        params![token, instance, Time::now()],
    )?;
    rows.sort();
    let items = rows.iter().map(|(_, item, _)| serde_json::from_str(item));
    let attempts = rows.iter().map(|&(.., attempts)| attempts).max();
    Ok((items.collect::<Result<_, _>>()?, attempts.unwrap_or(0)))
}

/// Undoes a delivery to an instance that has not started. duroxide wants its queue messages dropped.
pub(super) fn drop_orphans(db: &Connection, instance: &str, token: &str) -> Result<()> {
    db.run("DELETE FROM messages WHERE instance = ? AND token = ? AND kind = 'queue'", [instance, token])?;
    db.run(
        "UPDATE messages SET token = NULL, attempts = attempts - 1 WHERE instance = ? AND token = ?",
        [instance, token],
    )?;
    Ok(())
}
