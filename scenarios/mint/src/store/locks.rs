//! The two advisory locks, for a database that has none. As in PostgreSQL, waiters queue and whoever closes a cycle fails.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::system::{LockId, StoreError};

#[derive(Clone, Default)]
pub struct AdvisoryLocks {
    locks: [Arc<Mutex<()>>; 2],
    /// Held by a session that has one lock and waits for the other. With two locks, a second such session is a cycle.
    holding_and_waiting: Arc<Mutex<()>>,
}

/// One session's locks, freed on drop.
pub struct SessionLocks {
    table: AdvisoryLocks,
    guards: [Option<OwnedMutexGuard<()>>; 2],
}

impl SessionLocks {
    pub fn none(table: AdvisoryLocks) -> Self {
        SessionLocks { table, guards: [None, None] }
    }

    pub async fn take(&mut self, id: LockId) -> Result<(), StoreError> {
        let (wanted, other) = if id == LockId::Old { (0, 1) } else { (1, 0) };
        if self.guards[wanted].is_some() {
            return Ok(());
        }
        let cycle = |_| StoreError::Deadlock(format!("deadlock while waiting for {}", id.name()));
        let waiting = self.guards[other].is_some().then(|| self.table.holding_and_waiting.try_lock());
        let _waiting = waiting.transpose().map_err(cycle)?;
        self.guards[wanted] = Some(Arc::clone(&self.table.locks[wanted]).lock_owned().await);
        Ok(())
    }

    pub fn release(&mut self) {
        self.guards = [None, None];
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_session_that_closes_a_cycle_fails_and_the_other_goes_on() {
        let table = AdvisoryLocks::default();
        let (mut first, mut second) = (SessionLocks::none(table.clone()), SessionLocks::none(table));
        assert_eq!(first.take(LockId::Old).now_or_never(), Some(Ok(())));
        assert_eq!(second.take(LockId::New).now_or_never(), Some(Ok(())));

        let mut waiting = Box::pin(first.take(LockId::New));
        assert_eq!((&mut waiting).now_or_never(), None);
        assert!(matches!(second.take(LockId::Old).now_or_never(), Some(Err(StoreError::Deadlock(_)))));
        drop(second);
        assert_eq!(waiting.now_or_never(), Some(Ok(())));
    }
}
