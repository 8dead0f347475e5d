//! Turns the checker's findings into a failed seed.

use std::sync::{Mutex, MutexGuard, OnceLock};

use rerace::{Named, fail, note};

use crate::check::{Check, CheckSettings, Checker, Violation};

pub struct Judge {
    checker: Mutex<Checker>,
    /// The one check that counts, if `--set check=` names one.
    only: Option<Check>,
    /// The first mistake whose harm is still to show. The run goes on, so that the report can tell of the harm.
    pending: OnceLock<Violation>,
}

impl Judge {
    pub fn new(terms: CheckSettings, only: Option<Check>) -> Self {
        Judge { checker: Mutex::new(Checker::new(terms)), only, pending: OnceLock::new() }
    }

    pub fn checker(&self) -> MutexGuard<'_, Checker> {
        self.checker.lock().unwrap()
    }

    pub fn rule(&self, found: impl IntoIterator<Item = Violation>) {
        for violation in found.into_iter().filter(|found| self.only.is_none_or(|only| only == found.check)) {
            if self.only.is_some() || !violation.check.precedes_harm() {
                fail(&violation);
            } else if self.pending.set(violation.clone()).is_ok() {
                note!("breaks {}: {}", violation.check.name(), violation.message);
            }
        }
    }

    /// Ends the run: a mistake that did no visible harm still fails it.
    pub fn close(&self) {
        self.pending.get().inspect(|violation| fail(violation));
    }
}

fn fail(violation: &Violation) {
    fail!(violation.check.name(), "{}", violation.message);
}
