//! What turns leave behind: an instance's history, custom status and key-value pairs.

use std::collections::HashMap;

use duroxide::providers::{ExecutionMetadata, KvEntry, OrchestrationItem, WorkItem};
use duroxide::{Event, EventKind, INITIAL_EXECUTION_ID, SystemStats};
use rusqlite::{Connection, params};

use super::database::{Error, Result, Statements};

/// Stores one turn's outcome.
pub(super) fn record(
    db: &Connection,
    instance: &str,
    execution: u64,
    events: &[Event],
    metadata: &ExecutionMetadata,
) -> Result<()> {
    db.run(
        "INSERT INTO instances (instance, name, version, execution) VALUES (?1, ?2, ?3, ?4) \
         ON CONFLICT DO UPDATE SET name = ifnull(?2, name), version = ifnull(?3, version), \
         execution = max(execution, ?4), major = iif(?4 > execution, NULL, major)",
        params![instance, metadata.orchestration_name, metadata.orchestration_version, execution],
    )?;
    if let Some(pinned) = &metadata.pinned_duroxide_version {
        db.run(
            "UPDATE instances SET major = ?, minor = ?, patch = ? WHERE instance = ? AND execution = ?",
            params![pinned.major, pinned.minor, pinned.patch, instance, execution],
        )?;
    }
    append(db, instance, execution, events)?;

    let mut last_status = None;
    for event in events {
        match &event.kind {
            EventKind::CustomStatusUpdated { status } => last_status = Some(status),
            kind => apply_to_pairs(db, instance, kind)?,
        }
    }
    if let Some(status) = last_status {
        db.run(
            "UPDATE instances SET status = ?, status_version = status_version + 1 WHERE instance = ?",
            params![status, instance],
        )?;
    }
    if let Some("Completed" | "Failed" | "ContinuedAsNew") = metadata.status.as_deref() {
        db.run("DELETE FROM kv WHERE instance = ? AND value IS NULL", [instance])?;
        db.run("UPDATE kv SET settled = value, settled_at = updated_at WHERE instance = ?", [instance])?;
    }
    Ok(())
}

fn apply_to_pairs(db: &Connection, instance: &str, event: &EventKind) -> Result<()> {
    match event {
        EventKind::KeyValueSet { key, value, last_updated_at_ms } => db.run(
            "INSERT INTO kv (instance, key, value, updated_at) VALUES (?1, ?2, ?3, ?4) \
             ON CONFLICT DO UPDATE SET value = ?3, updated_at = ?4",
            params![instance, key, value, last_updated_at_ms],
        )?,
        EventKind::KeyValueCleared { key } => {
            db.run("UPDATE kv SET value = NULL WHERE instance = ? AND key = ?", [instance, key])?
        }
        EventKind::KeyValuesCleared => db.run("UPDATE kv SET value = NULL WHERE instance = ?", [instance])?,
        _ => 0,
    };
    Ok(())
}

pub(super) fn append(db: &Connection, instance: &str, execution: u64, events: &[Event]) -> Result<()> {
    for event in events {
        if event.event_id == 0 {
            return Err(Error::Refused("an event has no id; the runtime must assign one".to_owned()));
        }
        db.run(
            "INSERT INTO history VALUES (?, ?, ?, ?)",
            params![instance, execution, event.event_id, serde_json::to_string(event)?],
        )?;
    }
    Ok(())
}

/// The events of one execution, or of the latest.
pub(super) fn history(db: &Connection, instance: &str, execution: Option<u64>) -> Result<Vec<Event>> {
    let rows: Vec<(String,)> = db.all(
        "SELECT event FROM history WHERE instance = ?1 \
         AND execution = coalesce(?2, (SELECT execution FROM instances WHERE instance = ?1), ?3) ORDER BY id",
        params![instance, execution, INITIAL_EXECUTION_ID],
    )?;
    rows.iter().map(|(event,)| Ok(serde_json::from_str(event)?)).collect()
}

