//! Who owns an instance: granting, renewing and giving up its lease.

use std::time::Duration;

use duroxide::providers::{DispatcherCapabilityFilter, OrchestrationItem, ProviderError};
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::database::{Error, FetchAttempt, Result, Statements, Time};
use super::{Flaw, SqliteProvider, messages, state};

pub(super) type Fetched = (OrchestrationItem, String, u32);

/// A token ends with its instance's name, so that its lease can be found by key.
fn instance_of(token: &str) -> &str {
    token.split_once(':').map_or("", |(_, instance)| instance)
}

/// The instance that `token` owns now.
pub(super) fn owned(db: &Connection, token: &str) -> Result<String> {
    let sql = "SELECT instance FROM leases WHERE instance = ? AND token = ? AND ends_at > ?";
    db.first(sql, params![instance_of(token), token, Time::now()])?
        .map(|(instance,)| instance)
        .ok_or_else(Error::dead_token)
}

impl SqliteProvider {
    pub(super) async fn look_for_turn(
        &self,
        length: Duration,
        filter: Option<&DispatcherCapabilityFilter>,
    ) -> Result<FetchAttempt<Fetched>, ProviderError> {
        const OPERATION: &str = "fetch_orchestration_item";
        loop {
            // An idle poll only reads, so it never queues for the write lock.
            let seen = match self.database.read(OPERATION, |db| messages::ready_instance(db, filter)).await? {
                FetchAttempt::Found(instance) => instance,
                FetchAttempt::Wait(until) => return Ok(FetchAttempt::Wait(until)),
            };
            let claim = |db: &Connection| {
                if self.has(Flaw::FetchThenLock) {
                    return self.grant(db, &seen, length);
                }
                match messages::ready_instance(db, filter)? {
                    FetchAttempt::Found(instance) => self.grant(db, &instance, length),
                    FetchAttempt::Wait(_) => Ok(None),
                }
            };
            if let Some(fetched) = self.database.write(OPERATION, claim).await? {
                return Ok(FetchAttempt::Found(fetched));
            }
        }
    }

    fn grant(&self, db: &Connection, instance: &str, length: Duration) -> Result<Option<Fetched>> {
        let mut token = format!("{}:{instance}", Uuid::new_v4());
        if self.has(Flaw::ReusedToken)
            && let Some((previous,)) = db.first("SELECT token FROM leases WHERE instance = ?", [instance])?
        {
            token = previous;
        }
        let (messages, attempts) = messages::deliver(db, instance, &token)?;
        if messages.is_empty() {
            return Ok(None);
        }
        let Some(item) = state::load(db, instance, messages)? else {
            messages::drop_orphans(db, instance, &token)?;
            return Ok(None);
        };
        db.run("REPLACE INTO leases VALUES (?, ?, ?)", params![instance, token, Time::now().plus(length)])?;
        Ok(Some((item, token, attempts)))
    }

    pub(super) async fn renew(&self, token: &str, extension: Duration) -> Result<(), ProviderError> {
        const OPERATION: &str = "renew_orchestration_item_lock";
        let renew = |db: &Connection| {
            let instance = match self.has(Flaw::RenewalIgnoresToken) {
                true => instance_of(token).to_owned(),
                false => owned(db, token)?,
            };
            let sql = match self.flaw {
                Some(Flaw::RenewalDoesNothing) => return Ok(()),
                Some(Flaw::RenewalShortens) => "UPDATE leases SET ends_at = ? WHERE instance = ?",
                _ => "UPDATE leases SET ends_at = max(ends_at, ?) WHERE instance = ?",
            };
            match db.run(sql, params![Time::now().plus(extension), instance])? {
                0 => Err(Error::dead_token()),
                _ => Ok(()),
            }
        };
        let result = self.database.write(OPERATION, renew).await;
        if self.has(Flaw::RenewalRelocks) && result.is_err() {
            let sql = "INSERT OR IGNORE INTO leases SELECT instance, token, ? FROM messages WHERE token = ?";
            let relock = |db: &Connection| db.run(sql, params![Time::now().plus(extension), token]);
            self.database.write(OPERATION, relock).await?;
        }
        result
    }

    /// A lease that has run out may still be given up, so long as nobody has taken it over.
    pub(super) fn abandon(
        &self,
        db: &Connection,
        token: &str,
        delay: Option<Duration>,
        ignore_attempt: bool,
    ) -> Result<()> {
        let instance = instance_of(token);
        let released = match self.has(Flaw::AbandonIgnoresToken) {
            true => db.run("DELETE FROM leases WHERE instance = ?", [instance])?,
            false => db.run("DELETE FROM leases WHERE instance = ? AND token = ?", [instance, token])?,
        };
        if released == 0 {
            return Err(Error::dead_token());
        }
        db.run(
            "UPDATE messages SET visible_at = ?, attempts = max(0, attempts - ?) WHERE instance = ? AND token = ?",
            params![Time::after_delay(delay), ignore_attempt, instance, token],
        )?;
        Ok(())
    }
}
