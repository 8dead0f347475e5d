//! The worker queue: activities, each under a lease of its own, and the sessions that tie some to one worker.

use std::time::Duration;

use duroxide::providers::{ScheduledActivityIdentifier, SessionFetchConfig, TagFilter, WorkItem};
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::database::{Error, FetchAttempt, Result, Statements, Time};
use super::messages;

pub(super) type Fetched = (WorkItem, String, u32);

pub(super) fn enqueue(db: &Connection, item: &WorkItem) -> Result<()> {
    let text = serde_json::to_string(item)?;
    match item {
        WorkItem::ActivityExecute { instance, execution_id, id, session_id, tag, .. } => db.run(
            "INSERT INTO work (item, instance, execution, activity, session, tag) VALUES (?, ?, ?, ?, ?, ?)",
            params![text, instance, execution_id, id, session_id, tag],
        )?,
        _ => db.run("INSERT INTO work (item) VALUES (?)", [text])?,
    };
    Ok(())
}

/// The worker that runs it finds out when its next renewal is refused.
pub(super) fn cancel(db: &Connection, activity: &ScheduledActivityIdentifier) -> Result<()> {
    db.run(
        "DELETE FROM work WHERE instance = ? AND execution = ? AND activity = ?",
        params![activity.instance, activity.execution_id, activity.activity_id],
    )?;
    Ok(())
}

/// Selects from the items that a worker may have, now or later. `s` is a session that someone else owns.
macro_rules! select_eligible {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM work w LEFT JOIN sessions s ON s.session = w.session AND owner != ?1 \
             WHERE (w.session IS NULL OR ?1 NOT NULL) \
             AND iif(tag IS NULL, ?2, ?3 IS NULL OR tag IN (SELECT value FROM json_each(?3)))",
            $rest
        )
    };
}

/// What one worker asks for.
pub(super) struct Request<'a> {
    pub length: Duration,
    pub session: Option<&'a SessionFetchConfig>,
    pub tags: &'a TagFilter,
}

impl Request<'_> {
    /// The oldest item that the worker may have, or else the time when there will be one.
    pub fn ready_item(&self, db: &Connection) -> Result<FetchAttempt<i64>> {
        let owner = self.session.map(|session| &session.owner_id);
        let untagged = self.tags.matches(None);
        let tags = match self.tags {
            TagFilter::Any => None,
            TagFilter::Tags(tags) | TagFilter::DefaultAnd(tags) => Some(serde_json::to_string(tags)?),
            TagFilter::DefaultOnly | TagFilter::None => Some("[]".to_owned()),
        };
        let ready = select_eligible!("id", " AND max(visible_at, ifnull(ends_at, 0)) <= ?4 ORDER BY id LIMIT 1");
        if let Some((id,)) = db.first(ready, params![owner, untagged, tags, Time::now()])? {
            return Ok(FetchAttempt::Found(id));
        }
        let next = select_eligible!("min(max(visible_at, ifnull(ends_at, 0)))", "");
        let next: Option<(Option<i64>,)> = db.first(next, params![owner, untagged, tags])?;
        Ok(FetchAttempt::Wait(next.and_then(|(time,)| time).map(Time)))
    }

    pub fn claim(&self, db: &Connection) -> Result<FetchAttempt<Fetched>> {
        let id = match self.ready_item(db)? {
            FetchAttempt::Found(id) => id,
            FetchAttempt::Wait(until) => return Ok(FetchAttempt::Wait(until)),
        };
        let (token, now) = (Uuid::new_v4().to_string(), Time::now());
        let (item, session, attempts): (String, Option<String>, u32) = db
            .first(
                "UPDATE work SET token = ?, visible_at = ?, attempts = attempts + 1 WHERE id = ? \
                 RETURNING item, session, attempts",
                params![token, now.plus(self.length), id],
            )?
            .ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        if let (Some(session), Some(config)) = (session, self.session) {
            db.run(
                "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4) \
                 ON CONFLICT DO UPDATE SET owner = ?2, ends_at = max(ends_at, ?3), active_at = ?4",
                params![session, config.owner_id, now.plus(config.lock_timeout), now],
            )?;
        }
        Ok(FetchAttempt::Found((serde_json::from_str(&item)?, token, attempts)))
    }
}

pub(super) fn acknowledge(db: &Connection, token: &str, completion: Option<&WorkItem>) -> Result<()> {
    let sql = "DELETE FROM work WHERE token = ? AND visible_at > ? RETURNING session";
    let (session,) = db.first(sql, params![token, Time::now()])?.ok_or_else(Error::dead_token)?;
    keep_active(db, session)?;
    completion.map_or(Ok(()), |item| messages::enqueue(db, item, Time::ALWAYS))
}

pub(super) fn renew(db: &Connection, token: &str, extension: Duration) -> Result<()> {
    let sql = "UPDATE work SET visible_at = max(visible_at, ?) WHERE token = ? AND visible_at > ? RETURNING session";
    let now = Time::now();
    let (session,) = db.first(sql, params![now.plus(extension), token, now])?.ok_or_else(Error::dead_token)?;
    keep_active(db, session)
}

pub(super) fn abandon(db: &Connection, token: &str, delay: Option<Duration>, ignore_attempt: bool) -> Result<()> {
    let sql = "UPDATE work SET token = NULL, visible_at = ?, attempts = max(0, attempts - ?) WHERE token = ?";
    match db.run(sql, params![Time::after_delay(delay), ignore_attempt, token])? {
        0 => Err(Error::dead_token()),
        _ => Ok(()),
    }
}

fn keep_active(db: &Connection, session: Option<String>) -> Result<()> {
    if let Some(session) = session {
        let sql = "UPDATE sessions SET active_at = ?1 WHERE session = ?2 AND ends_at > ?1";
        db.run(sql, params![Time::now(), session])?;
    }
    Ok(())
}

pub(super) fn renew_sessions(db: &Connection, owners: &[&str], extension: Duration, idle: Duration) -> Result<usize> {
    let now = Time::now();
    db.run(
        "UPDATE sessions SET ends_at = max(ends_at, ?) \
         WHERE ends_at > ? AND active_at > ? AND owner IN (SELECT value FROM json_each(?))",
        params![now.plus(extension), now, now.minus(idle), serde_json::to_string(owners)?],
    )
}

pub(super) fn remove_ended_sessions(db: &Connection) -> Result<usize> {
    db.run(
        "DELETE FROM sessions WHERE ends_at <= ? AND session NOT IN (SELECT session FROM work WHERE session NOT NULL)",
        [Time::now()],
    )
}
