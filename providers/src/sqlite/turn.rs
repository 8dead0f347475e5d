//! Acknowledging a turn: its history, its new work and the deletion of its messages, as one commit.

use duroxide::Event;
use duroxide::providers::{ExecutionMetadata, ProviderError, ScheduledActivityIdentifier, WorkItem};
use rusqlite::Connection;

use super::database::{Result, Statements, Time};
use super::leases::owned;
use super::{Flaw, SqliteProvider, messages, state, work};

pub(super) struct Turn<'a> {
    pub token: &'a str,
    pub execution: u64,
    pub events: Vec<Event>,
    pub work: Vec<WorkItem>,
    pub messages: Vec<WorkItem>,
    pub metadata: ExecutionMetadata,
    pub cancelled: Vec<ScheduledActivityIdentifier>,
}

impl SqliteProvider {
    pub(super) async fn acknowledge(&self, turn: &Turn<'_>) -> Result<(), ProviderError> {
        const OPERATION: &str = "ack_orchestration_item";
        let database = &self.database;
        let check = |db: &Connection| owned(db, turn.token);
        let record =
            |db: &Connection, instance: &str| state::record(db, instance, turn.execution, &turn.events, &turn.metadata);
        let commit = |db: &Connection, instance: &str| {
            record(db, instance)?;
            self.move_queues(db, instance, turn)
        };
        match self.flaw {
            Some(Flaw::CheckThenCommit) => {
                let instance = database.read(OPERATION, check).await?;
                database.write(OPERATION, |db| commit(db, &instance)).await
            }
            Some(Flaw::PartialAck) => {
                database.write(OPERATION, |db| record(db, &check(db)?)).await?;
                database.write(OPERATION, |db| self.move_queues(db, &check(db)?, turn)).await
            }
            _ => database.write(OPERATION, |db| commit(db, &check(db)?)).await,
        }
    }

    fn move_queues(&self, db: &Connection, instance: &str, turn: &Turn<'_>) -> Result<()> {
        match self.has(Flaw::AckDeletesUnfetched) {
            true => db.run("DELETE FROM messages WHERE instance = ?", [instance])?,
            false => db.run("DELETE FROM messages WHERE instance = ? AND token = ?", [instance, turn.token])?,
        };
        for item in &turn.work {
            work::enqueue(db, item)?;
        }
        // After the enqueues: a turn may schedule an activity and cancel it too.
        for activity in &turn.cancelled {
            work::cancel(db, activity)?;
        }
        for item in &turn.messages {
            let visible_at = match *item {
                WorkItem::TimerFired { fire_at_ms, .. } => Time(fire_at_ms.try_into().unwrap_or(i64::MAX)),
                _ => Time::ALWAYS,
            };
            messages::enqueue(db, item, visible_at)?;
        }
        db.run("DELETE FROM leases WHERE instance = ? AND token = ?", [instance, turn.token])?;
        Ok(())
    }
}
