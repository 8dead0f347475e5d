//! A writer's way to the primary: it injects the writer's faults and logs what commits.

use std::sync::Arc;

use async_trait::async_trait;
use rerace::{ms, note, secs};
use tokio::time::sleep;

use super::plane::ControlPlane;
use crate::check::{Commit, Times, Writer};
use crate::system::{Clock, Flag, FlagStore, LockId, Save, Scope, Session, StoreError, Tables, Time};

/// The primary as one request sees it.
#[derive(Clone)]
pub struct Wire {
    pub plane: Arc<ControlPlane>,
    pub request: u64,
    pub writer: Writer,
    pub save: Save,
}

#[async_trait]
impl FlagStore for Wire {
    async fn begin(&self) -> Result<Box<dyn Session>, StoreError> {
        let began = self.plane.now();
        let inner = self.plane.primary.begin().await?;
        Ok(Box::new(Watched { wire: self.clone(), inner, began, locked: began, read: None }))
    }
}

struct Watched {
    wire: Wire,
    inner: Box<dyn Session>,
    began: Time,
    locked: Time,
    read: Option<Tables>,
}

#[async_trait]
impl Session for Watched {
    async fn lock(&mut self, id: LockId) -> Result<(), StoreError> {
        self.inner.lock(id).await?;
        self.locked = self.wire.plane.now();
        note!("holds {}", id.name());
        Ok(())
    }

    async fn clock(&mut self, clock: Clock) -> Result<Time, StoreError> {
        self.inner.clock(clock).await
    }

    async fn read(&mut self) -> Result<Tables, StoreError> {
        Ok(self.read.insert(self.inner.read().await?).clone())
    }

    async fn write(&mut self, scope: &Scope, flag: Flag, value: Option<&str>) -> Result<(), StoreError> {
        self.inner.write(scope, flag, value).await?;
        // The write path drops the session on an error, so the database sees what it would of a crash.
        if self.wire.plane.fault("writer crashes before its commit", 0.02) {
            note!("the writer crashes after writing {flag}");
            return Err(StoreError::Disconnected);
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), StoreError> {
        let Wire { plane, request, writer, save } = self.wire.clone();
        let stall = plane.delay("writer hangs before its commit", 0.02, secs(20)..=secs(100));
        if let Some(stall) = stall.or_else(|| plane.delay("writer stalls before its commit", 0.2, ms(50)..=secs(8))) {
            note!("the writer stalls for {stall:?} before its commit");
            sleep(stall).await;
        }

        let in_order = plane.committing.lock().await;
        let sent = plane.now();
        self.inner.commit().await?;
        let (before, after) = (plane.stored(), Arc::new(self.inner.read().await?));
        let (committed, replicated) = (plane.now(), plane.replicate(Arc::clone(&after)));
        match plane.until(replicated) {
            lag if lag.is_zero() => note!("commits"),
            lag => note!("commits; the replica will have it in {lag:.1?}"),
        }
        let times = Times { began: self.began, locked: self.locked, sent, committed, replicated };
        let commit = Commit { request, writer, save, times, read: self.read.take(), before, after };
        let found = plane.judge.checker().commit(commit);
        plane.judge.rule(found);
        drop(in_order);

        if plane.fault("reply to a commit is lost", 0.1) { Err(StoreError::Disconnected) } else { Ok(()) }
    }
}
