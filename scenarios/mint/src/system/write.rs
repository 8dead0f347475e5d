//! The write path: lock, read, stamp, write and commit, in one transaction.

use chrono::Utc;

use super::{Clock, FlagStore, Flaw, LockId, Release, Save, SaveError, SaveRoute, Settings};

/// Saves flags. Anything short of a confirmed commit is an error.
pub async fn save(store: &dyn FlagStore, request: &Save, settings: &Settings) -> Result<(), SaveError> {
    request.validate(settings)?;
    match transact(store, request, settings).await {
        Err(SaveError::Store(_)) if settings.flaw == Flaw::SilentFailure => Ok(()),
        outcome => outcome,
    }
}

async fn transact(store: &dyn FlagStore, request: &Save, settings: &Settings) -> Result<(), SaveError> {
    let scope = request.scope();
    let mut session = store.begin().await?;
    for &id in locks(&request.via, settings) {
        session.lock(id).await?;
    }
    let changes = if settings.release == Release::Previous && request.via != SaveRoute::Api {
        // That release's page predates stamps.
        request.upserts()
    } else {
        let stored = session.read().await?;
        let now = match settings.flaw {
            Flaw::WriterClock => Utc::now(),
            Flaw::StampAtBegin => session.clock(Clock::TransactionStart).await?,
            _ => session.clock(Clock::Current).await?,
        };
        request.plan(stored.of(&scope), now, settings)?
    };
    for (flag, value) in changes {
        session.write(&scope, flag, value.as_deref()).await?;
    }
    Ok(session.commit().await?)
}

/// The locks to take, in order. The old one keeps out the previous release's API during a deploy.
fn locks(via: &SaveRoute, settings: &Settings) -> &'static [LockId] {
    match (settings.release, settings.flaw, via) {
        (Release::Previous, _, SaveRoute::Api) => &[LockId::Old],
        (Release::Previous, _, _) => &[],
        (_, Flaw::BareUpsert, SaveRoute::Page { .. }) => &[],
        (_, Flaw::NewLockOnly, _) => &[LockId::New],
        (_, Flaw::UnorderedLocks, SaveRoute::Page { .. }) => &[LockId::New, LockId::Old],
        _ => &[LockId::Old, LockId::New],
    }
}