/// Everything that a turn needs, or `None` if the instance has not started and no message starts it.
pub(super) fn load(db: &Connection, instance: &str, messages: Vec<WorkItem>) -> Result<Option<OrchestrationItem>> {
    let known: Option<(Option<String>, Option<String>, u64)> =
        db.first("SELECT name, version, execution FROM instances WHERE instance = ?", [instance])?;
    let start = messages.iter().find_map(|message| match message {
        WorkItem::StartOrchestration { orchestration, version, .. }
        | WorkItem::ContinueAsNew { orchestration, version, .. } => Some((orchestration.clone(), version.clone())),
        _ => None,
    });
    if known.is_none() && start.is_none() {
        return Ok(None);
    }
    let (name, version, execution_id) = known.unwrap_or((None, None, INITIAL_EXECUTION_ID));

    // An unreadable history is delivered as such, so that attempts mount and the runtime can give up.
    let (history, history_error) = match history(db, instance, Some(execution_id)) {
        Ok(events) => (events, None),
        Err(Error::Refused(reason)) => (Vec::new(), Some(reason)),
        Err(error) => return Err(error),
    };
    let started = history.iter().find_map(|event| match &event.kind {
        EventKind::OrchestrationStarted { name, version, .. } => Some((name.clone(), Some(version.clone()))),
        _ => None,
    });
    let (fallback_name, fallback_version) = started.or(start).unzip();
    let unknown = || "unknown".to_owned();

    let pairs: Vec<(String, String, u64)> =
        db.all("SELECT key, settled, settled_at FROM kv WHERE instance = ? AND settled NOT NULL", [instance])?;
    let entry = |(key, value, last_updated_at_ms)| (key, KvEntry { value, last_updated_at_ms });
    Ok(Some(OrchestrationItem {
        instance: instance.to_owned(),
        orchestration_name: name.or(fallback_name).unwrap_or_else(unknown),
        version: version.or(fallback_version.flatten()).unwrap_or_else(unknown),
        execution_id,
        history,
        history_error,
        messages,
        kv_snapshot: pairs.into_iter().map(entry).collect(),
    }))
}

pub(super) fn status_since(db: &Connection, instance: &str, seen: u64) -> Result<Option<(Option<String>, u64)>> {
    let status: Option<(Option<String>, u64)> =
        db.first("SELECT status, status_version FROM instances WHERE instance = ?", [instance])?;
    Ok(status.filter(|&(_, version)| version > seen))
}

pub(super) fn value(db: &Connection, instance: &str, key: &str) -> Result<Option<String>> {
    let row = db.first("SELECT value FROM kv WHERE instance = ? AND key = ?", [instance, key])?;
    Ok(row.and_then(|(value,)| value))
}

pub(super) fn values(db: &Connection, instance: &str) -> Result<HashMap<String, String>> {
    let pairs = db.all("SELECT key, value FROM kv WHERE instance = ? AND value NOT NULL", [instance])?;
    Ok(pairs.into_iter().collect())
}

pub(super) fn stats(db: &Connection, instance: &str) -> Result<Option<SystemStats>> {
    // One statement, so that the figures describe one moment.
    let row: Option<(u64, u64, Option<String>, u64, u64)> = db.first(
        "SELECT count(event), ifnull(sum(octet_length(event)), 0), max(iif(id = 1, event, NULL)), \
         (SELECT count(value) FROM kv WHERE instance = ?1), \
         (SELECT ifnull(sum(octet_length(value)), 0) FROM kv WHERE instance = ?1) \
         FROM instances LEFT JOIN history USING (instance, execution) WHERE instance = ?1 GROUP BY instance",
        [instance],
    )?;
    let Some((history_event_count, history_size_bytes, first, kv_user_key_count, kv_total_value_bytes)) = row else {
        return Ok(None);
    };
    let first: Option<Event> = first.as_deref().map(serde_json::from_str).transpose()?;
    let queue_pending_count = match first.map(|event| event.kind) {
        Some(EventKind::OrchestrationStarted { carry_forward_events: Some(events), .. }) => events.len() as u64,
        _ => 0,
    };
    Ok(Some(SystemStats {
        history_event_count,
        history_size_bytes,
        queue_pending_count,
        kv_user_key_count,
        kv_total_value_bytes,
    }))
}
