//! The control plane: the primary database, the log of its commits, and a replica that applies that log late.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use rerace::{Sim, fault, ms, note, secs};
use tokio::time::sleep;

use super::judge::Judge;
use crate::system::{FlagStore, Flags, Replica, Scope, StoreError, Tables, Time};

pub struct ControlPlane {
    pub sim: Sim,
    pub primary: Box<dyn FlagStore>,
    pub judge: Judge,
    /// Held from a commit until it is logged, so that the log has the database's order and misses no state.
    pub committing: tokio::sync::Mutex<()>,
    /// Each committed state, and when the replica reaches it.
    log: Mutex<Vec<(Time, Arc<Tables>)>>,
    /// The database's clock at the start of the simulation.
    origin: Time,
    faults_allowed: AtomicBool,
}

impl ControlPlane {
    /// Call this on a node whose clock is as true as the database's.
    pub fn new(sim: &Sim, primary: Box<dyn FlagStore>, judge: Judge) -> Self {
        ControlPlane {
            sim: sim.clone(),
            primary,
            judge,
            committing: tokio::sync::Mutex::new(()),
            log: Mutex::default(),
            origin: Utc::now() - sim.now(),
            faults_allowed: AtomicBool::new(false),
        }
    }

    /// The database's clock, from any node.
    pub fn now(&self) -> Time {
        self.origin + self.sim.now()
    }

    /// How long it is until `time`, or zero.
    pub fn until(&self, time: Time) -> Duration {
        (time - self.now()).to_std().unwrap_or_default()
    }

    pub fn allow_faults(&self, allowed: bool) {
        self.faults_allowed.store(allowed, Ordering::Relaxed);
    }

    /// A fault point that is shut while faults are not allowed.
    pub fn fault(&self, label: &str, probability: f64) -> bool {
        self.faults_allowed.load(Ordering::Relaxed) && fault(label, probability)
    }

    /// A fault that has a length.
    pub fn delay(&self, label: &str, probability: f64, length: RangeInclusive<Duration>) -> Option<Duration> {
        self.fault(label, probability).then(|| self.sim.duration(&format!("{label} by"), length))
    }

    /// The latest committed state.
    pub fn stored(&self) -> Arc<Tables> {
        self.log.lock().unwrap().last().map(|(_, tables)| Arc::clone(tables)).unwrap_or_default()
    }

    /// Logs the state that a commit left, and returns when the replica will have it.
    pub fn replicate(&self, tables: Arc<Tables>) -> Time {
        let lag = self.delay("replica falls far behind", 0.02, secs(20)..=secs(120));
        let lag = lag.or_else(|| self.delay("replica lags", 0.4, ms(50)..=secs(10))).unwrap_or_default();
        let due = self.now() + lag;
        let mut log = self.log.lock().unwrap();
        let due = log.last().map_or(due, |&(earlier, _)| due.max(earlier));
        log.push((due, tables));
        due
    }
}

#[async_trait]
impl Replica for ControlPlane {
    async fn read(&self, scope: &Scope) -> Result<Flags, StoreError> {
        // The snapshot is taken as the query starts, which is the worst case for staleness.
        let now = self.now();
        let applied =
            self.log.lock().unwrap().iter().rfind(|(due, _)| *due <= now).map(|(_, tables)| Arc::clone(tables));
        let slow = self.delay("replica read is slow", 0.01, secs(1)..=secs(40));
        if let Some(slow) = slow {
            note!("a replica read will take {slow:?}");
        }
        sleep(slow.unwrap_or(ms(5))).await;
        if self.fault("replica read fails", 0.02) {
            return Err(StoreError::Disconnected);
        }
        Ok(applied.map(|tables| tables.of(scope).clone()).unwrap_or_default())
    }
}
